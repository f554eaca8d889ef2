"""The drawing functions. Positions measure as slices do: pixel `i` spans `[i, i + 1)`."""

from collections.abc import Sequence

from torch import Tensor

from gridtruth.drawing import check_segments, stroke_kind
from torch_impl._frontend.scene import Operand, draw


def rectangles(
    boxes: Tensor,
    size: Sequence[int],
    *,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Tensor:
    """Draws axis-parallel rectangles, each pixel by the exact share of it that is covered.

    Pixel `i` spans `[i, i + 1)`. The result is differentiable with respect to every array. Leading axes
    broadcast, and a shape with a NaN is left out.

    Args:
        boxes: `(..., K, 4)` floats or integers: `(top, left, bottom, right)` of `K` rectangles. The corners
            may come in either order.
        size: The picture's `(H, W)`, as integers.
        colors: `(..., K, 3)` floats, or `(..., K, 4)` with opacity; one tuple colours every shape. Later
            shapes are painted over earlier ones.
        canvas: What `colors` are painted on: `(..., 3, H, W)` floats, or what broadcasts to that. The default
            is black.
        softness: A number or `(..., K)`, at least 0. It widens each edge's ramp to `1 + softness` pixels.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        The picture `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`, from 0 to 1. It has the
        canvas's floating type, or else that of the shapes and colours.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> boxes = torch.tensor([[0.0, 0.5, 1.0, 2.0]])
        >>> torch_impl.draw.rectangles(boxes, (2, 3)).tolist()
        [[0.5, 1.0, 0.0], [0.0, 0.0, 0.0]]
        >>> torch_impl.draw.rectangles(boxes, (2, 3), colors=(1, 0, 0), canvas=1.0)[:, 0, 0].tolist()
        [1.0, 0.5, 0.5]
    """
    return draw("rectangles", {"boxes": boxes}, size, colors, canvas, softness, indexing)


def polygons(
    vertices: Tensor,
    size: Sequence[int],
    *,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Tensor:
    """Draws simple polygons, each pixel by the exact share of it that is covered.

    Pixel `i` spans `[i, i + 1)`. The result is differentiable with respect to every array. Leading axes
    broadcast, and a shape with a NaN is left out.

    Args:
        vertices: `(..., K, V, 2)` floats or integers: `K` polygons of either winding. To give one fewer than
            `V` vertices, repeat one.
        size: The picture's `(H, W)`, as integers.
        colors: `(..., K, 3)` floats, or `(..., K, 4)` with opacity; one tuple colours every shape. Later
            shapes are painted over earlier ones.
        canvas: What `colors` are painted on: `(..., 3, H, W)` floats, or what broadcasts to that. The default
            is black.
        softness: A number or `(..., K)`, at least 0. It widens each edge's ramp to `1 + softness` pixels.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        The picture `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`, from 0 to 1. It has the
        canvas's floating type, or else that of the shapes and colours.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> triangle = torch.tensor([[[0.0, 0.0], [0.0, 2.0], [2.0, 0.0]]])
        >>> torch_impl.draw.polygons(triangle, (2, 2)).tolist()
        [[1.0, 0.5], [0.5, 0.0]]
    """
    return draw("polygons", {"vertices": vertices}, size, colors, canvas, softness, indexing)


def ellipses(
    centers: Tensor,
    radii: Operand,
    size: Sequence[int],
    *,
    angles: Operand | None = None,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Tensor:
    """Draws filled ellipses, each pixel by its distance to the edge.

    Pixel `i` spans `[i, i + 1)`. The result is differentiable with respect to every array. Leading axes
    broadcast, and a shape with a NaN is left out.

    Args:
        centers: `(..., K, 2)` floats or integers: the centres of `K` ellipses.
        radii: `(..., K, 2)` floats or integers: the half axes before turning, in the order of `indexing`. For
            circles, a number or `(..., K, 1)`. Radii under 2 get too much ink.
        size: The picture's `(H, W)`, as integers.
        angles: A number or `(..., K)`, in radians, anticlockwise as the image is shown, under either
            `indexing`. The default is 0.
        colors: `(..., K, 3)` floats, or `(..., K, 4)` with opacity; one tuple colours every shape. Later
            shapes are painted over earlier ones.
        canvas: What `colors` are painted on: `(..., 3, H, W)` floats, or what broadcasts to that. The default
            is black.
        softness: A number or `(..., K)`, at least 0. It widens each edge's ramp to `1 + softness` pixels.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        The picture `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`, from 0 to 1. It has the
        canvas's floating type, or else that of the shapes and colours.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> disc = torch_impl.draw.ellipses(torch.tensor([[8.0, 8.0]]), 5.0, (16, 16))
        >>> round(float(disc.sum()))  # about 25 pi
        79
    """
    return draw(
        "ellipses",
        {"centers": centers, "radii": radii, "angles": 0.0 if angles is None else angles},
        size,
        colors,
        canvas,
        softness,
        indexing,
    )


def lines(
    points: Tensor,
    size: Sequence[int],
    *,
    width: Operand = 1.0,
    antialias: str = "ramp",
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Tensor:
    """Draws polylines with round ends and joints. A stroke that meets itself is still painted once.

    Pixel `i` spans `[i, i + 1)`. The result is differentiable with respect to every array. Leading axes
    broadcast, and a shape with a NaN is left out.

    Args:
        points: `(..., K, V, 2)` floats or integers: `K` polylines of `V` vertices each.
        size: The picture's `(H, W)`, as integers.
        width: The stroke's width in pixels: a number or `(..., K)`, at least 0.
        antialias: `"ramp"` shades a pixel by its distance alone. `"area"` takes the share of its square that
            the stroke covers, which costs more and keeps a thin stroke's ink at every angle.
        colors: `(..., K, 3)` floats, or `(..., K, 4)` with opacity; one tuple colours every shape. Later
            shapes are painted over earlier ones.
        canvas: What `colors` are painted on: `(..., 3, H, W)` floats, or what broadcasts to that. The default
            is black.
        softness: A number or `(..., K)`, at least 0. It widens each edge's ramp to `1 + softness` pixels.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        The picture `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`, from 0 to 1. It has the
        canvas's floating type, or else that of the shapes and colours.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> level = torch.tensor([[[1.5, 0.0], [1.5, 8.0]]])
        >>> torch_impl.draw.lines(level, (4, 8), width=2.0)[:, 4].tolist()
        [0.5, 1.0, 0.5, 0.0]
    """
    kind = stroke_kind(antialias)
    return draw(kind, {"points": points, "width": width}, size, colors, canvas, softness, indexing)


def beziers(
    controls: Tensor,
    size: Sequence[int],
    *,
    width: Operand = 1.0,
    segments: int = 16,
    antialias: str = "ramp",
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Tensor:
    """Draws quadratic or cubic Bézier curves, each as a polyline of `lines`.

    Pixel `i` spans `[i, i + 1)`. The result is differentiable with respect to every array. Leading axes
    broadcast, and a shape with a NaN is left out.

    Args:
        controls: `(..., K, 3, 2)` or `(..., K, 4, 2)` floats or integers: the control points of `K` curves.
        size: The picture's `(H, W)`, as integers.
        width: The stroke's width in pixels: a number or `(..., K)`, at least 0.
        segments: The number of chords that stand for each curve.
        antialias: `"ramp"` shades a pixel by its distance alone. `"area"` takes the share of its square that
            the stroke covers, which costs more and keeps a thin stroke's ink at every angle.
        colors: `(..., K, 3)` floats, or `(..., K, 4)` with opacity; one tuple colours every shape. Later
            shapes are painted over earlier ones.
        canvas: What `colors` are painted on: `(..., 3, H, W)` floats, or what broadcasts to that. The default
            is black.
        softness: A number or `(..., K)`, at least 0. It widens each edge's ramp to `1 + softness` pixels.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        The picture `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`, from 0 to 1. It has the
        canvas's floating type, or else that of the shapes and colours.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> arch = torch.tensor([[[4.5, 0.5], [-1.5, 4.5], [4.5, 8.5]]])
        >>> int(torch_impl.draw.beziers(arch, (6, 9))[:, 4].argmax())  # the row of its top
        1
    """
    return draw(
        stroke_kind(antialias),
        {"controls": controls, "width": width},
        size,
        colors,
        canvas,
        softness,
        indexing,
        segments=check_segments(segments),
    )
