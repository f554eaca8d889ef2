"""Leaves masked pixels out of a result. A masked sample is `sum(w * m * v) / sum(w * m)`."""

import jax.numpy as jnp
from jax import Array

from gridtruth import dtypes
from jax_impl import _ops
from jax_impl._ops import Plan


def pull(images: Array, coords: Array, fills: Array | None, masks: Array, plan: Plan, dtype: str) -> Array:
    """Samples as `_ops.pull` does at plain coords, with masks `(N or 1, 1, *S)`."""
    if plan.spec.mode == "nearest":
        values = _ops.pull(images, coords, None, plan, dtype)
        covered = _ops.pull(masks != 0, coords, None, plan, "bool")
    else:
        # A pixel that is masked out reaches no value and no derivative, even as NaN.
        shares = jnp.where(masks != 0, masks.astype(plan.compute), 0)
        weighted = shares * jnp.where(masks != 0, images.astype(plan.compute), 0)
        total, divisor = (
            _ops.pull(planes, coords, None, plan.but(tangent=True), plan.compute)
            for planes in (weighted, shares)
        )
        covered = divisor != 0
        values = total / jnp.where(covered, divisor, 1)
    outside = jnp.zeros((), dtype) if fills is None else jnp.expand_dims(fills, range(2, values.ndim))
    values = jnp.where(covered, values, outside)
    if dtype in dtypes.FLOATS:
        values = jnp.where(_ops.is_defined(coords, plan), values, jnp.nan)
    return values.astype(dtype)
