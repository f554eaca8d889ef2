"""Makes a rendering's normal map, and its depth's derivatives, from the face that won each pixel.

`winners` is `(B, 1, H, W)`, and holds a face's index or -1. These are tensor operations on it, so they serve
every backend, and have derivatives of every order.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_impl._frontend.arguments import scalar
from torch_impl._frontend.vectors import unit_normals


def facing_normals(corners: Tensor) -> Tensor:
    """Returns the faces' unit normals, turned towards the viewer. That of a face left out is never read."""
    normals = unit_normals(corners)
    return (normals * -normals[2].sign()).movedim(0, -1)


def look_up_normals(
    normals: Tensor, winners: Tensor, background: Sequence[float], differentiable: bool
) -> Tensor:
    """Returns the map `(B, 3, H, W)` of `normals` `(B, F, 3)`, with `background` where no face wins."""
    none = torch.stack([scalar(number, normals.dtype, normals.device) for number in background])
    return _look_up(normals.movedim(-1, 1), none, winners, differentiable)


def shown_faces(corners: Tensor, winners: Tensor) -> Tensor:
    """Replaces those of the faces `(B, F, 3, 3)` that win no pixel by a harmless one.

    They may be NaN or have no area, which would turn their gradient of 0 into NaN.
    """
    nobody = winners.new_zeros((corners.shape[0], corners.shape[1] + 1), dtype=torch.bool)
    shown = nobody.scatter(1, winners.long().flatten(1) + 1, True)[:, 1:, None, None]
    return torch.where(shown, corners, torch.eye(3, dtype=corners.dtype, device=corners.device) + 1)


def with_depth_derivatives(depth: Tensor, corners: Tensor, winners: Tensor) -> Tensor:
    """Gives the depth map its derivatives with respect to the faces `(B, F, 3, 3)`, and keeps its bits.

    Within a face, `1 / depth` is linear in x and y, so each face has a plane, which its pixels look up.
    """
    x, y, z = corners.unbind(-1)
    flat = torch.stack([x, y, z.reciprocal()], dim=1)
    first, second, third = flat.unbind(-1)
    (ax, ay, a_rise), (bx, by, b_rise) = (second - first).unbind(1), (third - first).unbind(1)
    area = ax * by - ay * bx
    slopes = torch.stack([a_rise * by - ay * b_rise, ax * b_rise - a_rise * bx], dim=1) / area.unsqueeze(1)
    # Each plane is measured from its first vertex, since a small face would lose digits far from the origin.
    planes = _look_up(torch.cat([first, slopes], dim=1), depth.new_zeros(5), winners, differentiable=True)
    x0, y0, level, slope_x, slope_y = planes.split(1, dim=1)

    height, width = depth.shape[-2:]
    across, down = (torch.arange(1 - n, n, 2, dtype=z.dtype, device=z.device) for n in (width, height))
    pitch = 1 / min(height, width)
    inverse = level + slope_x * (across * pitch - x0) - slope_y * (down.unsqueeze(1) * pitch + y0)
    # This is `1 / (1 / depth + change)`, for a change of 0. The background may be infinite.
    found, change = winners >= 0, inverse - inverse.detach()
    known = torch.where(found, depth, 0)
    return torch.where(found, known / (1 + known * change), depth)


def _look_up(values: Tensor, none: Tensor, winners: Tensor, differentiable: bool) -> Tensor:
    """Returns the winners' `values` `(B, K, F)` as a map `(B, K, H, W)`, with `none` `(K,)` elsewhere.

    The gradient adds a face's pixels one by one. A million of them would cost float32 most of its digits, so
    a `differentiable` map is read from float64.
    """
    table = torch.cat([none[:, None].expand(*values.shape[:2], 1), values], dim=2)
    if differentiable and not table.is_mps:
        table = table.double()
    places = (winners.long() + 1).flatten(2).expand(-1, values.shape[1], -1)
    return table.gather(2, places).to(values.dtype).unflatten(2, winners.shape[-2:])
