"""The oracle is the textbook sum, and its contracts for NaN change nothing on ordinary input."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import BSpline

import ref_jax
from gridtruth import MODES
from ref_jax.derivatives import with_derivative_of
from ref_jax.kernels import KERNELS
from ref_jax.point import interpolate
from ref_jax.position import Position

NUMPY_PADDINGS = {
    "zeros": "constant",
    "border": "edge",
    "reflect": "symmetric",
    "mirror": "reflect",
    "wrap": "wrap",
}
PAD, FILL = 14, 0.75


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def textbook_kernel(mode, x):
    d = abs(x)
    if mode in ("cubic", "catmull_rom"):
        a = -0.75 if mode == "cubic" else -0.5
        far = a * d**3 - 5 * a * d**2 + 8 * a * d - 4 * a
        return np.where(d < 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, np.where(d < 2, far, 0))
    degree = {"nearest": 0, "linear": 1}.get(mode, mode[-1])
    knots = np.arange(int(degree) + 2) - (int(degree) + 1) / 2
    return np.nan_to_num(BSpline.basis_element(knots, extrapolate=False)(x))


def scene(padding):
    rng = np.random.default_rng(0)
    image, points = rng.normal(size=(4, 5)), rng.uniform(-7, 11, (40, 2))
    fill = {"constant_values": FILL} if padding == "zeros" else {}
    return image, points, partial(jnp.pad, pad_width=PAD, mode=NUMPY_PADDINGS[padding], **fill)


@pytest.mark.parametrize(("mode", "padding"), list(zip(MODES, 2 * list(NUMPY_PADDINGS), strict=False)))
def test_sample_is_the_sum_over_every_pixel_of_the_extended_image(mode, padding):
    image, points, pad = scene(padding)
    rows, cols = (
        textbook_kernel(mode, p[:, None] - np.arange(-PAD, n + PAD))
        for p, n in zip(points.T, image.shape, strict=True)
    )
    found = ref_jax.sample(image, points, mode=mode, padding=padding, fill=FILL, prefilter=False)
    np.testing.assert_allclose(found, np.einsum("pi,pj,ij->p", rows, cols, pad(image)), atol=1e-14)


@pytest.mark.parametrize(
    ("mode", "padding"), [("linear", "zeros"), ("linear", "mirror"), ("cubic", "border")]
)
def test_the_contracts_change_no_value_or_derivative_of_finite_input(mode, padding):
    image, points, pad = scene(padding)
    points[:10] = np.round(points[:10])  # Here weights are 0, so the contract is at work.

    def bare(image, point):
        cell, padded = jnp.floor(point), pad(image)
        offsets = [Position(0, t) for t in point - cell]
        return interpolate(
            KERNELS[mode], lambda k: padded[tuple(cell.astype(int) + jnp.array(k) + PAD)], offsets
        )

    def up_to_second_order(function):
        derivatives = [function, jax.grad(function, (0, 1)), jax.jacfwd(jax.grad(function, 1), (0, 1))]
        return jax.jit(jax.vmap(lambda point: [f(image, point) for f in derivatives]))(points)

    ours = up_to_second_order(partial(ref_jax.sample, mode=mode, padding=padding, fill=FILL))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-14), ours, up_to_second_order(bare))


def test_a_tiny_weight_is_kept_and_a_point_just_before_a_kink_has_the_slope_before_it():
    line = np.array([2.0, 3.0, 7.0, 13.0])
    assert ref_jax.taps((4,), np.array([1e-20])).weights.tolist() == [1, 1e-20]
    assert ref_jax.spatial_gradient(line, np.array([[-1e-20], [0.0]])).ravel().tolist() == [2, 1]


def test_a_derivative_set_by_hand_holds_to_every_order_and_leaves_the_value_alone():
    def function(x):
        return with_derivative_of(-0.0 * x, x**3)

    assert np.signbit(function(2.0)) and with_derivative_of(1.0, jnp.nan) == 1
    for transforms, expected in [([jax.grad], 12), ([jax.jacfwd, jax.grad], 12), ([jax.grad] * 3, 6)]:
        assert reduce(lambda f, transform: transform(f), transforms, function)(2.0) == expected
