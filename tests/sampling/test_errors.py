"""Bad input gets the same clear error in every framework."""

import re
from fractions import Fraction

import numpy as np
import pytest
import torch

import ref_jax
import torch_impl
from tests.sampling.subjects import SUBJECTS

IMAGE, BATCH = np.zeros((3, 4, 5), np.float32), np.zeros((2, 3, 4, 5), np.float32)
COORDS, GRID = np.zeros((6, 2), np.float32), np.zeros((2, 6, 7, 2), np.float32)

CASES = [
    ("sample", (IMAGE, COORDS), {"mode": "bilinear"}, ValueError, "got 'bilinear'. Use 'linear'"),
    ("sample", (IMAGE, COORDS), {"mode": 1}, TypeError, "mode must be a string"),
    ("sample", (IMAGE, COORDS), {"padding": "reflection"}, ValueError, "Use 'reflect'.*or 'mirror'"),
    ("sample", (IMAGE, COORDS), {"padding": "edge"}, ValueError, "Use 'border'"),
    ("sample", (IMAGE, COORDS), {"padding": ("wrap",) * 3}, ValueError, "each of the 2 spatial axes"),
    (
        "sample",
        (IMAGE, COORDS),
        {"padding": "extrapolate", "mode": "cubic"},
        ValueError,
        "needs mode 'linear'",
    ),
    ("sample", (IMAGE, COORDS), {"indexing": "yx"}, ValueError, "Use 'ij'"),
    ("sample", (IMAGE, COORDS), {"channels_last": "no"}, TypeError, "channels_last must be True or False"),
    ("sample", (IMAGE, COORDS), {"fill": (1, 2)}, ValueError, r"fill .* shape \(3,\); got \(2,\)"),
    ("sample", (IMAGE, COORDS), {"fill": "white"}, TypeError, "fill must be a number"),
    (
        "sample",
        (IMAGE.astype(np.uint8), COORDS),
        {"mode": "nearest", "fill": -1},
        ValueError,
        "from 0 to 255",
    ),
    (
        "sample",
        (IMAGE.astype(np.int32), COORDS),
        {"mode": "nearest", "fill": np.nan},
        ValueError,
        "whole number",
    ),
    ("sample", (IMAGE, COORDS), {"mask": IMAGE}, ValueError, r"mask .*\(4, 5\); got \(3, 4, 5\)"),
    ("sample", (IMAGE, COORDS), {"mask": IMAGE[0], "mode": "cubic"}, ValueError, "mask needs mode"),
    (
        "sample",
        (IMAGE, COORDS),
        {"mask": IMAGE[0], "padding": "extrapolate"},
        ValueError,
        "but 'extrapolate'",
    ),
    ("sample", (BATCH, GRID[0]), {}, ValueError, r"coords\[None\]"),
    ("sample", (BATCH[:1], GRID), {}, ValueError, r"coords\[None\]"),
    ("sample", (IMAGE, COORDS.T), {}, ValueError, "move that axis to the end"),
    ("sample", (BATCH[None], COORDS), {}, ValueError, "with 2 spatial axes"),
    ("sample", (IMAGE[:, :0], COORDS), {}, ValueError, "at least one pixel"),
    ("sample", (IMAGE, COORDS[:, :0]), {}, ValueError, "D >= 1"),
    ("sample", ([1.0, 2.0], COORDS), {}, TypeError, "image must be an array.*got list"),
    ("sample", (IMAGE, COORDS.astype(np.complex64)), {}, TypeError, "coords must hold.*got complex64"),
    ("sample", (IMAGE, COORDS), {"fill": 1j}, TypeError, "fill must be real, as the image is; got 1j"),
    ("sample", (IMAGE, COORDS), {"fill": np.complex64([1j])}, TypeError, "fill must be real, as the image"),
    ("sample", (IMAGE * 1j, COORDS), {"mask": IMAGE[0] * 1j}, TypeError, "mask must hold.*got complex"),
    ("sample", (IMAGE * 1j, COORDS), {"fill": "0"}, TypeError, "fill must be a number.*got '0'"),
    ("sample", (IMAGE, COORDS.astype(bool)), {}, TypeError, "coords must hold.*got bool"),
    ("splat", (COORDS[:, 0], COORDS, (3, 4, 5)), {}, ValueError, r"values must have shape \(3, 6\)"),
    ("splat", (COORDS[:, 0], COORDS, (2**40, 2**40)), {}, ValueError, "to be allocated"),
    ("taps", ((3, 4, 5), COORDS), {}, ValueError, "spatial axes alone"),
    ("inside", (COORDS, (4.0, 5)), {}, TypeError, "size must be a tuple of integers"),
    ("pixel_grid", ((4, 0),), {}, ValueError, "at least 1"),
    ("pixel_grid", ((10**9, 10**9),), {}, ValueError, "to be allocated"),
    ("to_pixels", (COORDS, (4, 5), "yes"), {}, TypeError, "align_corners must be True or False"),
    (
        "spline_filter",
        (IMAGE, 2),
        {"mode": "spline3", "padding": "zeros"},
        ValueError,
        "'reflect', 'mirror', 'wrap'",
    ),
    ("spline_filter", (IMAGE, 4), {"mode": "spline3", "padding": "wrap"}, ValueError, "with 4 spatial axes"),
    ("grid_sample", (IMAGE, GRID), {}, ValueError, r"input must have shape \(N, C, H, W\)"),
    ("grid_sample", (BATCH, GRID[0]), {}, ValueError, r"grid must have shape \(N, H, W, 2\)"),
    ("grid_sample", (BATCH, GRID[[0, 0, 0]]), {}, ValueError, "batch size"),
    ("grid_sample", (BATCH, GRID, "linear"), {}, ValueError, "Use 'bilinear'"),
    ("grid_sample", (BATCH, GRID, "nearest", "reflect"), {}, ValueError, "Use 'reflection'"),
    (
        "affine_grid",
        (np.zeros((1, 2, 3)), (2, 3, 4, 5)),
        {},
        ValueError,
        r"theta must have shape \(2, 2, 3\)",
    ),
    ("affine_grid", (np.zeros((1, 2, 3), int), (1, 3, 4, 5)), {}, TypeError, "theta must hold floating"),
    ("map_coordinates", (IMAGE, COORDS), {}, ValueError, "one row per axis"),
    ("map_coordinates", (IMAGE[0], [[1, 2, 3], [1, 2]]), {}, ValueError, "shapes that broadcast"),
    ("map_coordinates", (IMAGE[0], COORDS.T, 6), {}, ValueError, "from 0 to 5; got 6"),
    ("map_coordinates", (IMAGE[0], COORDS.T, 1, "edge"), {}, ValueError, "Use 'nearest'"),
]


@pytest.mark.parametrize(
    ("name", "args", "options", "kind", "words"), CASES, ids=[f"{c[0]}-{c[4]}" for c in CASES]
)
def test_same_error_everywhere(name, args, options, kind, words):
    messages = set()
    for subject in SUBJECTS.values():
        if name == "spline_filter" and not subject.has_splines:
            continue
        with pytest.raises(kind, match=words) as error:
            subject.call(name, *args, **options)
        messages.add(re.sub("an array of [^;]*", "an array", str(error.value)))
    assert len(messages) == 1


@pytest.mark.parametrize("name", SUBJECTS)
def test_what_is_no_array_is_told_the_framework(name):
    framework = {"jax": "JAX", "jax_impl": "JAX", "tensorflow": "TensorFlow"}.get(name, "PyTorch")
    with pytest.raises(TypeError, match=f"must be an array of {framework}.*; got Fraction from fractions"):
        SUBJECTS[name].sample(Fraction(1), COORDS)


def test_a_size_within_the_limit_that_cannot_be_allocated(lib):
    with pytest.raises(Exception, match=r"(?i)memory|OOM") as error:
        lib.splat(COORDS[:, 0].astype(float), COORDS, (2**19, 2**19))
    assert isinstance(error.value, RuntimeError) or error.typename == "ResourceExhaustedError"


def test_tensors_on_different_devices():
    with pytest.raises(ValueError, match="coords must be on the device of image, cpu; got meta"):
        torch_impl.sample(torch.zeros(4, 5), torch.zeros(6, 2, device="meta"))


def test_the_kernels_check_what_reaches_them_by_the_bare_operator():
    image, spec = torch.zeros(2, 3, 4, 5), "linear zeros,zeros 0,0 pixels none"
    for coords, fill in (
        (torch.zeros(2, 6, 1), None),
        (torch.zeros(3, 6, 2), None),
        (torch.zeros(2, 6, 2), torch.zeros(1, 2)),
    ):
        with pytest.raises(ValueError, match=r"differ|wrong shape"):
            torch.ops.gridtruth.pull(image, coords, fill, spec, torch.float32)


@pytest.mark.parametrize("fill", [-1, 300, np.nan])
def test_an_array_fill_that_the_labels_cannot_hold(lib, fill):
    with pytest.raises(ValueError, match="from 0 to 255"):
        lib.sample(IMAGE.astype(np.uint8), COORDS, mode="nearest", fill=np.array(fill))


def test_jax_without_64_bits_wraps_no_integer():
    with pytest.raises(ValueError, match="enable_x64"):
        ref_jax.sample(np.int64([2**40 + 5, 1]), np.float32([0]), mode="nearest")
    big_endian = np.array([2, 13], ">f4")
    assert ref_jax.sample(big_endian, np.uint32([4e9]), padding="border") == 13
    assert not ref_jax.inside(np.uint32([4e9]), (4,))
