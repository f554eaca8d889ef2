"""Making coordinates, and converting them between pixels and normalized units."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from torch_impl._frontend.arguments import as_positions, check_tensor, dtype_name, widen
from torch_impl._frontend.coordinates import normalize
from torch_impl._tensors.positions import pixel_coords

# Lengths stay Python numbers throughout: a tensor of them would be a copy from the host on every call.


def pixel_grid(
    size: Sequence[int],
    *,
    indexing: str = "ij",
    dtype: torch.dtype | None = None,
    device: torch.device | str | None = None,
) -> Tensor:
    """Returns the position of every pixel: the coords at which sampling gives the image back.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        dtype: A floating or integer type. The default is `torch.get_default_dtype()`.
        device: Where to make it. The default is PyTorch's default device.

    Returns:
        `(*size, D)`, of that `dtype`.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.pixel_grid((2, 2)).tolist()
        [[[0.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 1.0]]]
    """
    size, xy = shapes.check_size("size", size), options.check_indexing(indexing)
    if dtype is not None:
        dtypes.check_dtype("dtype", dtype_name(dtype), dtypes.POSITIONS)
    return pixel_coords(size, xy=xy, dtype=dtype, device=device)


def inside(coords: Tensor, size: Sequence[int], *, indexing: str = "ij") -> Tensor:
    """Tells whether each point is finite and within `[0, n - 1]` on every axis of length `n`.

    Args:
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        size: The image's spatial shape: `D` integers, in array order.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `(*P)` bools.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.inside(torch.tensor([[1.0, 2.0], [1.5, 2.0]]), (2, 3)).tolist()
        [True, False]
    """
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
    """Converts a normalized grid, as `grid_sample` takes it, to coords in pixels, as `sample` takes them.

    Args:
        grid: `(*P, D)`: positions from -1 to 1, as floats or integers, always in the order `(x, y[, z])`.
        size: The image's spatial shape: `D` integers, in array order.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        indexing: The order of the result's components: `"ij"` for array order, or `"xy"` for the reverse.

    Returns:
        `(*P, D)`, in float32 or wider.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> top_right = torch.tensor([1.0, -1.0])
        >>> torch_impl.to_pixels(top_right, (4, 6), align_corners=True).tolist()
        [0.0, 5.0]
        >>> torch_impl.to_pixels(top_right, (4, 6), align_corners=False).tolist()
        [-0.5, 5.5]
    """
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
    """Converts coords in pixels to a normalized grid: the inverse of `to_pixels`.

    Args:
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        size: The image's spatial shape: `D` integers, in array order.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        indexing: The order of the components of `coords`: `"ij"` for array order, or `"xy"` for the reverse.

    Returns:
        `(*P, D)`, in the order `(x, y[, z])` and in float32 or wider. With `align_corners`, an axis of length
        1 has no extent and gives 0.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.to_normalized(torch.tensor([0.0, 4.0]), (3, 5), align_corners=True).tolist()
        [1.0, -1.0]
    """
    check_tensor("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", tuple(coords.shape), size)
    corners, xy = options.check_align_corners(align_corners), options.check_indexing(indexing)
    components = widen(coords).unbind(-1)
    pairs = zip(components if xy else components[::-1], size[::-1], strict=True)
    return torch.stack([normalize(p, length, corners) for p, length in pairs], dim=-1)
