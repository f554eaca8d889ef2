"""Defines `resize`: banded matrices along the spatial axes, or their transposes.

It is linear, so its derivative is itself and its adjoint is itself transposed.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from gridtruth.resizing import Rule
from torch_impl._backends import choose, forced, forcing, portable, run
from torch_impl._backends.interface import Backend
from torch_impl._ops import resize_node
from torch_impl._ops.exporting import is_exporting
from torch_impl._ops.functions import as_kernel, below_autograd
from torch_impl._ops.library import OPS, is_plain
from torch_impl._standard import resizing as standard
from torch_impl._tensors.bands import in_bytes
from torch_impl._tensors.dtypes import as_signed, compute_dtype


def resize(images: Tensor, size: Sequence[int], rule: Rule, *, as_node: bool) -> Tensor:
    """Resizes `(N, C, *S)`, keeping the type. It is floating, unless the rule copies or is in fixed point."""
    # `torch.jit.trace` cannot pass a size that it follows to an operator of ours.
    if is_exporting() or torch.jit.is_tracing():
        return (resize_node.as_node if as_node else standard.resize)(images, size, rule)
    return _call(images, size, rule, is_interleaved(images), False)


def adjoint(grad: Tensor, lengths: Sequence[int], rule: Rule, interleaved: bool) -> Tensor:
    """Returns the gradient of images of these spatial lengths, from that of their `resize`."""
    return _call(grad, lengths, rule, interleaved, True)


def is_interleaved(images: Tensor) -> bool:
    """Tells whether the channels lie last in memory."""
    return bool(images.stride(1) == 1 and images.stride(-1) > 1)


def _call(images: Tensor, size: Sequence[int], rule: Rule, *flags: bool) -> Tensor:
    if is_plain(images):
        return _execute(images, size, rule, *flags)
    return OPS.resize.default(images, size, _text(rule), rule.scale, *flags)


def _text(rule: Rule) -> str:
    """Spells all of the rule but its scale."""
    flags = [name for name in ("antialias", "keeps_equal", "fixed_point") if getattr(rule, name)]
    return " ".join([rule.mode, rule.align, ",".join(rule.padding), rule.rounding, *flags])


@lru_cache(maxsize=256)
def _unscaled(text: str) -> Rule:
    mode, align, padding, rounding, *words = text.split()
    flags: dict[str, Any] = dict.fromkeys(words, True)
    return Rule(mode, align, tuple(padding.split(",")), rounding=rounding, **flags)


def _parse(text: str, scale: Sequence[float] | None) -> Rule:
    return _unscaled(text)._replace(scale=tuple(scale)) if scale else _unscaled(text)


def _empty(images: Tensor, size: Sequence[int], interleaved: bool) -> Tensor:
    batch, channels = images.shape[:2]
    if interleaved:
        # A view would forbid changing the result in place.
        order = (0, *range(2, images.ndim), 1)
        return torch.empty_permuted((batch, channels, *size), order, dtype=images.dtype, device=images.device)
    return images.new_empty((batch, channels, *size))


def _execute(images: Tensor, size: Sequence[int], rule: Rule, interleaved: bool, transposed: bool) -> Tensor:
    if not images.numel():
        return _empty(images, size, interleaved)
    backend = choose(images.device, images.shape[2:])

    def along(source: Tensor, lengths: Sequence[int], axes: Sequence[int]) -> Tensor:
        result = _empty(source, lengths, interleaved)
        serving = backend if backend.has_resize(source.dtype) else portable.BACKEND
        run(serving, images.device, Backend.resize, result, source, rule, axes, transposed)
        return result

    def along_one(source: Tensor, axis: int) -> Tensor:
        return along(source, (*source.shape[2 : axis + 2], *size[axis:]), (axis,))

    if images.dtype is torch.float32 or images.dtype is torch.float64:
        return along(images, size, range(len(size)))
    if rule.fixed_point:
        return _empty(images, size, interleaved).copy_(in_bytes(images, rule, along_one))
    if images.element_size() > 2:
        return along(as_signed(images), size, range(len(size))).view(images.dtype)
    wide = along(images.to(compute_dtype(images, images)), size, range(len(size)))
    return _empty(images, size, interleaved).copy_(wide)


class Resize(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, images: Tensor, size: Sequence[int], *options: Any) -> Tensor:
        ctx.lengths, ctx.size, ctx.options, ctx.backend = images.shape[2:], size, options, forced.get()
        return below_autograd(OPS.resize.default, images, size, *options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *options, transposed = ctx.options
        with forcing(ctx.backend):
            return OPS.resize.default(grad, ctx.lengths, *options, not transposed), *[None] * 5

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        with forward_ad._set_fwd_grad_enabled(True):
            return OPS.resize.default(tangent, ctx.size, *ctx.options)


def register(library: torch.library.Library) -> None:
    def real(images: Tensor, size: Sequence[int], text: str, scale: Any, *flags: bool) -> Tensor:
        return _execute(images, size, _parse(text, scale), *flags)

    def fake(images: Tensor, size: Sequence[int], text: str, scale: Any, *flags: bool) -> Tensor:
        return _empty(images, size, flags[0])

    def exported(images: Tensor, size: Sequence[int], text: str, scale: Any, *flags: bool) -> Tensor:
        return (standard.adjoint if flags[1] else standard.resize)(images, size, _parse(text, scale))

    def batched(info: Any, dims: tuple[Any, ...], images: Tensor, *options: Any) -> tuple[Tensor, int]:
        images = images.movedim(dims[0], 0)
        return OPS.resize.default(images.flatten(0, 1), *options).unflatten(0, images.shape[:2]), 0

    library.impl("resize", real, "CompositeExplicitAutograd")
    library.impl("resize", as_kernel(Resize, exported), "Autograd")
    torch.library.register_fake("gridtruth::resize", fake, lib=library)
    torch.library.register_vmap("gridtruth::resize", batched, lib=library)
