"""The positions that `affine_grid` maps, in the bits that PyTorch gives on a CPU with FMA.

The last bit decides the ties of `nearest`, and halving an image meets a tie at every pixel.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array


def base_positions(n: int, corners: bool, dtype: np.dtype) -> Array:
    """`-1 + step * i` in the first half and `1 - step * (n - 1 - i)` in the rest, scaled unless `corners`."""
    # NumPy's division is exact on every machine. Only a symbolic length needs the device's.
    xp: Any = np if isinstance(n, int) else jnp
    i = xp.arange(n).astype(dtype)
    # As a vector, since XLA would multiply by the reciprocal of one number.
    last = xp.maximum(i, xp.asarray(n - 1).astype(dtype))
    step = 2 / xp.maximum(last, 1)
    x = xp.where(i < last - i, -_one_minus(step, i, xp), _one_minus(step, last - i, xp))
    x = xp.where(last == 0, 0, x)
    return jnp.asarray(x if corners else x * last / (last + 1))


def _one_minus(step: Array, count: Array, xp: Any) -> Array:
    """`1 - step * count`, rounded once, for a product up to 1 and a whole `count` below 2**15 in float32.

    Each base-256 digit of `count` has its own stride. The part of a stride that is a multiple of `eps` can be
    taken from 1 exactly, and what remains has so few bits that its products and their sum are exact too.
    """
    eps = float(np.finfo(step.dtype).eps)
    digits, strides = xp.stack([count // 256, count % 256]), xp.stack([256 * step, step])
    coarse = xp.round(strides / eps) * eps
    return (1 - (digits * coarse).sum(0)) - (digits * (strides - coarse)).sum(0)
