"""Resizing: one banded matrix along each axis."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes
from gridtruth.options import SPLINES
from gridtruth.resizing import FIXED_POINT_PLACES, Request, check_interpolate, check_resize, step_of
from gridtruth.shapes import Layout
from ref_jax import splines
from ref_jax.arguments import as_array, from_batch, to_batch
from ref_jax.bands import Band, band
from ref_jax.complex_images import in_parts
from ref_jax.sharding import whole_along


@in_parts
def resize(
    image: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    align: str = "half_pixel",
    padding: str | Sequence[str] = "border",
    antialias: bool = False,
    rounding: str = "half_up",
    scale: float | Sequence[float] | None = None,
    channels_last: bool = False,
) -> Array:
    """Resizes an image, in any number of axes, by a rule whose options cover the usual libraries.

    Each axis goes from `n` pixels to `m` by itself, with the step `s = n / m`. Weights are divided by their
    sum, and a pixel of weight 0 is not read. The result is linear in the image, and differentiable to any
    order.

    Under `jax.jit`, every argument but the first must be static.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with one spatial
            axis per length of `size`.
        size: The spatial shape of the result.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` (Keys, -0.75), `"catmull_rom"` (Keys, -0.5),
            `"lanczos3"` to `"lanczos5"`, `"spline2"` to `"spline5"`, or `"area"`, the exact overlap.
        align: Where result pixel `i` samples: `"half_pixel"` at `(i + 0.5) s - 0.5`, `"corners"` at
            `i (n - 1) / (m - 1)`, or `"asymmetric"` at `i s`.
        padding: How the image goes on beyond its edges: `"border"`, `"zeros"`, `"reflect"`, `"mirror"` or
            `"wrap"`; or `"renormalize"`, which drops the taps outside. One name, or a tuple with one per
            axis.
        antialias: True widens the kernel by `s` on each axis that shrinks. Not for `"nearest"` or a spline.
        rounding: For `"nearest"`: `"half_up"`, `"half_down"` or `"floor"`, in exact arithmetic.
        scale: A number, or one per axis, that makes the step `1 / scale` whatever the lengths.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*size)`, `(C, *size)` or `(N, C, *size)`, in the image's floating type. An integer or bool image
        keeps its type under `"nearest"`, and otherwise gives float32.

    Raises:
        ValueError: If a shape or an option is wrong, or two options do not combine.
        TypeError: If an argument has the wrong type.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> line = jnp.array([0.0, 4.0, 8.0])
        >>> ref_jax.resize(line, (5,), align="corners").tolist()
        [0.0, 2.0, 4.0, 6.0, 8.0]
    """
    image = as_array("image", image, dtypes.IMAGES)
    return resize_checked(
        image,
        check_resize(
            image.shape,
            image.dtype.name,
            size,
            mode=mode,
            align=align,
            padding=padding,
            antialias=antialias,
            rounding=rounding,
            scale=scale,
            channels_last=channels_last,
        ),
    )


@in_parts
def interpolate(
    input: ArrayLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    """Resizes a batch of images, like `torch.nn.functional.interpolate`.

    Values and gradients equal PyTorch's, and `"nearest"` picks its pixel at a tie. Beyond that, `"bicubic"`
    and `"lanczos"` work on volumes, and `antialias` on lines and volumes.

    Under `jax.jit`, every argument but the first must be static.

    Args:
        input: `(N, C, *S)`: floats, complex numbers, integers or bools, with 1 to 3 spatial axes `S`.
        size: The spatial shape of the result, or one length for every axis.
        scale_factor: In place of `size`: a number, or one per axis, that multiplies the lengths. The products
            are rounded down.
        mode: `"nearest"`, `"nearest-exact"`, `"linear"` (1D), `"bilinear"` (2D), `"trilinear"` (3D),
            `"bicubic"`, `"lanczos"` (with `antialias`) or `"area"`.
        align_corners: For the linear and cubic modes: True aligns the centres of the first and last pixels.
            If False or None, their outer edges are aligned.
        recompute_scale_factor: True takes the positions from the rounded lengths, and not from
            `scale_factor`.
        antialias: True widens the kernel on each axis that shrinks, as Pillow does.
        channels_last: True if channels come last, in `input` and in the result.

    Returns:
        `(N, C, *size)`, in the type of a floating or uint8 input. Other types are kept under the nearest
        modes, and otherwise give float32.

    Raises:
        ValueError: If a shape or an option is wrong, or two options do not combine.
        TypeError: If an argument has the wrong type.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> lines = jnp.array([[[0.0, 4.0]]])
        >>> ref_jax.interpolate(lines, scale_factor=2, mode="linear").tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    input = as_array("input", input, dtypes.IMAGES)
    return resize_checked(
        input,
        check_interpolate(
            input.shape,
            input.dtype.name,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            recompute_scale_factor=recompute_scale_factor,
            antialias=antialias,
            channels_last=channels_last,
            scaled=scaled_length,
        ),
    )


def scaled_length(length: int, factor: float) -> int:
    step, per = step_of(factor)
    return length * per // step


def resize_checked(image: Array, request: Request) -> Array:
    layout, rule, _ = request
    margins = splines.margins(rule.mode, rule.padding, prefilter=True)
    bands = [band(rule, axis, layout.size, layout.points, margin) for axis, margin in enumerate(margins)]
    # The program sees the bands as data, so it serves every rule with as many taps.
    return _apply(
        image,
        bands,
        layout=layout,
        dtype=request.dtype,
        spline=(rule.mode, rule.padding) if rule.mode in SPLINES else None,
        fixed_point=rule.fixed_point,
    )


@partial(jax.jit, static_argnames=["layout", "dtype", "spline", "fixed_point"])
def _apply(
    image: Array,
    bands: list[Band],
    layout: Layout,
    dtype: str,
    spline: tuple[str, tuple[str, ...]] | None,
    fixed_point: bool,
) -> Array:
    images = to_batch(image, layout)
    if dtype in dtypes.FLOATS:
        images = images.astype(dtypes.compute_dtype(dtype))
    if spline:
        no_fill = jnp.zeros((), images.dtype)
        images = jax.vmap(jax.vmap(lambda plane: splines.coefficients(plane, no_fill, *spline)))(images)
    axes = list(range(len(bands)))[::-1]
    if not fixed_point and all(isinstance(n, int) for n in (*layout.size, *layout.points)):
        axes.sort(key=lambda axis: layout.points[axis] / layout.size[axis])  # Shrinking first saves memory.
    for axis in axes:
        images = (_in_fixed_point if fixed_point else along)(images, axis + 2, bands[axis])
    return from_batch(images.astype(dtype), layout)


def along(images: Array, axis: int, band: Band) -> Array:
    taps = jnp.take(whole_along(images, axis), band.pixels, axis, mode="clip")
    weights = band.weights.astype(images.dtype)[(..., *[None] * (images.ndim - 1 - axis))]
    taps = jnp.where(weights != 0, taps, jnp.zeros((), images.dtype))
    # A single tap has weight 1, and is copied in whatever type it has.
    return taps.squeeze(axis + 1) if band.pixels.shape[1] == 1 else (weights * taps).sum(axis + 1)


def _in_fixed_point(images: Array, axis: int, band: Band) -> Array:
    """The weights are whole multiples of `1 / one`, so integers hold the sums exactly."""
    one = 2**FIXED_POINT_PLACES
    sums = along(images.astype("int32"), axis, band._replace(weights=band.weights * one))
    return jnp.clip((sums + one // 2) // one, 0, 255)
