"""Holds the samplers that are timed on a GPU, and checks their results.

All take `align_corners=True`, since PyTorch calls cuDNN only then, and only in 2D.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import torch_impl
from benchmarks.gpu.timer import Call
from benchmarks.workloads import Workload

Sampler = Callable[[Tensor, Tensor], Tensor]


class WrongResult(Exception):
    """A contender's result is wrong, so its time would mean nothing."""


class Inputs(NamedTuple):
    image: Tensor
    grid: Tensor
    cotangent: Tensor

    @classmethod
    def of(cls, workload: Workload, device: str) -> "Inputs":
        image, grid = workload.build(device)
        return cls(image, grid, torch.rand((*image.shape[:2], *grid.shape[1:-1]), device=device))


def ours(image: Tensor, grid: Tensor) -> Tensor:
    return torch_impl.grid_sample(image, grid, align_corners=True)


def _pytorch(image: Tensor, grid: Tensor, *, cudnn: bool) -> Tensor:
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, cudnn
    try:
        return F.grid_sample(image, grid, align_corners=True)
    finally:
        torch.backends.cudnn.enabled = before


RIVALS: dict[str, Sampler] = {
    "torch": partial(_pytorch, cudnn=True),
    "torch, no cuDNN": partial(_pytorch, cudnn=False),
}


def with_gradients(sample: Sampler, inputs: Inputs) -> tuple[Tensor, ...]:
    leaves = inputs.image.detach().requires_grad_(), inputs.grid.detach().requires_grad_()
    values = sample(*leaves)
    return values.detach(), *torch.autograd.grad(values, leaves, inputs.cotangent)


def jax_device(kind: str) -> Any:
    """Returns JAX's first device of this kind, or None if it was installed without support for it."""
    import jax

    try:
        return jax.devices(kind)[0]
    except RuntimeError:
        return None


def jax_calls(inputs: Inputs, device: Any) -> tuple[Call, Call]:
    """Returns JAX's own sampler, compiled: forward, and with the gradients."""
    import jax
    from jax.scipy.ndimage import map_coordinates

    def plane(pixels: jax.Array, grid: jax.Array) -> jax.Array:
        coords = [(grid[..., -1 - axis] + 1) * (n - 1) / 2 for axis, n in enumerate(pixels.shape)]
        return map_coordinates(pixels, coords, order=1, mode="constant")

    sample = jax.vmap(jax.vmap(plane, (0, None)))

    def both(image: jax.Array, grid: jax.Array, cotangent: jax.Array) -> tuple:
        values, pull_back = jax.vjp(sample, image, grid)
        return values, *pull_back(cotangent)

    arrays = [jax.device_put(tensor.cpu().numpy(), device) for tensor in inputs]
    return partial(jax.jit(sample), *arrays[:2]), partial(jax.jit(both), *arrays)


class Truth:
    """The values and gradients of PyTorch in float64."""

    def __init__(self, inputs: Inputs) -> None:
        wide = Inputs(*(tensor.double() for tensor in inputs))
        self.parts = with_gradients(RIVALS["torch, no cuDNN"], wide)
        # In float32, positions round by an amount that grows with the image.
        self.rounding = 4 * torch.finfo(torch.float32).eps * max(wide.image.shape[2:])
        lengths = wide.grid.new_tensor(wide.image.shape[:1:-1])
        p = (wide.grid + 1) * (lengths - 1) / 2
        # At a kink, either slope is right. An axis of one pixel has no slope at all.
        self.smooth = (((p - p.round()).abs() > self.rounding) | (lengths == 1)).all(-1)

    def check(self, name: str, results: Sequence[Any]) -> None:
        names = ("values", "image gradient", "grid gradient")
        for part, result, truth in zip(names, results, self.parts, strict=True):
            result = result if isinstance(result, Tensor) else torch.from_numpy(np.array(result))
            errors = (result.to(truth.device) - truth).abs()
            error = (errors[self.smooth] if part == "grid gradient" else errors).max() / truth.abs().max()
            if not error <= 4 * self.rounding:
                raise WrongResult(
                    f"{name} differs from PyTorch in float64: {part}, by {error:.2g} of the largest"
                )
