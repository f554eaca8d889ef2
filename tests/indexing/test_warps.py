import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from tests.indexing.libraries import (
    TORCH,
    each_library,
    each_library_and_tensorflow,
    normal,
    right_hand_slopes,
)


@each_library_and_tensorflow
@pytest.mark.parametrize("size", [(5, 6), (3, 4, 5)])
@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_warp_reads_where_the_flow_points(lib, size, indexing):
    image, flow = normal(2, 1, *size), 2 * normal(2, *size, len(size))
    coords = np.indices(size) + np.moveaxis(flow, -1, 1)
    expected = [ndimage.map_coordinates(image[n, 0], coords[n], order=1, mode="nearest") for n in range(2)]
    found = lib(
        "warp", image, flow if indexing == "ij" else flow[..., ::-1], indexing=indexing, padding="border"
    )
    assert_allclose(found[:, 0], expected, atol=1e-14)


@each_library
@pytest.mark.parametrize("name", ["warp", "forward_warp"])
def test_whole_flow_shared_by_a_batch_is_a_shift(lib, name):
    image = normal(4, 4, 5, 3).astype("float32")  # the batch is as long as the flow's first axis
    flow = np.broadcast_to([2, 0] if name == "warp" else [-2, 0], (4, 5, 2))
    expected = np.concatenate([image[:, :, 2:], np.broadcast_to([1, 2, 3], (4, 4, 2, 3))], axis=2)
    assert_array_equal(lib(name, image, flow, indexing="xy", fill=(1, 2, 3), channels_last=True), expected)


@each_library_and_tensorflow
def test_half_flow_is_added_in_float32(lib):
    ramp = np.arange(3000, dtype="float32")
    found = lib("warp", ramp, np.full((3000, 1), 0.25, "float16"), indexing="ij")
    assert_array_equal(found[:-1], ramp[:-1] + 0.25)


def forward_by_loops(image, flow, reduce, importance, fill):
    landed = {}
    for source in np.ndindex(image.shape):
        point = source + flow[source]
        for pixel in itertools.product(*[(int(p), int(p) + 1) for p in np.floor(point)]):
            weight = np.prod(1 - np.abs(point - pixel))
            if weight > 0:
                landed.setdefault(pixel, []).append((weight, image[source], importance[source]))
    result = np.full(image.shape, fill)
    for pixel in set(np.ndindex(image.shape)) & set(landed):
        weights, values, ranks = np.transpose(landed[pixel])
        weights = weights * np.exp(ranks - ranks.max()) if reduce == "softmax" else weights
        result[pixel] = weights @ values / (1 if reduce == "sum" else weights.sum())
    return result


@each_library
@pytest.mark.parametrize("size", [(6, 7), (3, 4, 5)])
@pytest.mark.parametrize("reduce", ["sum", "mean", "softmax"])
def test_forward_warp_against_loops(lib, size, reduce):
    image, flow = normal(2, 1, *size), np.round(6 * normal(2, *size, len(size))) / 2
    importance = 1000 * np.round(normal(*size)) + normal(*size, seed=1)
    expected = [forward_by_loops(image[n, 0], flow[n], reduce, importance, 9.0) for n in range(2)]
    assert (np.array(expected) == 9).any()
    options = {"indexing": "xy", "reduce": reduce, "fill": 9.0}
    options |= {"importance": importance} if reduce == "softmax" else {}
    assert_allclose(lib("forward_warp", image, flow[..., ::-1], **options)[:, 0], expected, atol=1e-11)
    single = [array.astype("float32") for array in (image, flow)]
    assert all(np.isfinite(part).all() for part in lib.gradients("forward_warp", *single, **options).values())


@each_library
@pytest.mark.parametrize("reduce", ["sum", "mean", "softmax"])
def test_forward_slope_at_zero_flow_is_the_right_hand_one(lib, reduce):
    image, flow, weights = normal(3, 4), np.zeros((3, 4, 2)), normal(3, 4, seed=1)
    weights[[0, -1]] = weights[:, [0, -1]] = 0  # where holes open, the mean jumps
    options = {"indexing": "ij", "reduce": reduce}
    options |= {"importance": normal(3, 4, seed=2)} if reduce == "softmax" else {}
    expected = right_hand_slopes(
        lambda at: np.sum(weights * TORCH("forward_warp", image, at, **options)), flow
    )
    found = lib.gradients("forward_warp", image, flow, weights=weights, **options)[1]
    assert np.abs(expected).max() > 0.1
    assert_allclose(found, expected, atol=1e-5)


@each_library
@pytest.mark.parametrize("reduce", ["mean", "softmax"])
def test_forward_warp_keeps_bad_numbers_to_themselves(lib, reduce):
    image = np.array([1, 2, np.nan, 4, 5, 6], "float32")
    flow = np.array([[1e-30], [np.nan], [0], [0], [np.inf], [0]], "float32")
    options = {"indexing": "ij", "reduce": reduce, "fill": -1.0}
    options |= {"importance": np.zeros(6, "float32")} if reduce == "softmax" else {}
    assert_array_equal(lib("forward_warp", image, flow, **options), [1, -1, np.nan, 4, -1, 6])
    gradients = lib.gradients("forward_warp", np.nan_to_num(image), flow, **options)
    assert all(np.isfinite(part).all() for part in gradients.values())


@each_library
def test_importance_of_minus_infinity_removes_a_pixel(lib):
    image, flow = np.array([1.0, 2, 3]), np.array([[1.0], [0], [0]])
    options = {"indexing": "ij", "reduce": "softmax", "importance": np.array([-np.inf, -5e4, -np.inf])}
    assert_array_equal(lib("forward_warp", image, flow, **options), [0, 2, 0])
    assert all(
        np.isfinite(part).all() for part in lib.gradients("forward_warp", image, flow, **options).values()
    )


@each_library
def test_infinite_importance_wins_outright(lib):
    """As `1 / depth` gives at a depth of 0."""
    image, flow = np.array([1.0, 2, 4, 8]), np.array([[1.0], [0], [-1], [0]])
    options = {"indexing": "ij", "reduce": "softmax", "importance": np.array([np.inf, 1e300, np.inf, -1e308])}
    assert_array_equal(lib("forward_warp", image, flow, **options), [0, 2.5, 0, 8])
    gradients = lib.gradients("forward_warp", image, flow, **options)
    assert all(np.isfinite(part).all() for part in gradients.values())
