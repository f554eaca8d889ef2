"""`check(like="interpolate")` passes PyTorch's own, and catches the usual mistakes of a port."""

import pytest
import torch.nn.functional as F

import crosscheck


def check(function, **only):
    return crosscheck.check(function, like="interpolate", framework="torch", only=only)


@pytest.mark.slow
def test_pytorchs_own_passes():
    check(F.interpolate).raise_if_failed()


def aligns_corners(input, size=None, mode="nearest", align_corners=None):
    return F.interpolate(input, size, mode=mode, align_corners=True)


def rounds_to_the_centre(input, size=None, mode="nearest"):
    return F.interpolate(input, size, mode="nearest-exact")


@pytest.mark.parametrize(
    ("port", "mode"),
    [(aligns_corners, "bilinear"), pytest.param(rounds_to_the_centre, "nearest", marks=pytest.mark.slow)],
)
def test_a_mistake_is_caught(port, mode):
    only = {"mode": [mode], "ndim": [2], "dtype": ["float32"], "shape": ["regular"], "by": ["size"]}
    only |= {"antialias": [False], "strides": ["contiguous"], "pixels": ["unit"], "calls": ["usual"]}
    assert check(F.interpolate, **only).passed
    assert check(port, **only).failures
