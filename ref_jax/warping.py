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
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_batch
from ref_jax.sampling import sample, splat, taps


def _checked(image: ArrayLike, flow: ArrayLike, channels_last: bool) -> tuple[Array, Array, Layout]:
    image, flow = as_array("image", image, dtypes.PIXELS), as_array("flow", flow, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    return image, flow, rules.flow_layout(image.shape, flow.shape, channels_last)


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
    """Backward warping, as `grid_sample` does it: `out[p] = image[p + flow[p]]`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        flow: in pixels; `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, else `"ij"`.
        mode, padding, fill, mask, prefilter, channels_last: as in `sample`.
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
    """Forward warping: pixel `p` is sent to `p + flow[p]`, and shared linearly among the pixels there.

    Args:
        image, flow, indexing, channels_last: as in `warp`.
        reduce: how what lands on one pixel is joined: `sum`, `mean`, or `softmax`, a mean weighted by
            `exp(importance)`.
        importance: for `softmax`; `(*S)` or `(N, *S)`.
        fill: the value of the holes, where nothing lands: a number, or one value per channel.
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
