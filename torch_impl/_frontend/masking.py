"""Leaves masked pixels out of a result. A masked sample is `sum(w * m * v) / sum(w * m)`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend.arguments import unexpanded
from torch_impl._ops import execute
from torch_impl._tensors.dtypes import as_signed, compute_dtype
from torch_impl._tensors.stencil import is_defined


def fused_pull(
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    mask: Tensor,
    spec: Spec,
    dtype: torch.dtype,
    size: Sequence[int] = (),
) -> Tensor | None:
    """Returns the masked values from one kernel, or None if none can serve the call."""
    if dtype.is_floating_point and not spec.gradient and _ops.is_plain(image, coords, fill, mask):
        return execute.masked_pull(image, coords, fill, mask, spec, dtype, size)
    return None


def masked_pull(
    image: Tensor, coords: Tensor, fill: Tensor | None, mask: Tensor, spec: Spec, dtype: torch.dtype
) -> Tensor:
    """Samples as `pull` does, with a mask `(N or 1, 1, *S)`."""
    if (fused := fused_pull(image, coords, fill, mask, spec, dtype)) is not None:
        return fused
    if spec.mode == "nearest":
        return _masked_nearest(image, coords, fill, mask, spec, dtype)

    compute, batch = compute_dtype(image, coords), image.shape[0]
    shares = mask.to(compute)
    shares = torch.where(shares != 0, shares, 0)  # a masked pixel reaches no gradient, not even the mask's
    masked = torch.where(shares != 0, unexpanded(image).to(compute), 0)
    masked = masked if mask.dtype is torch.bool else masked * shares
    masked = masked.expand(batch, *masked.shape[1:])

    value_spec = spec._replace(gradient=False, tangent=True)
    divisor = _ops.pull(shares, coords, None, value_spec, compute)
    covered = divisor != 0
    divisor = torch.where(covered, divisor, 1)
    values = _ops.pull(masked, coords, None, value_spec, compute) / divisor
    if spec.gradient:
        slopes = _ops.pull(masked, coords, None, spec, compute)
        divisor_slopes = _ops.pull(shares, coords, None, spec, compute)
        slopes = (slopes - values[..., None] * divisor_slopes) / divisor[..., None]
        return torch.where(covered[..., None], slopes, 0).to(dtype)
    return _or_fill(values, covered, coords, fill, spec).to(dtype)


def _masked_nearest(
    image: Tensor, coords: Tensor, fill: Tensor | None, mask: Tensor, spec: Spec, dtype: torch.dtype
) -> Tensor:
    values = _ops.pull(image, coords, None, spec, dtype)
    if spec.gradient:
        return values
    covered = _ops.pull(mask.bool(), coords, None, spec, torch.bool)
    return _or_fill(values, covered, coords, fill, spec).to(dtype)


def _or_fill(values: Tensor, covered: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> Tensor:
    fill = values.new_zeros(()) if fill is None else fill.reshape(*fill.shape, *[1] * (values.ndim - 2))
    if not values.is_floating_point():
        chosen = torch.where(covered, as_signed(values), as_signed(fill))
        return chosen if chosen.dtype is values.dtype else chosen.view(values.dtype)
    values = torch.where(covered, values, fill.expand(values.shape))
    return torch.where(is_defined(coords, spec).unsqueeze(1), values, math.nan)


def blank(pixels: Tensor, unseen: Tensor) -> Tensor:
    """Zeroes the non-finite pixels that are covered or transparent, as a masked assignment would."""
    return torch.where(unseen & ~pixels.isfinite(), 0, pixels)
