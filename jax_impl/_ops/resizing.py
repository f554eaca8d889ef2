"""The primitive that applies banded matrices along neighbouring axes. Its transpose is itself, transposed."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from jax_impl._ops import native, reference
from jax_impl._ops.plan import Resizing
from jax_impl._ops.primitive import Operation
from jax_impl._ops.sharding import Result, Signature


def resize(image: Array, plan: Resizing) -> Array:
    """Resizes float32 or float64 pixels."""
    return _RESIZE(image, plan=plan)[0]


def _signature(image: Any, *, plan: Resizing) -> Signature:
    names = tuple(None if axis in plan.axes else f"axis{axis}" for axis in range(image.ndim))
    return Signature([names], [Result(plan.result_shape(image.shape), image.dtype.name, names)])


def _jvp(primals: Sequence[Array], tangents: Sequence[Array | None], *, plan: Resizing) -> Any:
    return _RESIZE(*primals, plan=plan), [None] if tangents[0] is None else _RESIZE(*tangents, plan=plan)


def _transpose(cotangents: Sequence[Array], _: Any, *, plan: Resizing) -> list[Array]:
    return _RESIZE(*cotangents, plan=plan._replace(transposed=not plan.transposed))


_RESIZE = Operation("resize", _signature)
_RESIZE.lower_to_kernel(native.resize, reference.resize)
_RESIZE.define_batching(lambda image, plan: _RESIZE(image, plan=plan._replace(first=plan.first + 1)))
_RESIZE.define_jvp(_jvp)
_RESIZE.define_transpose([0], _transpose)
