"""Calls for TensorFlow's transforms to carry. The PyTorch port, which shares no arithmetic, judges them."""

import numpy as np
import tensorflow as tf
import torch
from numpy.testing import assert_allclose

import tf_impl
import torch_impl

LAST = {"channels_last": True}


def shape(tensor):
    return tf.shape(tensor) if tf.is_tensor(tensor) else tensor.shape


def _homographies(lib, image):
    rows, cols = (lib.pixel_grid((3, 3), dtype=image.dtype)[..., axis] for axis in (0, 1))
    return 1 / (1 + 9 * (rows - cols) ** 2) + image[:, :1, :1, 0] / 50


def _tiled(column, count):
    """Multiples of a last axis of length 1, side by side."""
    parts = [column[..., 0] * (1 + index / 3) for index in range(count)]
    return tf.stack(parts, -1) if tf.is_tensor(column) else torch.stack(parts, -1)


# Each takes an image `(N, H, W, C)` and points `(N, h, w, 2)`.
CALLS = {
    "linear": lambda lib, image, p: lib.sample(image, p, padding=("zeros", "mirror"), **LAST),
    "filled": lambda lib, image, p: lib.sample(
        image, p, mode="cubic", padding=("wrap", "zeros"), fill=image[0, 0, 0], indexing="xy", **LAST
    ),
    "nearest": lambda lib, image, p: lib.sample(image, p, mode="nearest", padding="reflect", **LAST),
    "channels_first": lambda lib, image, p: lib.sample(image, p[:1], padding=("extrapolate", "border")),
    "masked": lambda lib, image, p: lib.sample(image, p, mask=image[..., 0] ** 2, fill=2, **LAST),
    "gradient": lambda lib, image, p: lib.spatial_gradient(image, p, mode="catmull_rom", **LAST),
    "taps": lambda lib, image, p: lib.taps(shape(image)[1:3], p, padding="border").weights,
    "splat": lambda lib, image, p: lib.splat(lib.sample(image, p / 2, **LAST), p, shape(image), **LAST),
    "grid_sample": lambda lib, image, p: lib.grid_sample(image, p / 4, "bilinear", "reflection", **LAST),
    "affine_grid": lambda lib, image, p: lib.affine_grid(image[:, 0, :2, :3], shape(image), True, **LAST),
    "transform": lambda lib, image, p: lib.transform(
        image, _homographies(lib, image), shape(image)[2:], **LAST
    ),
    "warp": lambda lib, image, p: lib.warp(
        image, _tiled(image[..., :1], 2), indexing="xy", padding="mirror", **LAST
    ),
    "crop": lambda lib, image, p: lib.crop(
        image, _tiled(p[:, :, 0, :1], 4) + _tiled(image[:, :1, 0, :1], 4) ** 2, (2, 3), samples=2
    ),
    "map_coordinates": lambda lib, image, p: lib.map_coordinates(
        image[0, :, :, 0], [p[..., 0], p[..., 1]], 1, "wrap"
    ),
    "grids": lambda lib, image, p: lib.to_pixels(
        lib.to_normalized(image[..., :2] + lib.pixel_grid(shape(image)[1:3], dtype=p.dtype), (7, 9), True),
        shape(image)[1:3],
        False,
    ),
}
UNKNOWN = [tf.TensorSpec([None] * 4, tf.float64), tf.TensorSpec([None, None, None, 2], tf.float64)]


def arrays(rng, image=(2, 4, 5, 3), points=(3, 4), wild=False):
    coords = rng.uniform(-2, 6, (image[0], *points, 2))
    if wild:
        coords.reshape(-1)[:16:4] = np.nan, np.inf, -np.inf, 2.0
    return rng.normal(size=image), coords


def with_gradients(function):
    """A function's result, then the gradients of a loss on its finite part."""

    def run(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(*tensors)
            loss = tf.reduce_sum(tf.sin(tf.where(tf.math.is_finite(result), result, tf.zeros_like(result))))
        return result, *tape.gradient(loss, tensors, unconnected_gradients="zero")

    return run


def ours(name):
    return lambda *tensors: CALLS[name](tf_impl, *tensors)


def theirs(name):
    return lambda *tensors: CALLS[name](torch_impl, *tensors)


def expected_with_gradients(function, *arrays):
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    result = function(*tensors)
    loss = result.where(result.isfinite(), 0).sin().sum()
    return result.detach(), *torch.autograd.grad(loss, tensors, materialize_grads=True)


def assert_same(actual, expected, tolerance=1e-10):
    for a, e in zip(actual, expected, strict=True):
        assert isinstance(a, tf.Tensor) and tuple(a.shape) == tuple(e.shape)
        assert_allclose(a, e, rtol=0, atol=tolerance)
