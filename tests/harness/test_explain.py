import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy import ndimage

import crosscheck

A = np.array([[2.0, 3, 7, 13]])
IMAGE = np.random.default_rng(0).normal(size=(2, 4, 5))


def test_the_far_reflection(command):
    finished = command(
        "explain", "--size", 5, 5, "--grid", -3.5, 0, "--padding-mode", "reflection", "--plot", "a.png"
    )
    assert finished.code == 0
    # Row 2 of 1..25 is 11..15, and column 3.25 of it is 14.25. A unit of x or y is 2.5 pixels.
    for words in (
        "= -6.75",
        "reflects at -0.5 to 5.75",
        "to 3.25, which is x = 0.5",
        "0.75",
        "returns 14.25",
    ):
        assert words in finished.out
    assert "with respect to x: 2.5" in finished.out and "with respect to y: 12.5" in finished.out
    assert len(Image.open("a.png").getcolors(2**24)) > 50
    assert crosscheck.explain(A, grid=[-3.5, 0], padding="reflection").result == 10


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize(
    ("padding", "corners"), [("zeros", False), ("border", True), ("reflection", False), ("reflection", True)]
)
def test_the_terms_add_up_to_pytorchs_value(mode, padding, corners):
    point = torch.tensor([[[[1.1 if padding == "zeros" else -3.3, -0.9]]]], dtype=torch.float64)

    def pytorch(grid):
        return F.grid_sample(torch.tensor(IMAGE)[None], grid, mode, padding, corners).ravel()

    found = crosscheck.explain(
        IMAGE, grid=point.ravel().tolist(), mode=mode, padding=padding, align_corners=corners
    )
    np.testing.assert_allclose([found.terms.sum(axis=0), found.result], [pytorch(point)] * 2, atol=1e-12)
    np.testing.assert_allclose(
        found.derivative, torch.autograd.functional.jacobian(pytorch, point).reshape(2, 2), atol=1e-12
    )


@pytest.mark.parametrize(
    ("mode", "order", "padding", "scipy_mode"),
    [
        ("linear", 1, "zeros", "grid-constant"),
        ("spline3", 3, "zeros", "grid-constant"),
        ("spline2", 2, "wrap", "grid-wrap"),
    ],
)
def test_the_terms_add_up_to_scipys_value(mode, order, padding, scipy_mode):
    found = crosscheck.explain(A[0], coords=[3.5], mode=mode, padding=padding, fill=100)
    expected = ndimage.map_coordinates(A[0], [[3.5]], order=order, mode=scipy_mode, cval=100)
    np.testing.assert_allclose([found.terms.sum(axis=0), found.result], [expected] * 2)


def test_an_extrapolated_slope_has_no_kink():
    said = ["kink" in str(crosscheck.explain(A[0], coords=[p], padding="extrapolate")) for p in (-2, 1)]
    assert said == [False, True]


def test_a_users_image_in_pixel_coordinates(command):
    Image.fromarray(np.uint8([[[10, 20, 30], [50, 60, 70]]])).save("my image.png")
    finished = command("explain", "my image.png", "--coords", 0, 1.25, "--padding", "wrap", "--plot", "a.svg")
    assert (
        finished.code == 0 and "returns (40, 50, 60)" in finished.out and "col 2 wraps to 0" in finished.out
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--size 5 5", "either as grid"),
        ("--grid 0 0", "an image or a size"),
        ("--size 5 --grid 0 0", "size must have 2 lengths"),
        ("--size 5 --grid 0", "2 or 3 components"),
        ("--size 5 0 --grid 0 0", "at least 1"),
        ("--size 5.5 5 --grid 0 0", "whole number"),
        ("--size 5 5 --grid nan 0", "finite"),
        ("--size 5 5 --grid 0 0 --padding-mode reflect", "Use 'reflection'"),
        ("--size 5 5 --coords 0 0 --mode bilinear", "Use 'linear'"),
        ("--size 5 5 --coords 0 0 --align-corners", "goes with grid"),
        ("--size 5 --coords 0 --plot a.doc", "suffix"),
        ("missing.png --coords 0 0", "missing.png"),
    ],
)
def test_bad_usage_gets_one_line(refused, arguments, words):
    assert words in refused("explain", *arguments.split())


COUNTING = np.arange(10_000).reshape(100, 100)
TIE = (-0.94, -0.94)


@pytest.mark.parametrize(
    ("pixels", "point", "dtype"),
    [
        ("float32", np.float32(TIE), "float32"),
        ("float32", TIE, "float32"),
        ("float32", np.float64(TIE), "float64"),
        ("float64", np.float32(TIE), "float64"),
        ("int64", list(np.float32(TIE)), "float32"),
        ("int64", TIE, "float64"),
    ],
)
def test_a_tie_goes_as_in_pytorch_in_the_type_that_was_given(pixels, point, dtype):
    found = crosscheck.explain(COUNTING.astype(pixels), grid=point, mode="nearest")
    image, grid = (torch.tensor(np.array(array, dtype))[None, None] for array in (COUNTING, [point]))
    expected = F.grid_sample(image, grid, "nearest", align_corners=False).item()
    assert expected == {"float32": 202, "float64": 303}[dtype]
    assert (found.dtype, found.result, found.terms.sum()) == (dtype, expected, expected)
    assert found.other.result == 505 - expected
    assert "float32 and float64 fall on different sides of a tie" in str(found)
    assert "2.5 is rounded (ties to even) to 3" not in str(found)


def test_the_command_takes_a_type(command):
    said = command(
        "explain", "--size", 100, 100, "--grid", *TIE, "--mode", "nearest", "--dtype", "float32"
    ).out
    assert "in float32 the point is at row 2.5, col 2.5, reads (2, 2) and returns 203" in said
    assert "in float64 the point is at row 2.5000001192092896," in said


def test_the_types_fall_on_different_sides_of_a_kink_only_beside_it():
    beside, on = (crosscheck.explain(A[0], coords=[p]) for p in (2 - 1e-9, 2))
    assert (beside.derivative, beside.other.derivative) == (7 - 3, 13 - 7) and "sides of a kink" in str(
        beside
    )
    assert on.other is None and "different sides" not in str(on)


def test_results_have_the_functions_own_rounding():
    assert crosscheck.explain(np.float16([2048, 2050]), coords=[0.25]).result == 2048
    assert (
        crosscheck.explain(np.array([2**24 + 1]), coords=np.float32([0]), mode="nearest").result == 2**24 + 1
    )
