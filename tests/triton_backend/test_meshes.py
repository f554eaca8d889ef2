"""The rasterizer's kernels, held to the same checks as the other backends'."""

from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.meshes.checks import CHECKS, golden, is_made_of_square_rgb_pictures
from tests.meshes.renderers import Jax, Torch, weights
from tests.meshes.scenes import RULES, SOFT, soup


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_matches_the_original(device, dtype):
    golden(Torch(device=device), dtype)


@pytest.mark.parametrize("name", CHECKS)
def test_rule(device, name):
    CHECKS[name](Torch(device=device))


@cache
def _scene(rules):
    texels, options = RULES[rules]
    arguments = (*soup(24, texels), 11)
    return arguments, {**SOFT, **options}, Jax().gradients(*arguments, **SOFT, **options)


def _gradients(device, arguments, options, repeatable=False):
    from torch_impl._backends.triton.launch import WARPS
    from torch_impl._backends.triton.mesh import launches

    torch.use_deterministic_algorithms(repeatable)
    try:
        with mock.patch.object(launches, "FACES_AT_A_TIME", WARPS):  # as on a GPU: several steps a tile
            return Torch(device=device).gradients(*arguments, **options)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("rules", "repeatable"), [*((rules, False) for rules in RULES), ("hard edges", True)]
)
def test_gradients_match_the_oracle(device, rules, repeatable):
    arguments, options, expected = _scene(rules)
    for result, truth in zip(_gradients(device, arguments, options, repeatable), expected, strict=True):
        assert_allclose(result, truth, rtol=0, atol=1e-11 * abs(truth).max())


@pytest.mark.parametrize(("size", "channels", "rules"), [((3, 11), 5, "vertex"), ((9, 5), 1, "hard edges")])
def test_any_shape_and_channels(device, size, channels, rules):
    texels, options = RULES[rules]
    is_made_of_square_rgb_pictures(Torch(device=device), size, channels, texels, **options)


@pytest.mark.parametrize(
    ("size", "channels", "rules", "repeatable"),
    [
        ((3, 11), 5, "vertex", False),
        ((9, 5), 0, "defaults", False),
        pytest.param((9, 5), 9, "defaults", True, marks=pytest.mark.slow),
        pytest.param((5, 9), 6, "hard edges", False, marks=pytest.mark.slow),
        pytest.param((5, 9), 6, "hard edges", True, marks=pytest.mark.slow),
        pytest.param((9, 5), 2, "hard rgb", False, marks=pytest.mark.slow),
    ],
)
def test_gradients_in_any_shape_and_channels(device, size, channels, rules, repeatable):
    """They match a finite difference. Past four channels, several launches add their gradients."""
    (texels, options), step, rng = RULES[rules], 1e-7, np.random.default_rng(0)
    options = {**SOFT, **options, "background_color": tuple(range(channels))}
    arrays = soup(6, texels, channels=channels)
    rgba, *gradients = _gradients(device, (*arrays, size), options, repeatable)
    directions = [rng.normal(size=array.shape) for array in arrays]
    ahead, behind = (
        Torch(device=device)(*(a + way * d for a, d in zip(arrays, directions, strict=True)), size, **options)
        for way in (step, -step)
    )
    expected = np.vdot(ahead.rgba - behind.rgba, weights(rgba.shape, rgba.dtype)) / (2 * step)
    assert expected != 0
    assert sum(map(np.vdot, gradients, directions)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.cuda
def test_gradients_repeat_to_the_bit_when_asked():
    arguments = (*(part.astype(np.float32) for part in soup(5000, 4, spread=0.2)), 256)
    first, *others = (_gradients("cuda", arguments, SOFT, repeatable=True) for _ in range(3))
    for other in others:
        for result, same in zip(other, first, strict=True):
            assert_array_equal(result, same)
