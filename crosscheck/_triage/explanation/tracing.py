"""Follows one point through the oracle. Every number comes from `ref_jax` itself.

The point is placed by one program and sampled by another. Within one, the compiler could round the position
twice in different ways, and the neighbours that are shown would not be those that gave the result.
"""

import jax
import jax.numpy as jnp
from jax import Array

import ref_jax
from gridtruth import options
from ref_jax import splines
from ref_jax.conventions import torch_position, torch_steps
from ref_jax.kernels import KERNELS
from ref_jax.padding import Axis, fold, is_fill
from ref_jax.point import axis_taps, locate
from ref_jax.summation import at_each_tap


def place(point: Array, lengths: Array, mode: str, padding: str, align_corners: bool) -> tuple[Array, ...]:
    """A point of `grid_sample` in pixels: converted, folded, clamped and rounded, then the last's slopes."""
    x, rule = point[::-1], (lengths.astype(point.dtype), mode, padding, align_corners)
    steps = torch_steps(x, *rule)
    # `grid_sample` takes whole periods off first, which rounds less.
    reduced = torch_steps(jnp.fmod(x, 4), *rule) if padding in ("reflect", "mirror") else steps
    position, slopes = jax.jvp(lambda x: torch_position(x, *rule), (x,), (jnp.ones_like(x),))
    return steps.converted, reduced.reflected, reduced.clamped, position, slopes


def blend(image: Array, position: Array, fill: Array, mode: str, padding: str) -> tuple[Array, ...]:
    """The taps' places, indices, `on_fill`, weights and values, then the result and its slopes in pixels."""
    ndim, kernel = len(position), KERNELS[mode]
    (margin,) = splines.margins(mode, (padding,), prefilter=True)
    axes = [Axis(length + 2 * margin, padding, margin) for length in image.shape[1:]]
    # The oracle would bound a far position or take periods off it. Its neighbours are shown where it lies.
    whole = jnp.zeros_like(position) if padding == "extrapolate" else jnp.floor(position)
    unfolded = axes if padding == "extrapolate" else [axis._replace(padding="border") for axis in axes]
    found = [locate(p, axis, kernel, fill.dtype) for p, axis in zip(position - whole, unfolded, strict=True)]
    cell = jnp.stack([location.cell for location in found]) + whole.astype(int)
    taps = axis_taps(kernel, [location.offset for location in found])
    places, weights = at_each_tap(lambda k, weight: (cell + jnp.array(k), weight), taps)
    indices = jnp.stack([fold(k, axis) for k, axis in zip(places.T, axes, strict=True)], axis=1)
    on_fill = jnp.zeros(len(places), bool)
    for k, axis in zip(places.T, axes, strict=True):
        on_fill |= is_fill(k, axis)

    def in_channel(pixels: Array) -> tuple[Array, Array, Array]:
        pixels = plane = pixels.astype(fill.dtype)
        if mode in options.SPLINES:
            plane = splines.coefficients(pixels, fill, mode, (padding,) * ndim)
        result, slopes = jax.value_and_grad(ref_jax.sample, 1)(
            pixels, position, mode=mode, padding=padding, fill=fill
        )
        return jnp.where(on_fill, fill, plane[tuple(indices.T)]), result, slopes

    # Only one channel of a large image is in floating point at a time.
    values, result, slopes = jax.lax.map(in_channel, image)
    return places - margin, indices - margin, on_fill, weights, values.T, result, slopes
