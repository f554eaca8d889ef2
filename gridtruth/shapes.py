"""Which axes are batch, channels, space and points, and which shapes are refused."""

import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from gridtruth import limits

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """One call seen as an image `(N, C, *S)` and coords `(N or 1, *P, D)`."""

    leading: int  # how many of the image's axes are not space: 0, 1 (C) or 2 (N and C)
    batch: int
    channels: int
    size: Shape
    points: Shape
    batched_coords: bool
    channels_last: bool

    @property
    def result_shape(self) -> Shape:
        batch = (self.batch,) if self.leading == 2 else ()
        channels = (self.channels,) if self.leading else ()
        return (*batch, *self.points, *channels) if self.channels_last else (*batch, *channels, *self.points)


def count_axes(coords: Sequence[int], name: str = "coords") -> int:
    if len(coords) == 0 or coords[-1] == 0:
        raise ValueError(f"{name} must have shape (..., D), with D >= 1 components; got {tuple(coords)}")
    return int(coords[-1])


def split_image(image: Shape, ndim: int, channels_last: bool, name: str = "image") -> tuple[int, int, Shape]:
    """The batch, channels and spatial size of an image with `ndim` spatial axes."""
    leading = len(image) - ndim
    if not 0 <= leading <= 2:
        forms = "(*S), (*S, C) or (N, *S, C)" if channels_last else "(*S), (C, *S) or (N, C, *S)"
        raise ValueError(
            f"{name} must have shape {forms} with {ndim} spatial axes, one per component of a position; "
            f"got {image}"
        )
    if leading == 0:
        channels, size = 1, image
    elif channels_last:
        channels, size = image[-1], image[leading - 1 : -1]
    else:
        channels, size = image[leading - 1], image[leading:]
    for length in size:
        if length == 0:
            raise ValueError(f"{name} must have at least one pixel on each spatial axis; got {image}")
    return (image[0] if leading == 2 else 1), channels, size


def sample_layout(image: Shape, coords: Shape, channels_last: bool, name: str = "image") -> Layout:
    ndim = count_axes(coords)
    if ndim > len(image):
        raise ValueError(
            f"coords must have shape (..., D), with one component per spatial axis of {name} {image}; "
            f"got {coords}. If the components come first, move that axis to the end; "
            "for positions along one axis, pass coords[..., None]"
        )
    batch, channels, size = split_image(image, ndim, channels_last, name)
    leading = len(image) - ndim
    batched = leading == 2 and len(coords) >= 3
    if batched and coords[0] != 1 and coords[0] != batch:
        raise ValueError(
            f"coords must start with the batch size of {name} {image}, or with 1; got {coords}. "
            "To share one grid over the batch, pass coords[None]"
        )
    return Layout(leading, batch, channels, size, coords[batched:-1], batched, channels_last)


def splat_layout(values: Shape, coords: Shape, shape: Any, channels_last: bool) -> Layout:
    shape = check_size("shape", shape, least=0)
    layout = sample_layout(shape, coords, channels_last, "shape")
    if values != layout.result_shape:
        raise ValueError(
            f"values must have shape {layout.result_shape}, that of sampling an image of shape {shape} at "
            f"coords {coords}; got {values}. shape is the whole image's, batch and channels included"
        )
    return layout


def filter_layout(image: Shape, ndim: Any, channels_last: bool) -> Layout:
    """The layout of `spline_filter`, whose points are the image's pixels."""
    if isinstance(ndim, bool) or not isinstance(ndim, Integral):
        raise TypeError(f"ndim must be an integer, the number of spatial axes; got {ndim!r}")
    if int(ndim) < 1:
        raise ValueError(f"ndim must be at least 1; got {ndim!r}")
    batch, channels, size = split_image(image, int(ndim), channels_last)
    return Layout(
        len(image) - int(ndim),
        batch,
        channels,
        size,
        points=size,
        batched_coords=False,
        channels_last=channels_last,
    )


def grid_sample_layout(image: Shape, grid: Shape, channels_last: bool) -> Layout:
    ndim = len(image) - 2
    if ndim not in (2, 3):
        forms = "(N, H, W, C) or (N, D, H, W, C)" if channels_last else "(N, C, H, W) or (N, C, D, H, W)"
        raise ValueError(f"input must have shape {forms}; got {image}. For other shapes, use sample")
    if len(grid) != len(image) or grid[-1] != ndim:
        form = "(N, H, W, 2)" if ndim == 2 else "(N, D, H, W, 3)"
        raise ValueError(f"grid must have shape {form} for input {image}; got {grid}")
    batch, channels, size = split_image(image, ndim, channels_last, "input")
    if batch == 1:
        batch = grid[0]
    elif grid[0] != 1 and grid[0] != batch:
        raise ValueError(f"grid must start with the batch size of input {image}, or with 1; got {grid}")
    return Layout(
        2, batch, channels, size, points=grid[1:-1], batched_coords=True, channels_last=channels_last
    )


def map_coordinates_layout(image: Shape, coordinates: Shape) -> Layout:
    if len(image) == 0 or len(coordinates) == 0 or coordinates[0] != len(image):
        raise ValueError(
            f"coordinates must have shape (D, ...), one row per axis of input {image}; got {coordinates}"
        )
    batch, channels, size = split_image(image, len(image), channels_last=False, name="input")
    return Layout(0, batch, channels, size, points=coordinates[1:], batched_coords=False, channels_last=False)


def check_rows(shapes: Sequence[Shape]) -> None:
    """`coordinates` given as one array per axis, which broadcast against each other."""
    points: list[int] = []
    fits = len(shapes) > 0
    for axis in range(1, max([0, *map(len, shapes)]) + 1):
        # The framework compares symbolic lengths itself.
        lengths = [s[-axis] for s in shapes if len(s) >= axis and type(s[-axis]) is int and s[-axis] != 1]
        fits = fits and all(length == lengths[0] for length in lengths)
        points.insert(0, lengths[0] if lengths else 1)
    if not fits:
        raise ValueError(
            f"coordinates must be one array per axis, with shapes that broadcast; got {list(shapes)}"
        )
    limits.check_elements("coordinates", list(shapes), (len(shapes), *points))


def affine_grid_size(theta: Shape, size: Any, channels_last: bool) -> Shape:
    """The spatial part of `size`."""
    size = check_size("size", size, least=0, allocated=False)
    ndim = len(size) - 2
    if ndim not in (2, 3):
        forms = "(N, H, W, C) or (N, D, H, W, C)" if channels_last else "(N, C, H, W) or (N, C, D, H, W)"
        raise ValueError(f"size must be {forms}; got {size}")
    if theta != (size[0], ndim, ndim + 1):
        raise ValueError(f"theta must have shape {(size[0], ndim, ndim + 1)} for size {size}; got {theta}")
    spatial = split_image(size, ndim, channels_last, "size")[2]
    limits.check_elements("size", size, (*spatial, ndim))  # An empty batch still has its base grid.
    limits.check_elements("size", size, (size[0], *spatial, ndim))
    return spatial


def check_size(name: str, size: Any, least: int = 1, allocated: bool = True) -> Shape:
    """A non-empty sequence of axis lengths, as a tuple. Symbolic lengths stay symbolic."""
    lengths = size.tolist() if hasattr(size, "tolist") else size
    if isinstance(lengths, (tuple, list)):
        lengths = tuple([n if _is_length(n) or not hasattr(n, "tolist") else n.tolist() for n in lengths])
    if not isinstance(lengths, tuple) or not all(_is_length(length) for length in lengths):
        raise TypeError(f"{name} must be a tuple of integers; got {size!r}")
    if len(lengths) == 0 or any(length < least for length in lengths):
        raise ValueError(f"{name} must hold one or more lengths of at least {least}; got {lengths}")
    if allocated:
        limits.check_elements(name, lengths, lengths)
    return lengths


def _is_length(value: Any) -> bool:
    symbolic = type(value).__name__ in ("SymInt", "_DimExpr", "RuntimeLength")
    return symbolic or (isinstance(value, int) and not isinstance(value, bool)) or _is_traced_length(value)


def _is_traced_length(value: Any) -> bool:
    """`torch.jit.trace` follows a length as a tensor, and would freeze it if it became a number."""
    if type(value).__module__ != "torch" or type(value).__name__ != "Tensor":
        return False
    torch = sys.modules["torch"]
    return torch.jit.is_tracing() and value.ndim == 0 and value.dtype == torch.int64


def check_positions(name: str, positions: Shape, size: Any) -> Shape:
    """Positions in an image of spatial shape `size`, which is returned as a tuple."""
    size = check_size("size", size, allocated=False)
    if count_axes(positions, name) != len(size):
        raise ValueError(
            f"{name} must have shape (..., {len(size)}) for size {size}; got {positions}. "
            "size holds the spatial axes alone"
        )
    return size


def check_fill_shape(name: str, fill: Shape, layout: Layout) -> None:
    if fill != () and fill != (1,) and fill != (layout.channels,):
        raise ValueError(
            f"{name} must be a number or one value per channel, of shape ({layout.channels},); got {fill}"
        )


def check_mask_shape(mask: Shape, layout: Layout) -> None:
    batched = (layout.batch, *layout.size)
    if mask == layout.size or (layout.leading == 2 and (mask == batched or mask == (1, *layout.size))):
        return
    accepted = f"{layout.size} or {batched}" if layout.leading == 2 else f"{layout.size}"
    raise ValueError(f"mask must have the image's spatial shape, {accepted}; got {mask}")
