"""Graphs with unknown sizes, XLA, Jacobians, higher derivatives and SavedModels."""

import numpy as np
import pytest
import tensorflow as tf
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from tensorflow.python.ops.parallel_for import pfor

import tf_impl
from tests.tensorflow.calls import (
    CALLS,
    LAST,
    UNKNOWN,
    arrays,
    assert_same,
    expected_with_gradients,
    ours,
    theirs,
    with_gradients,
)

B = tf.constant([[2.0, 3], [7, 13]])


def calls(*quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in CALLS]
    )


@pytest.fixture
def no_fallback(monkeypatch):
    """pfor would loop over an op that it cannot vectorise, with a mere warning."""

    def refuse(pfor_input, *_, **__):
        raise AssertionError(f"pfor has no rule for {pfor_input.op_type}")

    monkeypatch.setattr(pfor, "_fallback_converter", refuse)


@calls(*CALLS)
def test_one_graph_serves_every_size(rng, name):
    graph = tf.function(with_gradients(ours(name)), autograph=False).get_concrete_function(*UNKNOWN)
    for inputs in (arrays(rng, wild=True), arrays(rng, (1, 1, 2, 4), (2, 1)), arrays(rng, points=(0, 3))):
        assert_same(graph(*inputs), expected_with_gradients(theirs(name), *inputs))


@calls("linear", "filled", "nearest", "masked", "splat", "grid_sample", "affine_grid")
def test_xla(rng, name):
    compiled = tf.function(with_gradients(ours(name)), UNKNOWN, autograph=False, jit_compile=True)
    inputs = arrays(rng, wild=True)
    assert_same(compiled(*inputs), expected_with_gradients(theirs(name), *inputs))


@calls("linear", "nearest", "masked", "splat", "grid_sample", "affine_grid")
def test_jacobian(rng, no_fallback, name):
    inputs = arrays(rng, points=(2, 2))
    tensors = [tf.constant(array) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        result = ours(name)(*tensors)
    expected = torch.func.jacrev(theirs(name), (0, 1))(*map(torch.tensor, inputs))
    assert_same(tape.jacobian(result, tensors, "zero"), expected)


def test_batch_jacobian_in_a_graph_of_unknown_batch(rng, no_fallback):
    @tf.function(input_signature=[tf.TensorSpec([None, 4, 5, 3], tf.float64), UNKNOWN[1]], autograph=False)
    def by_grid(image, grid):
        with tf.GradientTape() as tape:
            tape.watch(grid)
            result = tf_impl.grid_sample(image, grid, **LAST)
        return tape.batch_jacobian(result, grid)

    image, grid = map(torch.tensor, arrays(rng))
    whole = torch.autograd.functional.jacobian(
        lambda grid: F.grid_sample(image.movedim(-1, 1), grid, align_corners=False).movedim(1, -1), grid / 4
    )
    assert_same([by_grid(image.numpy(), grid.numpy() / 4)], [whole.diagonal(0, 0, 4).movedim(-1, 0)])


@calls("linear")
def test_vectorized_map(rng, no_fallback, name):
    each = [arrays(rng), arrays(rng)]
    stacks = [np.stack(stack) for stack in zip(*each, strict=True)]
    expected = torch.stack([theirs(name)(*map(torch.tensor, inputs)) for inputs in each])
    assert_same([tf.vectorized_map(lambda inputs: ours(name)(*inputs), stacks)], [expected])


@calls(*CALLS)
def test_second_order(rng, name):
    inputs = arrays(rng, wild=name != "splat")
    directions = [rng.normal(size=array.shape) for array in inputs]
    tensors = [tf.constant(array) for array in inputs]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        _, *gradients = with_gradients(ours(name))(*tensors)
    products = tape.gradient(gradients, tensors, list(map(tf.constant, directions)), "zero")

    def loss(*tensors):
        result = theirs(name)(*tensors)
        return result.where(result.isfinite(), 0).sin().sum()

    _, expected = torch.autograd.functional.vhp(
        loss, tuple(map(torch.tensor, inputs)), tuple(map(torch.tensor, directions))
    )
    assert_same(products, expected)


@calls("linear")
def test_forward_mode(rng, name):
    inputs = arrays(rng, wild=name != "splat")
    directions = [rng.normal(size=array.shape) for array in inputs]
    tensors = [tf.constant(array) for array in inputs]
    with tf.autodiff.ForwardAccumulator(tensors, list(map(tf.constant, directions))) as accumulator:
        result = ours(name)(*tensors)
    _, expected = torch.func.jvp(
        theirs(name), tuple(map(torch.tensor, inputs)), tuple(map(torch.tensor, directions))
    )
    assert_same([accumulator.jvp(result)], [expected])


def test_the_field_cases_of_forward_mode_and_second_order(no_fallback):
    def value(point):
        grid = tf.reshape(point, (1, 1, 1, 2))
        return tf.reduce_sum(tf_impl.grid_sample(B[None, None], grid, align_corners=True))

    point = tf.zeros(2)
    with tf.autodiff.ForwardAccumulator(point, tf.constant([1.0, 0])) as accumulator:
        result = value(point)
    assert (result, accumulator.jvp(result)) == (6.25, 1.75)
    with tf.GradientTape() as outer:
        outer.watch(point)
        with tf.GradientTape() as inner:
            inner.watch(point)
            result = value(point)
        gradient = inner.gradient(result, point)
    assert outer.jacobian(gradient, point).numpy().tolist() == [[0, 1.25], [1.25, 0]]


@pytest.mark.parametrize("jit_compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_saved_model_keeps_values_gradients_and_unknown_sizes(rng, tmp_path, jit_compile):
    module = tf.Module()
    module.sample = tf.function(ours("grid_sample"), UNKNOWN, jit_compile=jit_compile)
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    inputs = arrays(rng, wild=True)
    actual = with_gradients(loaded.sample)(*map(tf.constant, inputs))
    assert_same(actual, expected_with_gradients(theirs("grid_sample"), *inputs))


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_variables_get_dense_gradients(wrap):
    row, point, fill = tf.Variable([2.0, 3, 7, 13]), tf.Variable([3.5]), tf.Variable(100.0)

    @wrap
    def gradients():
        with tf.GradientTape() as tape:
            value = tf_impl.sample(row, point, fill=fill)
        return tape.gradient(value, [row, point, fill])

    assert_same(gradients(), [np.array([0, 0, 0, 0.5]), np.array([87]), np.array(0.5)])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "function", [tf_impl.sample, tf_impl.spatial_gradient, tf_impl.grid_sample, tf_impl.splat]
)
def test_nothing_is_transposed_in_either_pass(function, channels_last):
    def call(image, coords):
        shape = [tf.shape(image)] if function is tf_impl.splat else []
        return function(image, coords, *shape, channels_last=channels_last)

    graph = tf.function(with_gradients(call), autograph=False).get_concrete_function(*UNKNOWN).graph
    types = {operation.type for operation in graph.get_operations()}
    assert {"GatherV2", "UnsortedSegmentSum"} <= types
    assert not {"Transpose", "ConjugateTranspose", "Einsum"} & types


def test_known_lengths_stay_known():
    def shapes(image, theta):
        grid = tf_impl.affine_grid(theta, tf.shape(image), **LAST)
        size = [tf.shape(image)[1], 5]
        return (
            tf_impl.grid_sample(image, grid, **LAST),
            tf_impl.affine_grid(theta, image.shape, **LAST),
            tf_impl.spatial_gradient(image, tf_impl.pixel_grid(size)[None], **LAST),
            tf_impl.taps(size, grid).indices,
        )

    specs = tf.TensorSpec([None, 4, 6, 3]), tf.TensorSpec([None, 2, 3])
    found = tf.function(shapes).get_concrete_function(*specs).output_shapes
    assert [shape.as_list() for shape in found] == [
        [None, 4, 6, 3],
        [None, 4, 6, 2],
        [None, 4, 5, 3, 2],
        [None, 4, 6, 4, 2],
    ]


@pytest.mark.parametrize("batches", [(1, 3), (3, 1), (3, 3)])
def test_either_unknown_batch_of_grid_sample_may_turn_out_to_be_one(rng, batches):
    graph = tf.function(tf_impl.grid_sample).get_concrete_function(
        *[tf.TensorSpec([None] * 4, tf.float64)] * 2
    )
    image, grid = rng.normal(size=(batches[0], 2, 4, 5)), rng.uniform(-1, 1, (batches[1], 3, 6, 2))
    full = (torch.tensor(array).expand(3, -1, -1, -1) for array in (image, grid))
    assert_allclose(
        graph(tf.constant(image), tf.constant(grid)), F.grid_sample(*full, align_corners=False), atol=1e-12
    )


def test_inside_a_dataset_of_images_of_many_sizes():
    images = [np.arange(n * 3.0).reshape(n, 3, 1) for n in (2, 5)]
    dataset = tf.data.Dataset.from_generator(
        lambda: images, output_signature=tf.TensorSpec([None, None, 1], tf.float64)
    )

    def flipped(image):
        size = tf.shape(image)[:2]
        coords = size - 1 - tf_impl.pixel_grid(size, dtype=tf.int32)
        return tf_impl.sample(image, coords, **LAST), tf_impl.inside(coords, size)

    for image, (result, inside) in zip(images, dataset.map(flipped), strict=True):
        assert np.array_equal(result, image[::-1, ::-1]) and np.all(inside)
