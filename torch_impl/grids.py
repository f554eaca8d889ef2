"""Making coordinates, and converting them between pixels and normalized units."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from torch_impl._frontend.arguments import as_positions, check_tensor, dtype_name, widen
from torch_impl._frontend.coordinates import normalize, pixel_coords

# Lengths stay Python numbers throughout: a tensor of them would be a copy from the host on every call.


def pixel_grid(
    size: Sequence[int],
    *,
    indexing: str = "ij",
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Tensor:
    """The coords `(*size, D)` at which sampling returns the image, by default in PyTorch's default type."""
    size, xy = shapes.check_size("size", size), options.check_indexing(indexing)
    if dtype is not None:
        dtypes.check_dtype("dtype", dtype_name(dtype), dtypes.POSITIONS)
    return pixel_coords(size, xy=xy, dtype=dtype, device=device)


def inside(coords: Tensor, size: Sequence[int], *, indexing: str = "ij") -> Tensor:
    """Whether each point is finite and within `[0, n - 1]` on every axis."""
    check_tensor("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", tuple(coords.shape), size)
    lengths = size[::-1] if options.check_indexing(indexing) else size
    coords = widen(as_positions(coords))
    result = (coords >= 0).all(-1)
    for p, length in zip(coords.unbind(-1), lengths, strict=True):
        result = result & (p <= length - 1)
    return result


def to_pixels(
    grid: Tensor, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Tensor:
    """The coords of a normalized `(x, y[, z])` grid in an image of spatial shape `size`."""
    check_tensor("grid", grid, dtypes.POSITIONS)
    size = shapes.check_positions("grid", tuple(grid.shape), size)
    corners, xy = options.check_align_corners(align_corners), options.check_indexing(indexing)
    coords = [
        (x + 1) * ((length - 1) / 2) if corners else (x + 1) * (length / 2) - 0.5
        for x, length in zip(widen(grid).unbind(-1), size[::-1], strict=True)
    ]
    return torch.stack(coords if xy else coords[::-1], dim=-1)


def to_normalized(
    coords: Tensor, size: Sequence[int], align_corners: bool | None, *, indexing: str = "ij"
) -> Tensor:
    """The inverse of `to_pixels`. With `align_corners`, an axis of length 1 has no extent and gives 0."""
    check_tensor("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", tuple(coords.shape), size)
    corners, xy = options.check_align_corners(align_corners), options.check_indexing(indexing)
    components = widen(coords).unbind(-1)
    pairs = zip(components if xy else components[::-1], size[::-1], strict=True)
    return torch.stack([normalize(p, length, corners) for p, length in pairs], dim=-1)
