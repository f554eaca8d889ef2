"""`soft_rasterize`: every pixel against every face."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, meshes
from gridtruth.meshes import Color, Numbers, RenderModes, Size
from ref_jax.arguments import as_array
from ref_jax.draw.derivatives import with_derivative_of
from ref_jax.mesh import geometry, pixel, triangle
from ref_jax.mesh.fragment import color, covered_depth, fragment
from ref_jax.sharding import split_alike


class Rendering(NamedTuple):
    """The images that `soft_rasterize` returns.

    Attributes:
        rgba: `(B, C + 1, H, W)` floats: the colour, which is not multiplied by alpha, then alpha.
        depth: `(B, 1, H, W)`: the depth of the nearest face at each pixel.
        normals: `(B, 3, H, W)`: that face's normal.
    """

    rgba: Array
    depth: Array
    normals: Array


class _Scene(NamedTuple):
    faces: Array
    textures: Array
    normals: Array | None


class _Options(NamedTuple):
    size: Size
    modes: RenderModes
    numbers: Numbers
    normal_background: Color
    differentiable_maps: bool


def soft_rasterize(
    face_vertices: ArrayLike,
    textures: ArrayLike,
    image_size: int | Sequence[int] = 256,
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
    differentiable_maps: bool = False,
) -> Rendering:
    """Renders triangles with soft edges and soft occlusion, as the Soft Rasterizer does (Liu et al., 2019).

    `rgba` is differentiable with respect to `face_vertices` and `textures`. An array whose batch is 1 is
    shared. A face that is not finite or has no area is left out. docs/meshes.md gives the formulas.

    Only the three arrays may be traced. The time goes by pixels times faces.

    Args:
        face_vertices: `(B, F, 3, 3)` floats: x, y and z of each face's three vertices, already projected. The
            image's shorter side spans -1 to 1, x is to the right, y is up, and z is the depth.
        textures: Floats in any number `C` of channels, such as RGB: `(B, F, R * R, C)` texels per face, or
            with `texture_type="vertex"` `(B, F, 3, C)` at its vertices.
        image_size: `(H, W)` in pixels, or one number for both. Pixels are square, so the longer side goes on
            past -1 and 1.
        background_color: One number for each channel. Zeros fit any number of channels.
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
        differentiable_maps: Whether `depth` and `normals` have derivatives, with respect to `face_vertices`
            and `face_normals`. The face that each pixel shows is held fixed.

    Returns:
        A `Rendering` of `rgba` `(B, C + 1, H, W)`, `depth` `(B, 1, H, W)` and `normals` `(B, 3, H, W)`, in
        the inputs' floating type. By default the last two have no gradient.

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
    differentiable_maps = meshes.check_differentiable_maps(differentiable_maps)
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
        faces.shape, colors.shape, None if given is None else given.shape, texture_type, size
    )
    background = meshes.check_background(background_color, colors.shape[3])
    numbers = meshes.check_numbers(
        near, far, eps, sigma_val, dist_eps, gamma_val, depth_background, background
    )
    compute, result = meshes.rendering_dtypes(faces.dtype.name, colors.dtype.name)

    def prepared(array: Array) -> Array:
        array = jnp.broadcast_to(array.astype(compute), (batch, *array.shape[1:]))
        # No faces look the same as one face of no area.
        return array if array.shape[1] else jnp.zeros((batch, 1, *array.shape[2:]), compute)

    scene = jax.tree.map(prepared, _Scene(faces=faces, textures=colors, normals=given))
    options = _Options(size, modes, numbers, no_normal, differentiable_maps)
    rgba, *maps = (image.astype(result) for image in _render_batch(scene, options))
    return Rendering(rgba, *(maps if differentiable_maps else jax.lax.stop_gradient(maps)))


@partial(jax.jit, static_argnames="options")
def _render_batch(scenes: _Scene, options: _Options) -> Rendering:
    return jax.vmap(partial(_render, options=options))(split_alike(scenes))


def _render(scene: _Scene, options: _Options) -> Rendering:
    """Renders one scene: at each pixel, it makes a fragment of every face and blends them."""
    modes, numbers = options.modes, options.numbers
    chex.assert_shape(scene.faces, (None, 3, 3))
    chex.assert_shape(scene.textures, (len(scene.faces), None, len(numbers.background)))
    faces, valid = jax.vmap(_placeholder_if_invalid)(scene.faces)
    normals = _normals_toward_viewer(faces) if scene.normals is None else scene.normals
    channels, background = jnp.moveaxis(scene.textures, -1, 0), jnp.array(numbers.background, faces.dtype)
    no_normal = jnp.array(options.normal_background, faces.dtype)

    def at_pixel(x: Array, y: Array) -> Rendering:
        fragments = jax.vmap(partial(fragment, (x, y), modes=modes, numbers=numbers))(faces, valid)
        winner = pixel.find_winner(fragments)
        blend = pixel.color_rule(fragments, winner, modes, numbers)

        def in_channel(textures: Array, background: Array) -> Array:
            colors = jax.vmap(partial(color, texture_type=modes.texture_type))(fragments, textures)
            return blend(colors, background)

        depth = fragments.depth[winner.face]
        if options.differentiable_maps:
            face = jnp.where(winner.exists, faces[winner.face], jnp.array(_PLACEHOLDER, faces.dtype))
            depth = with_derivative_of(depth, covered_depth((x, y), face))
        return Rendering(
            rgba=jnp.append(_map_channels(in_channel, channels, background), pixel.alpha(fragments, modes)),
            depth=jnp.where(winner.exists, depth, numbers.depth_background)[None],
            normals=jnp.where(winner.exists, normals[winner.face], no_normal),
        )

    # Pixels are square, and the shorter side spans -1 to 1.
    ys, xs = (jnp.asarray((2 * np.arange(n) + 1 - n) / min(options.size), faces.dtype) for n in options.size)
    # Rows are computed in turn, and again in the backward pass, so that memory holds one row's fragments.
    row = jax.checkpoint(partial(jax.vmap(at_pixel, in_axes=(0, None)), xs))
    return jax.tree.map(lambda image: jnp.moveaxis(image, -1, 0), jax.lax.map(row, ys[::-1]))


def _map_channels(function: Callable[[Array, Array], Array], channels: Array, background: Array) -> Array:
    """Works as `jax.vmap`, but unrolls a few channels, which makes their gradient up to twice as fast."""
    if not 1 <= len(channels) <= 4:
        return jax.vmap(function)(channels, background)
    return jnp.stack([function(*pair) for pair in zip(channels, background, strict=True)])


def _normals_toward_viewer(faces: Array) -> Array:
    normals = geometry.face_normals(faces)
    return jnp.where(normals[:, 2:] > 0, -normals, normals)


# What the contract adds: faces that are left out.

_PLACEHOLDER = ((0, 0, 1), (1, 0, 1), (0, 1, 1))


def _placeholder_if_invalid(face: Array) -> tuple[Array, Array]:
    """Returns the face, or a harmless one if it is not finite, huge or degenerate, and whether it was valid.

    Masking its fragments alone would let a NaN into the gradients.
    """
    valid = (abs(face) <= meshes.FARTHEST).all() & triangle.has_area(triangle.corners(face))
    return jnp.where(valid, face, jnp.array(_PLACEHOLDER, face.dtype)), valid
