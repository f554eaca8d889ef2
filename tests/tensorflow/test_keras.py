"""The functions and the layers inside Keras models."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import tf_impl
from tf_impl.layers import AffineGrid, GridSample, Sample

THETA = np.float32([[[0.9, 0.2, 0.1], [-0.3, 0.8, 0.05]], [[1, 0, 0.5], [0, 1, 0]]])


def transformer():
    image, theta = keras.Input((None, None, 3)), keras.Input((2, 3))
    sample = GridSample("bicubic", "border", True, channels_last=True)
    return keras.Model([image, theta], sample(image, AffineGrid((4, 6), True)(theta)))


def transformed(image):
    grid = F.affine_grid(torch.tensor(THETA), [2, 3, 4, 6], True)
    return F.grid_sample(torch.tensor(image).movedim(-1, 1), grid, "bicubic", "border", True).movedim(1, -1)


def test_a_functional_model_survives_saving_and_export(rng, tmp_path):
    model, image = transformer(), rng.random((2, 5, 7, 3), np.float32)
    assert model.output.shape == (None, 4, 6, 3)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(loaded.predict([image, THETA], verbose=0), transformed(image), atol=1e-5)
    loaded.export(tmp_path / "exported", verbose=False)
    served = tf.saved_model.load(str(tmp_path / "exported")).serve([image, THETA])
    assert_allclose(served, transformed(image), atol=1e-5)


def test_every_option_of_sample_is_saved(tmp_path):
    image, coords, valid = keras.Input((1, 4, 2)), keras.Input((None, 2)), keras.Input((1, 4), dtype="bool")
    layer = Sample(
        mode="nearest",
        padding=["zeros", "wrap"],
        fill=np.array([-1, np.nan]),
        indexing="xy",
        channels_last=True,
    )
    keras.Model([image, coords, valid], layer(image, coords, valid)).save(tmp_path / "model.keras")
    inputs = (
        np.arange(8.0).reshape(1, 1, 4, 2),
        np.array([[[5.2, 0], [0, 1], [2, 0]]]),
        np.array([[[1, 1, 0, 1]]], bool),
    )
    values = keras.saving.load_model(tmp_path / "model.keras")(list(inputs))
    assert_allclose(values, [[[2, 3], [-1, np.nan], [-1, np.nan]]])


@pytest.fixture(params=["mixed_float16", "mixed_bfloat16"])
def half(request):
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(request.param)
    yield request.param.removeprefix("mixed_")
    keras.config.set_dtype_policy(before)


def test_mixed_precision_narrows_no_position(half):
    stripes = (np.arange(4096) % 2).astype(np.float32).reshape(1, 1, 1, -1)
    image, coords, theta = keras.Input((1, 1, 4096)), keras.Input((1, 1, 2)), keras.Input((2, 3))
    narrow = keras.layers.Rescaling(1)
    results = [
        Sample()(narrow(image), coords),
        GridSample()(narrow(image), AffineGrid((1, 4096))(narrow(theta))),
    ]
    assert [result.dtype for result in results] == [half, half]
    inputs = [stripes, np.float32([[[[0, 4000.25]]]]), np.float32([[[1, 0, 0], [0, 1, 0]]])]
    point, identity = keras.Model([image, coords, theta], results)(inputs)
    # PyTorch's grid, whose bits ours has, misses a centre by up to two units of float32's last place.
    assert point == 0.25 and np.abs(tf.cast(identity, tf.float32) - stripes).max() <= 2 * 2**-12


class Shift(keras.layers.Layer):
    def build(self, shape):
        self.offset = self.add_weight((2,), "zeros")

    def call(self, image):
        coords = tf_impl.pixel_grid(tf.shape(image)[1:3]) + self.offset
        return tf_impl.sample(image, coords[None], padding="extrapolate", channels_last=True)


@pytest.mark.parametrize("jit_compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_fit_learns_a_shift(jit_compile):
    rows, cols = np.indices((4, 5), np.float32)
    images = np.stack([np.stack([rows, cols], -1)] * 3)
    model = keras.Sequential([keras.Input((None, None, 2)), Shift()])
    model.compile(keras.optimizers.SGD(0.5), "mse", jit_compile=jit_compile)
    model.fit(images, images + np.float32([0.75, -1.5]), batch_size=2, epochs=8, verbose=0)
    assert_allclose(model.get_weights()[0], [0.75, -1.5], atol=1e-3)


def test_in_a_lambda_and_on_keras_variables():
    image, coords = keras.Input((4, 1)), keras.Input((None, 1))
    result = keras.layers.Lambda(lambda x: tf_impl.sample(*x, channels_last=True))([image, coords])
    row = np.float32([2, 3, 7, 13])
    assert keras.Model([image, coords], result)([row.reshape(1, 4, 1), np.full((1, 1, 1), 1.5)]) == 5
    assert tf_impl.sample(keras.Variable(row), keras.Variable([1.5])) == 5


def test_errors():
    with pytest.raises(TypeError, match=r"got a KerasTensor.*tf_impl\.layers"):
        tf_impl.grid_sample(keras.Input((3, 4, 5)), keras.Input((3, 4, 2)))
    with pytest.raises(ValueError, match="Use 'bilinear'"):
        GridSample("linear")
    with pytest.raises(ValueError, match="Use 'border'"):
        Sample(padding="edge")
    with pytest.raises(ValueError, match="the spatial axes alone"):
        AffineGrid((1, 3, 4, 5))
    with pytest.raises(ValueError, match=r"grid must have shape \(N, H, W, 2\)"):
        GridSample()(keras.Input((3, 4, 5)), keras.Input((3, 4, 3)))
