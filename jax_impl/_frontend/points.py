"""Checks and runs the calls that read or write an image at points, which several public functions share."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from gridtruth.spline_fill import check_spline_fill
from jax_impl import _ops
from jax_impl._backends import choose_kernels
from jax_impl._frontend import masking, splines
from jax_impl._ops import Plan, as_coords
from ref_jax.arguments import Fill, as_array, as_fill, from_batch, is_readable, to_batch
from ref_jax.sharding import may_be_split


class Call(NamedTuple):
    """The static part of a call that has been checked."""

    layout: Layout
    plan: Plan
    result: str


def make_call(image: Array, positions: Array, layout: Layout, spec: Spec, *, exact: bool) -> Call:
    """`exact` says that pixels are copied, and so keep their type."""
    instruction_set = choose_kernels(layout.size, image.shape, layout.result_shape)
    types = image.dtype.name, positions.dtype.name
    spec = spec._replace(channels_last=layout.channels_last)
    grid = layout.points if spec.matrix else ()
    plan = Plan(spec, layout.size, dtypes.compute_dtype(*types), instruction_set, grid)
    return Call(layout, plan, dtypes.result_dtype(*types, exact))


def check_fill(name: str, fill: Fill, call: Call) -> Array | None:
    """Returns `(C,)`, or None for the number 0, which the kernels serve faster."""
    if isinstance(fill, (int, float)) and fill == 0 and math.copysign(1, fill) > 0:
        return None
    return as_fill(
        name, fill, call.layout, call.plan.compute if call.result in dtypes.FLOATS else call.result
    )


def sample_points(
    image: Array,
    positions: Array,
    layout: Layout,
    mode: str,
    padding: str | Sequence[str],
    fill: Fill,
    mask: ArrayLike | None,
    prefilter: bool,
    indexing: str,
    **kind: bool,
) -> Array:
    """Checks the options of `sample`, and samples. `kind` sets a `Spec`'s `gradient`, `flow` or `matrix`."""
    paddings = options.check_rule(mode, padding, len(layout.size))
    grown = options.check_flag("prefilter", prefilter) and mode in options.SPLINES
    spec = Spec(mode, paddings, order=(0,) * len(paddings), xy=options.check_indexing(indexing), grown=grown)
    spec = spec._replace(**kind)  # type: ignore[arg-type]
    call = make_call(image, positions, layout, spec, exact=mode == "nearest" and not spec.gradient)
    fills = check_fill("fill", fill, call)
    check_spline_fill("fill", fill, mode, paddings, grown, is_readable)
    if mask is not None:
        mask = as_array("mask", mask, dtypes.PIXELS)
        options.check_mask_rule(mode, paddings)
        shapes.check_mask_shape(mask.shape, layout)
    return read(image, positions, fills, mask, call)


def _batched(positions: Array, call: Call) -> Array:
    plan = call.plan
    # As in `ref_jax`, only `sample`'s own coords can be integers that the compute type would round.
    exact = plan.spec.units == "pixels" and not (
        plan.spec.flow or plan.components_first or plan.spec.gradient
    )
    if plan.spec.matrix or (positions.dtype.kind in "iu" and not exact):
        positions = positions.astype(plan.compute)
    positions = jnp.moveaxis(positions, 0, -1) if plan.components_first else positions
    return positions if call.layout.batched_coords else positions[None]


def plain_if_split(positions: Array, plan: Plan) -> tuple[Array, Plan]:
    """The kernels count a flow's pixels from 0, so a flow that may be split over devices becomes coords."""
    if plan.spec.flow and may_be_split(positions):
        return as_coords(positions, plan), plan.with_coords()
    return positions, plan


@partial(jax.jit, static_argnames="call")
def read(image: Array, positions: Array, fill: Array | None, mask: Array | None, call: Call) -> Array:
    """Takes and returns arrays as the user has them."""
    layout, plan, result = call
    images, fills = to_batch(image, layout), None if fill is None else fill[None]
    coords, gradient = _batched(positions, call), plan.spec.gradient
    coords, plan = plain_if_split(coords, plan.but(gradient=False))
    if mask is not None:
        coords, plan = as_coords(coords, plan), plan.with_coords()
    # What several pulls read is widened first, so that their gradients are summed in the compute type.
    if (gradient or mask is not None) and coords.dtype.name in dtypes.FLOATS:
        coords = coords.astype(plan.compute)
    if gradient and images.dtype.name in dtypes.FLOATS:
        images = images.astype(plan.compute)
    if plan.spec.grown:
        images = splines.coefficients(images.astype(plan.compute), fills, plan)
        plan = splines.grown(plan).but(channels_last=False)

    if mask is None and gradient:
        parts = [_ops.pull(images, coords, fills, plan.derivative(e), result) for e in range(len(plan.size))]
    elif mask is None:
        return from_batch(_ops.pull(images, coords, fills, plan, result), layout)
    else:
        masks = mask[:, None] if mask.ndim > len(plan.size) else mask[None, None]
        if not gradient:
            return from_batch(masking.pull(images, coords, fills, masks, plan, result), layout)
        masked = partial(masking.pull, images, fills=fills, masks=masks, plan=plan, dtype=plan.compute)
        steps = [jnp.zeros_like(coords) + unit for unit in jnp.eye(len(plan.size), dtype=plan.compute)]
        parts = [jax.jvp(masked, (coords,), (step,))[1].astype(result) for step in steps]
    return from_batch(jnp.stack(parts, axis=-1), layout, channel_axis=-2)


@partial(jax.jit, static_argnames="call")
def write(values: Array, positions: Array, call: Call) -> Array:
    """Applies the adjoint of `read` with no fill."""
    layout, plan, result = call
    coords, plan = plain_if_split(_batched(positions, call), plan)
    images = _ops.push(to_batch(values, layout), coords, splines.grown(plan))
    return from_batch(splines.adjoint(images, plan) if plan.spec.grown else images, layout).astype(result)
