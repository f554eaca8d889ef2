"""What follows from the rule itself, and the errors."""

from fractions import Fraction
from math import floor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gridtruth import options
from tests.resizing.libraries import LIBRARIES, each_library, in_tensorflow, in_torch, noise


@each_library
@pytest.mark.parametrize("padding", ["zeros", "border", "reflect", "mirror", "wrap"])
@pytest.mark.parametrize(
    "mode",
    [
        "nearest",
        "cubic",
        "spline2",
        *(pytest.param(m, marks=pytest.mark.slow) for m in ("linear", "spline5")),
    ],
)
def test_it_samples_at_the_stated_positions(ours, mode, padding):
    if ours is in_tensorflow and mode in options.SPLINES:
        with pytest.raises(NotImplementedError, match="no splines"):
            ours("resize", noise(3), (2,), mode=mode)
        return
    image, size = noise(2, 3, 7), (12, 4)
    # The second scale takes the positions well beyond the image.
    coords = (np.moveaxis(np.indices(size), 0, -1) + 0.5) / [4, 0.25] - 0.5
    found = ours("resize", image, size, mode=mode, padding=padding, scale=(4, 0.25))
    assert_allclose(
        found, in_torch("sample", image, torch.tensor(coords), mode=mode, padding=padding), atol=1e-12
    )


@each_library
@pytest.mark.parametrize("rounding", ["half_up", "half_down", "floor"])
def test_ties_are_decided_exactly(ours, rounding):
    half = Fraction(1, 2)
    for n, m, scale in [(14, 46, None), (2, 47, None), (60, 6, 0.1), (40, 44, 1.1)]:
        step = Fraction(n, m)
        positions = [(i + half) * step - half for i in range(m)]
        rule = {
            "half_up": lambda p: floor(p + half),
            "half_down": lambda p: -floor(half - p),
            "floor": floor,
        }[rounding]
        found = ours("resize", np.arange(n), (m,), mode="nearest", rounding=rounding, scale=scale)
        assert found.tolist() == [max(rule(p), 0) for p in positions]


@each_library
def test_area_is_the_mean_of_the_repeated_pixels(ours):
    image = noise(2, 3, 4, 5, 7)
    expected = image
    for axis, m in enumerate((5, 3, 5, 2), start=1):
        expected = np.stack([part.mean(axis) for part in np.split(expected.repeat(m, axis), m, axis)], axis)
    assert_allclose(ours("resize", image, (5, 3, 5, 2), mode="area"), expected, atol=1e-13)


@each_library
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "lanczos3", "area"])
def test_a_pixel_of_weight_0_is_not_read(ours, mode):
    image = noise(3, 40, dtype=np.float32)
    image[1, [5, 20]] = np.nan, np.inf
    assert_array_equal(ours("resize", image, image.shape, mode=mode), image)


@each_library
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float32"]
)
def test_types(ours, dtype):
    top = 1 if dtype == "bool" or dtype.startswith("float") else np.iinfo(dtype).max
    line = np.array([0, top], dtype)
    assert_array_equal(ours("resize", line, (4,), mode="nearest"), line.repeat(2), strict=True)
    blended = ours("resize", line, (1,))
    assert blended.dtype == (dtype if dtype.startswith("float") else "float32") and blended == np.float32(
        top / 2
    )


@each_library
def test_an_empty_batch(ours):
    assert ours("interpolate", np.zeros((0, 3, 4, 5), np.float32), 7, mode="bilinear").shape == (0, 3, 7, 7)


@each_library
def test_long_axes_need_no_dense_matrix(ours):
    """A dense one would take 80 GB. A ramp stays one, away from the edges."""
    for n, m in [(10**6, 10**4), (10**4, 10**6)]:
        found = ours("resize", np.arange(n, dtype=np.float64), (m,), antialias=True)
        assert_allclose(found[100:-100], ((np.arange(m) + 0.5) * n / m - 0.5)[100:-100], rtol=1e-12)


IMAGE = np.zeros((1, 2, 4, 5), np.float32)


@pytest.mark.parametrize(
    ("name", "given", "kind", "words"),
    [
        ("resize", {"size": (0, 3)}, ValueError, "size must hold one or more lengths of at least 1"),
        ("resize", {"size": 3}, TypeError, "size must be a tuple of integers"),
        ("resize", {"size": (3,)}, ValueError, "one spatial axis per length of size"),
        ("resize", {"size": (3, 3), "mode": "bilinear"}, ValueError, "Use 'linear'"),
        ("resize", {"size": (3, 3), "mode": "nearest", "antialias": True}, ValueError, "antialias needs"),
        ("resize", {"size": (3, 3), "mode": "spline3", "antialias": True}, ValueError, "antialias needs"),
        ("resize", {"size": (3, 3), "mode": "spline3", "padding": "renormalize"}, ValueError, "no spline"),
        ("resize", {"size": (3, 3), "rounding": "floor"}, ValueError, "needs mode 'nearest'"),
        ("resize", {"size": (3, 3), "padding": "extrapolate"}, ValueError, "padding must be one of"),
        ("resize", {"size": (3, 3), "align": True}, TypeError, "align must be a string"),
        ("resize", {"size": (3, 3), "scale": (1, 2, 3)}, ValueError, "one for each of the 2 spatial axes"),
        ("resize", {"size": (3, 3), "scale": float("nan")}, ValueError, "scale must be positive"),
        ("interpolate", {}, ValueError, "exactly one of size and scale_factor"),
        ("interpolate", {"size": 3, "scale_factor": 2}, ValueError, "exactly one of size and scale_factor"),
        ("interpolate", {"size": 0}, ValueError, "at least 1"),
        ("interpolate", {"size": 2.0}, TypeError, "integers"),
        ("interpolate", {"scale_factor": 0.1}, ValueError, "must leave at least one pixel"),
        ("interpolate", {"scale_factor": "2"}, TypeError, "must be a number"),
        ("interpolate", {"size": 3, "recompute_scale_factor": True}, ValueError, "needs scale_factor"),
        ("interpolate", {"size": 3, "mode": "linear"}, ValueError, "mode must be 'bilinear'"),
        ("interpolate", {"size": 3, "align_corners": False}, ValueError, "align_corners needs"),
        ("interpolate", {"size": 3, "mode": "area", "antialias": True}, ValueError, "antialias needs"),
        ("interpolate", {"size": 3, "mode": "lanczos"}, ValueError, "needs antialias=True"),
    ],
)
def test_errors_have_the_same_words_everywhere(name, given, kind, words):
    messages = set()
    for ours in LIBRARIES:
        with pytest.raises(kind, match=words) as caught:
            ours(name, IMAGE, **given)
        messages.add(str(caught.value))
    assert len(messages) == 1
