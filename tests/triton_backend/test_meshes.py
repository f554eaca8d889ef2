"""The rasterizer's kernels, held to the same checks as the other backends'."""

from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.meshes.checks import CHECKS, golden
from tests.meshes.renderers import Jax, Torch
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


@pytest.mark.cuda
def test_gradients_repeat_to_the_bit_when_asked():
    arguments = (*(part.astype(np.float32) for part in soup(5000, 4, spread=0.2)), 256)
    first, *others = (_gradients("cuda", arguments, SOFT, repeatable=True) for _ in range(3))
    for other in others:
        for result, same in zip(other, first, strict=True):
            assert_array_equal(result, same)
