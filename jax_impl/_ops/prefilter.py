"""The primitive that turns pixels into a spline's coefficients along one axis. It is linear."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jax_impl._ops import native, reference
from jax_impl._ops.primitive import Operation
from jax_impl._ops.sharding import Result, Signature


def prefilter(image: Array, axis: int, mode: str, padding: str, instruction_set: int) -> Array:
    """Filters float32 or float64 pixels under a periodic padding."""
    if image.shape[axis] == 1:
        return image
    return _PREFILTER(image, axis=axis, mode=mode, padding=padding, instruction_set=instruction_set)[0]


def _signature(image: Any, *, axis: int, **_: Any) -> Signature:
    names = tuple(None if other == axis else f"axis{other}" for other in range(image.ndim))
    return Signature([names], [Result(image.shape, image.dtype.name, names)])


def _jvp(primals: Sequence[Array], tangents: Sequence[Array | None], **params: Any) -> Any:
    return _PREFILTER(*primals, **params), [None] if tangents[0] is None else _PREFILTER(*tangents, **params)


def _transpose(cotangents: Sequence[Array], _: Any, *, axis: int, padding: str, **params: Any) -> list[Array]:
    """The filter is a symmetric matrix, but for the end pixels under `mirror`, which count half."""
    (cotangent,) = cotangents
    if padding != "mirror":
        return _PREFILTER(cotangent, axis=axis, padding=padding, **params)
    length = cotangent.shape[axis]
    ends = jnp.expand_dims(jnp.arange(length) % (length - 1) == 0, range(1, cotangent.ndim - axis))
    (filtered,) = _PREFILTER(cotangent * jnp.where(ends, 2.0, 1.0), axis=axis, padding=padding, **params)
    return [filtered * jnp.where(ends, 0.5, 1.0)]


_PREFILTER = Operation("prefilter", _signature)
_PREFILTER.lower_to_kernel(native.prefilter, reference.prefilter)
_PREFILTER.define_batching(lambda image, axis, **params: _PREFILTER(image, axis=axis + 1, **params))
_PREFILTER.define_jvp(_jvp)
_PREFILTER.define_transpose([0], _transpose)
