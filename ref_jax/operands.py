"""Arguments that may be an array, a number, or a flat sequence of either, such as a position or a colour."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.indexing import check_items, is_numbers
from ref_jax.arguments import as_array


def array_or_numbers(name: str, value: Any, accepted: Sequence[str]) -> tuple[Any, Array]:
    """The value for `jnp.asarray`, and as an array whose type counts: numbers never widen a result."""
    if is_numbers(value):
        return value, jnp.asarray(value, "float32")
    if isinstance(value, (tuple, list)) and any(isinstance(item, jax.Array) for item in value):
        check_items(
            name, [() if isinstance(item, Real) else as_array(name, item, accepted).shape for item in value]
        )
        value = jnp.asarray(value)  # `jit` turns each number of a sequence into an array
    array = as_array(name, value, accepted)
    return array, array
