"""Resizing: one banded matrix along each axis."""

from collections.abc import Sequence

from torch import Tensor

from gridtruth import dtypes
from gridtruth.resizing import check_interpolate, check_resize
from torch_impl import _ops
from torch_impl._frontend.arguments import check_tensor
from torch_impl._frontend.complex_images import in_parts
from torch_impl._frontend.resizing import resize_image, scaled_length
from torch_impl._ops import small_resizes
from torch_impl._standard import scripted


@in_parts
def resize(
    image: Tensor,
    size: Sequence[int],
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

    If the channels lie last in memory, so do the result's.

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
        >>> import torch
        >>> import torch_impl
        >>> line = torch.tensor([0.0, 4.0, 8.0])
        >>> torch_impl.resize(line, (5,), align="corners").tolist()
        [0.0, 2.0, 4.0, 6.0, 8.0]
    """
    options = size, scale, mode, align, padding, antialias, rounding, channels_last
    key = small_resizes.key("resize", image, options)
    if (cached := small_resizes.find(key)) is not None:
        return small_resizes.replay(cached, image)
    dtype = check_tensor("image", image, dtypes.IMAGES)
    request = check_resize(
        tuple(image.shape),
        dtype,
        size,
        mode=mode,
        align=align,
        padding=padding,
        antialias=antialias,
        rounding=rounding,
        scale=scale,
        channels_last=channels_last,
    )
    result = resize_image(image, request)
    small_resizes.store(key, result, image, request)
    return result


@_ops.scripts_as(scripted.interpolate)
@in_parts
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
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

    If the channels lie last in memory, so do the result's.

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
        >>> import torch
        >>> import torch_impl
        >>> lines = torch.tensor([[[0.0, 4.0]]])
        >>> torch_impl.interpolate(lines, scale_factor=2, mode="linear").tolist()
        [[[0.0, 1.0, 3.0, 4.0]]]
    """
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    key = small_resizes.key("interpolate", input, (*options, channels_last))
    if (cached := small_resizes.find(key)) is not None:
        return small_resizes.replay(cached, input)
    if (node := _ops.fx_node(interpolate, input, *options, channels_last=channels_last)) is not None:
        return node
    dtype = check_tensor("input", input, dtypes.IMAGES)
    request = check_interpolate(
        tuple(input.shape),
        dtype,
        size=size,
        scale_factor=scale_factor,
        mode=mode,
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
        channels_last=channels_last,
        scaled=scaled_length,
    )
    result = resize_image(input, request, as_node=True)
    small_resizes.store(key, result, input, request)
    return result
