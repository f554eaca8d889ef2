"""No index leaves its tensor. On a CPU one that did would raise; XLA would clamp it, and be wrong."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import tf_impl
from gridtruth.options import GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS, MAP_COORDINATES_MODES, PADDINGS
from tests.tensorflow.calls import with_gradients
from tf_impl import primitives
from tf_impl.kernels import KERNELS
from tf_impl.stencil import stencil

RULES = [rule for rule in product(KERNELS, PADDINGS) if rule[1] != "extrapolate" or rule[0] == "linear"]
SIZES = [(1, 2), (3, 7)]


def wild_points(dtype):
    """Every pair of awkward numbers."""
    if np.issubdtype(dtype, np.integer):
        numbers = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    else:
        edges = [np.inf, np.finfo(dtype).max, 2.0**63, 2.0**62, 2.0**32, 2.0**31, 2.0**24, 1e-30, 7, 0.5]
        numbers = [np.nan, *edges, *[-edge for edge in edges]]
    return np.array(list(product(numbers, repeat=2)), dtype)


def test_an_index_that_left_would_raise():
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.gather(tf.ones((4, 1)), [-1])


@pytest.mark.parametrize(("mode", "padding"), RULES)
def test_taps_lie_in_the_image(mode, padding):
    for size, dtype in product(SIZES, [np.float32, np.float64, np.int64, np.uint64]):
        coords = wild_points(dtype)
        indices = tf_impl.taps(size, coords, mode=mode, padding=padding).indices.numpy()
        assert ((indices >= 0) & (indices < size)).all()


@pytest.mark.parametrize(("mode", "padding"), [rule for rule in RULES if rule[1] != "extrapolate"])
def test_no_point_reads_or_writes_another_item(mode, padding):
    # A stray index could stay within the batch, and so not raise.
    image = np.full((3, 1, 3, 7), np.nan, np.float32)
    image[1] = 1
    coords, rule = wild_points(np.float32), {"mode": mode, "padding": padding}
    defined = ~np.isnan(coords).any(1) if padding in ("zeros", "border") else np.isfinite(coords).all(1)
    values = tf_impl.sample(image, coords, fill=1, **rule)[1, 0]
    assert_allclose(values, np.where(defined, 1, np.nan), rtol=1e-5)
    written = tf_impl.splat(
        np.float32([0, 1, 0])[:, None, None] * np.ones(len(coords)), coords, image.shape, **rule
    )
    assert np.any(written[1]) and not np.any(written[::2])


@pytest.mark.parametrize(("mode", "padding"), list(product(GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS)))
def test_grid_sample_has_finite_gradients(rng, mode, padding):
    grid = tf.constant(wild_points(np.float32)[None, None])
    for size, corners in product(SIZES, [False, True]):
        image = tf.constant(rng.normal(size=(1, 2, *size)), tf.float32)
        sample = partial(tf_impl.grid_sample, mode=mode, padding_mode=padding, align_corners=corners)
        _, *gradients = with_gradients(sample)(image, grid)
        assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.parametrize("mode", MAP_COORDINATES_MODES)
@pytest.mark.parametrize("order", [0, 1])
def test_map_coordinates(rng, order, mode):
    coords = wild_points(np.float32)
    saturates = mode in ("constant", "grid-constant", "nearest")
    defined = ~np.isnan(coords).any(1) if saturates else np.isfinite(coords).all(1)
    for size in SIZES:
        values = tf_impl.map_coordinates(np.ones(size, np.float32), coords.T, order, mode, 1)
        assert_allclose(values, np.where(defined, 1, np.nan), rtol=1e-6)
    image, halves = rng.normal(size=(1, 2, 3)), rng.integers(-16, 16, (3, 500)) / 2
    halves[0, :250] = 0
    expected = ndimage.map_coordinates(image, halves, order=order, mode=mode, cval=0.7)
    assert_allclose(tf_impl.map_coordinates(image, halves, order, mode, 0.7), expected, atol=1e-12)


def test_scipys_wrap_just_below_zero_has_the_slope_of_the_last_cell():
    row, points = tf.constant([2.0, 3, 7, 13]), tf.constant([[-1e-9, -0.5]])
    with tf.GradientTape() as tape:
        tape.watch(points)
        values = tf_impl.map_coordinates(row, points, 1, "wrap")
    assert_allclose(values, [13, 10], rtol=1e-6)
    assert_array_equal(tape.gradient(values, points), [[6, 6]])


def test_rows_beyond_32_bits():
    points = [tf.constant([[[[99_999.0]]]]), tf.constant([[[[99_998.5]]]])]
    rows = primitives._rows(stencil((10**5, 10**5), points, "linear", ["wrap"] * 2, "float32"), 2, 1, 10**10)
    assert [int(row[1, 0, 0]) - 10**10 for row in rows] == [10**10 - 2, 10**10 - 1, 99_998, 99_999]


def test_a_period_that_float32_does_not_hold():
    length = 2**24 + 1
    indices = tf_impl.taps((length,), np.float32([2.0**40]), mode="nearest", padding="wrap").indices
    assert indices == 2**40 % length


@pytest.mark.slow
@pytest.mark.parametrize("channels_last", [False, True])
def test_the_last_item_of_a_batch_of_over_two_to_the_31_elements(channels_last):
    image = np.zeros((3, 2**15, 2**14, 2) if channels_last else (3, 2, 2**15, 2**14), np.uint8)
    image[-1, -1, -1, -1] = 200
    signature = [tf.TensorSpec([None] * 4, tf.uint8), tf.TensorSpec([2])]
    sample = tf.function(lambda *tensors: tf_impl.sample(*tensors, channels_last=channels_last), signature)
    assert_array_equal(sample(image, np.float32([2**15 - 1, 2**14 - 1.5])), [[0, 0], [0, 0], [0, 100]])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_compiled_identity_returns_the_same_bits(jit_compile):
    image = np.resize(np.float32([0, 1000, -0.0, np.nan, 1e-30, np.inf, -0.0, 0.1, -np.inf]), (5, 20, 3))

    @tf.function(jit_compile=jit_compile, autograph=False)
    def identities(image, coords):
        return [
            tf_impl.sample(image, coords, channels_last=True, **options)
            for options in ({}, {"fill": np.nan}, {"padding": "extrapolate"})
        ]

    finite = np.isfinite(image)
    for values in identities(image, tf_impl.pixel_grid((5, 20))):
        assert_array_equal(values.numpy()[finite].view(np.uint32), image[finite].view(np.uint32))
        assert_array_equal(values, image)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_more_axes_than_tensorflow_broadcasts(rng, mode):
    # A whole coordinate on all but one axis reduces the case to the field case's row.
    size, row = (2, 1, 2, 4, 2, 2), np.array([2.0, 3, 7, 13])
    image = rng.normal(size=(2, 2, *size))
    image[1, 1, 1, 0, 0, :, 1, 0] = row
    coords = np.broadcast_to([1, 0, 0, 1.5, 1, 0], (2, 1, 2, 1, 2, 2, 2, 6)).copy()
    values, by_image, _ = with_gradients(partial(tf_impl.sample, mode=mode))(
        *map(tf.constant, (image, coords))
    )
    assert_allclose(values[1, 1], {"linear": 5, "cubic": 4.53125}[mode])
    assert_allclose(tf_impl.splat(tf.cos(values), coords, image.shape, mode=mode), by_image, atol=1e-12)
    assert_allclose(np.sum(tf_impl.taps(size, coords, mode=mode).weights, -1), 1)
    assert_array_equal(tf_impl.pixel_grid(size), np.moveaxis(np.indices(size), 0, -1))
    assert_allclose(tf_impl.to_pixels(tf_impl.to_normalized(coords, size, False), size, False), coords)
    assert np.all(tf_impl.inside(coords, size))
