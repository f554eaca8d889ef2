"""Against the original's outputs, mathematics and the oracle."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.meshes.checks import CHECKS, golden
from tests.meshes.renderers import PORTS, RENDERERS
from tests.meshes.scenes import RULES, SOFT, soup
from torch_impl._backends.portable.mesh import bands


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_port_matches_the_original(port, dtype):
    golden(port, dtype)


@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
def test_the_oracle_matches_the_original(dtype):
    golden(RENDERERS["jax"], dtype)


@pytest.mark.parametrize("name", CHECKS)
def test_rule(name, render):
    CHECKS[name](render)


@cache
def _oracle(rules):
    texels, options = RULES[rules]
    return RENDERERS["jax"].gradients(*soup(40, texels, spread=0.5), 37, **SOFT, **options)


@pytest.mark.xdist_group("meshes")
@pytest.mark.parametrize("rules", RULES)
def test_many_tiles_and_bands_match_the_oracle(port, rules, monkeypatch):
    monkeypatch.setattr(bands, "_CPU_PAIRS", 3000)
    texels, options = RULES[rules]
    results = port.gradients(*soup(40, texels, spread=0.5), 37, **SOFT, **options)
    for result, expected in zip(results, _oracle(rules), strict=True):
        assert_allclose(result, expected, rtol=0, atol=1e-11 * abs(expected).max())


def test_the_maps_follow_no_soft_option(port):
    faces, colors = soup(30, 1)
    expected = port(faces, colors, 20)[1:]
    for options in (
        {"sigma_val": 0.1, "gamma_val": 1, "eps": 0.4},
        {"dist_func": "hard"},
        {"dist_func": "barycentric"},
    ):
        for result, same in zip(port(faces, colors, 20, **options)[1:], expected, strict=True):
            assert_array_equal(result, same)
    hard = port(faces, colors + 1, 20, aggr_func_rgb="hard")
    assert_array_equal(hard.rgba[:, :1] == 0, hard.depth == 100)


@pytest.mark.skipif(len(PORTS) == 1, reason="the cpu backend is not built")
def test_threads_change_no_bit():
    faces, colors = (part.astype(np.float32) for part in soup(3000, 4, batch=3, spread=0.1))
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(list(PORTS.values())[-1].gradients(faces, colors, 70, **SOFT))
    finally:
        torch.set_num_threads(before)
    for one, several in zip(*results, strict=True):
        assert_array_equal(one, several)


def test_a_batch_of_one_is_shared_and_an_empty_one_is_legal(port):
    faces, colors = soup(6, 1, batch=3)
    shared = port.gradients(faces, colors[:1], 8, **SOFT)
    repeated = port.gradients(faces, colors[[0, 0, 0]], 8, **SOFT)
    assert_array_equal(shared[0], repeated[0])
    assert_allclose(shared[2], repeated[2].sum(0, keepdims=True))
    assert_array_equal(port(faces[:1], colors, 8).rgba, port(faces[[0, 0, 0]], colors, 8).rgba)
    assert port.gradients(faces[:0], colors[:0], 8)[0].shape == (0, 4, 8, 8)


def test_a_background_beyond_float32_is_infinite(port):
    nothing = np.zeros((1, 1, 3, 3), np.float32), np.zeros((1, 1, 1, 3), np.float32)
    _, depth, normals = port(*nothing, 1, depth_background=1e300, normal_background=(0, -1e300, 0))
    assert (depth.item(), normals.ravel().tolist()) == (np.inf, [0, -np.inf, 0])
