"""Calls to make of both JAX libraries, and the comparison of the two."""

from functools import partial

import jax
import numpy as np
from numpy.testing import assert_allclose

import jax_impl
import ref_jax


def uniform(*shape, low=-1.0, high=5.0):
    return np.random.default_rng(shape).uniform(low, high, shape)


IMAGE, COORDS, FLOW, FILL = uniform(2, 3, 4, 5), uniform(2, 3, 2), uniform(2, 4, 5, 2, high=1), uniform(3)
MATRIX = np.eye(3) + uniform(2, 3, 3, high=1) / 20
LAST = {"channels_last": True}

# Each is a function of a library and of arrays, and then those arrays.
CALLS = {
    "linear": (lambda lib, image, at, fill: lib.sample(image, at, fill=fill), IMAGE, COORDS, FILL),
    "cubic": (
        lambda lib, *a: lib.sample(*a, mode="cubic", padding="wrap", indexing="xy", **LAST),
        IMAGE,
        COORDS,
    ),
    "spline": (
        lambda lib, image, at, fill: lib.sample(
            image, at, mode="spline3", padding=("zeros", "border"), fill=fill
        ),
        *(IMAGE, COORDS, FILL),
    ),
    "nearest": (lambda lib, *arrays: lib.sample(*arrays, mode="nearest"), IMAGE, COORDS),
    "mask": (
        lambda lib, image, at, mask: lib.sample(image, at, mask=mask),
        IMAGE,
        COORDS,
        uniform(4, 5, low=1),
    ),
    "spatial_gradient": (lambda lib, *arrays: lib.spatial_gradient(*arrays, mode="cubic"), IMAGE, COORDS),
    "splat": (lambda lib, *arrays: lib.splat(*arrays, IMAGE.shape), uniform(2, 3, 3), COORDS),
    "spline splat": (
        lambda lib, *arrays: lib.splat(*arrays, (2, 4, 5, 3), mode="spline2", padding="mirror", **LAST),
        *(uniform(2, 3, 3), COORDS[:1]),
    ),
    "spline_filter": (
        lambda lib, image: lib.spline_filter(image, 2, mode="spline4", padding="mirror"),
        IMAGE,
    ),
    "grid_sample": (
        lambda lib, *arrays: lib.grid_sample(*arrays, padding_mode="reflection"),
        IMAGE[:1],
        2 * FLOW,
    ),
    "map_coordinates": (
        lambda lib, image, at, fill: lib.map_coordinates(image, at, 2, cval=fill),
        *(IMAGE[0, 0], uniform(2, 9, high=4), FILL[0]),
    ),
    "transform": (lambda lib, *arrays: lib.transform(*arrays, (3, 2)), IMAGE, MATRIX),
    "affine": (lambda lib, *arrays: lib.transform(*arrays, indexing="xy"), IMAGE, MATRIX[0, :2]),
    "warp": (lambda lib, *arrays: lib.warp(*arrays, indexing="xy"), IMAGE, FLOW),
    "forward_warp": (lambda lib, *arrays: lib.forward_warp(*arrays, indexing="ij"), IMAGE, FLOW),
    "crop": (lambda lib, *arrays: lib.crop(*arrays, (2, 3)), IMAGE, uniform(2, 3, 4)),
    "paste": (lambda lib, *arrays: lib.paste(*arrays), IMAGE, uniform(2, 3, 2, 2), uniform(2, 2, high=2)),
    "assign": (lambda lib, *arrays: lib.assign(*arrays), IMAGE, COORDS, uniform(2, 3, 3)),
    "resize": (lambda lib, image: lib.resize(image, (2, 7), mode="cubic", antialias=True, **LAST), IMAGE),
    "spline resize": (
        lambda lib, image: lib.resize(image, (6, 1), mode="spline3", padding=("zeros", "wrap")),
        IMAGE[0],
    ),
    "interpolate": (lambda lib, image: lib.interpolate(image, scale_factor=1.5), IMAGE),
}


def assert_close(found, expected, tolerance=1e-9):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.nanmax(np.abs(theirs), initial=1))


def assert_as_the_oracle(function, *arrays, transform=lambda function: function, tolerance=1e-9):
    """Also asserts that a kernel ran."""
    with jax_impl.record_kernels() as ran:
        found = jax.block_until_ready(jax.jit(transform(partial(function, jax_impl)))(*arrays))
    assert ran
    assert_close(found, jax.jit(transform(partial(function, ref_jax)))(*arrays), tolerance)


def with_gradients(function):
    def both(*arrays):
        result, pull_back = jax.vjp(function, *arrays)
        return result, pull_back(jax.numpy.cos(result))

    return both
