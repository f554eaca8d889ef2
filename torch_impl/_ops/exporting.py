"""Decides when calls are made of PyTorch's standard operators, and lets each exporter read the port."""

import warnings
from collections.abc import Callable
from threading import local
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.utils._pytree import _register_namedtuple

_Result = TypeVar("_Result", bound=type)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class _State(local):
    """TorchDynamo reads and guards this, which it cannot do for a `ContextVar`."""

    def __init__(self) -> None:
        self.exporting = False


state = _State()

# Checking a shape makes `torch.jit.trace` warn, though no result rests on it. PyTorch hides its own too.
warnings.filterwarnings("ignore", category=torch.jit.TracerWarning, module=r"(gridtruth|torch_impl)\.")


def is_exporting() -> bool:
    """Tells whether this call is within `exporting()` or `torch.onnx.export`."""
    # Asking for `torch.onnx` would import it.
    return state.exporting or ("onnx" in torch.__dict__ and torch.onnx.is_in_onnx_export())


def refuse(function: str) -> NoReturn:
    raise NotImplementedError(
        f"{function} cannot be exported to ONNX or under exporting(), as it has no standard operators. "
        "Call it outside the exported model, or keep gridtruth's operators: torch.export without exporting()"
    )


def exportable(result: _Result) -> _Result:
    """Lets `torch.export.save` store a program that returns this named tuple."""
    _register_namedtuple(result, serialized_type_name=f"torch_impl.{result.__name__}")
    return result


def scripts_as(twin: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Makes `torch.jit.script` compile the twin in the decorated function's place."""

    def decorate(function: Any) -> Any:
        function.__prepare_scriptable__ = lambda: twin
        return function

    return decorate


def fx_node(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Any:
    """Records a call as one node if `torch.fx.symbolic_trace` gave an argument, and else returns None."""
    for argument in (*args, *kwargs.values()):
        for item in argument if isinstance(argument, (tuple, list)) else (argument,):
            if isinstance(item, Proxy):
                return item.tracer.create_proxy("call_function", function, args, kwargs)
    return None
