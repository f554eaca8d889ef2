"""An image, its points and an output, read in each of the layouts that their shapes allow."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from crosscheck._triage.diagnosis import layouts
from crosscheck._triage.diagnosis.layouts import Arguments, Layout, axes_name

Shape = tuple[int, ...]
_LAYOUTS = (*layouts.IMAGES, Layout(True, None))
_VALUES_AT_ONCE = 2**20
_FARTHEST = 1e6  # Beyond this a coordinate marks a missing point, and each library overflows its own way.


@dataclass(frozen=True, eq=False)
class Part:
    """Some points and channels of one image of the batch."""

    item: int
    channels: np.ndarray
    columns: np.ndarray  # the points' indices
    image: np.ndarray  # (C, *S)
    points: np.ndarray  # (P, D)
    values: np.ndarray  # (C, P)
    typical: np.ndarray  # (C, 1): the usual magnitude of the output

    @property
    def size(self) -> Shape:
        return self.image.shape[1:]

    def take(self, chosen: np.ndarray) -> "Part":
        return replace(
            self, columns=self.columns[chosen], points=self.points[chosen], values=self.values[:, chosen]
        )


@dataclass(frozen=True, eq=False)
class Recording:
    image: np.ndarray  # (N, C, *S)
    points: np.ndarray  # (N, D, P)
    values: np.ndarray  # (N, C, P)
    grid: Shape  # the shape of the `P` points
    arguments: Arguments
    output_layout: str

    @property
    def size(self) -> Shape:
        return self.image.shape[2:]

    @property
    def may_be_flow(self) -> bool:
        return self.grid == self.size

    @cached_property
    def usable(self) -> np.ndarray:
        """`(N, P)`: the points that every sampler has to agree on."""
        bound = np.float64(max(_FARTHEST, 4 * max(self.size)))
        return np.logical_and.reduce((self.points > -bound) & (self.points < bound), axis=1)

    @cached_property
    def is_constant(self) -> bool:
        """Whether several points all give the same value, which tells next to nothing."""
        first = self.values.flat[0]
        return self.usable.size > 1 and bool((self.values == first).all() or np.isnan(self.values).all())

    @cached_property
    def typical(self) -> np.ndarray:
        """A median, since a value that marks missing data would swamp any other measure."""
        some = self.values[:, :, :: max(1, self.values[:, 0].size // 4099)].astype(np.float64)
        channels = (np.abs(channel[np.isfinite(channel) & (channel != 0)]) for channel in some.swapaxes(0, 1))
        return np.array([[np.median(channel) if channel.size else 0.0] for channel in channels])

    def part(self, item: int, columns: np.ndarray, channels: np.ndarray | slice = slice(None)) -> Part:
        return self._part(item, columns, channels, self._pixels(item, channels))

    def parts(self, chosen: np.ndarray | None = None) -> Iterator[Part]:
        """The `chosen` points, by default the usable ones, in pieces that take little memory."""
        step = max(_VALUES_AT_ONCE // self.image.shape[1], 1)
        for item, row in enumerate(self.usable if chosen is None else chosen):
            if row.any():
                columns, image = np.flatnonzero(row), self._pixels(item, slice(None))
                for start in range(0, len(columns), step):
                    yield self._part(item, columns[start : start + step], slice(None), image)

    def _pixels(self, item: int, channels: np.ndarray | slice) -> np.ndarray:
        image = self.image[item, channels]
        return np.require(
            image, np.float32 if np.can_cast(image.dtype, np.float32) else np.float64, ["C", "W"]
        )

    def _part(self, item: int, columns: np.ndarray, channels: np.ndarray | slice, image: np.ndarray) -> Part:
        return Part(
            item,
            np.arange(self.image.shape[1])[channels],
            columns,
            image,
            self.points[item][:, columns].T.astype(np.float64),
            self.values[item][:, columns][channels].astype(np.float64),
            self.typical[channels],
        )


def recordings(image: np.ndarray, coords: np.ndarray, output: np.ndarray) -> list[Recording]:
    """Each distinct reading of the three arrays. Those whose layouts agree with each other come first."""
    found: dict[tuple, Recording] = {}
    for arguments, result in sorted(product(readings(image, coords), _LAYOUTS), key=_disagreement):
        pixels, points = arguments.image.planes(image), arguments.points.planes(coords)
        if output.ndim < result.extra_axes:
            continue
        if len(pixels) == 1 < len(points) and _splits_one_grid(arguments, result):
            continue
        values, grid = result.planes(output), points.shape[2:]
        count, shapes = max(len(pixels), len(points)), [_squeezed(grid), _squeezed(values.shape[2:])]
        if values.shape[:2] != (count, pixels.shape[1]) or prod(shapes[0]) != prod(shapes[1]):
            continue
        key = (pixels.shape, *map(_roles, (pixels, points, values)))
        if key not in found and (shapes[0] == shapes[1] or min(map(len, shapes)) == 1):
            pixels, values = _real(pixels, output), _real(values, image)
            found[key] = Recording(
                np.broadcast_to(pixels, (count, *pixels.shape[1:])) if len(pixels) < count else pixels,
                np.broadcast_to(points.reshape(*points.shape[:2], -1), (count, arguments.ndim, prod(grid))),
                values.reshape(*values.shape[:2], -1),
                grid,
                arguments,
                result.name("C", axes_name(output.ndim - result.extra_axes)),
            )
    return list(found.values())


def readings(image: np.ndarray, coords: np.ndarray) -> Iterator[Arguments]:
    """The layouts in which these two can be a sampler's arguments."""
    with_components = (layouts.LAST, layouts.BATCH_LAST, layouts.FIRST, layouts.BATCH_FIRST)
    ways = sorted(
        product((2, 3), _LAYOUTS, with_components), key=lambda way: way[1].batched != way[2].batched
    )
    for ndim, pixels, points in ways:
        if image.ndim == pixels.extra_axes + ndim and coords.ndim >= points.extra_axes:
            images, (grids, components, *grid) = len(pixels.planes(image)), points.planes(coords).shape
            if components == ndim and (images == grids or 1 in (images, grids)):
                yield Arguments(ndim, pixels, points, len(grid))


def _splits_one_grid(arguments: Arguments, output: Layout) -> bool:
    """Whether a batch for one image is only the rows of a grid, or the points of a list, taken one by one."""
    has_rows = arguments.point_axes < arguments.ndim and arguments.points.channels == -1
    return arguments.point_axes == 0 or (has_rows and output.channels != 0)


def _disagreement(way: tuple[Arguments, Layout]) -> tuple[bool, ...]:
    (ndim, image, points, point_axes), output = way
    return point_axes > ndim, image.batched != points.batched, image != output, point_axes != ndim


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _roles(planes: np.ndarray) -> Shape:
    """Which axes of the array were taken as batch and channels. An axis of length 1 makes no difference."""
    return tuple(
        stride * (length > 1) for length, stride in zip(planes.shape[:2], planes.strides, strict=False)
    )


def _real(planes: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Sampling is linear, so the real and imaginary parts are channels like any others."""
    is_complex = np.iscomplexobj(planes) or np.iscomplexobj(other)
    return np.concatenate([planes.real, planes.imag], axis=1) if is_complex else planes
