"""Rendering triangles with soft edges and soft occlusion."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth import dtypes, meshes
from torch_impl import _ops
from torch_impl._frontend.arguments import check_device, check_tensor
from torch_impl._frontend.normal_map import facing_normals, look_up_normals
from torch_impl._tensors.dtypes import DTYPES


@_ops.exportable
class Rendering(NamedTuple):
    rgba: Tensor  # (B, 4, S, S)
    depth: Tensor  # (B, 1, S, S), with no gradient
    normals: Tensor  # (B, 3, S, S), likewise


def soft_rasterize(
    face_vertices: Tensor,
    textures: Tensor,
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
    face_normals: Tensor | None = None,
) -> Rendering:
    """Renders projected triangles `(B, F, 3, 3)` with soft edges and soft occlusion. See docs/meshes.md.

    `textures` is `(B, F, R * R, 3)`, or `(B, F, 3, 3)` with `texture_type="vertex"`. The time goes by the
    pixels that the faces touch.
    """
    modes = meshes.check_render_modes(dist_func, aggr_func_rgb, aggr_func_alpha, texture_type, fill_back)
    numbers = meshes.check_numbers(
        near, far, eps, sigma_val, dist_eps, gamma_val, depth_background, background_color
    )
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
    batch = meshes.check_scene(tuple(face_vertices.shape), tuple(textures.shape), normals_shape, texture_type)

    corners = face_vertices.to(DTYPES[compute])
    parts = [part.flatten(2).expand(batch, -1, -1) for part in (corners, textures.to(corners.dtype))]
    rgba, depth, winners = _ops.rasterize(torch.cat(parts, dim=2), size, modes, numbers)
    normals = facing_normals(corners.detach()) if face_normals is None else face_normals.detach()
    normal_map = look_up_normals(normals.to(corners.dtype).expand(batch, -1, -1), winners, no_normal)
    return Rendering(*[part.to(DTYPES[result]) for part in (rgba, depth, normal_map)])
