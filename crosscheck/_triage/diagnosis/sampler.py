"""Finds how a function wants its image and its points, and then calls it in those terms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import SignatureError, UsageError, summarize
from crosscheck._core.loading import name_of, signature_of
from crosscheck._frameworks.base import Adapter
from crosscheck._triage.diagnosis import layouts
from crosscheck._triage.diagnosis.attempts import WrongResult, first_working
from crosscheck._triage.diagnosis.layouts import Arguments
from crosscheck._triage.diagnosis.units import Flow

Shape = tuple[int, ...]
CHANNELS, POINTS = 3, 1032


class Sizes(NamedTuple):
    """No two lengths are equal, so the shape of a result tells whether a layout was understood."""

    image: Shape
    grid: Shape  # which holds `POINTS`
    fresh: Shape
    binary: Shape


_SIZES = {
    2: Sizes((29, 41), (24, 43), (26, 19), (16, 32)),
    3: Sizes((29, 41, 31), (4, 6, 43), (26, 19, 14), (16, 32, 8)),
}


class Refusal(UsageError):
    """The function raised on some numbers, in a layout that it takes."""


@dataclass(frozen=True)
class Sampler:
    """A function, called as one of an image `(C, *S)` and points `(P, D)`."""

    function: Callable
    adapter: Adapter
    arguments: Arguments
    dtype: str
    dense: bool = False  # whether it takes one point for each pixel of the image
    channels: int = CHANNELS  # that one call takes
    flow: Flow | None = None  # for a warp, how positions in array order become its flow
    # What the function does to constant channels, which is undone: `mixing @ values + bias`.
    mixing: np.ndarray = field(default_factory=lambda: np.eye(CHANNELS))
    bias: np.ndarray = field(default_factory=lambda: np.zeros((CHANNELS, 1)))

    @property
    def ndim(self) -> int:
        return self.arguments.ndim

    @property
    def sizes(self) -> Sizes:
        return _SIZES[self.ndim]

    @property
    def keeps_values(self) -> bool:
        return np.array_equal(self.mixing, np.eye(CHANNELS)) and not self.bias.any()

    @property
    def image_layout(self) -> str:
        return self.arguments.image_name("1" if self.channels == 1 else "C")

    @property
    def points_layout(self) -> str:
        return self.arguments.points_name(like_image=self.dense)

    def __str__(self) -> str:
        size = self.sizes.image
        image, points = self.arrange(np.zeros((CHANNELS, *size)), self.filled(np.zeros(1), size)).values()
        return (
            f"a {self.dtype} image {self.image_layout} = {image.shape} "
            f"and {self.points_layout} = {points.shape}"
        )

    def grid(self, size: Shape) -> Shape:
        """The shape of the points in one call on an image of that size."""
        return size if self.dense else (POINTS,) if self.arguments.point_axes == 1 else self.sizes.grid

    def filled(self, points: np.ndarray, size: Shape) -> np.ndarray:
        """The points, repeated to fill one call."""
        return np.resize(points, (prod(self.grid(size)), self.ndim))

    def arrange(self, image: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        """An image and one row for each point, in the function's layouts."""
        components = rows.T.reshape(self.ndim, *self.grid(image.shape[1:]))
        arrays = {
            "image": self.arguments.image.arrange(image[: self.channels]),
            "flow" if self.flow else "coordinates": self.arguments.points.arrange(components),
        }
        return {name: np.ascontiguousarray(array, self.dtype) for name, array in arrays.items()}

    def call(self, image: np.ndarray, points: np.ndarray) -> Call:
        size = image.shape[1:]
        if self.flow:
            points = self.flow.from_steps(points - np.indices(size).reshape(self.ndim, -1).T, size)
        arrays = self.arrange(image, points)
        return Call(arrays, wrt=tuple(arrays))

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values `(C, P)`, of any number of channels and points."""
        size, most, groups = image.shape[1:], prod(self.grid(image.shape[1:])), []
        try:
            for channel in range(0, len(image), CHANNELS):
                planes = np.resize(image[channel:], (CHANNELS, *size))
                chunks = (self.filled(points[start:], size) for start in range(0, len(points), most))
                values = np.hstack([self.values(planes, chunk) for chunk in chunks])[:, : len(points)]
                groups.append(
                    values if self.keeps_values else np.linalg.inv(self.mixing) @ (values - self.bias)
                )
        except Exception as error:
            raise Refusal(
                f"{name_of(self.function)} took an image {self.image_layout} with points "
                f"{self.points_layout}, but on other numbers it raised {summarize(error)}"
            ) from error
        return np.concatenate(groups)[: len(image)]

    def values(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        calls = (self.call(image[start:], points) for start in range(0, CHANNELS, self.channels))
        grid = self.grid(image.shape[1:])
        return np.concatenate([self._unpack(self.adapter.run(self.function, call), grid) for call in calls])

    def _unpack(self, results: list[np.ndarray], grid: Shape) -> np.ndarray:
        if not results:
            raise WrongResult("it returns no array")
        result, channels, count = results[0], (self.channels,) * (self.channels > 1), prod(grid)
        if result.squeeze().shape in ((*channels, *grid), (*channels, count)):
            return result.reshape(self.channels, count).astype(np.float64)
        if result.squeeze().shape in ((*grid, *channels), (count, *channels)):
            return result.reshape(count, self.channels).T.astype(np.float64)
        raise WrongResult(
            f"it returns the wrong shape: {result.shape} is not {self.channels} "
            f"value{'s' * (self.channels > 1)} for each of {'x'.join(map(str, grid))} points",
            nearer=2 + (result.size % count == 0) + (result.size == count * self.channels),
        )


def find_sampler(function: Callable, adapter: Adapter, kind: str | None, ndim: int | None) -> Sampler:
    ndims, second = (
        (ndim,) if ndim else (2, 3),
        {None: "points or a flow", "flow": "a flow"}.get(kind, "points"),
    )
    return first_working(
        _ways(function, adapter, ndims, (True,) if kind == "flow" else (False, True)),
        _attempt,
        f"{name_of(function)} takes no usual layout of an image and {second}, in "
        f"{' or '.join(f'{n}D' for n in ndims)}. If it is built for one size, build it anew in each call.",
    )


def _ways(function: Callable, adapter: Adapter, ndims: Shape, denses: tuple[bool, ...]) -> Iterator[Sampler]:
    for dtype, one_channel, ndim, dense in product(("float32", "float64"), (False, True), ndims, denses):
        grids = [
            (layouts.LAST, ndim),
            (layouts.FIRST, ndim),
            (layouts.BATCH_LAST, ndim),
            *((layout, 1) for layout in (layouts.LAST, layouts.FIRST, layouts.BATCH_LAST) if not dense),
            (layouts.BATCH_FIRST, ndim),
        ]
        for image in (layouts.BATCH_FIRST, layouts.BATCH_LAST) if one_channel else layouts.IMAGES:
            # A function of batches may take other points too, but only by broadcasting.
            preferred = [(layouts.BATCH_LAST, ndim), *[(layouts.BATCH_FIRST, ndim)] * dense] * image.batched
            channels = 1 if one_channel or image.channels is None else CHANNELS
            for points, axes in dict.fromkeys([*preferred, *grids]):
                yield Sampler(function, adapter, Arguments(ndim, image, points, axes), dtype, dense, channels)


def _attempt(sampler: Sampler) -> None:
    size = sampler.sizes.image
    image = np.random.default_rng(0).random((CHANNELS, *size))
    points = sampler.filled(np.array(0.0 if sampler.dense else 0.25), size)
    values = sampler.values(image, points)
    if not sampler.dense:
        return
    # Whatever returns an image has the right shape here. One pixel moves, so that all stay inside.
    centre = (np.arange(len(points)) == len(points) // 2)[:, None]
    if all(np.array_equal(values, sampler.values(image, points + step * centre)) for step in (0.6, 6.0)):
        raise WrongResult("it returns the same whatever its second argument holds", nearer=1)


def check_signature(function: Callable, second: str) -> None:
    if (signature := signature_of(function)) is None:
        return
    try:
        signature.bind(None, None)
    except TypeError as error:
        raise SignatureError(
            f"{name_of(function)}{signature} does not have the signature fn(image, {second}): {error}. "
            "Fix its other arguments with functools.partial"
        ) from None
