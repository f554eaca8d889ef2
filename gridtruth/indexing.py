"""The shapes, types and options that `crop`, `paste`, `assign`, `transform` and the two warps accept."""

from collections.abc import Callable
from math import prod
from numbers import Integral, Real
from typing import Any, Literal, get_args

from gridtruth import dtypes, limits
from gridtruth.options import check_choice
from gridtruth.shapes import Layout, Shape, check_size, split_image

Reduce = Literal["sum", "mean", "softmax"]
REDUCTIONS: tuple[str, ...] = get_args(Reduce)

# From this total weight on, `assign` replaces a pixel. Inside a patch the total is 1 only up to rounding.
FULL_WEIGHT = 1 - 1e-4

# A weight up to this counts as 0 in `forward_warp`: the derivative of a division by it would overflow.
NEGLIGIBLE_WEIGHT = {"float32": 1e-18, "float64": 1e-150}

# A pixel about to land may outrank all that have landed. Its lead is cut here, to keep `exp` finite.
LARGEST_LEAD = 30.0

_REDUCE_HINTS = {
    "add": "'sum'",
    "summation": "'sum'",
    "avg": "'mean'",
    "average": "'mean'",
    "soft": "'softmax'",
}


def blend_dtypes(image: str, *others: str) -> tuple[str, str]:
    """The types to compute in and to return, where an image is blended with or moved by other arrays."""
    compute = dtypes.compute_dtype(image, *others)
    return compute, dtypes.result_dtype(image, compute, exact=False)


def is_numbers(value: Any) -> bool:
    """Tells whether this is a Python number or nested sequences of them, which may stand for an array."""
    if isinstance(value, (tuple, list)):
        return all(is_numbers(item) for item in value)
    return isinstance(value, Real)


def operand_shape(name: str, value: Any, is_array: Callable[[Any], bool], framework: str) -> Shape:
    """Checks that this is an array, a number or nested sequences of them, and returns the shape they make."""
    if is_array(value):
        return tuple(value.shape)
    if isinstance(value, Real):
        return ()
    if isinstance(value, complex) and name in dtypes.PIXEL_ARGUMENTS:
        dtypes.reject_complex(name, value)
    if not isinstance(value, (tuple, list)):
        raise TypeError(
            f"{name} must be an array of {framework}, or plain numbers; got {dtypes.type_name(value)}"
        )
    items = [operand_shape(name, item, is_array, framework) for item in value]
    if any(shape != items[0] for shape in items):
        raise ValueError(f"{name} must hold items of one shape; got shapes {tuple(items)}")
    return (len(items), *items[0]) if items else (0,)


def check_count(name: str, count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise TypeError(f"{name} must be an integer of at least 1; got {count!r}")
    if int(count) < 1:
        raise ValueError(f"{name} must be an integer of at least 1; got {count!r}")
    return int(count)


def broadcasts(shape: Shape, target: Shape) -> bool:
    if len(shape) > len(target):
        return False
    return all(n == 1 or n == m for n, m in zip(shape, target[len(target) - len(shape) :], strict=True))


def image_layout(name: str, image: Shape, ndim: int, channels_last: bool) -> Layout:
    """The layout of an image whose points are its own pixels."""
    batch, channels, size = split_image(image, ndim, channels_last, name)
    return Layout(
        len(image) - ndim,
        batch,
        channels,
        size,
        points=size,
        batched_coords=False,
        channels_last=channels_last,
    )


def _unequal_counts(width: int) -> str:
    return (
        "If the first column names each box's image, as in torchvision, crop one image at a time: "
        "crop(image[i], boxes[boxes[:, 0] == i, 1:], size). Or pad unequal counts of boxes to the same K, "
        f"and pass (N, K, {width}). For corners in the order (x, y), pass indexing='xy'"
    )


def crop_layout(image: Shape, boxes: Shape, size: Any, channels_last: bool) -> tuple[Layout, Shape]:
    """The image's layout, and `size` as a tuple."""
    size = check_size("size", size)
    width = 2 * len(size)
    if len(boxes) == 0 or boxes[-1] != width:
        indexed = len(boxes) == 2 and boxes[-1] == width + 1
        raise ValueError(
            f"boxes must have shape (..., {width}) for size {size}: the low corner, then the high one; "
            f"got {boxes}. {_unequal_counts(width) if indexed else 'size holds the spatial axes alone'}"
        )
    layout = image_layout("image", image, len(size), channels_last)
    if layout.leading < 2 and len(boxes) > 2:
        raise ValueError(f"boxes must have shape ({width},) or (K, {width}) for image {image}; got {boxes}")
    if layout.leading == 2 and (len(boxes) != 3 or not broadcasts(boxes[:1], (layout.batch,))):
        raise ValueError(
            f"boxes must have shape ({layout.batch}, K, {width}) for the batch of images {image}; "
            f"got {boxes}. For one box per image pass boxes[:, None]; to share boxes, boxes[None]"
        )
    return layout, size


def check_samples(samples: Any, layout: Layout, boxes: Shape, size: Shape) -> Shape:
    """Returns the count of each axis, given what `crop_layout` has checked."""
    is_vector = type(samples) is not int and hasattr(samples, "tolist") and samples.ndim == 1
    given = samples.tolist() if is_vector else samples
    if not isinstance(given, (tuple, list)):
        counts = (check_count("samples", given),) * len(size)
    elif len(given) == len(size):
        counts = tuple([check_count("samples", count) for count in given])
    else:
        raise ValueError(
            f"samples must be one count, or one for each of the {len(size)} spatial axes; got {given!r}"
        )
    if max(counts) > limits.SAMPLES:
        raise limits.refusal("samples", limits.SAMPLES, "points along one axis of a cell", given)
    if prod(counts) > limits.SAMPLES_IN_CELL:
        got = " by ".join(map(str, counts))
        raise limits.refusal("samples", limits.SAMPLES_IN_CELL, "points in one cell", got)
    crops = (layout.batch, *boxes[-2:-1], layout.channels, *size)
    limits.check_elements("size", size, crops)
    limits.check_elements("samples", given, (*crops, *counts))
    return counts


def paste_layouts(canvas: Shape, patch: Shape, position: Shape, channels_last: bool) -> tuple[Layout, Layout]:
    """The layouts of the canvas and of the patch."""
    if len(position) not in (1, 2) or position[-1] == 0:
        raise ValueError(f"position must have shape (D,) or (N, D), with D >= 1 components; got {position}")
    ndim = position[-1]
    onto = image_layout("canvas", canvas, ndim, channels_last)
    if len(position) == 2 and not (onto.leading == 2 and broadcasts(position[:1], (onto.batch,))):
        accepted = f"({ndim},) or ({onto.batch}, {ndim})" if onto.leading == 2 else f"({ndim},)"
        raise ValueError(
            f"position must have shape {accepted} for canvas {canvas}; got {position}. "
            "Several positions need as many canvases"
        )
    piece = image_layout("patch", patch, ndim, channels_last)
    fits = broadcasts((piece.batch, piece.channels), (onto.batch, onto.channels))
    if piece.leading > onto.leading or not fits:
        raise ValueError(
            f"patch must have the batch and channels of canvas {canvas}, or be shared by them; got {patch}"
        )
    return onto, piece


def check_map_shape(name: str, shape: Shape, owner: str, size: Shape, layout: Layout) -> None:
    """One number per pixel of `size`, shared by the batch or not."""
    batched = (layout.batch, *size)
    if shape == size or (layout.leading == 2 and (shape == batched or shape == (1, *size))):
        return
    accepted = f"{size} or {batched}" if layout.leading == 2 else f"{size}"
    raise ValueError(f"{name} must have the {owner}'s spatial shape, {accepted}; got {shape}")


def check_values_shape(values: Shape, layout: Layout) -> None:
    if not broadcasts(values, layout.result_shape):
        raise ValueError(
            f"values must have shape {layout.result_shape}, that of sampling the canvas at coords, "
            f"or broadcast to it; got {values}"
        )


def _fitting_layout(image: Shape, flow: Shape, channels_last: bool) -> Layout | None:
    ndim = flow[-1] if flow else 0
    if ndim < 1 or not 0 <= len(image) - ndim <= 2 or not 1 <= len(flow) - ndim <= 2:
        return None
    layout = image_layout("image", image, ndim, channels_last)
    batched = len(flow) == ndim + 2
    if batched and not (layout.leading == 2 and broadcasts(flow[:1], (layout.batch,))):
        return None
    return layout._replace(batched_coords=batched) if flow[-ndim - 1 : -1] == layout.size else None


def flow_layout(image: Shape, flow: Shape, channels_last: bool) -> Layout:
    layout = _fitting_layout(image, flow, channels_last)
    if layout is not None:
        return layout
    message = (
        f"flow must have shape (*S, D), or (N, *S, D) for a batch, where S is the D spatial axes of "
        f"image {image}; got {flow}"
    )
    for axis in reversed(range(min(len(flow) - 1, 2))):
        if _fitting_layout(image, (*flow[:axis], *flow[axis + 1 :], flow[axis]), channels_last):
            raise ValueError(f"{message}. Its components come first: pass moveaxis(flow, {axis}, -1)")
    if 0 not in image and _fitting_layout(image, flow, not channels_last):
        raise ValueError(f"{message}. The image would fit with channels_last={not channels_last}")
    raise ValueError(message)


def transform_layout(image: Shape, matrix: Shape, size: Any, channels_last: bool) -> Layout:
    """The image's layout, with the result's pixels as its points."""
    if len(matrix) not in (2, 3) or matrix[-1] < 2 or not 0 <= matrix[-1] - matrix[-2] <= 1:
        raise ValueError(
            "matrix must have shape (D, D + 1) or (D + 1, D + 1), for D >= 1 spatial axes, "
            f"with or without a batch axis in front; got {matrix}"
        )
    ndim = int(matrix[-1]) - 1
    meaning = f"matrix {matrix} maps {ndim} spatial axes, as its last column is the shift"
    if not 0 <= len(image) - ndim <= 2:
        forms = "(*S), (*S, C) or (N, *S, C)" if channels_last else "(*S), (C, *S) or (N, C, *S)"
        raise ValueError(f"image must have shape {forms}, where {meaning}; got {image}")
    layout = image_layout("image", image, ndim, channels_last)
    batched = len(matrix) == 3
    if batched and layout.leading < 2:
        raise ValueError(
            f"matrix must have shape {matrix[1:]} for image {image}, which has no batch axis; got {matrix}. "
            "Several matrices need as many images"
        )
    if batched and not broadcasts(matrix[:1], (layout.batch,)):
        raise ValueError(f"matrix must start with the batch size of image {image}, or with 1; got {matrix}")
    points = layout.size if size is None else check_size("size", size)
    if len(points) != ndim:
        raise ValueError(f"size must hold the result's spatial axes alone, and {meaning}; got {points}")
    layout = layout._replace(points=points, batched_coords=batched)
    if size is not None:
        limits.check_elements("size", points, layout.result_shape)
    return layout


def check_reduce(reduce: Any, has_importance: bool) -> None:
    check_choice("reduce", reduce, REDUCTIONS, _REDUCE_HINTS)
    if reduce == "softmax" and not has_importance:
        raise ValueError("reduce 'softmax' needs importance, one number per pixel; got None")
    if reduce != "softmax" and has_importance:
        raise ValueError(f"importance needs reduce 'softmax'; got reduce {reduce!r}")
