"""Installs derivative rules as an operator's own autograd kernel.

The public routes lose tangents without a word: `register_autograd` has no forward mode, and compiled or
exported graphs drop an outer `Function`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from torch_impl._backends import forced
from torch_impl._ops.exporting import is_exporting

_callers_modes: ContextVar[tuple[bool, bool]] = ContextVar("reverse_and_forward_mode")


def as_kernel(function: Any, exported: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a kernel of a `_SingleLevelFunction` whose forward calls the operator by `below_autograd`.

    `exported` takes the operator's place when a stored program that holds it is exported again.
    """

    def kernel(*args: Any) -> Any:
        if is_exporting():
            return exported(*args)
        token = _callers_modes.set((torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()))
        transformed = torch._C._are_functorch_transforms_active()
        try:
            with enable_single_level_autograd_function() if transformed else nullcontext():
                return function.apply(*args)
        finally:
            _callers_modes.reset(token)

    return kernel


def below_autograd(op: Any, *args: Any) -> Any:
    # A Function's forward runs with both modes off. The transforms further out must see the caller's.
    reverse, forward = _callers_modes.get()
    with (
        torch.set_grad_enabled(reverse),
        forward_ad._set_fwd_grad_enabled(forward),
        torch._C._AutoDispatchBelowAutograd(),
    ):
        return op(*args)


def save(ctx: Any, *tensors: Tensor | None) -> None:
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.backend = forced.get()
    # A missing tangent or gradient must stay None: as zeros, it would take memory and meet infinite pixels.
    ctx.set_materialize_grads(False)


@contextmanager
def tangent_rule(ctx: Any) -> Iterator[list[Any]]:
    """Yields the saved tensors without tangents, and turns forward mode on for any outer `jvp`."""
    with forward_ad._set_fwd_grad_enabled(True):
        yield [
            None if saved is None else forward_ad.unpack_dual(saved, level=0).primal
            for saved in ctx.saved_tensors
        ]
