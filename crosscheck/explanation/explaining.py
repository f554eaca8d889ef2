"""`explain`: follows one point through the oracle. Every number comes from `ref_jax` itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from crosscheck import frameworks
from crosscheck.call import Call
from crosscheck.errors import UsageError
from crosscheck.explanation.result import Explanation
from crosscheck.operations import find_operation
from gridtruth import options, shapes

_MOST_PIXELS = 2**26  # of an image made from a size
_MOST_AXES = 4
_ROOMY = 64  # an axis on which no tap of a point in the middle is folded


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

    Args:
        image: `(*S)` or `(C, *S)`. Or give `size`, for an image that counts up from 1.
        grid: a normalized `(x, y[, z])` point, for `grid_sample`, whose `mode`, `padding_mode` (as `padding`)
            and `align_corners` then apply.
        coords: a point in pixels and in array order, for `sample`, with its `mode`, `padding` and `fill`.
    """
    if (grid is None) == (coords is None):
        raise UsageError("give the point either as grid, normalized and x first, or as coords, in pixels")
    if (fill if coords is None else align_corners) is not None:
        raise UsageError("align_corners goes with grid, and fill with coords")
    point = np.array(grid if coords is None else coords, np.float64).ravel()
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
            given = {
                "mode": mode or "bilinear",
                "padding_mode": padding or "zeros",
                "align_corners": bool(align_corners),
            }
            options.check_grid_sample_options(*given.values())
            rule = find_operation("grid_sample").convention(given)  # type: ignore[misc]
        else:
            given = {"mode": mode or "linear", "padding": padding or "zeros", "fill": fill or 0.0}
            rule = {
                "mode": given["mode"],
                "padding": options.check_rule(given["mode"], given["padding"], 1)[0],
            }
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from error

    found: dict[str, Any] = {}
    measure = partial(_measure, found.update, coords is None, given, rule["mode"], rule["padding"])
    parts = frameworks.load("jax").run(measure, Call({"image": pixels, "point": point}))
    return Explanation(
        "grid_sample" if coords is None else "sample",
        given,
        rule["mode"],
        rule["padding"],
        pixels,
        image is None,
        point,
        **dict(zip(sorted(found), parts, strict=True)),
    )


def _pixels(image: np.ndarray | None, size: Sequence[int] | None, ndim: int) -> np.ndarray:
    if (image is None) == (size is None):
        raise UsageError("give either an image or a size")
    if not 1 <= ndim <= _MOST_AXES:
        raise UsageError(f"the point must have 1 to {_MOST_AXES} components; got {ndim}")
    if image is None:
        size = shapes.check_size("size", size)
        if len(size) != ndim or np.prod(size) > _MOST_PIXELS:
            raise UsageError(
                f"size must have {ndim} lengths, like the point, and at most 2**26 pixels; got {size}"
            )
        return np.arange(1.0, np.prod(size) + 1).reshape(1, *size)
    pixels = np.asarray(image, np.float64)
    if pixels.ndim - ndim not in (0, 1) or not pixels.size:
        raise UsageError(
            f"image must be (*S) or (C, *S), with {ndim} spatial axes, like the point; got {pixels.shape}"
        )
    return pixels.reshape(-1, *pixels.shape[-ndim:])


def _measure(
    names: Callable, normalized: bool, given: dict[str, Any], mode: str, padding: str, image: Any, point: Any
) -> dict[str, Any]:
    """The arrays of an `Explanation`, whose keys go to `names`. This runs in JAX."""
    import jax
    import jax.numpy as jnp

    import ref_jax
    from ref_jax import conventions as dropins
    from ref_jax import splines

    size, ndim = image.shape[1:], len(point)
    lengths, fill = jnp.array(size, float), jnp.asarray(given.get("fill", 0.0), float)

    def sampled(point: Any) -> Any:
        if normalized:
            return ref_jax.grid_sample(image[None], point[(None,) * (ndim + 1)], **given).ravel()
        return ref_jax.sample(image, point, **given)

    # `grid_sample` folds, clamps and rounds the position itself, except under `bicubic`.
    pixel = folded = clamped = position = (
        ref_jax.to_pixels(point, size, given["align_corners"]) if normalized else point
    )
    if normalized and mode != "cubic":
        if padding in ("reflect", "mirror"):
            folded = dropins.reflect(pixel, *((0, lengths - 1) if padding == "mirror" else (-0.5, lengths)))
        clamped = folded if padding == "zeros" else dropins.clamp(folded, lengths)
        position = jnp.rint(clamped) if mode == "nearest" else clamped

    paddings = (padding,) * ndim
    margin = splines.margins(mode, paddings, True)[0]
    if mode in options.SPLINES:
        source = jax.vmap(lambda channel: splines.coefficients(channel, fill, mode, paddings))(image)
    else:
        source = image
    grown = source.shape[1:]
    indices, weights = ref_jax.taps(grown, position + margin, mode=mode, padding=padding)
    places = indices
    if padding != "extrapolate":
        whole = jnp.floor(position)
        places, weights = ref_jax.taps(
            (_ROOMY,) * ndim, position - whole + _ROOMY // 2, mode=mode, padding="wrap"
        )
        places = places + (whole - _ROOMY // 2).astype(int)
    on_fill = (padding == "zeros") & ((places + margin < 0) | (places + margin >= jnp.array(grown))).any(
        axis=1
    )
    found = {
        "pixel": pixel,
        "folded": folded,
        "clamped": clamped,
        "position": position,
        "places": places,
        "indices": indices - margin,
        "on_fill": on_fill,
        "weights": weights,
        "values": jnp.where(on_fill[:, None], fill, source[(slice(None), *indices.T)].T),
        "result": sampled(point),
        "derivative": jax.jacrev(sampled)(point),
    }
    names(dict.fromkeys(found))
    return found
