"""Defines `transform`: a `pull` at the coords to which matrices map a grid, computed inside the kernel.

Evaluation and the ordinary backward pass store no coords. Forward mode and `torch.func` compute them, and
then use the rules of `pull`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from gridtruth._kernels.spec import Spec, parse
from torch_impl._backends import forcing
from torch_impl._ops import execute, standard
from torch_impl._ops.autodiff import pull_gradients
from torch_impl._ops.exporting import is_exporting
from torch_impl._ops.functions import as_kernel, below_autograd, save
from torch_impl._ops.library import OPS, is_plain
from torch_impl._tensors.positions import matrix_coords


def transform(
    image: Tensor, matrices: Tensor, fill: Tensor | None, spec: Spec, dtype: torch.dtype, size: Sequence[int]
) -> Tensor:
    """Works as `pull` does at `matrix_coords(matrices, size)`. The matrices have the compute type."""
    spec = spec._replace(matrix=True)
    if is_plain(image, matrices, fill):
        return execute.pull(image, matrices, fill, spec, dtype, size)
    if is_exporting():
        return standard.pull(image, matrices, fill, spec, dtype, size)
    # `torch.jit.trace` cannot pass a size that it follows to an operator of ours.
    operator = _composed if torch.jit.is_tracing() else OPS.transform.default
    return operator(image, matrices, fill, spec.text(), dtype, size)


class Transform(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, image: Tensor, matrices: Tensor, fill: Tensor | None, *options: Any) -> Tensor:
        save(ctx, image, matrices, fill)
        ctx.spec = options[0]
        return below_autograd(OPS.transform.default, image, matrices, fill, *options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 6
        image, matrices, fill = ctx.saved_tensors
        with forcing(ctx.backend):
            wanted = ctx.needs_input_grad[:3]
            return *pull_gradients(grad, image, matrices, fill, parse(ctx.spec), wanted), None, None, None


def _composed(
    image: Tensor, matrices: Tensor, fill: Tensor | None, text: str, dtype: torch.dtype, size: Sequence[int]
) -> Tensor:
    spec = parse(text)._replace(matrix=False)
    return OPS.pull.default(image, matrix_coords(matrices, size, xy=spec.xy), fill, spec.text(), dtype)


def register(library: torch.library.Library) -> None:
    recorded = as_kernel(Transform, standard.pull)

    def differentiable(*args: Any) -> Tensor:
        transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
        return _composed(*args) if transformed else recorded(*args)

    def real(image: Tensor, matrices: Tensor, fill: Tensor | None, spec: str, *options: Any) -> Tensor:
        return execute.pull(image, matrices, fill, parse(spec), *options)

    def fake(image: Tensor, matrices: Tensor, fill: Tensor | None, spec: str, *options: Any) -> Tensor:
        return execute.empty_values(image, matrices, parse(spec), *options)

    library.impl("transform", real, "CompositeExplicitAutograd")
    library.impl("transform", differentiable, "Autograd")
    library.impl("transform", _composed, "FuncTorchBatchedDecomposition")
    torch.library.register_fake("gridtruth::transform", fake, lib=library)
