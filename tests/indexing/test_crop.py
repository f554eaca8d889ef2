import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from torch.utils._python_dispatch import TorchDispatchMode

import torch_impl
from tests.indexing.libraries import TORCH, TensorFlow, normal, right_hand_slopes
from tests.indexing.libraries import each_library_and_tensorflow as everywhere


@everywhere
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_whole_box_is_a_slice(lib, dtype):
    # 41 and 49 times their own reciprocals are not 1, in float32 and in float64.
    image = normal(2, 60, 60).astype(dtype)
    found = lib("crop", image, np.array([0, 0, 41, 49], dtype), (41, 49))
    assert found.dtype == dtype
    assert_array_equal(found, image[:, :41, :49])


@everywhere
def test_batch_of_volumes_with_integer_boxes(lib):
    image = normal(2, 3, 5, 6, 7)
    lows = np.array([[[0, 1, 2], [3, 3, 3]], [[1, 0, 0], [2, 2, 1]]])
    found = lib("crop", image, np.concatenate([lows, lows + np.array([2, 3, 4])], -1), (2, 3, 4))
    for item, box in np.ndindex(2, 2):
        d, r, c = lows[item, box]
        assert_array_equal(found[item, box], image[item, :, d : d + 2, r : r + 3, c : c + 4])


@everywhere
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("leading", "boxes"), [((), ()), ((), (5,)), ((3,), ()), ((3,), (0,)), ((2, 3), (2, 5))]
)
def test_layouts(lib, leading, boxes, channels_last):
    image = normal(*leading, 6, 7)
    expected = image[..., 1:3, 2:6]
    if channels_last and leading:
        image, expected = np.moveaxis(image, -3, -1), np.moveaxis(expected, -3, -1)
    expected = expected[:, None] if len(leading) == 2 else expected
    box = np.broadcast_to([2.0, 1, 6, 3], (*boxes, 4))
    found = lib("crop", image, box, (2, 4), indexing="xy", channels_last=channels_last)
    assert found.shape == (*boxes, *expected.shape[2 if len(leading) == 2 else 0 :])
    assert_array_equal(found, np.broadcast_to(expected, found.shape))


@everywhere
@pytest.mark.parametrize(("mode", "order"), [("linear", 1), ("spline3", 3)])
def test_samples_average_evenly_spread_points(lib, mode, order):
    if order > 1 and isinstance(lib, TensorFlow):
        pytest.skip("tf_impl has no splines")
    image = normal(9, 8)
    rows, cols = (np.linspace(*ends, 2 * n + 1)[1::2] - 0.5 for *ends, n in [(-1.3, 6.1, 9), (2.2, 9.4, 6)])
    points = ndimage.map_coordinates(
        image, np.meshgrid(rows, cols, indexing="ij"), order=order, mode="mirror"
    )
    box = np.array([-1.3, 2.2, 6.1, 9.4])
    found = lib("crop", image, box, (3, 2), samples=3, padding="mirror", mode=mode)
    assert_allclose(found, points.reshape(3, 3, 2, 3).mean((1, 3)), atol=1e-12)


@everywhere
@pytest.mark.parametrize(("dtype", "mode"), [("float32", "linear"), ("uint8", "nearest")])
def test_samples_prevent_aliasing(lib, dtype, mode):
    row, box = np.array([8, 0, 0, 0, 8, 0, 0, 0], dtype), np.array([0, 8], "float32")
    assert_array_equal(lib("crop", row, box, (2,), mode=mode), [0, 0])
    found = lib("crop", row, box, (2,), samples=4, mode=mode)
    assert found.dtype == "float32"
    assert_array_equal(found, [2, 2])


@everywhere
def test_labels_stay_exact(lib):
    labels = np.arange(12, dtype="int32").reshape(3, 4) + 2**24
    found = lib("crop", labels, np.array([1.0, 1, 3, 4], "float32"), (2, 3), mode="nearest")
    assert found.dtype == "int32"
    assert_array_equal(found, labels[1:, 1:])


@everywhere
def test_reversed_empty_off_image_and_nan_boxes(lib):
    image = normal(6, 7)
    boxes = np.array([[3, 5, 1, 2], [2.5, 3.5, 2.5, 3.5], [-90, 50, -88, 53], [np.nan, 0, 2, 3]])
    flipped, empty, outside, undefined = lib("crop", image, boxes, (2, 3), fill=7.0)
    assert_array_equal(flipped, image[1:3, 2:5][::-1, ::-1])
    assert_array_equal(empty, np.full((2, 3), image[2, 3]))
    assert_array_equal(outside, np.full((2, 3), 7))
    assert np.isnan(undefined).all()
    gradients = lib.gradients("crop", image, boxes, (2, 3))
    assert all(np.isfinite(gradient).all() for gradient in gradients.values())
    assert_array_equal(gradients[1][2:], 0)


@everywhere
def test_slope_on_whole_pixels_is_the_right_hand_one(lib):
    image, box, weights = normal(6, 7), np.array([1.0, 2, 4, 7]), normal(3, 5)
    expected = right_hand_slopes(lambda box: np.sum(weights * TORCH("crop", image, box, (3, 5))), box)
    assert_allclose(lib.gradients("crop", image, box, (3, 5), weights=weights)[1], expected, atol=1e-5)


def test_image_is_not_copied_per_box():
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            parts = result if isinstance(result, (tuple, list)) else [result]
            sizes.extend(part.untyped_storage().nbytes() for part in parts if torch.is_tensor(part))
            return result

    image, boxes = (
        torch.rand(2, 3, 200, 200, requires_grad=True),
        (200 * torch.rand(2, 50, 4)).requires_grad_(),
    )
    with Watch():
        torch_impl.crop(image, boxes, (4, 4), samples=2).sum().backward()
    assert max(sizes) == image.nbytes


@everywhere
@pytest.mark.parametrize("channels_last", [False, True])
def test_samples_per_axis_average_blocks_of_pixels(lib, channels_last):
    image = normal(2, 4, 9)
    expected = image.reshape(2, 2, 2, 3, 3).mean((2, 4))
    if channels_last:
        image, expected = np.moveaxis(image, 0, -1), np.moveaxis(expected, 0, -1)
    # Like `size`, the counts stay in array order.
    options = {"samples": (2, 3), "indexing": "xy", "channels_last": channels_last}
    assert_allclose(lib("crop", image, np.array([0.0, 0, 9, 4]), (2, 3), **options), expected, atol=1e-14)


@everywhere
def test_one_sample_on_every_axis_keeps_labels_and_more_on_one_axis_average_them(lib):
    labels, box = np.arange(8, dtype="int32").reshape(2, 4), np.array([0.0, 0, 2, 4])
    assert lib("crop", labels, box, (2, 4), mode="nearest", samples=[1, 1]).dtype == np.int32
    assert_array_equal(lib("crop", labels, box, (2, 1), mode="nearest", samples=[1, 4]), [[1.5], [5.5]])
