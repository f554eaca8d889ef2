"""Runs the rasterizer of `csrc/mesh/`."""

from typing import Any

import torch
from torch import Tensor

from gridtruth.meshes import ALPHA_RULES, DISTANCES
from torch_impl._backends.cpu.extension import buffer
from torch_impl._backends.mesh_settings import Settings


def run(kernel: Any, instruction_set: int, jets: Tensor, settings: Settings, *tensors: Tensor) -> None:
    """Runs either kernel. `tensors` are the arguments that it takes after the faces."""
    modes = settings.modes
    codes = (
        DISTANCES.index(modes.dist_func),
        ALPHA_RULES.index(modes.aggr_func_alpha),
        modes.aggr_func_rgb == "hard",
        modes.fill_back,
        settings.texture_side(jets.shape[-1]),
    )
    inputs = jets.new_tensor([settings.packed]), jets[:, 0] if jets.numel() else None
    kernel(instruction_set, torch.get_num_threads(), codes, *map(buffer, (*inputs, *tensors)))
