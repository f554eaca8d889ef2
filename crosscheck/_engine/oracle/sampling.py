"""Lifts the oracle's formula for one point over a whole call, in NumPy.

All weights, folds and derivatives come from `programs`. What is done here is linear: gathering the pixels
that each element reads, and adding its derivatives back where they came from.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from crosscheck._engine.oracle import programs
from crosscheck._engine.oracle.prefilter import Prefilter
from crosscheck._engine.oracle.programs import Constants, Moved, Variables
from crosscheck._frameworks.base import Arrays
from gridtruth import options
from gridtruth.shapes import Layout

_FEW_ROWS = 4


def to_planes(image: np.ndarray, layout: Layout) -> np.ndarray:
    """The image as `(N, C, *S)`."""
    image = image[(None,) * (2 - layout.leading)]
    return np.moveaxis(image, -1, 1) if layout.channels_last and layout.leading else image


def from_planes(rows: np.ndarray, layout: Layout, shape: tuple[int, ...]) -> np.ndarray:
    """Rows of `(N, C, ...)` as rows of the caller's `shape`."""
    return (np.moveaxis(rows, 2, -1) if layout.channels_last else rows).reshape(len(rows), *shape)


class Names(NamedTuple):
    image: str
    coords: str
    fill: str = "fill"


class _Points(NamedTuple):
    """One row per point."""

    places: np.ndarray  # of its taps within a plane
    outside: np.ndarray  # true for the taps that read the fill
    fractions: np.ndarray
    slopes: np.ndarray
    defined: np.ndarray
    beyond: np.ndarray


class _Elements(NamedTuple):
    """One row per element of the result."""

    places: Variables  # where its variables lie among the planes and fills, and among the coordinates
    fractions: np.ndarray
    slopes: np.ndarray  # of its fractions with respect to its coordinates
    constants: Constants


class Sampling:
    def __init__(
        self,
        arguments: Mapping[str, Any],
        names: Names,
        layout: Layout,
        mode: str,
        padding: Any,
        *,
        reverse: bool = False,
        components_first: bool = False,
        move: Callable[[np.ndarray, int], Moved] | None = None,
        slopes: bool = False,
    ) -> None:
        self._arguments, self._names, self._layout, self._mode = arguments, names, layout, mode
        self._move, self._gives_slopes = move, slopes
        self._paddings = options.check_rule(mode, padding, len(layout.size))
        self._is_filtered = mode in options.SPLINES and arguments.get("prefilter", True)
        image, coords = arguments[names.image], arguments[names.coords]
        self.shape = (*layout.result_shape, len(layout.size)) if slopes else layout.result_shape
        self.dtype = image.dtype if mode == "nearest" and not slopes else np.dtype(np.float64)
        self._planes_shape = to_planes(image, layout).shape[:2]
        # Per point and in array order, the place of each component among the coordinates.
        places = np.arange(coords.size).reshape(coords.shape)
        places = (np.moveaxis(places, 0, -1) if components_first else places).reshape(-1, len(layout.size))
        self._components = places[:, ::-1] if reverse else places
        self._directions = np.eye(len(layout.size))[:, :: -1 if reverse else 1]

    def value(self) -> np.ndarray:
        return self._first_order[0].reshape(self.shape)

    def pull_back(self, rows: np.ndarray) -> Arrays:
        return self._scatter(rows.reshape(len(rows), prod(self.shape)), self._first_order[1])

    def push_forward(self, tangents: Arrays) -> np.ndarray:
        gradients, steps = self._first_order[1], self._steps(tangents)
        gradients = gradients._replace(fractions=np.where(self._elements.slopes == 0, 0, gradients.fractions))
        terms = (
            np.sum(g * step, axis=tuple(range(1, g.ndim))) for g, step in zip(gradients, steps, strict=True)
        )
        return reduce(np.add, terms).reshape(self.shape)

    def second(self, cotangent: np.ndarray, tangents: Arrays) -> Arrays:
        constants, steps = self._elements.constants, self._steps(tangents)
        products = programs.hessian_products(self._mode, self._variables, constants, steps)
        return {name: rows[0] for name, rows in self._scatter(cotangent.reshape(1, -1), products).items()}

    def of_images(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each image in place of the call's own: every element's value, and its coordinates' gradient."""
        elements, gathered = self._elements, [self._gather(image, 0) for image in images]
        pixels, fills = map(np.concatenate, zip(*gathered, strict=True))
        fractions, *constants = (
            np.concatenate([part] * len(images)) for part in (elements.fractions, *elements.constants[:2])
        )
        values, gradients = programs.values_and_gradients(
            self._mode, Variables(pixels, fills, fractions), Constants(*constants)
        )
        slopes = gradients.fractions.reshape(len(images), *elements.slopes.shape) * elements.slopes
        return np.where(elements.constants.defined, values.reshape(len(images), -1), 0), slopes

    def to_coords(self, terms: np.ndarray) -> np.ndarray:
        """Adds up one term per element and component, in the shape of the coordinates."""
        coords = self._arguments[self._names.coords]
        return np.bincount(self._elements.places.fractions.ravel(), terms.ravel(), coords.size).reshape(
            coords.shape
        )

    @cached_property
    def _prefilter(self) -> Prefilter | None:
        return Prefilter(self._mode, self._paddings, self._layout) if self._is_filtered else None

    @property
    def _size(self) -> tuple[int, ...]:
        """Of the planes that taps read, which the prefilter may have grown."""
        return self._prefilter.size if self._prefilter else self._layout.size

    @cached_property
    def _points(self) -> _Points:
        coords = np.asarray(self._arguments[self._names.coords], np.float64).ravel()[self._components]
        ndim, places, outside, axes = len(self._size), np.zeros((), int), np.zeros((), bool), []
        size, kept = self._arguments.get("window", (self._layout.size, None))
        for axis, (length, grown, padding) in enumerate(zip(size, self._size, self._paddings, strict=True)):
            x, margin = coords[:, axis], (grown - self._layout.size[axis]) // 2
            moved = self._move(x, length) if self._move else Moved(x, np.ones(len(x)), np.zeros(len(x), bool))
            found = programs.locate_all(moved.position, length + 2 * margin, margin, self._mode, padding)
            taps = programs.look_up(found.taps, length + 2 * margin, padding)
            if kept is not None:
                assert np.isin(taps.pixel[~taps.is_fill], kept[axis]).all(), "a tap lies outside the window"
                taps = taps._replace(pixel=np.searchsorted(kept[axis], taps.pixel))
            along = (len(x), *(found.taps.shape[1] if other == axis else 1 for other in range(ndim)))
            places, outside = (
                places * grown + taps.pixel.reshape(along),
                outside | taps.is_fill.reshape(along),
            )
            axes.append((found.fraction, found.slope * moved.slope, found.defined, found.beyond, moved.cut))
        fractions, slopes, defined, beyond, cut = (
            np.stack(each, axis=-1) for each in zip(*axes, strict=True)
        )
        return _Points(
            places,
            outside,
            fractions,
            # A point that is cut has no slope along its other axes either, whatever pixels lie there.
            np.where(cut.any(axis=1, keepdims=True), 0, slopes),
            np.asarray(defined.all(axis=1)),
            np.asarray((beyond | cut).any(axis=1)),
        )

    @cached_property
    def _elements(self) -> _Elements:
        layout, ndim, (images, channels) = self._layout, len(self._size), self._planes_shape
        places, outside, fractions, slopes, defined, beyond = self._points
        # Each element's batch item, channel and point, in the order of the result.
        indices = np.indices((layout.batch, channels, prod(layout.points)))
        item, channel, point = from_planes(indices, layout, (-1,)).repeat(
            ndim if self._gives_slopes else 1, axis=1
        )
        if len(fractions) > prod(layout.points):
            point = point + item * prod(layout.points)
        per_tap, pixels = (slice(None), *[None] * ndim), prod(self._size)
        fill = images * channels * pixels + channel
        plane = (item % max(images, 1) * channels + channel) * pixels
        taps = np.where(outside[point], fill[per_tap], plane[per_tap] + places[point])
        mask = self._arguments.get("mask")
        if mask is not None:
            masks = np.asarray(mask, np.float64).reshape(-1, pixels)
            mask = np.where(outside[point], 0, masks[item[per_tap] % len(masks), places[point]])
        direction = (
            np.resize(self._directions, (len(point), ndim)) * slopes[point] if self._gives_slopes else None
        )
        constants = Constants(defined[point], beyond[point], mask, direction)
        return _Elements(
            Variables(taps, fill, self._components[point]), fractions[point], slopes[point], constants
        )

    def _gather(self, image: np.ndarray, fill: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each element's pixels, and its fill."""
        planes = to_planes(image, self._layout)
        fills = np.broadcast_to(np.asarray(fill, self.dtype), planes.shape[1:2])
        planes = self._prefilter.apply(planes, fills) if self._prefilter else planes
        source, places = np.concatenate([planes.ravel(), fills], dtype=self.dtype), self._elements.places
        return source[places.pixels], source[places.fill]

    @cached_property
    def _variables(self) -> Variables:
        gathered = self._gather(self._arguments[self._names.image], self._arguments.get(self._names.fill, 0))
        return Variables(*gathered, self._elements.fractions)

    @cached_property
    def _first_order(self) -> tuple[np.ndarray, Variables]:
        return programs.values_and_gradients(self._mode, self._variables, self._elements.constants)

    def _steps(self, tangents: Arrays) -> Variables:
        """How far the `tangents` move each element's variables."""
        image, coords = (
            tangents.get(name, np.zeros(self._arguments[name].shape)) for name in self._names[:2]
        )
        fractions = coords.ravel()[self._elements.places.fractions] * self._elements.slopes
        return Variables(*self._gather(image, tangents.get(self._names.fill, 0)), fractions)

    def _scatter(self, rows: np.ndarray, derivatives: Variables) -> Arrays:
        """Per row of cotangents, the sum of each element's `derivatives`, with respect to each argument."""
        names, places, slopes = self._names, self._elements.places, self._elements.slopes
        image, coords = self._arguments[names.image], self._arguments[names.coords]
        size, channels = prod(self._planes_shape) * prod(self._size), self._planes_shape[1]
        sums = _add_up(rows, derivatives.pixels, places.pixels, size + channels)
        planes, fills = sums[:, :size].reshape(len(rows), *self._planes_shape, *self._size), sums[:, size:]
        fills = fills + _add_up(rows, derivatives.fill, places.fill - size, channels)
        if self._prefilter:
            planes, through_margins = self._prefilter.transpose(planes)
            fills = fills + through_margins.sum(axis=1)
        # Where a coordinate is clamped nothing flows, not even NaN.
        chained = np.where(slopes == 0, 0, derivatives.fractions) * slopes
        fill_shape = np.shape(self._arguments.get(names.fill, 0))
        return {
            names.image: from_planes(planes, self._layout, image.shape),
            names.coords: _add_up(rows, chained, places.fractions, coords.size).reshape(
                len(rows), *coords.shape
            ),
            names.fill: (fills if fill_shape == (channels,) else fills.sum(axis=1)).reshape(
                len(rows), *fill_shape
            ),
        }


def _add_up(rows: np.ndarray, derivatives: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """`rows @ J` for the Jacobian whose row `e` holds `derivatives[e]` in the columns `places[e]`."""
    derivatives, places = (part.reshape(len(part), prod(part.shape[1:])) for part in (derivatives, places))
    with np.errstate(invalid="ignore", over="ignore"):
        if len(rows) <= _FEW_ROWS:
            sums = [np.bincount(places.ravel(), (row[:, None] * derivatives).ravel(), size) for row in rows]
            return np.asarray(sums, np.float64)
        # These are mostly the rows of an identity. A cotangent of 0 still lets NaN through, as in JAX.
        row, element = np.nonzero((rows != 0) | ~np.isfinite(derivatives).all(axis=1))
        terms = rows[row, element, None] * derivatives[element]
    totals = np.bincount((row[:, None] * size + places[element]).ravel(), terms.ravel(), len(rows) * size)
    return np.asarray(totals, np.float64).reshape(len(rows), size)
