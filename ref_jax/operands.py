"""An operand, such as a position or a colour, may be an array, a number, or nested sequences of either."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth import dtypes
from gridtruth.indexing import is_numbers, operand_shape
from ref_jax.arguments import FRAMEWORK, as_array, is_array


def array_or_numbers(name: str, value: Any, accepted: Sequence[str]) -> tuple[Any, Array]:
    """Returns the value for `jnp.asarray`, and an array whose type counts: numbers never widen a result."""
    operand_shape(name, value, is_array, FRAMEWORK)
    if is_numbers(value):
        return value, jnp.asarray(value, "float32")
    # The numbers among arrays stay as they are, or a half-precision array would round its neighbours.
    value = jax.tree.map(
        lambda item: item if isinstance(item, Real) else as_array(name, item, accepted), value
    )
    return value, jnp.asarray(value)


def operand_like(name: str, value: Any, owner: Array) -> Array:
    """Checks an operand that has no say in the result's type, and gives it the owner's type."""
    value, _ = array_or_numbers(name, value, dtypes.POSITIONS)
    return jnp.asarray(value, owner.dtype)
