"""`vmap` over any arguments, at any depth, shares the others."""

from itertools import product

import jax
import numpy as np
import pytest

import jax_impl
from tests.jax_kernels.calls import CALLS, assert_as_the_oracle, with_gradients


def _stacked(array, mapped, count, axis=0):
    return np.stack([array * (1 + step / 50) for step in range(count)], axis) if mapped else array


def _patterns(name):
    return [mapped for mapped in product([False, True], repeat=len(CALLS[name]) - 1) if any(mapped)]


@pytest.mark.parametrize(
    ("name", "mapped"),
    [
        pytest.param(name, mapped, marks=() if name == "splat" else pytest.mark.slow)
        for name in CALLS
        for mapped in _patterns(name)
    ],
    ids=str,
)
def test_gradients_inside_and_outside_of_vmap(name, mapped):
    function, *arrays = CALLS[name]
    axes = [-1 if flag else None for flag in mapped]

    def both_ways(function):
        inside, outside = jax.vmap(with_gradients(function), axes), with_gradients(jax.vmap(function, axes))
        return lambda *arrays: (inside(*arrays), outside(*arrays))

    arrays = [_stacked(array, flag, 3, -1) for array, flag in zip(arrays, mapped, strict=True)]
    assert_as_the_oracle(function, *arrays, transform=both_ways)


@pytest.mark.parametrize("name", ["linear", "transform"])
@pytest.mark.parametrize(("outer", "inner"), [(0, 1), (1, 0)])
def test_nested_maps_over_different_arguments(name, outer, inner):
    function, *arrays = CALLS[name]
    indices = range(len(arrays))

    def nested(function):
        for which in (inner, outer):
            function = jax.vmap(function, [0 if index == which else None for index in indices])
        return with_gradients(function)

    arrays = [_stacked(array, index < 2, 3 + index) for index, array in enumerate(arrays)]
    assert_as_the_oracle(function, *arrays, transform=nested)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_shared_image_is_not_repeated(batch):
    images, grids = np.ones((batch, 3, 64, 64), np.float32), np.ones((50, batch, 2, 2, 2), np.float32)
    step = with_gradients(jax.vmap(jax_impl.grid_sample, (None, 0)))
    assert jax.jit(step).lower(images, grids).compile().memory_analysis().temp_size_in_bytes < images.nbytes


def test_a_map_over_nothing():
    step = with_gradients(jax.vmap(jax_impl.sample, (None, 0)))
    values, (of_image, of_coords) = step(np.ones((3, 4, 5)), np.ones((0, 6, 2)))
    assert (values.shape, of_coords.shape) == ((0, 3, 6), (0, 6, 2))
    assert of_image.shape == (3, 4, 5) and not of_image.any()
