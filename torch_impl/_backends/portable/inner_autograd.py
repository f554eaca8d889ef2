"""Runs autograd inside an operator's kernel, for the kernels that are made of tensor operations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def own_autograd() -> Iterator[None]:
    """Turns autograd on. Detach the kernel's inputs, so that the caller's graph and tangents stay out."""
    # Leaving inference mode also brings back the autograd that an operator's kernel runs beneath.
    with torch.inference_mode(False):
        yield


def vjp(output: Tensor, leaf: Tensor, cotangent: Tensor, *, create_graph: bool = False) -> Tensor:
    """Returns the gradient of `sum(cotangent * output)` with respect to `leaf`."""
    if not output.requires_grad:
        return torch.zeros_like(leaf)
    return torch.autograd.grad(output, leaf, cotangent, create_graph=create_graph, materialize_grads=True)[0]


def differentiate(output: Tensor, leaf: Tensor, directions: Sequence[Tensor]) -> Tensor:
    """Differentiates `output` with respect to `leaf`, once along each of the directions."""
    for direction in directions:
        # Transposing reverse mode stands in for forward mode, since the caller may hold the one dual level.
        probe = torch.zeros_like(output, requires_grad=True)
        output = vjp(vjp(output, leaf, probe, create_graph=True), probe, direction, create_graph=True)
    return output
