"""Cross products, unit vectors and the normals of triangles."""

import torch
from torch import Tensor

from gridtruth import meshes


def cross(a: Tensor, b: Tensor) -> Tensor:
    """Unlike `torch.cross`, it broadcasts across ranks, and gives exactly 0 for equal vectors."""
    return (a * b.roll(-1, -1) - a.roll(-1, -1) * b).roll(-1, -1)


def unit(vectors: Tensor) -> Tensor:
    """0 stays 0. Scaling first keeps the squares from overflowing or vanishing."""
    largest = vectors.detach().abs().amax(-1, keepdim=True)
    empty = largest < meshes.LEAST_LENGTH
    scaled = vectors / largest.masked_fill(empty, torch.inf)
    return scaled * scaled.square().sum(-1, keepdim=True).masked_fill(empty, 1).rsqrt()
