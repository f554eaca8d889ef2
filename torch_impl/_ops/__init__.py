"""Makes the primitives and the renderers full PyTorch operators.

`pull` samples a derivative of the interpolant and `push` is its adjoint; `prefilter` is linear. Their
derivatives are made of themselves, so every order and both modes of differentiation follow.

Only this package uses private PyTorch names.
"""

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl._ops import autodiff, batching, execute, resizing, standard, transforming
from torch_impl._ops.exporting import exportable, fx_node, is_exporting, scripts_as
from torch_impl._ops.library import LIBRARY, OPS, frozen, is_eager, is_plain
from torch_impl._ops.painting import paint
from torch_impl._ops.rasterizing import rasterize
from torch_impl._ops.resizing import resize
from torch_impl._ops.transforming import transform

__all__ = [
    "exportable",
    "fx_node",
    "is_eager",
    "is_plain",
    "paint",
    "prefilter",
    "pull",
    "push",
    "rasterize",
    "resize",
    "scripts_as",
    "transform",
]

execute.register(LIBRARY)
autodiff.register(LIBRARY)
batching.register(LIBRARY)
transforming.register(LIBRARY)
resizing.register(LIBRARY)


def pull(image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec, dtype: torch.dtype) -> Tensor:
    """Samples images `(N, C, *S)` at coords `(N, *P, D)`, giving `(N, C, *P)`. Either batch may be 1.

    `fill` is `(1, C)`, one row per image, or None for 0.
    """
    if is_plain(image, coords, fill):
        return execute.pull(image, coords, fill, spec, dtype)
    if is_exporting():
        return standard.pull(image, coords, fill, spec, dtype)
    return OPS.pull.default(image, coords, fill, spec.text(), dtype)


def push(values: Tensor, coords: Tensor, shape: tuple[int, ...], spec: Spec) -> Tensor:
    """Applies the adjoint of `pull`, giving an image of this shape in the compute type."""
    if is_plain(values, coords):
        return execute.push(values, coords, shape, spec)
    if is_exporting():
        return standard.push(values, coords, shape, spec)
    return OPS.push.default(values, coords, frozen(shape), spec.text())


def prefilter(image: Tensor, mode: str, paddings: tuple[str, ...], *, transposed: bool = False) -> Tensor:
    """Returns the spline coefficients of float32 or float64 images `(N, C, *S)`, under periodic paddings."""
    operator = standard.prefilter if is_exporting() else OPS.prefilter.default
    return operator(image, mode, ",".join(paddings), transposed)
