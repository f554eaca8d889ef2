"""Defines the primitives' derivatives, in reverse and forward mode.

Write `pull(f, p, k)` for the derivative of order `k` of the interpolant of `f` at `p`, and `e` for one more
derivative with respect to a component of `p`. `pull` is linear in `f`, `push` is its adjoint, and

    d pull(f, p, k) = pull(df, p, k) + sum over e of dp[e] * pull(f, p, k + e)
    d push(v, p, k) = push(dv, p, k) + sum over e of push(v * dp[e], p, k + e)

A flow differs from its coords by a constant, so the same rules serve it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from gridtruth._kernels.spec import Spec, parse
from torch_impl._backends import forced, forcing
from torch_impl._ops import execute, standard
from torch_impl._ops.functions import as_kernel, below_autograd, save, tangent_rule
from torch_impl._ops.library import OPS, is_plain
from torch_impl._tensors.dtypes import compute_dtype
from torch_impl._tensors.positions import matrix_coords, matrix_gradient
from torch_impl._tensors.stencil import is_defined


def _pull(image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> Tensor:
    return OPS.pull.default(
        image, coords, fill, spec._replace(tangent=True).text(), compute_dtype(image, coords)
    )


def _push(values: Tensor, coords: Tensor, shape: tuple[int, ...], spec: Spec) -> Tensor:
    return OPS.push.default(values, coords, shape, spec.text())


def _where_defined(values: Tensor, coords: Tensor, spec: Spec) -> Tensor:
    """Zeroes `values` `(N, C, *P)` at the undefined points, which send nothing to any gradient."""
    return torch.where(is_defined(coords, spec).unsqueeze(1), values, 0)


def _coords_gradient(
    values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec
) -> Tensor:
    """Returns the gradient of `sum(values * pull(image, coords))` with respect to `coords`."""
    slopes = _pull(image, coords, fill, spec._replace(gradient=True, channels_last=False))
    return (_where_defined(values, coords, spec).unsqueeze(-1) * slopes).sum(1).sum_to_size(coords.shape)


def _fill_gradient(grad: Tensor, image: Tensor, coords: Tensor, fill: Tensor, spec: Spec) -> Tensor:
    blank = fill.new_zeros(()).expand(1, 1, *image.shape[2:])
    shares = _pull(blank, coords, fill.new_ones(1, 1), spec) * _where_defined(grad, coords, spec)
    return shares.unsqueeze(-1).sum(tuple(range(2, shares.ndim + 1))).sum_to_size(fill.shape)


def _fused_gradients(
    grad: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
    *,
    wants_image: bool,
    wants_coords: bool,
) -> tuple[Tensor | None, Tensor | None]:
    """Returns the first-order gradients of the image and the coords from one kernel, or None if unwanted."""
    wanted = wants_image, wants_coords
    if is_plain(grad, image, coords, fill):
        grad_image, grad_coords = execute.pull_backward(grad, image, coords, fill, spec, *wanted)
    else:
        grad_image, grad_coords = OPS.pull_backward.default(grad, image, coords, fill, spec.text(), *wanted)
    return grad_image if wants_image else None, grad_coords if wants_coords else None


def _only_first_order() -> bool:
    """Tells whether nothing will differentiate or batch the backward pass that is running."""
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return not (transformed or torch.is_grad_enabled())


def _add(total: Tensor | None, term: Tensor) -> Tensor:
    return term if total is None else total + term


def pull_gradients(
    grad: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Returns the gradients of a `pull` with respect to the image, the coords and the fill, where wanted."""
    wants_image, wants_coords, wants_fill = wanted
    grad_image = grad_coords = grad_fill = None
    if _only_first_order() and not spec.gradient and not any(spec.order):
        grad_image, grad_coords = _fused_gradients(
            grad, image, coords, fill, spec, wants_image=wants_image, wants_coords=wants_coords
        )
        if not wants_fill:
            return grad_image, grad_coords, None
        wants_image = wants_coords = False
    matrices = coords if spec.matrix else None
    if matrices is not None:
        coords, spec = matrix_coords(matrices, grad.shape[2:], xy=spec.xy), spec._replace(matrix=False)
    parts = zip(grad.unbind(-1), spec.parts(), strict=True) if spec.gradient else [(grad, spec)]
    for part, part_spec in parts:
        if wants_image:
            grad_image = _add(grad_image, _push(part, coords, image.shape, part_spec))
        if wants_coords:
            grad_coords = _add(grad_coords, _coords_gradient(part, image, coords, fill, part_spec))
        if wants_fill and fill is not None:
            grad_fill = _add(grad_fill, _fill_gradient(part, image, coords, fill, part_spec))
    if matrices is not None and wants_coords and grad_coords is not None:
        grad_coords = matrix_gradient(grad_coords, matrices, xy=spec.xy)
    return grad_image, grad_coords, grad_fill


class Pull(_SingleLevelFunction):
    @staticmethod
    def forward(
        ctx: Any, image: Tensor, coords: Tensor, fill: Tensor | None, spec: str, dtype: torch.dtype
    ) -> Tensor:
        save(ctx, image, coords, fill)
        ctx.spec, ctx.dtype = spec, dtype
        values = below_autograd(OPS.pull.default, image, coords, fill, spec, dtype)
        if not dtype.is_floating_point:
            ctx.mark_non_differentiable(values)
        return values

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 5
        image, coords, fill = ctx.saved_tensors
        with forcing(ctx.backend):
            wanted = ctx.needs_input_grad[:3]
            return *pull_gradients(grad, image, coords, fill, parse(ctx.spec), wanted), None, None

    @staticmethod
    def jvp(
        ctx: Any, d_image: Tensor | None, d_coords: Tensor | None, d_fill: Tensor | None, *_: None
    ) -> Any:
        if not ctx.dtype.is_floating_point:
            return None
        spec, tangent = parse(ctx.spec), None
        with tangent_rule(ctx) as (image, coords, fill):
            if d_image is None and d_fill is not None:
                d_image = fill.new_zeros(()).expand(image.shape)
            if d_image is not None:
                tangent = _pull(d_image, coords, d_fill, spec)
            for component, step in enumerate(() if d_coords is None else d_coords.unbind(-1)):
                step = _where_defined(step.unsqueeze(1), coords, spec)
                slopes = _pull(image, coords, fill, spec.derivative(component))
                tangent = _add(tangent, slopes * (step.unsqueeze(-1) if spec.gradient else step))
            return None if tangent is None else tangent.to(ctx.dtype)


class Push(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, values: Tensor, coords: Tensor, shape: tuple[int, ...], spec: str) -> Tensor:
        save(ctx, values, coords)
        ctx.spec, ctx.shape = spec, shape
        return below_autograd(OPS.push.default, values, coords, shape, spec)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return (None,) * 4
        values, coords = ctx.saved_tensors
        wants_values, wants_coords = ctx.needs_input_grad[:2]
        spec = parse(ctx.spec)
        with forcing(ctx.backend):
            grad_values = _pull(grad, coords, None, spec).expand(values.shape) if wants_values else None
            grad_coords = None
            if wants_coords and _only_first_order() and not any(spec.order):
                _, grad_coords = _fused_gradients(
                    values, grad, coords, None, spec, wants_image=False, wants_coords=True
                )
            elif wants_coords:
                grad_coords = _coords_gradient(values, grad, coords, None, spec)
        return grad_values, grad_coords, None, None

    @staticmethod
    def jvp(ctx: Any, d_values: Tensor | None, d_coords: Tensor | None, *_: None) -> Tensor | None:
        spec = parse(ctx.spec)
        with tangent_rule(ctx) as (values, coords):
            tangent = None if d_values is None else _push(d_values, coords, ctx.shape, spec)
            for component, step in enumerate(() if d_coords is None else d_coords.unbind(-1)):
                moved = values.to(compute_dtype(values, coords)) * step.unsqueeze(1)
                tangent = _add(tangent, _push(moved, coords, ctx.shape, spec.derivative(component)))
            return tangent


class Prefilter(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, image: Tensor, mode: str, paddings: str, transposed: bool) -> Tensor:
        ctx.options, ctx.transposed, ctx.backend = (mode, paddings), transposed, forced.get()
        return below_autograd(OPS.prefilter.default, image, mode, paddings, transposed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with forcing(ctx.backend):
            return OPS.prefilter.default(grad, *ctx.options, not ctx.transposed), None, None, None

    @staticmethod
    def jvp(ctx: Any, d_image: Tensor, *_: None) -> Tensor:
        with forward_ad._set_fwd_grad_enabled(True):
            return OPS.prefilter.default(d_image, *ctx.options, ctx.transposed)


def _refuse_derivative(ctx: Any, *grads: Tensor) -> None:
    raise RuntimeError("gridtruth::pull_backward is first order only; differentiate gridtruth::pull instead")


def register(library: torch.library.Library) -> None:
    for name, function in (("pull", Pull), ("push", Push), ("prefilter", Prefilter)):
        library.impl(name, as_kernel(function, getattr(standard, name)), "Autograd")
    torch.library.register_autograd("gridtruth::pull_backward", _refuse_derivative, lib=library)
