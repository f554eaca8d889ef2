"""What PyTorch and SciPy do to a coordinate before they apply the one rule.

Each function works element by element, so `length` may be traced, or hold one number per axis.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient


def unnormalize(x: Array, length: Array, align_corners: bool) -> Array:
    """In pixels. -1 and 1 are the centres of the end pixels with `align_corners`, and else their edges."""
    return (x + 1) / 2 * (length - 1) if align_corners else (x + 1) / 2 * length - 0.5


def reflect(p: Array, low: float, span: Array) -> Array:
    """`p` folded into `[low, low + span]` by mirrors at both ends."""
    distance = jnp.fmod(jnp.where(p < low, low - p, p - low), jnp.maximum(2 * span, 1))
    folded = low + jnp.where(distance < span, distance, 2 * span - distance)
    return jnp.where((p >= low) & (p < low + span), p, folded)


def clamp(p: Array, length: Array) -> Array:
    """PyTorch's clamp, whose slope is 0 on the edges too."""
    return jnp.where((p > 0) & (p < length - 1), p, stop_gradient(jnp.clip(p, 0, length - 1)))


class TorchSteps(NamedTuple):
    """A coordinate of `grid_sample` in pixels, after each step."""

    converted: Array
    reflected: Array
    clamped: Array
    rounded: Array


def torch_steps(x: Array, length: Array, kernel: str, padding: str, align_corners: bool) -> TorchSteps:
    """Under `cubic` PyTorch leaves the coordinate alone and folds each tap, as the one rule does."""
    converted = reflected = unnormalize(x, length, align_corners)
    if kernel != "cubic" and padding in ("reflect", "mirror"):
        reflected = reflect(converted, 0, length - 1) if align_corners else reflect(converted, -0.5, length)
    clamped = reflected if kernel == "cubic" or padding == "zeros" else clamp(reflected, length)
    return TorchSteps(converted, reflected, clamped, jnp.rint(clamped) if kernel == "nearest" else clamped)


def torch_position(x: Array, length: Array, kernel: str, padding: str, align_corners: bool) -> Array:
    """Where `grid_sample` samples. A coordinate that is not finite stays as it is, for `sample` to judge."""
    if padding in ("reflect", "mirror"):
        x = jnp.fmod(x, 4)  # That is one whole period, so that no finite x overflows.
    finite = jnp.isfinite(x)
    steps = torch_steps(jnp.where(finite, x, 0), length, kernel, padding, align_corners)
    return jnp.where(finite, steps.rounded, x)


# The padding of the taps under each of SciPy's modes. `constant` and `wrap` first cut or move the point.
SCIPY_PADDINGS = {
    "constant": "mirror",
    "grid-constant": "zeros",
    "nearest": "border",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "wrap": "mirror",
    "grid-wrap": "wrap",
}


def scipy_position(p: Array, length: Array, kernel: str, mode: str) -> tuple[Array, Array]:
    """Where `map_coordinates` samples, and whether the coordinate cuts the value to `cval` instead."""
    last, never = length - 1, jnp.zeros_like(p, bool)
    outside = (p < 0) | (p > last)
    if mode == "constant":
        return jnp.where(outside, 0, p), outside
    if mode == "wrap":
        # The first and the last pixel overlap.
        rest = jnp.fmod(p, jnp.maximum(last, 1))
        # A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
        shift = jnp.where((rest < 0) & (rest + last == last), jnp.nextafter(last, 0), last)
        return jnp.where(outside, rest + jnp.where(p < 0, shift, 0), p), never
    # Folding before rounding decides which way a tie goes.
    if kernel == "nearest" and SCIPY_PADDINGS[mode] == "reflect":
        return reflect(p, -0.5, length), never
    if kernel == "nearest" and mode == "mirror":
        phase = jnp.fmod(p, jnp.maximum(2 * last, 1))
        return jnp.where((phase > last) & (phase < length), phase, reflect(p, 0, last)), never
    return p, never
