"""Under each of JAX's transforms, `jax_impl` gives what the oracle does."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_impl
import ref_jax
from tests.jax_kernels.calls import (
    CALLS,
    COORDS,
    FLOW,
    IMAGE,
    assert_as_the_oracle,
    assert_close,
    with_gradients,
)


def _loss(function):
    return lambda arrays: jnp.sin(function(*arrays)).sum()


def _forward(loss):
    """The directions are not constant, so that they are differentiated too."""
    return lambda arrays: jax.jvp(loss, (arrays,), (jax.tree.map(jnp.cos, arrays),))[1]


def _reverse(loss):
    return lambda arrays: sum(
        jnp.sum(jnp.cos(a) * g) for a, g in zip(arrays, jax.grad(loss)(arrays), strict=True)
    )


def _of_loss(*transforms):
    def transform(function):
        function = _loss(function)
        for one in reversed(transforms):
            function = one(function)
        return lambda *arrays: function(arrays)

    return transform


def _scanned(loss):
    def step(arrays, _):
        return jax.tree.map(lambda array: array + loss(arrays) / 500, arrays), loss(arrays)

    return lambda arrays: jax.lax.scan(step, arrays, length=2)[1].sum()


def _jacobians(jacobian):
    return lambda function: lambda *arrays: jacobian(function, range(len(arrays)))(*arrays)


def _transposed_twice(function):
    def transposed(*arrays):
        result, pull_back = jax.vjp(function, *arrays)
        return jax.linear_transpose(pull_back, result)(arrays)

    return transposed


TRANSFORMS = {
    "vjp": with_gradients,
    "jvp": _of_loss(_forward),
    "jacrev": _jacobians(jax.jacrev),
    "jacfwd": _jacobians(jax.jacfwd),
    "hessian": _of_loss(jax.hessian),
    "reverse over reverse": _of_loss(jax.grad, _reverse),
    "reverse over forward": _of_loss(jax.grad, _forward),
    "third order": _of_loss(jax.grad, _forward, _reverse),
    "third order in reverse": _of_loss(jax.grad, _reverse, _reverse),
    "checkpoint": _of_loss(jax.grad, jax.checkpoint),
    "scan": _of_loss(jax.grad, _scanned),
    "transposed twice": _transposed_twice,
}
QUICK = {
    *(("linear", name) for name in ("jacrev", "jacfwd", "scan", "checkpoint", "transposed twice")),
    *((call, "reverse over reverse") for call in ("splat", "affine")),
    ("warp", "hessian"),
    ("resize", "hessian"),
    ("spline resize", "vjp"),
    ("spline_filter", "vjp"),
    ("map_coordinates", "jvp"),
    ("cubic", "third order"),
}


@pytest.mark.parametrize(
    ("call", "transform"),
    [
        pytest.param(call, name, marks=() if (call, name) in QUICK else pytest.mark.slow)
        for call in CALLS
        for name in TRANSFORMS
    ],
)
def test_a_transform(call, transform):
    assert_as_the_oracle(*CALLS[call], transform=TRANSFORMS[transform])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 4e-3), ("bfloat16", 3e-2)])
def test_narrow_types_keep_their_type_in_both_modes(dtype, tolerance):
    def both_modes(function):
        return lambda *arrays: (with_gradients(function)(*arrays), jax.jvp(function, arrays, arrays))

    with jax.enable_x64(False):
        arrays = jnp.asarray(IMAGE, dtype), jnp.asarray(COORDS, dtype)
        assert_as_the_oracle(
            lambda lib, *a: lib.sample(*a), *arrays, transform=both_modes, tolerance=tolerance
        )


@pytest.mark.parametrize("name", ["sample", "spatial_gradient"])
def test_the_terms_of_a_half_gradient_are_summed_before_they_are_rounded(name):
    def gradient(image, coords):
        def values(image, coords):
            return getattr(jax_impl, name)(image, coords, mode="cubic")

        def slopes(image):
            return jax.jvp(partial(values, image), (coords,), (jnp.ones_like(coords),))[1]

        result, pull_back = jax.vjp(slopes, image)
        return pull_back(jnp.ones_like(result))[0]

    arrays = IMAGE.astype(np.float16), COORDS.astype(np.float16)
    exact = jax.jit(gradient)(*(array.astype(np.float64) for array in arrays))
    np.testing.assert_allclose(jax.jit(gradient)(*arrays), exact, rtol=2**-11, atol=1e-5)


def test_integer_coords_stay_exact_without_64_bit_types():
    with jax.enable_x64(False):
        line, at = jnp.arange(4.0), jnp.array([[2**24 + 1]], jnp.int32)
        value, gradient = jax.value_and_grad(lambda line: jax_impl.sample(line, at, padding="wrap")[0])(line)
    assert value == 1 and gradient.tolist() == [0, 1, 0, 0]


def test_an_undefined_point_reaches_no_derivative_of_second_order():
    coords = COORDS.copy()
    coords[0, 0, 0], coords[1, 1, 1] = np.nan, np.inf

    def moved(lib, image, step, fill):
        return jnp.nan_to_num(lib.sample(image, coords + step, fill=fill))

    arrays = IMAGE, np.zeros_like(coords), np.ones(3)
    assert_as_the_oracle(moved, *arrays, transform=TRANSFORMS["reverse over reverse"])


def test_sampling_is_linear_in_the_image():
    (found,) = jax.linear_transpose(lambda image: jax_impl.sample(image, COORDS), IMAGE)(np.ones((2, 3, 3)))
    assert_close(found, ref_jax.splat(np.ones((2, 3, 3)), COORDS, IMAGE.shape))


def test_without_jit():
    with jax.disable_jit():
        found = with_gradients(jax_impl.grid_sample)(IMAGE, FLOW)
    assert_close(found, jax.jit(with_gradients(ref_jax.grid_sample))(IMAGE, FLOW))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", ["grid_sample", "warp", "transform"])
def test_a_training_step_is_two_kernels_and_no_copy(name, channels_last):
    options = {"channels_last": channels_last, **({"indexing": "xy"} if name == "warp" else {})}
    function = partial(getattr(jax_impl, name), **options)
    image = np.ones((2, 32, 48, 3) if channels_last else (2, 3, 32, 48), np.float32)
    positions = np.ones((2, 2, 3) if name == "transform" else (2, 32, 48, 2), np.float32)

    def step(image, positions, cotangent):
        result, pull_back = jax.vjp(function, image, positions)
        return result, pull_back(cotangent)

    compiled = jax.jit(step).lower(image, positions, image).compile()
    assert compiled.as_text().count("custom_call_target=") == 2
    assert compiled.memory_analysis().temp_size_in_bytes < 1024
