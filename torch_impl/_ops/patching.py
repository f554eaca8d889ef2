"""Reroutes PyTorch's functions wherever they are called from, however their names were bound."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_BACKWARD_PASSES = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


class Rerouting(TorchFunctionMode):
    """Unlike a replaced attribute, a mode also reaches imported names, and `torch.compile` guards on it."""

    def __init__(self, routes: Mapping[Callable[..., Any], Callable[..., Any]]) -> None:
        super().__init__()
        self.routes = routes

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _BACKWARD_PASSES and hasattr(torch.overrides, "redispatch_function"):
            # A mode is off within what it handles, but a checkpoint must be recomputed as it first ran.
            with self:
                return torch.overrides.redispatch_function(func, types, args, kwargs or {})
        return self.routes.get(func, func)(*args, **(kwargs or {}))
