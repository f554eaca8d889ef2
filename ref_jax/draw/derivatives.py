"""The oracle's custom derivative rule, for use inside `scan`, where shapes and rows are computed."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from ref_jax import derivatives


def with_derivative_of(value: Array, formula: Array) -> Array:
    """Returns `value` with the derivatives of `formula`, to every order.

    Reverse mode through `scan` drops a custom rule and inlines its function, so a second derivative would be
    that of `value`. The value therefore carries the derivatives too. Subtracting +0 keeps the sign of a zero.
    """
    finite = jnp.where(jnp.isfinite(formula), formula, 0)
    return derivatives.with_derivative_of(stop_gradient(value) - (stop_gradient(finite) - finite), formula)
