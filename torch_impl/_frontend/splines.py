"""Computes a spline's coefficients under any padding, and the adjoint of that map."""

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend.arguments import unexpanded


def _boundaries(spec: Spec) -> tuple[str, ...]:
    return tuple([{"zeros": "mirror", "border": "reflect"}.get(padding, padding) for padding in spec.padding])


def coefficients(image: Tensor, fill: Tensor | None, spec: Spec, dtype: torch.dtype) -> Tensor:
    """Returns the spline coefficients of images `(N, C, *S)`, padded by the spec's margins."""
    batch = image.shape[0]
    image = unexpanded(image).to(dtype)
    outside = (
        image.new_zeros(()) if fill is None else fill.to(dtype).reshape(*fill.shape, *[1] * len(spec.padding))
    )
    for axis, padding in enumerate(spec.padding):
        if spec.margin(axis):
            dim = axis + 2
            before, after = (
                (outside, outside)
                if padding == "zeros"
                else (image.narrow(dim, 0, 1), image.narrow(dim, -1, 1))
            )
            shape = (*image.shape[:dim], spec.margin(axis), *image.shape[dim + 1 :])
            image = torch.cat([before.expand(shape), image, after.expand(shape)], dim)
    return _ops.prefilter(image, spec.mode, _boundaries(spec)).expand(batch, *image.shape[1:])


def adjoint(grown: Tensor, spec: Spec) -> Tensor:
    """Applies the adjoint of `coefficients` with no fill."""
    image = _ops.prefilter(grown, spec.mode, _boundaries(spec), transposed=True)
    for axis, padding in enumerate(spec.padding):
        if margin := spec.margin(axis):
            dim = axis + 2
            length = image.shape[dim] - 2 * margin
            before, image, after = image.split([margin, length, margin], dim)
            if padding == "border":
                image = image.select_scatter(image.select(dim, 0) + before.sum(dim), dim, 0)
                image = image.select_scatter(image.select(dim, length - 1) + after.sum(dim), dim, length - 1)
    return image
