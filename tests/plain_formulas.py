"""Compares a function of the oracle with its textbook formula, which has no guard and no rule for kinks."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose


def _to_second_order(function, arrays):
    """The result, its derivative along a direction, and a loss's gradient and Hessian along the same."""
    rng = np.random.default_rng(0)
    direction = jax.tree.map(lambda array: rng.normal(size=array.shape), arrays)

    def loss(arrays):
        result = function(**arrays)
        return jnp.sum((result - rng.random(result.shape)) ** 2), result

    return jax.jit(lambda arrays: jax.jvp(jax.grad(loss, has_aux=True), (arrays,), (direction,)))(arrays)


def assert_same_to_second_order(oracle, formula, arrays):
    with jax.enable_x64(True):
        found, expected = (jax.device_get(_to_second_order(each, arrays)) for each in (oracle, formula))
    for (path, part), same in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True):
        assert np.isfinite(same).all() and same.any()
        assert_allclose(part, same, rtol=0, atol=1e-10 * np.abs(same).max(), err_msg=str(path))
