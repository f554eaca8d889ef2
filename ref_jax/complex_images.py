"""The decorator that lets a function take a complex image."""

from typing import Any

import jax
from jax import Array

from gridtruth.complex_images import ComplexArrays, is_complex_numpy
from gridtruth.dtypes import COMPLEX


def _is_complex(value: Any) -> bool:
    if isinstance(value, Array):
        return value.dtype.name in COMPLEX
    return is_complex_numpy(value)


def _split(value: Any) -> tuple[Array, Array] | None:
    return (value.real, value.imag) if isinstance(value, Array) else None


in_parts = ComplexArrays(_is_complex, _split, jax.lax.complex).in_parts
