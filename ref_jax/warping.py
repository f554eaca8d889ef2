"""Moving an image along a flow: by reading from where it points, or by writing to there."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from gridtruth.shapes import Layout
from ref_jax import non_finite
from ref_jax.arguments import Fill, as_array, as_fill, from_batch, to_batch
from ref_jax.complex_images import in_parts
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_batch
from ref_jax.sampling import sample, splat, taps


def _checked(image: ArrayLike, flow: ArrayLike, channels_last: bool) -> tuple[Array, Array, Layout]:
    image, flow = as_array("image", image, dtypes.IMAGES), as_array("flow", flow, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    return image, flow, rules.flow_layout(image.shape, flow.shape, channels_last)


@in_parts
def warp(
    image: ArrayLike,
    flow: ArrayLike,
    *,
    indexing: str,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    channels_last: bool = False,
) -> Array:
    """Warps an image backward along a flow, as `grid_sample` does: `out[p] = image[p + flow[p]]`.

    The result is differentiable with respect to the image and the flow.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        flow: Displacements in pixels, as floats or integers: `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, or `"ij"` if it is
            in array order. It has no default, because a wrong guess would be silent.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        An image of the same shape, in the image's floating type. An integer or bool image keeps its type
        under `"nearest"`, and otherwise gives floats.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> row, flow = jnp.array([1.0, 2.0, 3.0]), jnp.ones((3, 1))
        >>> ref_jax.warp(row, flow, indexing="ij").tolist()
        [2.0, 3.0, 0.0]
    """
    image, flow, layout = _checked(image, flow, channels_last)
    compute = dtypes.compute_dtype(image.dtype.name, flow.dtype.name)
    coords = pixel_grid(layout.size, indexing=indexing, dtype=compute) + flow.astype(compute)
    return sample(
        image,
        coords[None] if layout.leading == 2 and not layout.batched_coords else coords,
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
    )


def softmax_splat(channel: Array, coords: Array, importance: Array) -> Array:
    """`splat` with each weight times `exp(importance)`, less the largest that lands on the same pixel."""
    chex.assert_shape([channel, importance], coords.shape[:-1])
    indices, weights = taps(channel.shape, coords)
    destination = tuple(jnp.moveaxis(indices, -1, 0))
    lands = weights > rules.NEGLIGIBLE_WEIGHT[weights.dtype.name]
    importance = jnp.where(importance == jnp.inf, jnp.finfo(importance.dtype).max, importance)
    channel, importance = channel[..., None], importance[..., None]

    rivals = jnp.where(lands, stop_gradient(importance), -jnp.inf)
    largest = jnp.full(coords.shape[:-1], -jnp.inf, weights.dtype).at[destination].max(rivals)[destination]
    lead = importance - largest
    lead = jnp.where((largest == -jnp.inf) | (~lands & jnp.isnan(lead)), -jnp.inf, lead)
    shares = weights * jnp.exp(jnp.minimum(lead, rules.LARGEST_LEAD))
    return jnp.zeros(coords.shape[:-1], weights.dtype).at[destination].add(non_finite.share(shares, channel))


@in_parts
def forward_warp(
    image: ArrayLike,
    flow: ArrayLike,
    *,
    indexing: str,
    reduce: str = "mean",
    importance: ArrayLike | None = None,
    fill: Fill = 0.0,
    channels_last: bool = False,
) -> Array:
    """Warps an image forward along a flow: `out[p + flow[p]] = image[p]`.

    Each pixel is shared linearly among the pixels where it lands. The result is differentiable with respect
    to the image, the flow and the importance.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        flow: Displacements in pixels, as floats or integers: `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, or `"ij"` if it is
            in array order. It has no default, because a wrong guess would be silent.
        reduce: How what lands on one pixel is joined: `"sum"`, `"mean"`, or `"softmax"`, a mean weighted by
            `exp(importance)`.
        importance: `(*S)` or `(N, *S)` floats or integers, for `"softmax"` alone.
        fill: The value of the holes, where nothing lands: a number, or `(C,)` with one value per channel.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        An image of the same shape, in the image's floating type. An integer or bool image gives floats.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> row, flow = jnp.array([1.0, 2.0, 3.0]), jnp.ones((3, 1))
        >>> ref_jax.forward_warp(row, flow, indexing="ij", fill=-1.0).tolist()
        [-1.0, 1.0, 2.0]
    """
    image, flow, layout = _checked(image, flow, channels_last)
    rules.check_reduce(reduce, importance is not None)
    types = [image.dtype.name, flow.dtype.name]
    if importance is not None:
        importance = as_array("importance", importance, dtypes.POSITIONS)
        rules.check_map_shape("importance", importance.shape, "image", layout.size, layout)
        types.append(importance.dtype.name)
    compute, result = rules.blend_dtypes(*types)
    flow = (flow[..., ::-1] if options.check_indexing(indexing) else flow).astype(compute)
    fills = as_fill("fill", fill, layout, compute)

    def in_channel(channel: Array, fill: Array, coords: Array, importance: Array | None) -> Array:
        weight, total = (
            splat(part, coords, layout.size)
            if importance is None
            else softmax_splat(part, coords, importance)
            for part in (jnp.ones_like(channel), channel)
        )
        hole = weight <= rules.NEGLIGIBLE_WEIGHT[compute]
        if reduce == "sum":
            return total + jnp.where(hole, fill, 0)  # a hole that is about to be reached keeps that slope
        return jnp.where(hole, fill, total / jnp.where(hole, 1, weight))

    def in_item(image: Array, flow: Array, importance: Array | None) -> Array:
        coords = pixel_grid(layout.size, dtype=compute) + flow
        return jax.vmap(in_channel, in_axes=(0, 0, None, None))(image, fills, coords, importance)

    warped = over_batch(
        in_item,
        to_batch(image, layout).astype(compute),
        flow if layout.batched_coords else flow[None],
        None if importance is None else importance.astype(compute).reshape(-1, *layout.size),
    )
    return from_batch(warped, layout).astype(result)
