"""Where a call's points lie in pixels, and which of them are within rounding of a tie or a kink."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import product

import numpy as np

from crosscheck._core.dtypes import epsilon

# Over an extent that is a power of two, a normalized number of this few bits converts to pixels without
# rounding, however the formula is written. Over any other, some right formula divides and rounds.
_EXACT_STEP = 2.0**-10


@dataclass(frozen=True)
class Positions:
    """How one argument encodes points in an image of spatial shape `size`."""

    argument: str
    size: tuple[int, ...]
    _: KW_ONLY
    align_corners: bool | None = None  # None for pixel units
    reverse: bool = False  # whether the last axis's component comes first
    components_first: bool = False  # `(D, *P)` rather than `(*P, D)`
    owners: np.ndarray | None = None  # which point each element of the result belongs to, broadcastable
    jumps: bool = False  # whether the result itself, not only its slope, can jump at a tie or a kink
    exact: bool = False  # whether every point is judged strictly, as rounding cannot choose a branch
    either: bool = False  # whether a point that is on a kink exactly may be taken as on either side, too

    @property
    def pixels_per_unit(self) -> np.ndarray:
        lengths = np.array(self.size, np.float64)
        if self.align_corners is None:
            return np.ones_like(lengths)
        return (lengths - 1) / 2 if self.align_corners else lengths / 2

    @property
    def _origin(self) -> np.ndarray:
        return (np.array(self.size) - 1) / 2 * (self.align_corners is not None)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """The argument for points `(*P, D)` in pixels, in float64."""
        scale = self.pixels_per_unit
        return self._from_rows((pixels - self._origin) / np.where(scale > 0, scale, 1))

    def components(self, argument: np.ndarray) -> np.ndarray:
        """The argument as one row per point, in its own units and order."""
        rows = np.moveaxis(argument, 0, -1) if self.components_first else argument
        return rows.reshape(-1, len(self.size)).astype(np.float64)

    def pixels(self, argument: np.ndarray) -> np.ndarray:
        """The argument as one row per point, in pixels and in array order."""
        with np.errstate(invalid="ignore", over="ignore"):
            return self._rows(argument) * self.pixels_per_unit + self._origin

    def point_of(self, element: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The point that each flat index into the argument belongs to."""
        count = int(np.prod(shape)) // len(self.size)
        return element % count if self.components_first else element // len(self.size)

    def near_kinks(self, argument: np.ndarray, compute: str) -> np.ndarray:
        """Per point and axis, whether rounding in `compute` can put it on either side of a half pixel."""
        rows = self._rows(argument)
        near = np.zeros(rows.shape, bool)
        # Axis by axis, since NumPy is slow along a last axis of two or three.
        for axis, scale in enumerate(self.pixels_per_unit) if not self.exact else ():
            with np.errstate(invalid="ignore", over="ignore"):
                pixels = rows[:, axis] * scale + self._origin[axis]
                distance = np.abs(pixels - np.round(2 * pixels) / 2)
                (close,) = np.nonzero(distance <= _rounding(pixels, self.size[axis], compute))
            in_binary = (rows[close, axis] % _EXACT_STEP == 0) & (np.frexp(scale)[0] == 0.5)
            exact = (distance[close] == 0 if self.align_corners is None else in_binary) & (not self.either)
            near[close, axis] = ~exact & (scale != 0)
        return near

    def sides(self, argument: np.ndarray, compute: str) -> Iterator[np.ndarray]:
        """The argument in float64, with those points moved before, behind or onto their kinks."""
        near, rows, pixels = self.near_kinks(argument, compute), self._rows(argument), self.pixels(argument)
        if not near.any():
            return
        pixels = np.where(near, pixels, 0)
        kinks, step = np.round(2 * pixels) / 2, _rounding(pixels, np.array(self.size), "float64")
        choices = product(*[(1, -1, 0) if any_near else (1,) for any_near in map(np.any, near.T)])
        for signs in sorted(choices, key=lambda signs: (signs.count(0), len(set(signs)))):
            moved = self._rows(self.encode(kinks + np.array(signs) * step))
            yield self._from_rows(np.where(near, moved, rows)).reshape(argument.shape)

    def _rows(self, argument: np.ndarray) -> np.ndarray:
        return self.components(argument)[:, :: -1 if self.reverse else 1]

    def _from_rows(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[..., :: -1 if self.reverse else 1]
        return np.ascontiguousarray(np.moveaxis(rows, -1, 0) if self.components_first else rows)


def _rounding(pixels: np.ndarray, lengths: np.ndarray | int, compute: str) -> np.ndarray:
    return 2 * epsilon(compute) * (np.abs(pixels) + lengths)
