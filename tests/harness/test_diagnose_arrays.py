"""The outputs come from PyTorch, SciPy and OpenCV, so the convention that made each is known."""

import json
import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage

import crosscheck
from crosscheck import diagnose_arrays


def fields(found):
    return found.mode, found.padding, found.indexing, found.units, found.align_corners


def scene(size=(13, 17), points=(9, 11), batch=2, channels=3, reach=1.4):
    rng = torch.Generator().manual_seed(0)
    image = torch.rand(batch, channels, *size, generator=rng)
    return image, reach * (2 * torch.rand(batch, *points, len(size), generator=rng) - 1)


def notes(found):
    return " ".join(found.notes)


def pixels(shape=(20, 30), reach=4):
    rng = np.random.default_rng(0)
    coords = rng.uniform(-reach, np.array(shape) - 1 + reach, (15, 16, len(shape)))
    return rng.random(shape), np.moveaxis(coords, -1, 0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("bilinear", "zeros", False), ("linear", "zeros")),
        (("bilinear", "reflection", True), ("linear", "mirror")),
        (("bicubic", "border", True), ("cubic", "border")),
        (("nearest", "reflection", False), ("nearest", "reflect")),
    ],
)
def test_grid_sample(options, expected):
    image, grid = scene()
    (found,) = diagnose_arrays(image, grid, F.grid_sample(image, grid, *options))
    assert found.matches and fields(found) == (*expected, "xy", "normalized", options[2])
    assert found.equivalent.startswith(f'grid_sample(image, coords, mode="{options[0]}"')
    assert "padding" not in notes(found) and found.error < 1e-4


def test_a_volume():
    image, grid = scene((5, 6, 7), (4, 3, 8))
    (found,) = diagnose_arrays(image, grid, F.grid_sample(image, grid, "bilinear", "border", True))
    assert (
        found.matches and found.ndim == 3 and fields(found) == ("linear", "border", "xy", "normalized", True)
    )


@pytest.mark.parametrize(
    ("options", "expected", "fill"),
    [
        ({"order": 1, "mode": "grid-constant", "cval": -2.5}, ("linear", "zeros"), -2.5),
        ({"order": 0, "mode": "grid-constant", "cval": np.nan}, ("nearest", "zeros"), np.nan),
        ({"order": 3, "mode": "mirror"}, ("spline3", "mirror"), 0),
        ({"order": 5, "mode": "grid-wrap"}, ("spline5", "wrap"), 0),
    ],
)
def test_scipy(options, expected, fill):
    image, coords = pixels()
    (found,) = diagnose_arrays(image, coords, ndimage.map_coordinates(image, coords, **options))
    assert found.matches and fields(found) == (*expected, "ij", "pixel", None)
    np.testing.assert_equal(found.fill, fill)


def test_complex_pixels():
    image, coords = pixels()
    image = image + 1j * image[::-1]
    (found,) = diagnose_arrays(image, coords, ndimage.map_coordinates(image, coords, order=1, mode="nearest"))
    assert found.matches and fields(found) == ("linear", "border", "ij", "pixel", None)


def test_opencv_on_bytes_with_a_fill_for_each_channel():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    coords = np.ascontiguousarray(pixels()[1][::-1].transpose(1, 2, 0), np.float32)
    output = cv2.remap(image, coords, None, cv2.INTER_LINEAR, borderValue=(10, 20, 250))
    (found,) = diagnose_arrays(image, coords, output)
    assert fields(found) == ("linear", "zeros", "xy", "pixel", None) and found.output_layout == "(h, w, C)"
    assert "(10.0, 20.0, 250.0)" in notes(found) and "whole numbers" in notes(found)
    assert "departs" not in notes(found)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    image, grid = (array.to(dtype) for array in scene())
    output = F.grid_sample(image.float(), grid.float(), "bicubic", "zeros", False).to(dtype)
    (found,) = diagnose_arrays(image, grid, output)
    assert found.matches and fields(found) == ("cubic", "zeros", "xy", "normalized", False)


@pytest.mark.parametrize(("sign", "corners"), [(1, True), (-1, True), (1, False)])
def test_a_flow(sign, corners):
    image, flow = scene(points=(13, 17), reach=3)
    base = torch.stack(torch.meshgrid(torch.arange(17), torch.arange(13), indexing="xy"), -1)
    grid = 2 * (base + sign * flow) / torch.tensor([16, 12]) - 1
    (found,) = diagnose_arrays(image, flow.movedim(-1, 1), F.grid_sample(image, grid, align_corners=corners))
    assert (found.kind, found.sign, found.indexing, found.points_layout) == (
        "flow",
        sign,
        "xy",
        "(N, 2, H, W)",
    )
    assert found.mistakes == ["corner-aligned grid with align_corners=False"] * (not corners)
    assert found.matches == corners


def test_values_tell_layouts_apart_where_shapes_cannot():
    image, grid = scene((3, 3), (3, 3), batch=3)
    output = F.grid_sample(image, grid, align_corners=True)
    (found,) = diagnose_arrays(image.movedim(1, -1), grid, output)
    assert found.matches and (found.image_layout, found.output_layout) == ("(N, H, W, C)", "(N, C, h, w)")


def test_one_point_outside_among_thousands_settles_the_padding():
    image, grid = scene(points=(80, 90), reach=0.9)
    output = F.grid_sample(image, grid, "bilinear", "border", True)
    assert "No point lies outside the image, so the data cannot settle the padding" in notes(
        diagnose_arrays(image, grid, output)[0]
    )
    grid[1, 70, 3, 0] = 1.7
    (found,) = diagnose_arrays(image, grid, F.grid_sample(image, grid, "bilinear", "border", True))
    assert found.matches and found.padding == "border" and not found.notes


def test_whole_coordinates_cannot_settle_the_kernel():
    image, coords = pixels(reach=0)
    rows, columns = coords.astype(int)
    (found,) = diagnose_arrays(image, coords.astype(int), image[rows, columns])
    assert found.matches and "cannot settle the kernel: nearest, cubic" in notes(found)


@pytest.mark.slow
def test_a_change_of_the_values_does_not_hide_the_convention():
    image, grid = scene()
    output = 2 * F.grid_sample(image, grid, "bilinear", "border", True).flip(1) - 1
    (found,) = diagnose_arrays(image, grid, output)
    assert not found.matches and fields(found) == ("linear", "border", "xy", "normalized", True)
    assert "order (2, 1, 0) and multiplies the values by 2 and adds -1" in notes(found)


def test_one_wrong_value_is_found():
    image, grid = scene(points=(60, 70), channels=9)
    output = F.grid_sample(image, grid, align_corners=False)
    output[1, 7, 41, 5] += 1e-3
    found = diagnose_arrays(image, grid, output)
    assert not found.passed and fields(found[0]) == ("linear", "zeros", "xy", "normalized", False)
    worst = found.differences[0].worst
    assert sum(found.differences[0].counts.values()) == 1
    assert (worst.item, worst.channel, worst.index) == (1, 7, (41, 5)) and worst.gap == pytest.approx(
        1e-3, 0.01
    )


@pytest.mark.slow
def test_noise_matches_nothing():
    image, grid = scene()
    found = diagnose_arrays(image, grid, torch.rand(2, 3, 9, 11))
    assert not found[0].matches and "departs from that at 198 of 198 points" in notes(found[0])


def test_each_kind_of_difference_is_counted():
    image, coords = pixels(reach=-1)
    coords[:, 0, :3] = [[-0.25, 19.4, 5.5], [3, 3, 29.1]]
    coords[:, 1, :2] = [[-3, 8], [3, 29.75]]
    coords[0, 2, 0] = np.nan
    first, second = (
        ndimage.map_coordinates(image, coords, order=1, mode=m) for m in ("grid-constant", "nearest")
    )
    first[2, 0], second[2, 0] = np.nan, 0
    second[5, :4] *= 1 + 1e-7
    found = diagnose_arrays(image, coords, first, second)
    assert [(one.matches, one.padding) for one in found] == [(True, "zeros"), (True, "border")]
    (differences,) = found.differences
    assert differences.counts == {
        "edges": 3,
        "outside": 2,
        "non-finite": 1,
        "rounding": 4,
        "ties": 0,
        "inside": 0,
    }
    assert differences.conventions == ["padding: zeros, fill 0, against border"]
    for text, value in zip(differences.explanations.values(), differences.worst.values, strict=True):
        assert float(re.search(r"sample returns (.*)", text)[1]) == pytest.approx(value, abs=1e-6)
    assert "There it gives nan" in notes(found[0]) and "There it gives 0" in notes(found[1])


def test_ties():
    image, grid = scene((17, 17), batch=1, channels=1, reach=0.9)
    grid[0, 0, :4, 0] = torch.tensor([2.5, 3.5, 4.5, 5.5]) / 8 - 1
    coords = (grid[0].double().flip(-1).movedim(-1, 0) + 1) * 8
    scipy = ndimage.map_coordinates(image[0, 0], coords, order=0)
    found = diagnose_arrays(image, grid, F.grid_sample(image, grid, "nearest", "zeros", True), scipy)
    assert [one.ties for one in found] == ["to even", "up"]
    (differences,) = found.differences
    assert {name: tally.count for name, tally in differences.kinds.items()} == {"ties": 2}
    for text, value in zip(differences.explanations.values(), differences.worst.values, strict=True):
        assert float(re.search(r"sample returns (.*)", text)[1]) == pytest.approx(value, abs=1e-6)


def test_float32_against_float64_is_rounding_in_any_layout():
    image, grid = scene((300, 400), (50, 60), batch=1)
    single, double = (
        F.grid_sample(image.to(t), grid.to(t), align_corners=False) for t in (torch.float32, torch.float64)
    )
    found = diagnose_arrays(image.requires_grad_(), grid, single, double[0].movedim(0, -1))
    assert found.passed and list(found.differences[0].kinds) == ["rounding"]


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(1, 3, 8, 9), (1, 4, 5, 2)], "at least one output"),
        ([(1, 3, 8, 9), (1, 4, 5, 2), (1, 3, 5, 4)], r"has the shape \(1, 3, 5, 4\).*give \(1, 3, 4, 5\)"),
        ([(1, 4, 5, 2), (1, 6, 8, 9), (1, 6, 4, 5)], "no usual layout.*exchanged"),
        ([(1, 4, 5, 2), (1, 3, 8, 9), (1, 3, 4, 5)], "does not go with.*exchanged"),
        ([(1, 3, 8, 9), (1, 0, 5, 2), (1, 3, 0, 5)], "coords is empty"),
    ],
)
def test_shapes_that_do_not_belong_together(shapes, words):
    with pytest.raises(crosscheck.UsageError, match=words):
        diagnose_arrays(*map(np.zeros, shapes))


def test_the_command(command):
    image, grid = scene(batch=1)
    zeros, border = (F.grid_sample(image, grid, "bilinear", name, True) for name in ("zeros", "border"))
    torch.save({"image": image, "grid": grid}, "in.pt")
    np.savez("out.npz", **{"<b>a": zeros, "b": border})
    inputs = ("diagnose", "--image", "in.pt:image", "--coords", "in.pt:grid", "--output")
    assert command(*inputs, "out.npz:b").code == 0

    finished = command(
        *inputs, "out.npz:<b>a", "--output", "out.npz:b", "--report", "a.html", "--json", "a.json"
    )
    assert finished.code == 1 and "padding: zeros, fill 0, against border" in finished.out
    kinds = json.loads(Path("a.json").read_text())["differences"][0]["kinds"]
    differs = (zeros != border).any(1)[0].numpy()
    assert kinds["edges"]["count"] + kinds["outside"]["count"] == differs.sum()
    page = Path("a.html").read_text()
    drawn = np.array(Image.open(BytesIO(b64decode(re.search(r"base64,([^\"]*)", page)[1]))))
    assert "<b>" not in page and np.array_equal(drawn.std(axis=-1) > 0, differs)

    for arguments, words in [
        (["out.npz:c"], "b (1, 3, 9, 11)"),
        (["out.npz:b", "--json", "out.npz"], "also an input"),
        (["out.npz:b", "--framework", "torch"], "--framework cannot be used"),
    ]:
        finished = command(*inputs, *arguments)
        assert finished.code == 2 and words in finished.err
    assert "missing: --coords, --output" in command(*inputs[:3]).err


def test_picture_files_are_read_unscaled(command):
    image, coords = pixels()
    image = (60000 * image).astype(np.uint16)
    output = ndimage.map_coordinates(image, coords, order=1, mode="nearest")
    Image.fromarray(image).save("image.png")
    Image.fromarray(output).save("output.tif")
    np.save("coords.npy", coords)
    finished = command("diagnose", "--image", "image.png", "--coords", "coords.npy", "--output", "output.tif")
    assert finished.code == 0 and 'mode="linear", padding="border"' in finished.out
    assert finished.out.splitlines()[:3] == [
        "image: image.png, uint16 (20, 30); PNG file",
        "coords: coords.npy, float64 (2, 15, 16)",
        "output: output.tif, uint16 (15, 16); TIFF file",
    ]
    with pytest.raises(crosscheck.UsageError, match=r"image\.png.*not a \.npy"):
        diagnose_arrays("image.png", "image.png", "output.tif")


@pytest.mark.slow
@pytest.mark.parametrize("to_bytes", [torch.round, torch.floor], ids=["round", "floor"])
def test_floats_that_were_saved_as_a_picture_in_bgr(to_bytes, tmp_path):
    image, grid = scene(batch=1)
    output = to_bytes(255 * F.grid_sample(image, grid, "bilinear", "border", True))
    Image.fromarray(output[0].flip(0).movedim(0, -1).byte().numpy()).save(tmp_path / "output.png")
    (found,) = diagnose_arrays(image, grid, tmp_path / "output.png")
    assert fields(found) == ("linear", "border", "xy", "normalized", True)
    assert (found.image_layout, found.output_layout) == ("(N, C, H, W)", "(h, w, C)")
    assert "order (2, 1, 0) and multiplies the values by 255." in notes(found)
    assert not found.matches and "every point is reproduced" in notes(found)


@pytest.mark.slow
def test_a_sparse_mask_of_255_whose_output_holds_1():
    image, coords = pixels()
    mask = (image > 0.9).astype(np.uint8)
    (found,) = diagnose_arrays(
        255 * mask, coords, ndimage.map_coordinates(mask, coords, order=0, mode="nearest")
    )
    assert fields(found) == ("nearest", "border", "ij", "pixel", None) and "by 0.003922" in notes(found)


@pytest.mark.parametrize("labels", [2, 4])
def test_labels_that_were_blended_differ_by_more_than_rounding(labels):
    image, coords = pixels()
    image = (labels * image).astype(np.int64)
    outputs = [ndimage.map_coordinates(image, coords, order=order, mode="mirror") for order in (1, 3)]
    found = diagnose_arrays(image, coords, *outputs)
    assert [(one.matches, one.mode) for one in found] == [(True, "linear"), (True, "spline3")]
    assert not found.passed and found.differences[0].counts["rounding"] == 0


def test_whole_numbers_against_floats_is_rounding():
    image, coords = pixels()
    image = (255 * image).astype(np.uint8)
    outputs = [ndimage.map_coordinates(image, coords, t, order=1, mode="mirror") for t in (np.uint8, float)]
    assert diagnose_arrays(image, coords, *outputs).passed


@pytest.mark.parametrize("dtype", [torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.slow)])
def test_half_precision_that_hands_back_float32(dtype):
    image, grid = scene((20, 700), batch=1)
    halves = (array.to(dtype).float() for array in (image, grid))
    output = F.grid_sample(*halves, align_corners=False).to(dtype).float()
    found = diagnose_arrays(image, grid, F.grid_sample(image, grid, align_corners=False), output)
    assert found[1].matches and fields(found[1]) == ("linear", "zeros", "xy", "normalized", False)
    assert f"rounds the coordinates to {str(dtype).removeprefix('torch.')}" in notes(found[1])
    # On 700 pixels, float16 moves a point by 0.09 at most, and bfloat16 by 0.7.
    assert found.passed == (dtype == torch.float16)


@pytest.mark.slow
def test_scikit_image_clips_what_overshoots():
    from skimage.transform import warp

    image, coords = pixels()
    (found,) = diagnose_arrays(image, coords, warp(image, coords, order=3, mode="reflect"))
    assert not found.matches and fields(found) == ("spline3", "mirror", "ij", "pixel", None)
    assert f"clips the values to [{image.min():g}, {image.max():g}]" in notes(found)


@pytest.mark.slow
def test_a_spline_on_a_large_image_with_scipys_own_edge():
    image, coords = pixels((150, 160), reach=9)
    (found,) = diagnose_arrays(image, coords, ndimage.map_coordinates(image, coords, cval=2.5))
    assert found.equivalent == 'map_coordinates(image, coords, order=3, mode="constant", cval=2.5)'
    assert "every point is reproduced" in notes(found)


def test_no_fill_is_made_up_for_a_lone_point():
    image, point = pixels()[0], np.array([[10.3], [20.6]])
    (found,) = diagnose_arrays(image, point.T, ndimage.map_coordinates(image, point, order=1))
    assert fields(found) == ("linear", "zeros", "ij", "pixel", None) and found.fill == 0


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_output_is_no_convention(value):
    image, grid = scene()
    found = diagnose_arrays(image, grid, np.full((2, 3, 9, 11), value, np.float32))
    assert not found.passed and found[0].notes[0] == f"Every value of the output is {value}."


@pytest.mark.slow
def test_an_unrelated_output_does_not_decide_where_points_lie():
    image, grid = scene(reach=0.9)
    noise = 1e305 * np.random.default_rng(0).normal(size=(2, 3, 9, 11))
    found = diagnose_arrays(image, grid, noise, F.grid_sample(image, grid, align_corners=True))
    assert "Nothing comes close" in notes(found[0]) and not found[0].mistakes
    assert found.differences[0].counts["inside"] == 198 and not found.differences[0].conventions


def test_a_flow_of_zeros_settles_no_sign():
    image = scene()[0]
    (found,) = diagnose_arrays(image, torch.zeros(2, 2, 13, 17), image)
    others = found.notes[-1].partition("cannot settle the sign")[2].split("; ")
    assert "a negated flow in pixels, xy" in others and len(set(others)) == len(others)


def test_a_padding_that_the_data_leave_open_is_not_blamed():
    image, grid = scene(reach=1)
    outputs = [F.grid_sample(image, grid, "bilinear", "border", corners) for corners in (True, False)]
    (line,) = diagnose_arrays(image, grid, *outputs).differences[0].conventions
    assert line.startswith("units:")


def test_nearest_in_the_outer_half_pixel_is_at_the_edges():
    image, coords = pixels(reach=0)
    coords[0, 0, :3] = -0.3
    outputs = [ndimage.map_coordinates(image, coords, order=0, mode=m) for m in ("constant", "grid-constant")]
    (differences,) = diagnose_arrays(image, coords, *outputs).differences
    assert {name: tally.count for name, tally in differences.kinds.items()} == {"edges": 3}
    assert "output 1 alone: Outside [0, n - 1] it cuts" in differences.conventions[0]


def test_a_blend_on_the_very_edge_is_not_taken_for_a_cut():
    image, grid = scene(batch=1, reach=0.9)
    image, grid[..., 0] = (255 * image).round(), -1
    output = F.grid_sample(image, grid, "bicubic", "zeros", False).round()
    (found,) = diagnose_arrays(image, grid, output)
    assert found.matches and fields(found) == ("cubic", "zeros", "xy", "normalized", False)


def test_an_identity_under_nearest_does_not_settle_the_alignment():
    image = scene(batch=1)[0]
    grid = F.affine_grid(torch.eye(2, 3)[None], image.shape, align_corners=False)
    (found,) = diagnose_arrays(image, grid, F.grid_sample(image, grid, "nearest", "zeros", True))
    assert found.align_corners or "align_corners=True, xy, under nearest" in notes(found)


def test_the_rows_of_a_grid_are_no_batch():
    image, coords = pixels()
    coords[0, 0] = -9  # The first row alone would fit at once.
    output = ndimage.map_coordinates(image, coords, order=3, mode="grid-constant")
    (found,) = diagnose_arrays(image, np.moveaxis(coords, 0, -1), output)
    assert found.matches and (found.points_layout, found.output_layout) == ("(h, w, 2)", "(h, w)")


def test_each_layout_has_as_many_axes_as_its_array():
    image, grid = scene(batch=1)
    output = F.grid_sample(image, grid, align_corners=True)
    (found,) = diagnose_arrays(image[0].movedim(0, -1), grid, output)
    assert (found.points_layout, found.output_layout) == ("(N, h, w, 2)", "(N, C, h, w)")
    assert diagnose_arrays(image, grid, output.flatten(2))[0].output_layout == "(N, C, P)"
