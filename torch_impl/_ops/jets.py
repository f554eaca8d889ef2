"""Makes a renderer two operators of fixed result shape, so that its binning survives `vmap` and compilation.

A jet `(N, 1 + m, K, G)` stacks `K` things `x` to draw and directions `v1 ... vm`. `render(jet)` gives the
derivative of the picture along all of them, and `gradient(jet, w)` the gradient of `<w, render(jet)>` with
respect to `x`. Both are linear and symmetric in the directions, and differentiating with respect to `x` adds
a direction, so each one's derivatives are made of the two. Only `render`'s first result has a derivative.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

from torch_impl._backends import forcing
from torch_impl._ops.exporting import refuse
from torch_impl._ops.functions import as_kernel, below_autograd, save, tangent_rule
from torch_impl._ops.library import LIBRARY, OPS


class Renderer(NamedTuple):
    """A renderer has kernels `render(jets, *options, *extent)` and `gradient(jets, weights, *options)`."""

    name: str
    public_name: str  # for errors
    options: str  # this and the next two are parts of the schemas
    extent: str  # the arguments that only give the picture's shape
    results: str
    extent_of: Callable[[Tensor], tuple[Any, ...]]  # recovers the extent from a picture
    render: Callable[..., Any]
    empty: Callable[..., Any]  # `render`'s results, with no work done
    gradient: Callable[..., Tensor]


def _with(jets: Tensor, direction: Tensor) -> Tensor:
    return torch.cat([jets, direction.unsqueeze(1)], dim=1)


def _slots(jets: Tensor) -> Iterator[Tensor]:
    """Yields, for `x` and then each direction, the jet that differentiates it once a direction is added."""
    yield jets
    for slot in range(1, jets.shape[1]):
        yield torch.cat([jets[:, :slot], jets[:, slot + 1 :]], dim=1)


def _moved(jets: Tensor, tangent: Tensor) -> Iterator[Tensor]:
    return (_with(rest, step) for rest, step in zip(_slots(jets), tangent.unbind(1), strict=True))


def _as_jets(parts: list[Tensor]) -> Tensor:
    return parts[0].unsqueeze(1) if len(parts) == 1 else torch.stack(parts, dim=1)


def _parts(results: Any) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def _functions(render: Any, gradient: Any, extent_of: Callable[[Tensor], tuple[Any, ...]]) -> tuple[Any, Any]:
    options_count, extras_count = len(gradient._schema.arguments) - 2, len(render._schema.returns) - 1

    def picture(jets: Tensor, *arguments: Any) -> Tensor:
        return _parts(render(jets, *arguments))[0]

    class Render(_SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, jets: Tensor, *arguments: Any) -> Any:
            save(ctx, jets)
            ctx.arguments = arguments
            results = below_autograd(render, jets, *arguments)
            ctx.mark_non_differentiable(*_parts(results)[1:])
            return results

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
            grad_jets, options = None, ctx.arguments[:options_count]
            if grad is not None:
                with forcing(ctx.backend):
                    grad_jets = _as_jets(
                        [gradient(rest, grad, *options) for rest in _slots(*ctx.saved_tensors)]
                    )
            return grad_jets, *[None] * len(ctx.arguments)

        @staticmethod
        def jvp(ctx: Any, d_jets: Tensor, *_: None) -> Any:
            with tangent_rule(ctx) as (jets,):
                tangent = sum(picture(moved, *ctx.arguments) for moved in _moved(jets, d_jets))
            return tangent, *[None] * extras_count

    class RenderGradient(_SingleLevelFunction):
        @staticmethod
        def forward(ctx: Any, jets: Tensor, weights: Tensor, *options: Any) -> Tensor:
            save(ctx, jets, weights)
            ctx.options = options
            return below_autograd(gradient, jets, weights, *options)

        @staticmethod
        def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
            (jets, weights), options = ctx.saved_tensors, ctx.options
            grad_jets = grad_weights = None
            with forcing(ctx.backend):
                if grad is not None and ctx.needs_input_grad[0]:
                    grad_jets = _as_jets([gradient(_with(j, grad), weights, *options) for j in _slots(jets)])
                if grad is not None and ctx.needs_input_grad[1]:
                    grad_weights = picture(_with(jets, grad), *options, *extent_of(weights))
            return grad_jets, grad_weights, *[None] * len(options)

        @staticmethod
        def jvp(ctx: Any, d_jets: Tensor | None, d_weights: Tensor | None, *_: None) -> Any:
            with tangent_rule(ctx) as (jets, weights):
                pairs = [] if d_jets is None else [(moved, weights) for moved in _moved(jets, d_jets)]
                pairs += [] if d_weights is None else [(jets, d_weights)]
                return sum(gradient(*pair, *ctx.options) for pair in pairs)

    return Render, RenderGradient


def _batching_rule(op: Any, tensors: int) -> Any:
    """Returns a `vmap` rule in which the mapped axis joins the batch."""

    def rule(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, Any]:
        stacks = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(args[:tensors], dims[:tensors], strict=True)
        ]
        results = op(*(stack.flatten(0, 1) for stack in stacks), *args[tensors:])
        parts = tuple(part.unflatten(0, stacks[0].shape[:2]) for part in _parts(results))
        return (parts, (0,) * len(parts)) if isinstance(results, tuple) else (parts[0], 0)

    return rule


def _empty_gradient(jets: Tensor, *_: Any) -> Tensor:
    return jets.new_empty(jets.shape[0], *jets.shape[2:])


def _define(name: str, signature: str) -> Any:
    LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
    return getattr(OPS, name).default


def _implement(
    op: Any, *, real: Callable[..., Any], fake: Callable[..., Any], function: Any, tensors: int, name: str
) -> None:
    """Registers the kernels and rules of an operator whose first `tensors` arguments are batched tensors."""
    LIBRARY.impl(op, real, "CompositeExplicitAutograd")
    LIBRARY.impl(op, as_kernel(function, lambda *_: refuse(name)), "Autograd")
    torch.library.register_fake(op, fake, lib=LIBRARY)
    torch.library.register_vmap(op, _batching_rule(op, tensors), lib=LIBRARY)


def register(renderer: Renderer) -> None:
    """Defines the operators `NAME` and `NAME_gradient`."""
    render = _define(
        renderer.name, f"(Tensor jets, {renderer.options}, {renderer.extent}) -> {renderer.results}"
    )
    gradient = _define(
        f"{renderer.name}_gradient", f"(Tensor jets, Tensor weights, {renderer.options}) -> Tensor"
    )
    render_function, gradient_function = _functions(render, gradient, renderer.extent_of)
    implement = partial(_implement, name=renderer.public_name)
    implement(render, real=renderer.render, fake=renderer.empty, function=render_function, tensors=1)
    implement(gradient, real=renderer.gradient, fake=_empty_gradient, function=gradient_function, tensors=2)
