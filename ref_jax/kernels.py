"""Each mode's `kernel(x)`: the weight of a pixel that lies `x` before the point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import jax.numpy as jnp
from jax import Array

from ref_jax.position import Position


def tent(x: Position) -> Array:
    return (1 - abs(x)).value


def keys(a: float, x: Position) -> Array:
    """Keys's cubic convolution kernel."""
    d = abs(x).value
    if x.within(-1, 1):
        return (a + 2) * d**3 - (a + 3) * d**2 + 1
    return a * (d - 1) * (d - 2) ** 2


def bspline(degree: int, x: Position) -> Array:
    """The centred B-spline, by the Cox-de Boor recursion. Of degree 0 it is the box."""

    @cache
    def basis(n: int, start: float) -> Array:
        """The B-spline of degree `n` that starts at the knot `start`. `x` lies within it."""
        if n == 0:
            return x.fraction**0
        end = start + n + 1
        rising = (x - start).value * basis(n - 1, start) if x.within(start, end - 1) else 0
        falling = (end - x).value * basis(n - 1, start + 1) if x.within(start + 1, end) else 0
        return jnp.add(rising, falling) / n

    return basis(degree, -(degree + 1) / 2)


@dataclass(frozen=True)
class Kernel:
    """A function that is 0 outside `[-width / 2, width / 2)`. `formula` holds within that."""

    formula: Callable[[Position], Array]
    width: int

    def __call__(self, x: Position) -> Array:
        return self.formula(x)

    @property
    def cell_start(self) -> float:
        """Where a pixel's cell begins. With an odd number of taps, the cell is centred on the pixel."""
        return -0.5 if self.width % 2 else 0

    @property
    def support(self) -> range:
        """The whole positions, measured from a point's cell, that can have a weight."""
        return range(-((self.width - 1) // 2), self.width // 2 + 1)


KERNELS = {
    "nearest": Kernel(partial(bspline, 0), width=1),
    "linear": Kernel(tent, width=2),
    "cubic": Kernel(partial(keys, -0.75), width=4),
    "catmull_rom": Kernel(partial(keys, -0.5), width=4),
    **{f"spline{degree}": Kernel(partial(bspline, degree), width=degree + 1) for degree in (2, 3, 4, 5)},
}
