"""Rendering triangles with soft edges and soft occlusion."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth import dtypes, meshes
from torch_impl import _ops
from torch_impl._frontend.arguments import check_device, check_tensor
from torch_impl._frontend.maps import facing_normals, look_up_normals, shown_faces, with_depth_derivatives
from torch_impl._tensors.dtypes import DTYPES


@_ops.exportable
class Rendering(NamedTuple):
    """The images that `soft_rasterize` returns.

    Attributes:
        rgba: `(B, C + 1, H, W)` floats: the colour, which is not multiplied by alpha, then alpha.
        depth: `(B, 1, H, W)`: the depth of the nearest face at each pixel.
        normals: `(B, 3, H, W)`: that face's normal.
    """

    rgba: Tensor
    depth: Tensor
    normals: Tensor


def soft_rasterize(
    face_vertices: Tensor,
    textures: Tensor,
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
    face_normals: Tensor | None = None,
    differentiable_maps: bool = False,
) -> Rendering:
    """Renders triangles with soft edges and soft occlusion, as the Soft Rasterizer does (Liu et al., 2019).

    `rgba` is differentiable with respect to `face_vertices` and `textures`. An array whose batch is 1 is
    shared. A face that is not finite or has no area is left out. docs/meshes.md gives the formulas.

    The time goes by the pixels that the faces touch.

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
        >>> import torch
        >>> import torch_impl
        >>> triangle = torch.tensor([[[[-1.0, -1.0, 2.0], [0.0, 1.0, 2.0], [1.0, -1.0, 2.0]]]])
        >>> red = torch.tensor([[[[1.0, 0.0, 0.0]]]])
        >>> rgba, depth, normals = torch_impl.soft_rasterize(triangle, red, image_size=8)
        >>> rgba[0, :, 4, 4].tolist(), float(depth[0, 0, 4, 4])
        ([1.0, 0.0, 0.0, 1.0], 2.0)
    """
    modes = meshes.check_render_modes(dist_func, aggr_func_rgb, aggr_func_alpha, texture_type, fill_back)
    differentiable_maps = meshes.check_differentiable_maps(differentiable_maps)
    size = meshes.check_image_size(image_size)
    no_normal = meshes.check_triple("normal_background", normal_background)
    compute, result = meshes.rendering_dtypes(
        check_tensor("face_vertices", face_vertices, dtypes.FLOATS),
        check_tensor("textures", textures, dtypes.FLOATS),
    )
    check_device("textures", textures, "face_vertices", face_vertices)
    if face_normals is not None:
        check_tensor("face_normals", face_normals, dtypes.FLOATS)
        check_device("face_normals", face_normals, "face_vertices", face_vertices)
    normals_shape = None if face_normals is None else tuple(face_normals.shape)
    batch = meshes.check_scene(
        tuple(face_vertices.shape), tuple(textures.shape), normals_shape, texture_type, size
    )
    background = meshes.check_background(background_color, textures.shape[3])
    numbers = meshes.check_numbers(
        near, far, eps, sigma_val, dist_eps, gamma_val, depth_background, background
    )

    corners = face_vertices.to(DTYPES[compute])
    parts = [part.flatten(2).expand(batch, -1, -1) for part in (corners, textures.to(corners.dtype))]
    rgba, depth, winners = _ops.rasterize(torch.cat(parts, dim=2), size, modes, numbers)
    if differentiable_maps:
        corners = shown_faces(corners.expand(batch, -1, -1, -1), winners)
        depth = with_depth_derivatives(depth, corners, winners)
    else:
        corners, face_normals = corners.detach(), None if face_normals is None else face_normals.detach()
    normals = facing_normals(corners) if face_normals is None else face_normals.to(corners.dtype)
    normal_map = look_up_normals(normals.expand(batch, -1, -1), winners, no_normal, differentiable_maps)
    return Rendering(*[part.to(DTYPES[result]) for part in (rgba, depth, normal_map)])
