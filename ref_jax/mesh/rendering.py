"""`soft_rasterize`: every pixel against every face."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, meshes
from gridtruth.meshes import Color, Numbers, Rules
from ref_jax.arguments import as_array
from ref_jax.mesh import geometry, pixel
from ref_jax.mesh.fragment import fragment, is_drawn
from ref_jax.sharding import split_alike

_STAND_IN = ((0, 0, 1), (1, 0, 1), (0, 1, 1))  # for a face that is left out, so that no NaN meets a gradient


class Rendering(NamedTuple):
    rgba: Array  # (B, 4, S, S)
    depth: Array  # (B, 1, S, S), behind `stop_gradient`
    normals: Array  # (B, 3, S, S), likewise


def soft_rasterize(
    face_vertices: ArrayLike,
    textures: ArrayLike,
    image_size: int = 256,
    background_color: Sequence[float] = (0.0, 0.0, 0.0),
    near: float = 1.0,
    far: float = 100.0,
    fill_back: bool = True,
    eps: float = 1e-3,
    sigma_val: float = 1e-5,
    dist_func: str = "euclidean",
    dist_eps: float = 1e-4,
    gamma_val: float = 1e-4,
    aggr_func_rgb: str = "softmax",
    aggr_func_alpha: str = "prod",
    texture_type: str = "surface",
    *,
    depth_background: float | None = None,
    normal_background: Sequence[float] = (0.0, 0.0, 0.0),
    face_normals: ArrayLike | None = None,
) -> Rendering:
    """Renders projected triangles `(B, F, 3, 3)` with soft edges and soft occlusion. See docs/meshes.md.

    `textures` is `(B, F, R * R, 3)`, or `(B, F, 3, 3)` with `texture_type="vertex"`. Only the three arrays
    may be traced. The time goes by pixels times faces.
    """
    rules = meshes.check_rules(dist_func, aggr_func_rgb, aggr_func_alpha, texture_type, fill_back)
    numbers = meshes.check_numbers(
        near, far, eps, sigma_val, dist_eps, gamma_val, depth_background, background_color
    )
    size, no_normal = (
        meshes.check_image_size(image_size),
        meshes.check_triple("normal_background", normal_background),
    )
    faces, colors = (
        as_array("face_vertices", face_vertices, dtypes.FLOATS),
        as_array("textures", textures, dtypes.FLOATS),
    )
    given = None if face_normals is None else as_array("face_normals", face_normals, dtypes.FLOATS)
    batch = meshes.check_scene(
        faces.shape, colors.shape, None if given is None else given.shape, texture_type
    )
    compute, result = meshes.rendering_dtypes(faces.dtype.name, colors.dtype.name)

    def prepared(array: Array) -> Array:
        array = jnp.broadcast_to(array.astype(compute), (batch, *array.shape[1:]))
        # No faces look the same as one face of no area.
        return array if array.shape[1] else jnp.zeros((batch, 1, *array.shape[2:]), compute)

    arrays = jax.tree.map(prepared, (faces, colors, given))
    rgba, depth, normals = (part.astype(result) for part in _render(*arrays, size, rules, numbers, no_normal))
    return Rendering(rgba, jax.lax.stop_gradient(depth), jax.lax.stop_gradient(normals))


@partial(jax.jit, static_argnums=(3, 4, 5, 6))
def _render(
    faces: Array,
    textures: Array,
    normals: Array | None,
    size: int,
    rules: Rules,
    numbers: Numbers,
    no_normal: Color,
) -> tuple[Array, ...]:
    return jax.vmap(partial(_render_one, size, rules, numbers, no_normal))(
        *split_alike((faces, textures, normals))
    )


def _render_one(
    size: int,
    rules: Rules,
    numbers: Numbers,
    no_normal: Color,
    faces: Array,
    textures: Array,
    normals: Array | None,
) -> tuple[Array, ...]:
    chex.assert_shape([faces, textures], (len(faces), None, 3))
    drawn = jax.vmap(is_drawn)(faces)
    faces = jnp.where(drawn[:, None, None], faces, jnp.array(_STAND_IN, faces.dtype))
    if normals is None:
        normals = geometry.face_normals(faces)
        normals = jnp.where(normals[:, 2:] > 0, -normals, normals)

    def at(x: Array, y: Array) -> tuple[Array, ...]:
        fragments = jax.vmap(partial(fragment, (x, y), rules=rules, numbers=numbers))(faces, drawn, textures)
        found, face = pixel.winner(fragments)
        return (
            jnp.stack([*pixel.rgb(fragments, rules, numbers), pixel.alpha(fragments, rules)]),
            jnp.where(found, fragments.depth[face], numbers.depth_background)[None],
            jnp.where(found, normals[face], jnp.array(no_normal, faces.dtype)),
        )

    centres = jnp.asarray((2 * np.arange(size) + 1 - size) / size, faces.dtype)
    # Row by row, and again in the backward pass, so that memory goes by one row times the faces.
    row = jax.checkpoint(partial(jax.vmap(at, in_axes=(0, None)), centres))
    return tuple(jnp.moveaxis(part, -1, 0) for part in jax.lax.map(row, centres[::-1]))
