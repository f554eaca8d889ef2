"""From pixels to a spline's coefficients under any padding, and the adjoint of that."""

import jax
import jax.numpy as jnp
from jax import Array

from jax_impl import _ops
from jax_impl._ops import Plan
from ref_jax.splines import boundary


def grown(plan: Plan) -> Plan:
    """Returns the plan for the coefficients, which have margins."""
    return plan._replace(size=tuple(n + 2 * plan.spec.margin(axis) for axis, n in enumerate(plan.size)))


def coefficients(images: Array, fills: Array | None, plan: Plan) -> Array:
    """Returns the coefficients of images `(N, C, *S)` of the compute type."""
    spec = plan.spec
    for axis, padding in enumerate(spec.padding, start=2):
        if margin := spec.margin(axis - 2):
            ends = [jax.lax.index_in_dim(images, end, axis) for end in (0, -1)]
            if padding == "zeros":
                outside = 0 if fills is None else jnp.expand_dims(fills, range(2, images.ndim))
                ends = [jnp.zeros_like(ends[0]) + outside] * 2
            before, after = (jnp.concatenate([end] * margin, axis) for end in ends)
            images = jnp.concatenate([before, images, after], axis)
    for axis, padding in enumerate(spec.padding, start=2):
        images = _ops.prefilter(images, axis, spec.mode, boundary(padding), plan.instruction_set)
    return images


def adjoint(pushed: Array, plan: Plan) -> Array:
    """Applies the adjoint of `coefficients` with no fill."""
    like = pushed[(..., *map(slice, plan.size))]  # Only its type counts, which says how it is split too.
    return jax.vjp(lambda images: coefficients(images, None, plan), like)[1](pushed)[0]
