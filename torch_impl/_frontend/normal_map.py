"""Makes a rendering's normal map from the face that won each pixel."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_impl._frontend.arguments import scalar
from torch_impl._frontend.vectors import unit_normals


def facing_normals(corners: Tensor) -> Tensor:
    """Returns the faces' unit normals, turned towards the viewer. That of a face left out is never read."""
    normals = unit_normals(corners)
    return (normals * -normals[2].sign()).movedim(0, -1)


def look_up_normals(normals: Tensor, winners: Tensor, background: Sequence[float]) -> Tensor:
    """Returns the map `(B, 3, S, S)` of `normals` `(B, F, 3)`, with `background` where the winner is -1."""
    batch, size = normals.shape[0], winners.shape[-1]
    none = torch.stack([scalar(number, normals.dtype, normals.device) for number in background])
    places = (winners.long() + 1).flatten(2).expand(-1, 3, -1)
    return (
        torch.cat([none[:, None].expand(batch, 3, 1), normals.movedim(-1, 1)], dim=2)
        .gather(2, places)
        .unflatten(2, (size, size))
    )
