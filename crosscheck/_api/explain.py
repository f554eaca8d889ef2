"""`explain`: one sample, worked by hand."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosscheck._core.errors import UsageError
from crosscheck._triage.explanation.result import Explanation, Sample
from crosscheck._triage.explanation.working import work
from gridtruth import dtypes, options, shapes

_MOST_PIXELS = 2**26  # of an image made from a size
_MOST_AXES = 4


def explain(
    image: np.ndarray | None = None,
    *,
    size: Sequence[int] | None = None,
    grid: Sequence[float] | None = None,
    coords: Sequence[float] | None = None,
    mode: str | None = None,
    padding: str | None = None,
    align_corners: bool | None = None,
    fill: float | None = None,
) -> Explanation:
    """Works one sample by hand. Print the result to read it.

    It computes as the function would: in float64 if the image or the point is float64, and else in float32.
    Python numbers take the image's floating type, or float64 if it has none.

    Args:
        image: a NumPy array, `(*S)` or `(C, *S)`.
        size: in place of `image`, the spatial shape of one whose pixels count up from 1.
        grid: a normalized `(x, y[, z])` point, to explain `grid_sample`.
        coords: in place of `grid`, a point in pixels and in array order, to explain `sample`.
        mode: that function's `mode`; by default, linear.
        padding: its `padding` or `padding_mode`; by default, `"zeros"`.
        align_corners: with `grid`, as in `grid_sample`.
        fill: with `coords`, the number that lies outside under `"zeros"`.

    Returns:
        An `Explanation`, which holds each step's numbers as arrays. Its `plot(path)` draws them. If
        float32 and float64 fall on different sides of a tie or a kink, its `other` is in the other type.

    Example:
        >>> import crosscheck
        >>> worked = crosscheck.explain(size=(2, 2), coords=(0.5, 0.25))
        >>> worked.weights.tolist(), worked.result.tolist()
        ([0.375, 0.125, 0.375, 0.125], [2.25])
    """
    if (grid is None) == (coords is None):
        raise UsageError("give the point either as grid, normalized and x first, or as coords, in pixels")
    if (fill if coords is None else align_corners) is not None:
        raise UsageError("align_corners goes with grid, and fill with coords")
    numbers = grid if coords is None else coords
    point = np.asarray(numbers).astype(np.float64).ravel()
    if not np.isfinite(point).all() or np.abs(point).max(initial=0) > 1e12:
        raise UsageError(
            f"the point must be finite, and at most 1e12 from 0, to have neighbours; got {point.tolist()}"
        )
    if coords is None and len(point) not in (2, 3):
        raise UsageError(
            f"grid must have 2 or 3 components; got {len(point)}. For other numbers, give coords"
        )
    try:
        pixels = _pixels(image, size, len(point))
        if coords is None:
            given: dict[str, Any] = {
                "mode": mode or "bilinear",
                "padding_mode": padding or "zeros",
                "align_corners": bool(align_corners),
            }
            options.check_grid_sample_options(*given.values())
            rule = {
                "mode": options.GRID_SAMPLE_KERNELS[given["mode"]],
                "padding": options.grid_sample_padding(given["padding_mode"], given["align_corners"]),
            }
        else:
            given = {"mode": mode or "linear", "padding": padding or "zeros", "fill": fill or 0.0}
            rule = {
                "mode": given["mode"],
                "padding": options.check_rule(given["mode"], given["padding"], 1)[0],
            }
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from error

    floats = [name for name in (pixels.dtype.name, _type_of(numbers)) if name in dtypes.FLOATS]
    return work(
        Sample(
            function="grid_sample" if coords is None else "sample",
            options=given,
            mode=rule["mode"],
            padding=rule["padding"],
            image=pixels,
            counts_up=image is None,
            point=point,
        ),
        dtypes.compute_dtype(*floats or ["float64"]),
    )


def _type_of(numbers: Any) -> str | None:
    """None for Python's own numbers, which have no width."""
    parts = numbers if isinstance(numbers, Sequence) else [numbers]
    return np.asarray(numbers).dtype.name if any(hasattr(part, "dtype") for part in parts) else None


def _pixels(image: np.ndarray | None, size: Sequence[int] | None, ndim: int) -> np.ndarray:
    if (image is None) == (size is None):
        raise UsageError("give either an image or a size")
    if not 1 <= ndim <= _MOST_AXES:
        raise UsageError(f"the point must have 1 to {_MOST_AXES} components; got {ndim}")
    if image is None:
        size = shapes.check_size("size", size)
        if len(size) != ndim or math.prod(size) > _MOST_PIXELS:
            raise UsageError(
                f"size must have {ndim} lengths, like the point, and at most 2**26 pixels; got {size}"
            )
        return np.arange(1, math.prod(size) + 1, dtype=np.int32).reshape(1, *size)
    pixels = np.asarray(image)
    if pixels.dtype.kind == "c":
        raise UsageError("image must be real; explain its real and imaginary parts, which are sampled alike")
    if pixels.dtype.name not in dtypes.PIXELS:
        pixels = pixels.astype(np.float64)
    pixels = (
        pixels.astype(pixels.dtype.newbyteorder("="), copy=False) if not pixels.dtype.isnative else pixels
    )
    if pixels.ndim - ndim not in (0, 1) or not pixels.size:
        raise UsageError(
            f"image must be (*S) or (C, *S), with {ndim} spatial axes, like the point; got {pixels.shape}"
        )
    return pixels.reshape(-1, *pixels.shape[-ndim:])
