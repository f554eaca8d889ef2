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
from gridtruth.meshes import Color, Numbers, RenderModes
from ref_jax.arguments import as_array
from ref_jax.mesh import geometry, pixel, triangle
from ref_jax.mesh.fragment import fragment
from ref_jax.sharding import split_alike


class Rendering(NamedTuple):
    rgba: Array  # (B, 4, S, S)
    depth: Array  # (B, 1, S, S), behind `stop_gradient`
    normals: Array  # (B, 3, S, S), likewise


class _Scene(NamedTuple):
    faces: Array
    textures: Array
    normals: Array | None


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
    modes = meshes.check_render_modes(dist_func, aggr_func_rgb, aggr_func_alpha, texture_type, fill_back)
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

    scene = jax.tree.map(prepared, _Scene(faces=faces, textures=colors, normals=given))
    images = _render_batch(scene, size=size, modes=modes, numbers=numbers, normal_background=no_normal)
    rgba, depth, normals = (image.astype(result) for image in images)
    return Rendering(rgba=rgba, depth=jax.lax.stop_gradient(depth), normals=jax.lax.stop_gradient(normals))


@partial(jax.jit, static_argnames=["size", "modes", "numbers", "normal_background"])
def _render_batch(
    scenes: _Scene, size: int, modes: RenderModes, numbers: Numbers, normal_background: Color
) -> Rendering:
    render = partial(_render, size=size, modes=modes, numbers=numbers, normal_background=normal_background)
    return jax.vmap(render)(split_alike(scenes))


def _render(
    scene: _Scene, size: int, modes: RenderModes, numbers: Numbers, normal_background: Color
) -> Rendering:
    """Renders one scene: at each pixel, it makes a fragment of every face and blends them."""
    chex.assert_shape([scene.faces, scene.textures], (len(scene.faces), None, 3))
    faces, valid = jax.vmap(_placeholder_if_invalid)(scene.faces)
    normals = _normals_toward_viewer(faces) if scene.normals is None else scene.normals

    def at_pixel(x: Array, y: Array) -> Rendering:
        of_face = partial(fragment, (x, y), modes=modes, numbers=numbers)
        fragments = jax.vmap(of_face)(faces, scene.textures, valid)
        winner = pixel.find_winner(fragments)
        return Rendering(
            rgba=jnp.stack([*pixel.rgb(fragments, winner, modes, numbers), pixel.alpha(fragments, modes)]),
            depth=jnp.where(winner.exists, fragments.depth[winner.face], numbers.depth_background)[None],
            normals=jnp.where(winner.exists, normals[winner.face], jnp.array(normal_background, faces.dtype)),
        )

    centers = jnp.asarray((2 * np.arange(size) + 1 - size) / size, faces.dtype)
    # Rows are computed in turn, and again in the backward pass, so that memory holds one row's fragments.
    row = jax.checkpoint(partial(jax.vmap(at_pixel, in_axes=(0, None)), centers))
    return jax.tree.map(lambda image: jnp.moveaxis(image, -1, 0), jax.lax.map(row, centers[::-1]))


def _normals_toward_viewer(faces: Array) -> Array:
    normals = geometry.face_normals(faces)
    return jnp.where(normals[:, 2:] > 0, -normals, normals)


# What the contract adds: faces that are left out.


def _placeholder_if_invalid(face: Array) -> tuple[Array, Array]:
    """Returns the face, or a harmless one if it is not finite, huge or degenerate, and whether it was valid.

    Masking its fragments alone would let a NaN into the gradients.
    """
    valid = (abs(face) <= meshes.FARTHEST).all() & triangle.has_area(triangle.corners(face))
    return jnp.where(valid, face, jnp.array([[0, 0, 1], [1, 0, 1], [0, 1, 1]], face.dtype)), valid
