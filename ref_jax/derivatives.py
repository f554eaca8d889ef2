"""The oracle's one custom derivative rule. Every derivative that is set by hand goes through it."""

import jax
from jax import Array


@jax.custom_jvp
def with_derivative_of(value: Array, formula: Array) -> Array:
    """Returns `value` bit for bit, with the derivatives of `formula`, to every order and in both modes.

    The usual `value + (formula - stop_gradient(formula))` would lose the sign of a zero, and would be NaN
    wherever `formula` is not finite. The two arguments must have one shape and one type.
    """
    return value


@with_derivative_of.defjvp
def _differentiate(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return with_derivative_of(*primals), tangents[1]
