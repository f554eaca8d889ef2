"""Holds the decorator that lets a function take a complex image."""

from typing import Any

import torch
from torch import Tensor

from gridtruth.complex_images import ComplexArrays

_COMPLEX = (torch.complex64, torch.complex128)


def _is_complex(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _COMPLEX and value.layout == torch.strided


def _split(value: Any) -> tuple[Tensor, Tensor] | None:
    if not isinstance(value, Tensor):
        return None
    if not value.is_complex():
        return value, torch.zeros_like(value)
    # Unlike `.real` and `.imag`, this joins the two gradients in one pass.
    real, imaginary = torch.view_as_real(value.resolve_conj()).unbind(-1)
    return real, imaginary


def _join(real: Tensor, imaginary: Tensor) -> Tensor:
    # The two views resolve a lazily conjugated cotangent, whose imaginary part `vmap` cannot take.
    return torch.view_as_complex(torch.view_as_real(torch.complex(real, imaginary)))


in_parts = ComplexArrays(_is_complex, _split, _join).in_parts
