"""`tf_impl` and its Keras layers in TFLite, with built-in operators only, and through tf2onnx."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ref_jax
from tests.export.calls import (
    AXES,
    EVERYWHERE,
    RUN,
    SMALLEST,
    Inputs,
    assert_as_the_oracle,
    in_groups,
    inputs,
    run_calls,
)
from tests.export.models import ENDS, B, in_onnx_runtime

tf = pytest.importorskip("tensorflow")
keras, tf2onnx, tf_impl = map(pytest.importorskip, ["keras", "tf2onnx", "tf_impl"])
pytestmark = pytest.mark.filterwarnings("ignore")
slow = pytest.mark.slow


def in_tflite(model):
    def run(*arrays):
        interpreter = tf.lite.Interpreter(model_content=model, num_threads=1)
        entries = interpreter.get_input_details()
        for entry, array in zip(entries, arrays, strict=True):
            interpreter.resize_tensor_input(entry["index"], array.shape, strict=True)
        interpreter.allocate_tensors()
        for entry, array in zip(entries, arrays, strict=True):
            interpreter.set_tensor(entry["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(entry["index"]) for entry in interpreter.get_output_details()]

    return run


def to_tflite(function, signature):
    """The converter's default is to refuse any operator that is not built in."""
    traced = tf.function(function, signature, autograph=False)
    return in_tflite(
        tf.lite.TFLiteConverter.from_concrete_functions([traced.get_concrete_function()]).convert()
    )


def to_onnx(function, signature):
    model, _ = tf2onnx.convert.from_function(tf.function(function, signature, autograph=False), signature)
    return in_onnx_runtime(model, [spec.name for spec in signature])


each_converter = pytest.mark.parametrize("convert", [to_tflite, to_onnx], ids=["tflite", "tf2onnx"])


def signature_of(arrays, axes=None, unknown=""):
    axes = axes or ["." * array.ndim for array in arrays]
    return [
        tf.TensorSpec(
            [None if c in unknown else n for c, n in zip(letters, x.shape, strict=True)], x.dtype, name
        )
        for name, letters, x in zip(Inputs._fields, axes, arrays, strict=False)
    ]


@each_converter
@pytest.mark.parametrize("unknown", ["N", pytest.param("NHWhwKD", marks=slow)], ids=["batch", "all"])
@pytest.mark.parametrize(
    "names",
    in_groups(EVERYWHERE, ["grid_sample-bilinear-reflection-False", "sample-nearest-wrap", "crop"], 4),
)
def test_a_converted_model_serves_other_shapes(convert, unknown, names):
    # The image has an axis of length 7, whose clip TFLite once took for a ReLU6.
    signature = signature_of(inputs(RUN), AXES, unknown)
    run = convert(lambda *tensors: run_calls(names, tf_impl, tensors, tf.shape), signature)
    for arrays in (inputs(RUN), inputs(RUN | {letter: SMALLEST[letter] for letter in unknown})):
        assert_as_the_oracle(names, run(*arrays), arrays)


@each_converter
@pytest.mark.parametrize("mode", ["nearest", pytest.param("bilinear", marks=slow)])
def test_the_field_case(convert, mode):
    run = convert(lambda *both: tf_impl.grid_sample(*both, mode), signature_of((B, ENDS)))
    assert run(B, ENDS)[0].ravel().tolist() == [2, 13]


@each_converter
@pytest.mark.parametrize("fill", [np.nan, pytest.param(5.0, marks=slow)])
@pytest.mark.parametrize(
    ("mode", "padding"),
    [
        ("linear", "zeros"),
        *[
            pytest.param(*rule, marks=slow)
            for rule in [
                ("nearest", "zeros"),
                ("linear", "border"),
                ("linear", "wrap"),
                ("nearest", "mirror"),
            ]
        ],
    ],
)
def test_the_rules_for_what_is_not_finite_hold(convert, mode, padding, fill):
    row = np.float32([2, np.nan, 7, np.inf, 13])
    huge = 3e38 if padding in ("zeros", "border") else 2**28 + 32
    points = np.float32([np.nan, np.inf, -np.inf, huge, -huge, 0, 2, 4, 0.5, 2.5, 4.5])[:, None]
    rule = {"mode": mode, "padding": padding, "fill": fill}
    run = convert(lambda *both: tf_impl.sample(*both, **rule), signature_of((row, points)))
    assert_array_equal(run(row, points)[0], ref_jax.sample(row, points, **rule))


@slow
@each_converter
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_finite_input_that_overflows_on_the_way(convert, padding):
    grid = np.float32([[[[3e38, 0], [-3e38, 3e38], [0.25, 0]]]])
    run = convert(lambda *both: tf_impl.grid_sample(*both, "bicubic", padding), signature_of((B, grid)))
    assert_allclose(run(B, grid)[0], ref_jax.grid_sample(B, grid, "bicubic", padding), rtol=1e-6)


@slow
@each_converter
def test_positions_that_come_from_a_reshape(convert):
    def function(image, points):
        rows = tf.reshape(points, (-1, 2)) + 1
        return tf_impl.sample(image, tf.reshape(rows, tf.shape(points)))

    x = inputs(RUN)
    run = convert(function, signature_of(x[:2], AXES, "NHWhw"))
    assert_allclose(run(*x[:2])[0], ref_jax.sample(x.image, x.points + 1), atol=2e-5)


@slow
@each_converter
def test_every_short_axis(convert):
    rows, points = [np.arange(n, dtype=np.float32) ** 2 for n in range(1, 10)], np.float32([[-1], [0.5], [9]])

    def samples(lib, points):
        return [lib.sample(row, points, padding=name) for row in rows for name in ("border", "extrapolate")]

    run = convert(lambda points: tf.stack(samples(tf_impl, points)), signature_of([points]))
    assert_allclose(run(points)[0], samples(ref_jax, points), rtol=1e-6)


@pytest.mark.parametrize("route", ["tflite", pytest.param("tf2onnx", marks=slow)])
def test_a_keras_model_with_every_layer(route):
    x, layers = inputs(RUN), tf_impl.layers
    arrays = np.moveaxis(x.image, 1, -1).copy(), x.matrix[:, :2].copy()
    image, theta = keras.Input((7, 10, 3), name="image"), keras.Input((2, 3), name="points")
    grid = layers.AffineGrid((4, 5))(theta)
    warped = layers.GridSample("bicubic", "reflection", channels_last=True)(image, grid)
    model = keras.Model([image, theta], layers.Sample(padding="wrap", channels_last=True)(warped, grid))
    if route == "tflite":
        content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
        (found,) = (
            tf.lite.Interpreter(model_content=content)
            .get_signature_runner()(image=arrays[0], points=arrays[1])
            .values()
        )
    else:
        signature = signature_of(arrays, ["N...", "N.."], "N")
        (found,) = in_onnx_runtime(tf2onnx.convert.from_keras(model, [signature])[0], ["image", "points"])(
            *arrays
        )
    grid = ref_jax.affine_grid(arrays[1], (3, 3, 4, 5))
    warped = ref_jax.grid_sample(arrays[0], grid, "bicubic", "reflection", channels_last=True)
    assert_allclose(found, ref_jax.sample(warped, grid, padding="wrap", channels_last=True), atol=2e-5)


@pytest.mark.parametrize(("backend", "package"), [("jax", "ref_jax"), ("torch", "torch_impl")])
def test_on_another_backend_a_layer_names_the_package(backend, package, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    with pytest.raises(RuntimeError, match=f"GridSample needs Keras's TensorFlow backend.*Call {package} in"):
        tf_impl.layers.GridSample()


OWN_LAYER = """
import keras, numpy, pytest, {package}, tf_impl

with pytest.raises(RuntimeError, match="Call {package} in"):
    tf_impl.layers.AffineGrid((2, 2))

class GridSample(keras.layers.Layer):
    def call(self, image, grid):
        return {package}.grid_sample(image, grid, channels_last=True)

inputs = keras.Input((2, 2, 1)), keras.Input((1, 2, 2))
model = keras.Model(inputs, GridSample()(*inputs))
assert model.predict((numpy.float32({image}), numpy.float32({grid})), verbose=0).ravel().tolist() == [2, 13]
"""


@slow
@pytest.mark.parametrize(("backend", "package"), [("jax", "ref_jax"), ("torch", "torch_impl")])
def test_the_documented_layer_works_on_another_backend(backend, package):
    script = OWN_LAYER.format(package=package, image=np.moveaxis(B, 1, -1).tolist(), grid=ENDS.tolist())
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
