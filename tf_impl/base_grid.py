"""The positions that `affine_grid` maps, in the bits that PyTorch gives on a CPU with FMA."""

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from tf_impl.lengths import Length


def base_positions(length: Length, corners: bool, dtype: tf.DType) -> Tensor:
    """Returns the normalized centres of an axis's pixels.

    Each is `1 - step * i` from the nearer end, rounded once. TensorFlow has no fused product and sum, so the
    product is taken in parts that are exact, for up to 65,536 pixels in float32. A known length is worked in
    NumPy, where no compiler or converter can change the arithmetic.
    """
    if tf.is_tensor(length):
        xp, steps = tf, tf.cast(tf.range(length), dtype)
        last = tf.cast(length - 1, dtype)
    else:
        xp, steps = np, np.arange(length, dtype=dtype.name)
        last = steps[-1]
    # Compilers multiply by the reciprocal of a divisor that is one number, so this is a vector.
    lasts = xp.maximum(steps, last)
    step, near = 2 / xp.maximum(lasts, 1), xp.minimum(steps, last - steps)
    precision, blocks = 2.0 ** np.finfo(dtype.name).nmant, xp.floor(near / 256)
    exact, rest = xp.minimum(lasts, 1), 0
    for count, stride in ((blocks, 256 * step), (near - 256 * blocks, step)):
        leading = xp.floor(stride * precision + 0.5) / precision
        exact, rest = exact - count * leading, rest + count * (stride - leading)
    x = xp.where(2 * steps < last, rest - exact, exact - rest)
    return tf.convert_to_tensor(x if corners else x * lasts / (lasts + 1))
