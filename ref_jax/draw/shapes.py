"""The drawing functions. Positions measure as slices do: pixel `i` spans `[i, i + 1)`."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

from gridtruth.drawing import stroke_kind
from gridtruth.indexing import check_count
from ref_jax.draw.scene import Operand, draw


def rectangles(
    boxes: ArrayLike,
    size: Sequence[int],
    *,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Array:
    """Draws axis-parallel rectangles, each pixel by the exact share of it that is covered.

    Args:
        boxes: `(..., K, 4)`, as `(top, left, bottom, right)`; the corners may come in either order.
        size: `(H, W)`.
        colors: `(..., K, 3)`, or `(..., K, 4)` with opacity. Later shapes are painted over earlier ones.
        canvas: what `colors` are painted on, `(..., 3, H, W)`; black by default.
        softness: widens the square over which a pixel is averaged to a side of `1 + softness`.
        indexing: `"xy"` if each position holds the column first.

    Returns:
        `(..., 3, H, W)`, or without `colors` the coverage `(..., H, W)`. A shape with a NaN is left out.
    """
    return draw(
        "rectangles",
        {"boxes": boxes},
        size,
        colors=colors,
        canvas=canvas,
        softness=softness,
        indexing=indexing,
    )


def polygons(
    vertices: ArrayLike,
    size: Sequence[int],
    *,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Array:
    """Draws simple polygons `(..., K, V, 2)` of either winding, by exact area.

    To give one fewer than `V` vertices, repeat one. The rest is as in `rectangles`.
    """
    return draw(
        "polygons",
        {"vertices": vertices},
        size,
        colors=colors,
        canvas=canvas,
        softness=softness,
        indexing=indexing,
    )


def ellipses(
    centers: ArrayLike,
    radii: Operand,
    size: Sequence[int],
    *,
    angles: Operand | None = None,
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Array:
    """Draws filled ellipses. The rest is as in `rectangles`.

    Args:
        centers, radii: `(..., K, 2)` each.
        angles: `(..., K)`, in radians, anticlockwise as the image is shown, under either `indexing`.
    """
    return draw(
        "ellipses",
        {"centers": centers, "radii": radii, "angles": 0.0 if angles is None else angles},
        size,
        colors=colors,
        canvas=canvas,
        softness=softness,
        indexing=indexing,
    )


def lines(
    points: ArrayLike,
    size: Sequence[int],
    *,
    width: Operand = 1.0,
    antialias: str = "ramp",
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Array:
    """Draws polylines `(..., K, V, 2)` with round ends and joints. The rest is as in `rectangles`.

    A stroke that meets itself is still painted once.

    Args:
        width: a number or `(..., K)`.
        antialias: `"ramp"` shades a pixel by its distance alone. `"area"` takes the share of its square that
            the stroke covers, which costs more and keeps a thin stroke's ink at every angle.
    """
    kind = stroke_kind(antialias)
    return draw(
        kind,
        {"points": points, "width": width},
        size,
        colors=colors,
        canvas=canvas,
        softness=softness,
        indexing=indexing,
    )


def beziers(
    controls: ArrayLike,
    size: Sequence[int],
    *,
    width: Operand = 1.0,
    segments: int = 16,
    antialias: str = "ramp",
    colors: Operand | None = None,
    canvas: Operand | None = None,
    softness: Operand = 0.0,
    indexing: str = "ij",
) -> Array:
    """Draws quadratic or cubic Bézier curves `(..., K, 3 or 4, 2)`, each as `lines` of `segments` chords."""
    return draw(
        stroke_kind(antialias),
        {"controls": controls, "width": width},
        size,
        colors=colors,
        canvas=canvas,
        softness=softness,
        indexing=indexing,
        segments=check_count("segments", segments),
    )
