"""Computes cross products, unit vectors and the normals of triangles."""

import torch
from torch import Tensor

from gridtruth import meshes
from torch_impl._tensors.division import divide


def cross(a: Tensor, b: Tensor) -> Tensor:
    """Unlike `torch.cross`, this broadcasts across ranks, and gives exactly 0 for equal vectors."""
    return (a * b.roll(-1, -1) - a.roll(-1, -1) * b).roll(-1, -1)


def unit(vectors: Tensor, dim: int = -1) -> Tensor:
    """Normalizes vectors, and leaves 0 as it is. Scaling first keeps the squares in range."""
    largest = vectors.detach().abs().amax(dim, keepdim=True)
    empty = largest < meshes.LEAST_LENGTH
    scaled = divide(vectors, largest.masked_fill(empty, torch.inf))
    return scaled * scaled.square().sum(dim, keepdim=True).masked_fill(empty, 1).rsqrt()


def unit_normals(corners: Tensor) -> Tensor:
    """Returns the normals `(3, ...)` of triangles `(..., 3, 3)`.

    The components come first, and are multiplied one by one, since `cross` and `unit` along a last axis of
    length 3 take three times as long, which shows in the time to render a large mesh.
    """
    first, second, third = corners.unbind(-2)
    (ax, ay, az), (bx, by, bz) = (second - first).unbind(-1), (third - first).unbind(-1)
    return unit(torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx]), dim=0)
