"""Makes a rendering's normal map from the face that won each pixel."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_impl._frontend.arguments import scalar


def facing_normals(corners: Tensor) -> Tensor:
    """Unit normals towards the viewer. Those of faces that are left out are never read."""
    ax, ay, az = (corners[:, :, 1] - corners[:, :, 0]).unbind(-1)
    bx, by, bz = (corners[:, :, 2] - corners[:, :, 0]).unbind(-1)
    normals = torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
    normals = normals / (normals.abs().amax(0) * -normals[2].sign())
    return (normals * normals.square().sum(0).rsqrt()).movedim(0, -1)


def look_up_normals(normals: Tensor, winners: Tensor, background: Sequence[float]) -> Tensor:
    batch, size = normals.shape[0], winners.shape[-1]
    none = torch.stack([scalar(number, normals.dtype, normals.device) for number in background])
    places = (winners.long() + 1).flatten(2).expand(-1, 3, -1)
    return (
        torch.cat([none[:, None].expand(batch, 3, 1), normals.movedim(-1, 1)], dim=2)
        .gather(2, places)
        .unflatten(2, (size, size))
    )
