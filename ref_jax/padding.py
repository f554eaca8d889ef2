"""Which pixel stands at each whole position of an axis that is extended without end."""

import jax.numpy as jnp
from jax import Array


def period(padding: str, length: int) -> int | None:
    """After how many pixels the extended axis repeats, if it does."""
    return {"reflect": 2 * length, "mirror": max(2 * length - 2, 1), "wrap": length}.get(padding)


def fold(index: Array, length: int, padding: str) -> Array:
    """The pixel at `index`. Where `zeros` has its fill, this is some legal index."""
    repeat = period(padding, length)
    if repeat is None:
        return jnp.clip(index, 0, length - 1)
    index = index % repeat
    if padding == "reflect":
        return jnp.minimum(index, repeat - 1 - index)
    if padding == "mirror":
        return jnp.minimum(index, repeat - index)
    return index
