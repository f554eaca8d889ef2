"""Registers the port's result types with `torch.export`."""

from typing import TypeVar

from torch.utils._pytree import _register_namedtuple

_Result = TypeVar("_Result", bound=type)


def exportable(result: _Result) -> _Result:
    """Lets `torch.export.save` store a program that returns this named tuple."""
    _register_namedtuple(result, serialized_type_name=f"torch_impl.{result.__name__}")
    return result
