"""Painting as two operators of fixed result shape, so that binning survives `vmap` and compilation.

A jet stacks shapes `x` and directions `v1 ... vm`. `paint` gives the derivative of the picture along all of
them, and `paint_gradient(jet, w)` the gradient by `x` of `<w, paint(jet)>`. Both are linear and symmetric in
the directions, and a derivative by `x` is one direction more, so each one's derivatives are made of the two.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from torch_impl._ops.autodiff import _below_autograd, _kernel, _tangent_rule
from torch_impl._ops.library import LIBRARY, OPS
from torch_impl.draw import painting


def _with(jets: Tensor, direction: Tensor) -> Tensor:
    return torch.cat([jets, direction.unsqueeze(1)], dim=1)


def _slots(jets: Tensor) -> Iterator[Tensor]:
    """For the shapes, then each direction: the jet that gives the derivative by it, given one more."""
    yield jets
    for slot in range(1, jets.shape[1]):
        yield torch.cat([jets[:, :slot], jets[:, slot + 1 :]], dim=1)


def _moved(jets: Tensor, tangent: Tensor) -> Iterator[Tensor]:
    return (_with(rest, step) for rest, step in zip(_slots(jets), tangent.unbind(1), strict=True))


class Paint(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, jets: Tensor, *options: Any) -> Tensor:
        ctx.save_for_backward(jets)
        ctx.save_for_forward(jets)
        ctx.options = options
        return _below_autograd(OPS.paint.default, jets, *options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        parts = [
            OPS.paint_gradient.default(rest, grad, ctx.options[0]) for rest in _slots(*ctx.saved_tensors)
        ]
        return torch.stack(parts, dim=1), None, None, None

    @staticmethod
    def jvp(ctx: Any, d_jets: Tensor, *_: None) -> Any:
        with _tangent_rule(ctx) as (jets,):
            return sum(OPS.paint.default(moved, *ctx.options) for moved in _moved(jets, d_jets))


class PaintGradient(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, jets: Tensor, weights: Tensor, kind: str) -> Tensor:
        ctx.save_for_backward(jets, weights)
        ctx.save_for_forward(jets, weights)
        ctx.kind = kind
        return _below_autograd(OPS.paint_gradient.default, jets, weights, kind)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        jets, weights = ctx.saved_tensors
        grad_jets = grad_weights = None
        if ctx.needs_input_grad[0]:
            parts = [
                OPS.paint_gradient.default(_with(rest, grad), weights, ctx.kind) for rest in _slots(jets)
            ]
            grad_jets = torch.stack(parts, dim=1)
        if ctx.needs_input_grad[1]:
            grad_weights = OPS.paint.default(_with(jets, grad), ctx.kind, weights.shape[1], weights.shape[2:])
        return grad_jets, grad_weights, None

    @staticmethod
    def jvp(ctx: Any, d_jets: Tensor, d_weights: Tensor, _: None) -> Any:
        with _tangent_rule(ctx) as (jets, weights):
            terms = (OPS.paint_gradient.default(moved, weights, ctx.kind) for moved in _moved(jets, d_jets))
            return sum(terms, OPS.paint_gradient.default(jets, d_weights, ctx.kind))


def _batching_rule(op: Any, tensors: int) -> Any:
    """The mapped axis joins the canvases."""

    def rule(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Tensor, int]:
        stacks = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(args[:tensors], dims[:tensors], strict=True)
        ]
        result = op(*(stack.flatten(0, 1) for stack in stacks), *args[tensors:])
        return result.unflatten(0, stacks[0].shape[:2]), 0

    return rule


def _register(name: str, signature: str, real: Any, fake: Any, function: Any) -> None:
    LIBRARY.define(
        f"{name}({signature}) -> Tensor", tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe)
    )
    LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    LIBRARY.impl(name, _kernel(function), "Autograd")
    torch.library.register_fake(f"gridtruth::{name}", fake, lib=LIBRARY)
    rule = _batching_rule(getattr(OPS, name).default, signature.count("Tensor"))
    torch.library.register_vmap(f"gridtruth::{name}", rule, lib=LIBRARY)


_register(
    "paint",
    "Tensor jets, str kind, SymInt channels, SymInt[] size",
    painting.paint,
    lambda jets, kind, channels, size: jets.new_empty(jets.shape[0], channels, *size),
    Paint,
)
_register(
    "paint_gradient",
    "Tensor jets, Tensor weights, str kind",
    painting.paint_gradient,
    lambda jets, weights, kind: jets.new_empty(jets.shape[0], *jets.shape[2:]),
    PaintGradient,
)


def paint(shapes: Tensor, kind: str, channels: int, size: Sequence[int]) -> Tensor:
    """Shapes `(N, K, G)`, laid out as `painting` says, over black: `(N, channels, *size)`."""
    return OPS.paint.default(shapes.unsqueeze(1), kind, channels, size)
