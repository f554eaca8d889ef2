"""A position along one axis, kept in two parts so that `p - k` loses nothing."""

from dataclasses import dataclass

from jax import Array


@dataclass(frozen=True)
class Position:
    """The number `knot + fraction`, where `knot` is the whole or half number that starts its cell.

    As one float, `1e-20 - 1` would be -1: the tap's weight of 1e-20 would be lost, and a point just before a
    kink would get the slope from behind it. So the knot alone chooses a kernel's piece, which also makes the
    slope on a kink the right-hand one, and the parts are added last.
    """

    knot: float
    fraction: Array

    @property
    def value(self) -> Array:
        return self.knot + self.fraction

    def within(self, low: float, high: float) -> bool:
        """Whether it lies in `[low, high)`, whose ends are knots."""
        return low <= self.knot < high

    def __sub__(self, k: float) -> "Position":
        return Position(self.knot - k, self.fraction)

    def __rsub__(self, k: float) -> "Position":
        return Position(k - self.knot, -self.fraction)

    def __abs__(self) -> "Position":
        return 0 - self if self.knot < 0 else self
