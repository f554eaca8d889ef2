"""Divides where a kink or a tie rests on the quotient. Elsewhere, a last bit does not matter."""

import torch
from torch import Tensor


def divide(x: Tensor, divisor: Tensor | float) -> Tensor:
    """Returns `x / divisor`, exactly if that is a multiple of 1/16, or of 2**-16 below 16.

    CUDA divides by a Python number, and compiled code by anything, as `x * (1 / divisor)` or the like. Then
    even `41 / 41` is not 1.
    """
    if not torch.compiler.is_compiling():
        return x / (divisor if isinstance(divisor, Tensor) else x.new_full((), divisor))
    quotient = x / divisor
    rough = quotient.detach()
    short = torch.where(rough.abs() < 16, (rough * 2**16).round() * 2**-16, (rough * 16).round() / 16)
    moderate = rough.abs() < 2**24
    change = torch.where(moderate, quotient, 0)  # less itself, this is a 0 with the quotient's derivatives
    return torch.where(moderate & (short * divisor == x), short - (change.detach() - change), quotient)
