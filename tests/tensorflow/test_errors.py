"""What only TensorFlow can be given wrongly. The rest is in `tests/sampling/test_errors.py`."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import ref_jax
import tf_impl
from tests.harness.helpers import python

IMAGE, COORDS = tf.zeros((4, 5)), tf.zeros((6, 2))


def trace(function, *shapes, **options):
    return tf.function(
        function, [tf.TensorSpec(shape) for shape in shapes], **options
    ).get_concrete_function()


@pytest.mark.parametrize(
    "call",
    [
        lambda: tf_impl.sample(IMAGE, COORDS, mode="spline3"),
        lambda: tf_impl.spatial_gradient(IMAGE, COORDS, mode="spline2"),
        lambda: tf_impl.taps((4, 5), COORDS, mode="spline4"),
        lambda: tf_impl.splat(COORDS[:, 0], COORDS, (4, 5), mode="spline5"),
        lambda: tf_impl.map_coordinates(IMAGE, tf.transpose(COORDS)),
        lambda: tf_impl.layers.Sample(mode="spline3"),
    ],
)
def test_splines(call):
    for attempt in (call, tf.function(call)):
        with pytest.raises(ValueError, match="tf_impl has no splines; got") as error:
            attempt()
        assert isinstance(error.value, NotImplementedError)


@pytest.mark.parametrize(
    ("function", "shapes", "kind", "words"),
    [
        (tf_impl.sample, [None, (6, 2)], ValueError, "image must have a known number of axes"),
        (tf_impl.sample, [(4, 5), (6, None)], ValueError, "coords must have a known number of components"),
        (
            tf_impl.sample,
            [(2, 3, None, None), (3, None, 2)],
            ValueError,
            r"batch size of image \(2, 3, None, None\)",
        ),
        (tf_impl.sample, [(None, 0), (6, 2)], ValueError, "at least one pixel"),
        (lambda image: tf_impl.pixel_grid(image.shape), [(None, 5)], TypeError, r"pass tf.shape\(...\)"),
        (tf_impl.pixel_grid, [(2,)], TypeError, "size must be a tuple of integers"),
    ],
)
def test_refused_while_tracing(function, shapes, kind, words):
    with pytest.raises(kind, match=words):
        trace(lambda *tensors: function(*tensors), *shapes)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("function", "shapes", "words"),
    [
        (tf_impl.sample, [(2, 3, 4, 5), (3, 6, 2)], "coords must start with the batch size"),
        (tf_impl.sample, [(1, 3, 4, 5), (3, 6, 2)], "coords must start with the batch size"),
        (tf_impl.sample, [(4, 0), (6, 2)], "image must have at least one pixel"),
        (tf_impl.grid_sample, [(2, 3, 4, 5), (3, 6, 7, 2)], "grid must start with the batch size"),
        (lambda m, image, p: tf_impl.sample(image, p, mask=m), [(5, 4), (4, 5), (6, 2)], "mask must have"),
        (lambda f, image, p: tf_impl.sample(image, p, fill=f), [(2,), (1, 4, 5), (6, 2)], "fill must be"),
        (lambda v, p: tf_impl.splat(v, p, (4, 5)), [(2, 3), (3, 2, 2)], "values must have the shape"),
        (lambda t, _: tf_impl.affine_grid(t, (2, 1, 4, 5)), [(3, 2, 3), (2,)], "theta must have shape"),
    ],
)
def test_refused_while_running(function, shapes, words, jit_compile):
    unknown = [[None] * len(shape) for shape in shapes[:-1]] + [[None] * (len(shapes[-1]) - 1) + [2]]
    graph = trace(lambda *tensors: function(*tensors), *unknown, jit_compile=jit_compile, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match=words.replace(" ", "[ _]")):
        graph(*map(tf.zeros, shapes))


@pytest.mark.parametrize("image", [tf.sparse.from_dense(IMAGE), tf.RaggedTensor.from_tensor(IMAGE)])
def test_tensors_that_are_not_dense(image):
    with pytest.raises(TypeError, match=f"image must be an array.*got {type(image).__name__}"):
        tf_impl.sample(image, COORDS)


def test_every_kind_of_fill_and_size():
    image, outside = tf.zeros((2, 4)), np.array([9.0], ">f4")
    for fill in (
        [1, 2],
        (tf.constant(1.0), 2),
        np.int8([1, 2]),
        tf.Variable([1.0, 2]),
        [np.float32(1), np.array(2)],
    ):
        assert tf_impl.sample(image, outside, fill=fill).numpy().tolist() == [1, 2]
    assert tf_impl.sample(image, outside, fill=-1e300).numpy().tolist() == [-np.inf] * 2
    assert tf_impl.sample(np.zeros(4), outside, fill=0.1) == np.float64(0.1)
    for size in (
        image.shape,
        tf.shape(image),
        tf.shape(image, tf.int64),
        [tf.shape(image)[0], 4],
        np.array([2, 4]),
    ):
        assert tf_impl.pixel_grid(size).shape == (2, 4, 2)


@pytest.mark.parametrize("name", [name for name in tf_impl.__all__ if name.islower() and name != "layers"])
def test_signatures_are_the_oracles(name):
    def parameters(library):
        found = inspect.signature(getattr(library, name)).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in found]

    assert parameters(tf_impl) == parameters(ref_jax)


def test_importing_loads_nothing_that_tensorflow_has_not():
    # TensorFlow itself imports Keras, and Keras imports JAX where that is installed.
    script = """
import sys, tensorflow, keras
before = {name.partition(".")[0] for name in sys.modules}
import tf_impl
added = {name.partition(".")[0] for name in sys.modules} - before
assert added == {"tf_impl", "gridtruth"} and "torch" not in before, added
"""
    finished = python("-c", script)
    assert finished.returncode == 0, finished.stderr
