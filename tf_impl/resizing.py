"""Resizing: one banded matrix along each axis, as a gather and a weighted sum."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes
from gridtruth.options import SPLINES
from gridtruth.resizing import FIXED_POINT_PLACES, Request, check_interpolate, check_resize
from tf_impl.arguments import Size, TensorLike, as_tensor, public
from tf_impl.bands import Band, band
from tf_impl.complex_images import in_parts
from tf_impl.elementwise import keep
from tf_impl.kernels import NoSplinesError
from tf_impl.lengths import (
    RuntimeLength,
    as_size,
    count_of,
    quotient,
    require_pixels,
    reshape,
    shape_of,
    value_of,
    values_of,
)


@public
@in_parts
def resize(
    image: TensorLike,
    size: Size,
    *,
    mode: str = "linear",
    align: str = "half_pixel",
    padding: str | Sequence[str] = "border",
    antialias: bool = False,
    rounding: str = "half_up",
    scale: float | Sequence[float] | None = None,
    channels_last: bool = False,
) -> Tensor:
    """Resizes an image, in any number of axes, by a rule whose options cover the usual libraries.

    Each axis goes from `n` pixels to `m` by itself, with the step `s = n / m`. Weights are divided by their
    sum, and a pixel of weight 0 is not read. The result is linear in the image, and differentiable to any
    order.

    `size` may be or hold tensors, and the image's lengths may be unknown while tracing.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with one spatial
            axis per length of `size`.
        size: The spatial shape of the result.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` (Keys, -0.75), `"catmull_rom"` (Keys, -0.5),
            `"lanczos3"` to `"lanczos5"`, or `"area"`, the exact overlap.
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
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> line = tf.constant([0.0, 4.0, 8.0])
        >>> tf_impl.resize(line, (5,), align="corners").numpy().tolist()
        [0.0, 2.0, 4.0, 6.0, 8.0]
    """
    image = as_tensor("image", image, dtypes.IMAGES)
    request = check_resize(
        shape_of(image),
        image.dtype.name,
        as_size("size", size),
        mode=mode,
        align=align,
        padding=padding,
        antialias=antialias,
        rounding=rounding,
        scale=scale,
        channels_last=channels_last,
    )
    if mode in SPLINES:
        raise NoSplinesError(f"tf_impl has no splines; got mode {mode!r}. ref_jax and torch_impl have them")
    return _resize("image", image, request)


@public
@in_parts
def interpolate(
    input: TensorLike,
    size: int | Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Resizes a batch of images, like `torch.nn.functional.interpolate`.

    Values and gradients equal PyTorch's, and `"nearest"` picks its pixel at a tie. Beyond that, `"bicubic"`
    and `"lanczos"` work on volumes, and `antialias` on lines and volumes.

    `size` may be or hold tensors, and the image's lengths may be unknown while tracing.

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
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> lines = tf.constant([[[0.0, 4.0]]])
        >>> tf_impl.interpolate(lines, scale_factor=2, mode="linear").numpy().tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    input = as_tensor("input", input, dtypes.IMAGES)
    size = (
        as_size("size", [size])[0]
        if tf.is_tensor(size) and tf.TensorShape([]) == getattr(size, "shape", None)
        else as_size("size", size)
    )
    return _resize(
        "input",
        input,
        check_interpolate(
            shape_of(input),
            input.dtype.name,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            recompute_scale_factor=recompute_scale_factor,
            antialias=antialias,
            channels_last=channels_last,
            scaled=_scaled,
        ),
    )


def _scaled(length: Any, factor: float) -> RuntimeLength:
    numerator, denominator = factor.as_integer_ratio()
    if denominator <= 2**16:  # The product is then exact, and needs no float64, which TFLite lacks.
        return RuntimeLength(quotient(value_of(length) * numerator, denominator))
    return RuntimeLength(tf.cast(tf.cast(value_of(length), tf.float64) * factor, tf.int64))


def _resize(name: str, image: Tensor, request: Request) -> Tensor:
    layout, rule, dtype = request
    image = require_pixels(require_pixels(image, name, layout.size), "size", layout.points)
    compute = dtypes.compute_dtype(dtype)
    if dtype in dtypes.FLOATS or rule.fixed_point:
        image = tf.cast(image, tf.int32 if rule.fixed_point else compute)
    first = layout.leading - (layout.channels_last and layout.leading > 0)
    shape, axes = list(shape_of(image)), list(range(len(layout.size)))[::-1]
    if not rule.fixed_point and all(isinstance(n, int) for n in (*layout.size, *layout.points)):
        axes.sort(key=lambda axis: layout.points[axis] / layout.size[axis])  # Shrinking first saves memory.
    for axis in axes:
        dim = first + axis
        lines = reshape(
            image, (count_of(tuple(shape[:dim])), value_of(shape[dim]), count_of(tuple(shape[dim + 1 :])))
        )
        # Weights that are rounded to 16 bits must first be as accurate as PyTorch's.
        weights_type = tf.float64 if rule.fixed_point else tf.as_dtype(compute)
        matrix = band(rule, axis, value_of(layout.size[axis]), values_of(layout.points), weights_type)
        if rule.fixed_point:
            one = 2**FIXED_POINT_PLACES
            sums = _apply(lines, matrix._replace(weights=matrix.weights * one), copies=False)
            image = tf.minimum(tf.maximum(sums + one // 2, 0) // one, 255)
        else:
            image = _apply(lines, matrix, copies=rule.mode == "nearest")
        shape[dim] = layout.points[axis]
    result = tf.cast(reshape(image, values_of(tuple(shape))), dtype)
    result.set_shape([n if isinstance(n, int) else None for n in shape])
    return result


def _apply(lines: Tensor, band: Band, *, copies: bool) -> Tensor:
    """Resizes `(A, n, B)` along `n`."""
    if copies:
        return keep(band.weights != 0, tf.gather(lines, band.pixels[:, 0], axis=1))
    weights = tf.expand_dims(tf.cast(band.weights, lines.dtype), 2)
    return tf.reduce_sum(weights * keep(weights != 0, tf.gather(lines, band.pixels, axis=1)), axis=2)
