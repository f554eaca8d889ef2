"""The images and warps that the benchmarks sample."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Workload(NamedTuple):
    shape: tuple[int, ...]  # (N, C, *S)
    warp: str  # "rotation", "flow" or "noise"
    channels_last: bool = False  # the image's memory format

    @property
    def ndim(self) -> int:
        return len(self.shape) - 2

    @property
    def name(self) -> str:
        return "x".join(map(str, self.shape)) + (" channels-last " if self.channels_last else " ") + self.warp

    def build(self, device: str = "cpu") -> tuple[Tensor, Tensor]:
        """A float32 image, and a normalized grid for `align_corners=False`."""
        generator = torch.Generator().manual_seed(0)
        image = torch.rand(self.shape, generator=generator)
        if self.channels_last:
            image = image.movedim(1, -1).contiguous().movedim(-1, 1)
        return image.to(device), _WARPS[self.warp](self.shape, generator).contiguous().to(device)


def _rotation(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """By 20 degrees about the centre, in every plane of neighbouring axes. The corners fall outside."""
    ndim, cos, sin = len(shape) - 2, math.cos(math.radians(20)), math.sin(math.radians(20))
    matrix = torch.eye(ndim)
    for axis in range(ndim - 1):
        turn = torch.eye(ndim)
        turn[axis : axis + 2, axis : axis + 2] = torch.tensor([[cos, -sin], [sin, cos]])
        matrix = turn @ matrix
    lengths = torch.tensor(shape[:1:-1], dtype=torch.float32)
    theta = F.pad(matrix * lengths / lengths[:, None], (0, 1))
    return F.affine_grid(theta.expand(shape[0], -1, -1), list(shape), align_corners=False)


def _flow(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """A smooth random displacement, with a deviation of 2% of the image at its 8 knots per axis."""
    ndim = len(shape) - 2
    knots = 0.04 * torch.randn((shape[0], ndim, *[8] * ndim), generator=generator)
    flow = F.interpolate(knots, shape[2:], mode="bicubic" if ndim == 2 else "trilinear")
    identity = torch.eye(ndim, ndim + 1).expand(shape[0], -1, -1)
    return F.affine_grid(identity, list(shape), align_corners=False) + flow.movedim(1, -1)


def _noise(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """A million points, scattered uniformly."""
    ndim = len(shape) - 2
    return 2 * torch.rand((shape[0], *[1] * (ndim - 2), 1000, 1000, ndim), generator=generator) - 1


_WARPS = {"rotation": _rotation, "flow": _flow, "noise": _noise}

WORKLOADS = (
    *(
        Workload(shape, warp, channels_last)
        for shape, channels_last in (
            ((1, 3, 1080, 1920), False),
            ((1, 3, 1024, 1024), False),
            ((8, 3, 256, 256), False),
            ((4, 64, 128, 128), False),
            ((4, 64, 128, 128), True),
            ((1, 1, 1024, 1024), False),
            ((1, 1, 128, 128, 128), False),
            ((2, 3, 64, 64, 64), False),
        )
        for warp in ("rotation", "flow")
    ),
    Workload((1, 3, 1024, 1024), "noise"),
    Workload((1, 1, 128, 128, 128), "noise"),
)
