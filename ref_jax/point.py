"""The one rule, for one point in one channel. Everything else in this package lifts it with `vmap`.

    value(p) = sum over whole k of kernel(p - k) * extended[k]

`interpolate` is that sum and `extend` is the padding. Both measure from the pixel that the point belongs to,
its cell, so `k` runs over a few small numbers. What is promised for NaN, infinity and signed zero is in
`non_finite.py`, and what keeps arrays split over devices is in `sharding.py`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from ref_jax import non_finite
from ref_jax.complex_images import in_parts
from ref_jax.derivatives import with_derivative_of
from ref_jax.kernels import KERNELS, Kernel
from ref_jax.padding import Axis, as_number, fold, is_fill
from ref_jax.position import Position
from ref_jax.sharding import gather
from ref_jax.summation import Tap, at_each_tap, sum_over_taps

Index = Sequence[Array | int]  # A whole position, with one component per axis.
Extended = Callable[[Index], Array]  # An image without end: the pixel at any whole position.


@in_parts
def interpolate(
    kernel: Kernel, extended: Extended, point: Sequence[Position], times: Callable = jnp.multiply
) -> Array:
    """The one rule. Over several axes, a tap's weight is the product of its weights along each."""
    return sum_over_taps(lambda k, weight: times(weight, extended(k)), axis_taps(kernel, point))


def axis_taps(kernel: Kernel, point: Sequence[Position]) -> list[list[Tap]]:
    return [[Tap(k, weight=kernel(p - k)) for k in kernel.support] for p in point]


def extend(image: Array, fill: Array | int, axes: Sequence[Axis], cell: Sequence[Array]) -> Extended:
    """The image, extended by the padding of its `axes`, with `cell` as its origin."""

    def extended(tap: Index) -> Array:
        indices, outside = _look_up(axes, cell, tap)
        return jnp.where(outside, fill, gather(image, indices))

    return extended


def _look_up(axes: Sequence[Axis], cell: Sequence[Array], tap: Index) -> tuple[tuple[Array, ...], Array]:
    """The index of the pixel that a tap reads, and whether it reads the fill instead."""
    along = [(start + k, axis) for start, k, axis in zip(cell, tap, axes, strict=True)]
    return tuple(fold(k, axis) for k, axis in along), non_finite.any_of(is_fill(k, axis) for k, axis in along)


class Location(NamedTuple):
    """Where one coordinate lies along one axis."""

    cell: Array  # The index of the pixel that `offset` is measured from.
    offset: Position
    defined: Array  # False if the coordinate makes the point's value NaN.
    beyond: Array  # True if every tap reads the fill.


def locate(coordinate: Array, axis: Axis, kernel: Kernel, dtype: DTypeLike) -> Location:
    """The cell is `floor(p)`, or `floor(p + 0.5)` for a kernel with an odd number of taps."""
    p, defined = non_finite.bounded(coordinate, axis, kernel.width)
    whole = jnp.floor(p)
    if axis.padding == "extrapolate":
        # The first and the last cell go on without end.
        whole = jnp.where(axis.length > 1, jnp.clip(whole, 0, axis.length - 2), whole)
    cell, fraction = non_finite.as_index(whole, axis) + axis.margin, (p - whole).astype(dtype)
    if kernel.cell_start:
        # The sum `p + 0.5` itself would be rounded.
        upper = fraction >= 0.5
        cell, fraction = cell + upper, jnp.where(upper, fraction - 0.5, fraction + 0.5)
    beyond = (cell + kernel.support[-1] < 0) | (cell + kernel.support[0] >= axis.length)
    return Location(
        cell, Position(kernel.cell_start, fraction), defined, beyond=beyond & (axis.padding == "zeros")
    )


def blend(
    kernel: Kernel,
    extended: Extended,
    mask: Extended | None,
    point: Sequence[Location],
    fill: Array,
    extrapolates: bool = False,
) -> Array:
    """The one rule, with the mask's `sum(w * m * v) / sum(w * m)` and the contract for non-finite values."""
    offsets = [location.offset for location in point]
    if kernel.width == 1:
        # The one weight is 1. A copy keeps integers exact, and has a slope of 0 even at a NaN pixel.
        tap = (0,) * len(point)
        value = extended(tap) if mask is None else jnp.where(mask(tap) != 0, extended(tap), fill)
    elif mask is None:
        value = interpolate(kernel, extended, offsets, non_finite.times)
        if extrapolates:
            taps = at_each_tap(lambda k, _: extended(k), axis_taps(kernel, offsets)).reshape([2] * len(point))
            value = with_derivative_of(non_finite.extrapolated(taps, [p.value for p in offsets]), value)
    else:
        weighted = interpolate(
            kernel, lambda tap: non_finite.masked(mask(tap), extended(tap)), offsets, non_finite.times
        )
        divisor = interpolate(kernel, lambda tap: non_finite.masked(mask(tap), 1), offsets)
        value = jnp.where(divisor != 0, weighted / jnp.where(divisor != 0, divisor, 1), fill)
    return non_finite.settle(
        value,
        fill,
        beyond=non_finite.any_of(location.beyond for location in point),
        undefined=non_finite.any_of(~location.defined for location in point),
    )


class Sampler(NamedTuple):
    """The options of a call. The tuples have one entry per axis."""

    mode: str
    padding: tuple[str, ...]
    margin: tuple[int, ...]  # Pixels that the prefilter put before coordinate 0.
    dtype: DTypeLike  # Of weights and sums.

    def locate(self, point: Array, size: tuple[int, ...]) -> tuple[list[Axis], list[Location]]:
        chex.assert_shape(point, (len(size),))
        axes = [
            Axis(*entries) for entries in zip(map(as_number, size), self.padding, self.margin, strict=True)
        ]
        return axes, [locate(point[i], axis, KERNELS[self.mode], self.dtype) for i, axis in enumerate(axes)]


def sample_point(image: Array, point: Array, fill: Array, mask: Array | None, sampler: Sampler) -> Array:
    """The value of a one-channel `image` at `point`, in the type of `fill`."""
    chex.assert_rank([image, fill], [len(point), 0])
    axes, locations = sampler.locate(point, image.shape)
    cell = [location.cell for location in locations]
    shares = None if mask is None else extend(mask, 0, axes, cell)
    extended, extrapolates = extend(image, fill, axes, cell), "extrapolate" in sampler.padding
    return blend(KERNELS[sampler.mode], extended, shares, locations, fill, extrapolates)


def point_taps(size: tuple[int, ...], point: Array, sampler: Sampler) -> tuple[Array, Array]:
    """Indices `(T, D)` and weights `(T,)`: the derivative of `sample_point` with respect to the image."""
    kernel, (axes, locations) = KERNELS[sampler.mode], sampler.locate(point, size)
    undefined = non_finite.any_of(~location.defined for location in locations)

    def index_and_weight(k: Index, weight: Array) -> tuple[Array, Array]:
        indices, outside = _look_up(axes, [location.cell for location in locations], k)
        return jnp.stack(indices), jnp.where(outside | undefined, 0, weight)

    return at_each_tap(index_and_weight, axis_taps(kernel, [location.offset for location in locations]))
