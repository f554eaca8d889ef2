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
    """The images that `soft_rasterize` returns.

    Attributes:
        rgba: `(B, 4, S, S)` floats: the colour, which is not multiplied by alpha, then alpha.
        depth: `(B, 1, S, S)`: the depth of the nearest face at each pixel. It has no gradient.
        normals: `(B, 3, S, S)`: that face's normal. It has no gradient.
    """

    rgba: Array
    depth: Array
    normals: Array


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
    """Renders triangles with soft edges and soft occlusion, as the Soft Rasterizer does (Liu et al., 2019).

    `rgba` is differentiable with respect to `face_vertices` and `textures`. An array whose batch is 1 is
    shared. A face that is not finite or has no area is left out. docs/meshes.md gives the formulas.

    Only the three arrays may be traced. The time goes by pixels times faces.

    Args:
        face_vertices: `(B, F, 3, 3)` floats: x, y and z of each face's three vertices, already projected. The
            image spans -1 to 1, x is to the right, y is up, and z is the depth.
        textures: RGB floats: `(B, F, R * R, 3)` texels per face, or with `texture_type="vertex"`
            `(B, F, 3, 3)` at its vertices.
        image_size: `S`, the number of pixels a side.
        background_color: Three numbers, RGB.
        near: The least depth at which a face gives colour.
        far: The greatest such depth.
        fill_back: Whether anticlockwise faces give colour too.
        eps: Sets the background's weight in the softmax, which is `exp(2 * eps / gamma_val)`.
        sigma_val: The softness of edges, which fade over about `3 * sqrt(sigma_val)`.
        dist_func: How a pixel's distance to a face is measured: `"euclidean"`, `"barycentric"`, or `"hard"`
            for sharp edges.
        dist_eps: The probability at which a face's reach ends.
        gamma_val: The softness of occlusion. The smaller it is, the more the nearest face outweighs the rest.
        aggr_func_rgb: `"softmax"` blends the faces' colours by depth, and `"hard"` takes the nearest.
        aggr_func_alpha: How the faces' probabilities `D` make alpha: `"prod"` for `1 - prod(1 - D)`, `"sum"`
            for their mean, or `"hard"` for whether any is over 0.5.
        texture_type: `"surface"` or `"vertex"`: see `textures`.
        depth_background: The depth where no face is. The default is `far`.
        normal_background: Three numbers: the normal where no face is.
        face_normals: `(B, F, 3)` floats, to show in the normal map as given. By default it shows those of
            `face_vertices`, turned towards the viewer.

    Returns:
        A `Rendering` of `rgba` `(B, 4, S, S)`, `depth` `(B, 1, S, S)` and `normals` `(B, 3, S, S)`, in the
        inputs' floating type. The last two have no gradient.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> triangle = jnp.array([[[[-1.0, -1.0, 2.0], [0.0, 1.0, 2.0], [1.0, -1.0, 2.0]]]])
        >>> red = jnp.array([[[[1.0, 0.0, 0.0]]]])
        >>> rgba, depth, normals = ref_jax.soft_rasterize(triangle, red, image_size=8)
        >>> rgba[0, :, 4, 4].tolist(), float(depth[0, 0, 4, 4])
        ([1.0, 0.0, 0.0, 1.0], 2.0)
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
