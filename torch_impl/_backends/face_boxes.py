"""Finds the pixels that each face may touch, for the `portable` and `triton` rasterizers."""

from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth import meshes
from gridtruth.meshes import Size
from torch_impl._backends.mesh_settings import GEOMETRY, Settings
from torch_impl._tensors.ranges import ranges


class Centres(NamedTuple):
    """The pixels' centres, in rising order. The picture's shorter side spans -1 to 1."""

    down: Tensor  # each row's -y
    across: Tensor  # each column's x

    @classmethod
    def of(cls, size: Size, like: Tensor) -> "Centres":
        """The host divides, since a GPU would multiply by the reciprocal."""
        sides = [torch.arange(1 - n, n, 2, dtype=like.dtype, device="cpu") for n in size]
        return cls(*(torch.cat(sides) / min(size)).to(like.device).split(list(size)))


class Boxes(NamedTuple):
    """Each face has a half-open range of rows and one of columns. Both are empty if the face is left out."""

    top: Tensor
    bottom: Tensor
    left: Tensor
    right: Tensor

    @classmethod
    def of(cls, faces: Tensor, centres: Centres, settings: Settings) -> "Boxes":
        """Returns the boxes of faces `(M, G)`."""
        corners, margin = faces[:, :GEOMETRY].unflatten(1, (3, 3)), settings.constants.margin
        x, y = corners[..., 0], corners[..., 1]
        ahead, behind = (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]), (y[:, 1] - y[:, 0]) * (x[:, 2] - x[:, 0])
        least = (2 * torch.finfo(faces.dtype).eps * (ahead.abs() + behind.abs())).clamp(min=meshes.LEAST_AREA)
        drawn = (corners.abs() <= meshes.FARTHEST).flatten(1).all(1) & ((ahead - behind).abs() >= least)

        def reached(places: Tensor, along: Tensor) -> tuple[Tensor, Tensor]:
            first = torch.searchsorted(places, along.amin(1) - margin)
            return first, torch.searchsorted(places, along.amax(1) + margin, right=True)

        (top, bottom), (left, right) = reached(centres.down, -y), reached(centres.across, x)
        drawn &= (top < bottom) & (left < right)
        return cls(top * drawn, bottom * drawn, left * drawn, right * drawn)

    def in_tiles(self, height: int, width: int) -> "Boxes":
        return Boxes(
            self.top // height, -(-self.bottom // height), self.left // width, -(-self.right // width)
        )

    def cells(self) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the face, row and column of every cell of every box, in the order of the faces."""
        face, row = ranges(self.top, self.bottom)
        run, col = ranges(self.left[face], self.right[face])
        return face[run], row[run], col
