"""Which pixel stands at each whole position of an axis that is extended without end."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Axis(NamedTuple):
    """One spatial axis of an image. The numbers may be traced, so that one program serves every size."""

    length: int | Array
    padding: str
    margin: int | Array = 0  # Of the length, the pixels that the prefilter put before coordinate 0.

    @property
    def period(self) -> int | Array | None:
        """After how many pixels the extended axis repeats, if it does."""
        n = self.length
        if self.padding == "mirror":
            return 2 * n - 2 + (n == 1)
        return 2 * n if self.padding == "reflect" else n if self.padding == "wrap" else None


def as_number(length: int) -> int | Array:
    """A symbolic length of `jax.export` becomes an array, since a symbol never equals 1 and may yet be 1."""
    return jnp.asarray(length) if jax.export.is_symbolic_dim(length) else length


def fold(k: Array, axis: Axis) -> Array:
    """The index of the pixel at position `k`. Where the fill stands, it is some legal index."""
    period = axis.period
    if period is None:
        return jnp.clip(k, 0, axis.length - 1)
    k = k % period
    if axis.padding == "reflect":
        return jnp.minimum(k, period - 1 - k)
    if axis.padding == "mirror":
        return jnp.minimum(k, period - k)
    return k


def is_fill(k: Array, axis: Axis) -> Array | bool:
    return axis.padding == "zeros" and (k < 0) | (k >= axis.length)
