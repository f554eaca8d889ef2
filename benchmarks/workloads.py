"""The images and warps that the benchmarks sample."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Workload(NamedTuple):
    shape: tuple[int, ...]  # (N, C, *S)
    warp: str  # "rotation", "flow", "noise" or "window"
    channels_last: bool = False  # the image's memory format
    points: tuple[int, ...] = (1000, 1000)  # of each image, under "noise" and "window"
    model: str = ""  # a kind of network that makes this call

    @property
    def ndim(self) -> int:
        return len(self.shape) - 2

    @property
    def name(self) -> str:
        parts = self.model, "x".join(map(str, self.shape)), self.channels_last * "channels-last", self.warp
        return " ".join(filter(None, parts))

    def build(self, device: str = "cpu") -> tuple[Tensor, Tensor]:
        """A float32 image, and a normalized grid for `align_corners=False`."""
        generator = torch.Generator().manual_seed(0)
        image = torch.rand(self.shape, generator=generator)
        if self.channels_last:
            image = image.movedim(1, -1).contiguous().movedim(-1, 1)
        return image.to(device), _WARPS[self.warp](self, generator).contiguous().to(device)


def rotation(shape: tuple[int, ...]) -> Tensor:
    """Returns the `theta` of a turn by 20 degrees about the centre, in every plane of neighbouring axes."""
    ndim, cos, sin = len(shape) - 2, math.cos(math.radians(20)), math.sin(math.radians(20))
    matrix = torch.eye(ndim)
    for axis in range(ndim - 1):
        turn = torch.eye(ndim)
        turn[axis : axis + 2, axis : axis + 2] = torch.tensor([[cos, -sin], [sin, cos]])
        matrix = turn @ matrix
    lengths = torch.tensor(shape[:1:-1], dtype=torch.float32)
    return F.pad(matrix * lengths / lengths[:, None], (0, 1)).expand(shape[0], -1, -1)


def in_pixels(theta: Tensor, size: tuple[int, ...]) -> Tensor:
    """Returns the matrices on `(x, y[, z], 1)` in pixels that do what `theta` does in `affine_grid`."""
    halves = torch.tensor(size[::-1]) / 2
    linear = theta[..., :-1] * halves[:, None] / halves
    shift = theta[..., -1] * halves + (halves - 0.5) - linear @ (halves - 0.5)
    return torch.cat([linear, shift[..., None]], -1)


def _rotation(workload: Workload, generator: torch.Generator) -> Tensor:
    """The corners fall outside."""
    return F.affine_grid(rotation(workload.shape), list(workload.shape), align_corners=False)


def _flow(workload: Workload, generator: torch.Generator) -> Tensor:
    """A smooth random displacement, with a deviation of 2% of the image at its 8 knots per axis."""
    shape, ndim = workload.shape, workload.ndim
    knots = 0.04 * torch.randn((shape[0], ndim, *[8] * ndim), generator=generator)
    flow = F.interpolate(knots, shape[2:], mode="bicubic" if ndim == 2 else "trilinear")
    identity = torch.eye(ndim, ndim + 1).expand(shape[0], -1, -1)
    return F.affine_grid(identity, list(shape), align_corners=False) + flow.movedim(1, -1)


def _noise(workload: Workload, generator: torch.Generator) -> Tensor:
    """Points that are scattered uniformly."""
    points = (*[1] * (workload.ndim - len(workload.points)), *workload.points)
    return 2 * torch.rand((workload.shape[0], *points, workload.ndim), generator=generator) - 1


def _window(workload: Workload, generator: torch.Generator) -> Tensor:
    """Points one pixel apart, around a random centre in each image. An image of one row is read along it."""
    lengths = torch.tensor(workload.shape[:1:-1])
    centres = (
        2 * torch.rand((workload.shape[0], *[1] * workload.ndim, workload.ndim), generator=generator) - 1
    )
    steps = torch.meshgrid(*(torch.arange(n) - (n - 1) / 2 for n in workload.points), indexing="ij")
    return centres * (lengths > 1) + torch.stack(steps[::-1], -1) * (2 / lengths)


_WARPS = {"rotation": _rotation, "flow": _flow, "noise": _noise, "window": _window}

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

MODEL_CALLS = (
    Workload((2852, 1, 46, 62), "window", points=(9, 9), model="RAFT lookup"),
    Workload((2852, 1, 5, 7), "window", points=(9, 9), model="RAFT coarsest level"),
    Workload((20000, 1, 1, 160), "window", points=(1, 9), model="stereo lookup"),
    Workload((64, 1, 28, 28), "rotation", model="spatial transformer"),
    Workload((16, 32, 64, 84), "noise", points=(300, 4), model="deformable attention"),
    Workload((3, 32, 256, 256), "noise", points=(65536,), model="tri-plane"),
    Workload((3, 48, 300, 1), "noise", points=(65536, 1), model="line features"),
    Workload((1, 256, 60, 80), "noise", points=(1024,), model="keypoint descriptors"),
    Workload((100, 1, 64, 64), "noise", points=(12544, 1), model="mask points"),
    Workload((1, 12, 100, 100, 100), "noise", points=(200_000,), model="voxel grid"),
    Workload((1, 3, 33, 33, 33), "noise", points=(720, 1280), model="colour table"),
)
