"""The shapes, types and limits that the drawing functions accept."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from gridtruth import dtypes, limits
from gridtruth.indexing import broadcasts, check_count
from gridtruth.options import check_choice
from gridtruth.shapes import Shape, check_size

# Positions and lengths are cut to this many pixels either way, so that no square of one overflows.
FARTHEST = 2.0**30
# A length under this counts as 0, where it would be divided by or have its root taken.
SHORTEST = 1e-9
# An ellipse is never thinner than this radius.
LEAST_RADIUS = 1e-3
# How far outside an ellipse its bounding box is taken to lie, so that the two cross rather than touch.
BOX_SLACK = 1 / 16
# By how much rounding may take a polygon's coverage out of [0, 1] without changing its derivative.
AREA_SLACK = 1e-4

# Under `antialias="area"`, a segment shorter than this gradually loses its direction, to bound the gradient.
LEAST_RUN = 1 / 64
# Of segments that cover a pixel equally, the nearest counts: a distance of one side costs this much coverage.
NEARER_WINS = 1e-4

# `match_loss` spreads this much ink evenly over each plane, so that an empty one has a distribution too.
SPREAD_INK = 1.0
# It rounds off the absolute difference of two distributions below this, so that rounding picks no sign.
SMOOTH_BELOW = 1e-3
# The weight of its pixel term. A larger one holds a shape on the first thing that it overlaps.
PIXEL_WEIGHT = 0.25


class Part(NamedTuple):
    """An argument with one entry per shape."""

    axes: int  # how many trailing axes one shape's entry has
    form: str
    lengths: tuple[int, ...] = ()  # that the last axis may have
    points: tuple[int, float] = (0, 0)  # the least and the most that a shape may have
    shared: bool = True  # whether numbers, or one entry without a K axis, may stand for all shapes


PARTS = {
    "boxes": Part(1, "(..., K, 4)", (4,), shared=False),
    "vertices": Part(2, "(..., K, V, 2), with V >= 3", (2,), (3, float("inf")), shared=False),
    "points": Part(2, "(..., K, V, 2), with V >= 2", (2,), (2, float("inf")), shared=False),
    "controls": Part(2, "(..., K, 3, 2) or (..., K, 4, 2)", (2,), (3, 4), shared=False),
    "centers": Part(1, "(..., K, 2)", (2,), shared=False),
    "radii": Part(1, "(..., K, 2), or (..., K, 1) for circles", (1, 2)),
    "colors": Part(1, "(..., K, 3), or (..., K, 4) with opacity", (3, 4)),
    "angles": Part(0, "(..., K)"),
    "width": Part(0, "(..., K)"),
    "softness": Part(0, "(..., K)"),
}


class Scene(NamedTuple):
    batch: Shape
    shapes: int  # per canvas
    size: Shape


_STROKE_KINDS = {"ramp": "strokes", "area": "area_strokes"}
ANTIALIASES = tuple(_STROKE_KINDS)


def stroke_kind(antialias: Any) -> str:
    return _STROKE_KINDS[check_choice("antialias", antialias, ANTIALIASES, {"exact": "'area'"})]


def check_segments(segments: Any) -> int:
    count = check_count("segments", segments)
    if count > limits.SEGMENTS:
        raise limits.refusal("segments", limits.SEGMENTS, "chords for one curve", count)
    return count


def may_be_numbers(name: str) -> bool:
    return name == "canvas" or PARTS[name].shared


def check_number(name: str, value: Any) -> None:
    """Only a Python number can be checked: an array may be traced, and what is negative in it counts as 0."""
    if name in ("width", "softness") and isinstance(value, Real) and not float(value) >= 0:
        raise ValueError(f"{name} must be at least 0; got {value!r}")


def _leading_axes(name: str, shape: Shape) -> Shape:
    part = PARTS[name]
    if name == "radii" and shape == ():
        return ()
    fits = len(shape) >= part.axes and (part.axes == 0 or any(shape[-1] == n for n in part.lengths))
    if not fits or (part.axes == 2 and not part.points[0] <= shape[-2] <= part.points[1]):
        raise ValueError(f"{name} must have shape {part.form}; got {shape}")
    if len(shape) == part.axes and not part.shared:
        raise ValueError(f"{name} must have shape {part.form}; got {shape}. For one shape, pass {name}[None]")
    return shape[: len(shape) - part.axes]


def broadcast_leading(name: str, shape: Shape, own: Shape, others: Shape, what: str) -> Shape:
    first, second = ((1,) * (max(len(own), len(others)) - len(axes)) + axes for axes in (own, others))
    both = tuple([m if n == 1 else n for n, m in zip(first, second, strict=True)])
    if not broadcasts(others, both):
        raise ValueError(f"{name} must have leading axes that broadcast with {what}, {others}; got {shape}")
    return both


def scene_layout(arguments: Mapping[str, Shape], size: Any) -> Scene:
    """`arguments` holds the shape of each one given, the geometry first."""
    size = check_size("size", size)
    if len(size) != 2:
        raise ValueError(f"size must be (H, W); got {size}")
    leading: Shape = ()
    for name, shape in arguments.items():
        if name != "canvas":
            leading = broadcast_leading(
                name, shape, _leading_axes(name, shape), leading, "the shapes' (..., K)"
            )
    batch = leading[:-1]
    if "canvas" in arguments:
        canvas = arguments["canvas"]
        if "colors" not in arguments:
            raise ValueError(
                "canvas needs colors to paint with; got None. Without both, coverage is returned"
            )
        if len(canvas) == 1 or not broadcasts(canvas[-3:], (3, *size)):
            raise ValueError(
                f"canvas must have shape (..., 3, {size[0]}, {size[1]}) or broadcast to it, "
                f"as one colour of shape (3, 1, 1) does; got {canvas}"
            )
        batch = broadcast_leading("canvas", canvas, canvas[:-3], batch, "the shapes' batch")
    limits.check_elements("size", size, (*batch, 3, *size) if "colors" in arguments else (*batch, *size))
    return Scene(batch, leading[-1], size)


def scene_dtypes(arrays: Mapping[str, str]) -> tuple[str, str]:
    """The types to compute in and to return, from those of the arguments that are arrays."""
    compute = dtypes.compute_dtype(*arrays.values())
    if arrays.get("canvas") in dtypes.FLOATS:
        return compute, arrays["canvas"]
    floats = [dtype for name, dtype in arrays.items() if dtype in dtypes.FLOATS and name not in _SCALARS]
    return compute, floats[0] if floats and all(dtype == floats[0] for dtype in floats) else compute


# `jit` turns a number into an array, which must not change the result's type.
_SCALARS = ("width", "softness", "angles")


def check_planes(image: Shape, target: Shape) -> None:
    if len(image) < 2 or image[-1] == 0 or image[-2] == 0:
        raise ValueError(f"image must have shape (..., H, W), with at least one pixel; got {image}")
    if target[-2:] != image[-2:]:
        raise ValueError(f"target must have shape (..., {image[-2]}, {image[-1]}), like image; got {target}")
    broadcast_leading("target", target, target[:-2], image[:-2], "the image's")
