"""Moving an image by a matrix or along a flow. The kernels compute the positions, so no coords are stored."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

import ref_jax
from gridtruth import dtypes, options
from gridtruth import indexing as rules
from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from jax_impl import _ops
from jax_impl._backends import in_place_of
from jax_impl._frontend.points import Call, make_call, plain_if_split, sample_points
from ref_jax.arguments import Fill, as_array, as_fill, from_batch, to_batch


@in_place_of(ref_jax.transform)
def transform(
    image: ArrayLike,
    matrix: ArrayLike,
    size: Sequence[int] | None = None,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: ArrayLike | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Array:
    image, matrix = as_array("image", image, dtypes.IMAGES), as_array("matrix", matrix, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = rules.transform_layout(image.shape, matrix.shape, size, channels_last)
    return sample_points(image, matrix, layout, mode, padding, fill, mask, prefilter, indexing, matrix=True)


def _checked(image: ArrayLike, flow: ArrayLike, channels_last: bool) -> tuple[Array, Array, Layout]:
    image, flow = as_array("image", image, dtypes.IMAGES), as_array("flow", flow, dtypes.POSITIONS)
    channels_last = options.check_flag("channels_last", channels_last)
    return image, flow, rules.flow_layout(image.shape, flow.shape, channels_last)


@in_place_of(ref_jax.warp)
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
    checked = _checked(image, flow, channels_last)
    return sample_points(*checked, mode, padding, fill, mask, prefilter, indexing, flow=True)


@in_place_of(ref_jax.forward_warp)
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
    if importance is not None:
        # Each destination has its own largest importance, so `push` cannot give the weights.
        return ref_jax.forward_warp(
            image,
            flow,
            indexing=indexing,
            reduce=reduce,
            importance=importance,
            fill=fill,
            channels_last=channels_last,
        )
    image, flow, layout = _checked(image, flow, channels_last)
    rules.check_reduce(reduce, False)
    ndim, xy = len(layout.size), options.check_indexing(indexing)
    spec = Spec("linear", ("zeros",) * ndim, order=(0,) * ndim, xy=xy, flow=True)
    call = make_call(image, flow, layout, spec, exact=False)
    return _forward_warp(image, flow, as_fill("fill", fill, layout, call.plan.compute), call, reduce)


@partial(jax.jit, static_argnames=["call", "reduce"])
def _forward_warp(image: Array, flow: Array, fill: Array, call: Call, reduce: str) -> Array:
    layout, plan, result = call
    flows, plan = plain_if_split((flow if layout.batched_coords else flow[None]).astype(plan.compute), plan)
    weight = _ops.push(jnp.ones((1, 1, *layout.size), plan.compute), flows, plan)
    total = _ops.push(to_batch(image, layout), flows, plan)
    hole, fill = (
        weight <= rules.NEGLIGIBLE_WEIGHT[plan.compute],
        jnp.expand_dims(fill, range(1, total.ndim - 1)),
    )
    if reduce == "sum":
        warped = total + jnp.where(hole, fill, 0)  # a hole that is about to be reached keeps that slope
    else:
        warped = jnp.where(hole, fill, total / jnp.where(hole, 1, weight))
    return from_batch(warped, layout).astype(result)
