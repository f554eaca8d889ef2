"""On ordinary faces, what the oracle adds for rounding, overflow and NaN changes nothing."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ref_jax
from tests.meshes.scenes import SOFT, centres, soup
from tests.plain_formulas import assert_same_to_second_order

SIZE, DIST_EPS = 9, 1e-4
SIGMA, GAMMA, NEAR, FAR = (SOFT[name] for name in ("sigma_val", "gamma_val", "near", "far"))


def cross(u, v):
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def rgba_at(p, faces, colors, dist_func):
    """The Soft Rasterizer as docs/meshes.md defines it, for all faces at once."""
    q = faces[..., :2] - p
    following = jnp.roll(q, -1, axis=1)
    w = cross(following, jnp.roll(q, -2, axis=1))
    w /= w.sum(1, keepdims=True)
    if dist_func == "barycentric":
        s = w.min(1) * abs(w.min(1))
    else:
        edges = following - q
        t = jnp.clip(-(q * edges).sum(2) / (edges**2).sum(2), 0, 1)
        s = jnp.sign(w.min(1)) * ((q + t[..., None] * edges) ** 2).sum(2).min(1)
    tau = SIGMA * np.log(1 / DIST_EPS - 1)
    in_box = ((q.min(1) <= tau**0.5) & (q.max(1) >= -(tau**0.5))).all(1)
    probability = jax.nn.sigmoid(s / SIGMA) * (in_box & (s > -tau))

    c = jnp.clip(w, 0, 1) / jnp.clip(w, 0, 1).sum(1, keepdims=True)
    z = 1 / (c / faces[..., 2]).sum(1)
    weights = probability * jnp.exp((FAR - z) / (FAR - NEAR) / GAMMA) * ((z >= NEAR) & (z <= FAR))
    of_background = np.exp(2 * SOFT["eps"] / GAMMA)
    total = weights @ (c[..., None] * colors).sum(1) + of_background * np.array(SOFT["background_color"])
    return jnp.append(total / (weights.sum() + of_background), 1 - jnp.prod(1 - probability))


@pytest.mark.parametrize("dist_func", ["euclidean", pytest.param("barycentric", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_faces_are_rendered_by_the_plain_formula(dist_func):
    def oracle(faces, colors):
        options = {"dist_func": dist_func, "dist_eps": DIST_EPS, "texture_type": "vertex", **SOFT}
        return ref_jax.soft_rasterize(faces, colors, SIZE, **options).rgba.reshape(4, -1).T

    def formula(faces, colors):
        pixels = np.stack(centres(SIZE), axis=-1).reshape(-1, 2)
        return jax.vmap(partial(rgba_at, faces=faces[0], colors=colors[0], dist_func=dist_func))(pixels)

    faces, colors = soup(8, 3, batch=1)
    faces[0, 0, :, 2] = 1.9  # A level face has its derivative set by hand.
    assert_same_to_second_order(oracle, formula, {"faces": faces, "colors": colors})
