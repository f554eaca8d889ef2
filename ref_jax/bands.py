"""The banded matrix that resizes one axis: `kernel(p - k)` for the pixels `k` near each position `p`.

It depends on lengths alone, so NumPy computes it while tracing, in 64 bits whatever JAX's settings. Only the
symbolic lengths of `jax.export` leave it to the program. `xp` is whichever of the two array modules is in
use.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gridtruth.options import PERIODIC, SPLINES
from gridtruth.resizing import FIXED_POINT_PLACES, TORCH_SMALL_RESULT, Rule, step_of

Numbers = Any  # an array of `xp`


class Band(NamedTuple):
    """Result pixel `i` is `sum(weights[i] * line[pixels[i]])`."""

    pixels: Numbers
    weights: Numbers


def keys(a: float, d: Numbers, xp: Any) -> Numbers:
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2
    return xp.where(d < 1, near, xp.where(d < 2, far, 0))


def lanczos(lobes: int, d: Numbers, xp: Any) -> Numbers:
    at_a_root = (d % 1 == 0) & (d > 0)  # where the sine of a rounded multiple of pi is not quite 0
    return xp.where((d < lobes) & ~at_a_root, xp.sinc(d) * xp.sinc(d / lobes), 0)


def bspline(degree: int, x: Numbers, xp: Any) -> Numbers:
    if degree == 1:
        return xp.maximum(1 - abs(x), 0)
    half = (degree + 1) / 2
    return (
        (half + x) * bspline(degree - 1, x + 0.5, xp) + (half - x) * bspline(degree - 1, x - 0.5, xp)
    ) / degree


def kernel(mode: str, distance: Numbers, xp: Any) -> Numbers:
    if mode in ("cubic", "catmull_rom"):
        return keys(-0.75 if mode == "cubic" else -0.5, distance, xp)
    if mode.startswith("lanczos"):
        return lanczos(int(mode[-1]), distance, xp)
    return bspline(1 if mode == "linear" else int(mode[-1]), distance, xp)


def radius(mode: str) -> int:
    """In pixels, rounded up."""
    if mode in SPLINES:
        return int(mode[-1]) // 2 + 1
    return int(mode[-1]) if mode.startswith("lanczos") else 2 if mode in ("cubic", "catmull_rom") else 1


def band(rule: Rule, axis: int, lengths: tuple[int, ...], size: tuple[int, ...], margin: int) -> Band:
    """From `lengths[axis]` pixels, which a prefilter has grown by `margin` on each side, to `size[axis]`."""
    xp: Any = jnp if any(jax.export.is_symbolic_dim(n) for n in (*lengths, *size)) else np
    n, m, i = xp.asarray(lengths[axis]), xp.asarray(size[axis]), xp.arange(size[axis])[:, None]

    # The step `s` is `step / per`. The lengths themselves say how many taps there are, so they stay symbols.
    step, per = step_of(rule.scale[axis]) if rule.scale else (lengths[axis], size[axis])
    if rule.align == "torch_corners":
        step, per = step - 1, jax.core.max_dim(per - 1, 1)
    is_area = rule.mode in ("area", "mean")
    reach = jax.core.max_dim(radius(rule.mode) * step // per + 1, radius(rule.mode))
    reach = reach if rule.antialias or is_area else radius(rule.mode)
    step, per = (xp.where(rule.keeps_equal & (n == m), 1, xp.asarray(term)) for term in (step, per))
    if rule.align == "torch_corners":
        step = step * (m > 1)

    # The position `p` is `cell + rest / unit`, in whole numbers, so that ties and zeros are exact.
    if rule.align == "corners":
        slope, start, unit = n - 1, 0, xp.maximum(m - 1, 1)
    else:
        slope, start, unit = (step, 0, per) if rule.align == "asymmetric" else (2 * step, step - per, 2 * per)
    cell = xp.floor((i.astype(float) * slope + start) / unit).astype(int)
    carry, rest = divmod(i * slope + start - cell * unit, unit)  # Any overflow cancels in the difference.
    cell = cell + carry

    if rule.mode == "nearest":
        if rule.rounding.startswith("torch"):
            k = torch_nearest(rule, axis, i, n, size, xp)
        else:
            k = cell + {"half_up": 2 * rest >= unit, "half_down": 2 * rest > unit, "floor": 0}[rule.rounding]
        padding = "border" if rule.padding[axis] == "renormalize" else rule.padding[axis]
        return extend(Band(k, xp.ones(k.shape)), n, padding, xp)

    offsets = xp.arange(2 * reach) + 1 - xp.asarray(reach)
    x, unit, step = (offsets * unit.astype(float) - rest), unit.astype(float), step.astype(float)
    if is_area:
        # The overlap of `x ± 1 / 2` with `± s / 2`, times `2 * unit * per`.
        overlap = xp.minimum((2 * x + unit) * per, unit * step) - xp.maximum(
            (2 * x - unit) * per, -unit * step
        )
        weights = xp.maximum(overlap, 0) if rule.mode == "area" else (overlap > 0).astype(float)
    else:
        widened = xp.maximum(step, per) if rule.antialias else per
        weights = kernel(rule.mode, abs(x) * per / (unit * widened), xp)
    extended = extend(Band(cell + offsets + margin, weights), n + 2 * margin, rule.padding[axis], xp)
    return fixed_point(extended, rule, xp) if rule.fixed_point else extended


def extend(band: Band, n: Numbers, padding: str, xp: Any) -> Band:
    """Divides the weights by their sum, and finds the pixel that stands at each tap."""
    k, weights = band
    inside = (k >= 0) & (k < n)
    total = (weights * inside if padding == "renormalize" else weights).sum(-1, keepdims=True)
    weights = weights / xp.where(total == 0, xp.inf, total)
    if padding not in PERIODIC:
        return Band(xp.clip(k, 0, n - 1), weights if padding == "border" else weights * inside)
    period = {"wrap": n, "reflect": 2 * n, "mirror": xp.maximum(2 * n - 2, 1)}[padding]
    k = k % period
    return Band(xp.where(k < n, k, period - k - (padding == "reflect")), weights)


def torch_nearest(rule: Rule, axis: int, i: Numbers, n: Numbers, size: tuple[int, ...], xp: Any) -> Numbers:
    """The pixel that PyTorch picks on a CPU, where each of its kernels rounds in its own way."""
    m, half = xp.asarray(size[axis]), 0.5 if rule.align == "half_pixel" else 0.0
    step = xp.asarray(1 / rule.scale[axis]) if rule.scale else n / m
    short_step = step.astype("float32") if rule.scale else n.astype("float32") / m.astype("float32")
    small = ((i + half) * short_step.astype(float)).astype("float32")
    if not half:
        small = xp.where(m == n, i, xp.where(m == 2 * n, i // 2, small))
    if rule.rounding == "torch_float64":
        general = ((i + half) * step).astype("float32")
    else:
        general = ((i + half) * short_step.astype(float) - half).astype("float32") + np.float32(half)
    is_small = (len(size) == 2) & (xp.asarray(sum(size)) <= TORCH_SMALL_RESULT)
    return xp.floor(xp.where(is_small, small, general)).astype(int)


def fixed_point(band: Band, rule: Rule, xp: Any) -> Band:
    """Rounds the weights as PyTorch does for uint8: to as many binary places as leave the largest 15 bits."""
    pixels, weights = band
    if not rule.antialias and rule.mode != "mean":
        # The taps that read the same edge pixel count as one.
        same = pixels[:, :, None] == pixels[:, None, :]
        is_first = xp.argmax(same, axis=-1) == xp.arange(pixels.shape[1])
        weights = (same * weights[:, None, :]).sum(-1) * is_first
    places = (weights.max() * 2.0 ** np.arange(1, FIXED_POINT_PLACES + 1) + 0.5 < 2**15).sum()
    one = (1 << places).astype(float)
    return Band(pixels, xp.sign(weights) * xp.floor(abs(weights) * one + 0.5) / one)
