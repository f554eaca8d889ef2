"""Sorts faces into tiles, and starts the kernels."""

from typing import Any, NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from torch_impl._backends.face_boxes import Boxes, Centres
from torch_impl._backends.mesh_settings import Settings
from torch_impl._backends.triton.launch import INTERPRETED, WARPS, Buffer, Launch
from torch_impl._backends.triton.mesh.fragment import HEIGHT, WIDTH, RasterizerVariant
from torch_impl._backends.triton.mesh.gradient import rasterize_gradient_kernel
from torch_impl._backends.triton.mesh.tile import rasterize_kernel

# A GPU gives each warp one face. The interpreter takes more, as its time grows with the number of steps.
FACES_AT_A_TIME = 64 if INTERPRETED else WARPS
# Each channel's sums take registers, so a picture with more channels takes several launches.
CHANNELS_AT_A_TIME = 4


class Bins(NamedTuple):
    """The fields are the kernels' inputs, in their order."""

    constants: Tensor
    rows: Tensor  # this and the next are the pixels' centres
    cols: Tensor
    faces: Tensor  # (B * F, G)
    entries: Tensor  # each tile's faces in turn, in their order
    starts: Tensor  # of each tile's entries, and the end of the last


def _bin(jets: Tensor, settings: Settings) -> Bins:
    """The number of entries depends on the data, so this waits for the device."""
    batch, _, count, _ = jets.shape
    down, across = -(-settings.size[0] // HEIGHT.value), -(-settings.size[1] // WIDTH.value)
    faces, centres = jets.flatten(0, 2), Centres.of(settings.size, jets)
    face, row, col = Boxes.of(faces, centres, settings).in_tiles(HEIGHT.value, WIDTH.value).cells()
    tile, order = ((face // max(count, 1) * down + row) * across + col).sort(stable=True)
    starts = torch.searchsorted(tile, torch.arange(batch * down * across + 1, device=tile.device))
    return Bins(jets.new_tensor(settings.packed), centres.down, centres.across, faces, face[order], starts)


def _launch(
    kernel: Any,
    tensors: tuple[Tensor, ...],
    bins: Bins,
    count: int,
    settings: Settings,
    deterministic: bool = False,
) -> None:
    modes, columns = settings.modes, bins.faces.shape[1]
    side = settings.texture_side(columns)
    texture = "vertex" if side == 0 else "plain" if side == 1 else "texels"
    buffers = tuple(Buffer(each.dtype, shape=(), strides=()) for each in (*tensors, *bins))
    for first in range(0, max(settings.channels, 1), CHANNELS_AT_A_TIME):
        variant = RasterizerVariant(
            distance=modes.dist_func,
            alpha=modes.aggr_func_alpha,
            hard_rgb=modes.aggr_func_rgb == "hard",
            fill_back=modes.fill_back,
            texture=texture,
            faces=FACES_AT_A_TIME,
            channels=min(settings.channels - first, CHANNELS_AT_A_TIME),
            deterministic=deterministic,
        )
        arguments = (*settings.size, columns, side, count, settings.channels, first), tl.constexpr(variant)
        Launch(kernel, len(bins.starts) - 1, buffers, arguments, wide=True)(*tensors, *bins)


def rasterize(rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings) -> None:
    _launch(rasterize_kernel, (rgba, depth, winners), _bin(jets, settings), jets.shape[2], settings)


def rasterize_gradient(gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
    bins, deterministic = _bin(jets, settings), torch.are_deterministic_algorithms_enabled()
    per_face = gradient.zero_().flatten(0, 1)
    # With a row to itself, a launch adds to each number once. PyTorch then sums the rows in a fixed order.
    target = per_face.new_zeros(len(bins.entries), per_face.shape[1]) if deterministic else per_face
    _launch(rasterize_gradient_kernel, (target, weights), bins, jets.shape[2], settings, deterministic)
    if deterministic:
        per_face.index_add_(0, bins.entries, target)
