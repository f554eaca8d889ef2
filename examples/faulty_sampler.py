"""A spatial transformer's sampler with the faults of the one that gets copied, and the same fixed.

docs/porting.md walks from the first to the second.
"""

import tensorflow as tf
from tensorflow import Tensor


def bilinear_sampler(image: Tensor, grid: Tensor) -> Tensor:
    """`image` is `(N, H, W, C)`, and `grid` is `(N, h, w, 2)`: `(x, y)` from -1 to 1."""
    size = tf.cast(tf.shape(image)[1:3], grid.dtype)
    position = (grid[..., ::-1] + 1) / 2 * size
    low = tf.clip_by_value(tf.floor(position), 0, size - 1)
    high = tf.clip_by_value(tf.floor(position) + 1, 0, size - 1)
    total = 0
    for corner in ([False, False], [False, True], [True, False], [True, True]):
        index = tf.where(corner, high, low)
        weights = tf.where(corner, position - low, high - position)
        pixels = tf.gather_nd(image, tf.cast(index, tf.int32), batch_dims=1)
        total += weights[..., :1] * weights[..., 1:] * pixels
    return total


def fixed_sampler(image: Tensor, grid: Tensor) -> Tensor:
    size = tf.cast(tf.shape(image)[1:3], grid.dtype)
    position = (grid[..., ::-1] + 1) / 2 * (size - 1)
    low = tf.floor(position)
    high = low + 1
    total = 0
    for corner in ([False, False], [False, True], [True, False], [True, True]):
        wanted = tf.where(corner, high, low)
        index = tf.clip_by_value(wanted, 0, size - 1)
        weights = tf.where(corner, position - low, high - position) * tf.cast(index == wanted, grid.dtype)
        pixels = tf.gather_nd(image, tf.cast(index, tf.int32), batch_dims=1)
        total += weights[..., :1] * weights[..., 1:] * pixels
    return total


def grid_sample(input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool) -> Tensor:
    """The fixed sampler under the signature that `crosscheck check --like grid_sample` calls."""
    if (mode, padding_mode, align_corners, len(input.shape)) != ("bilinear", "zeros", True, 4):
        raise NotImplementedError("only 2D bilinear with zeros and align_corners=True")
    return fixed_sampler(input, grid)
