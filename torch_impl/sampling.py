"""Sampling at pixel coordinates, its two derivatives and its adjoint."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._frontend.arguments import Fill, as_positions, check_device, check_tensor, widen
from torch_impl._frontend.complex_images import in_parts
from torch_impl._frontend.points import find_taps, sample_points
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch


@_ops.exportable
class Taps(NamedTuple):
    """The pixels that each point reads, and their weights, as `taps` returns them.

    Attributes:
        indices: `(*P, T, D)` integers: the position of each of a point's `T` taps, always within the image.
        weights: `(*P, T)` floats.
    """

    indices: Tensor
    weights: Tensor


@in_parts
def sample(
    image: Tensor,
    coords: Tensor,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: Tensor | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Interpolates an image at positions in pixels, where the centre of pixel `i` is `i`.

    The result is differentiable to any order with respect to `image` and `coords`, to `fill` if that is an
    array, and under `"linear"` to a floating `mask`. At a kink the derivative is the right-hand one. A NaN
    coordinate gives NaN at that point alone, and adds nothing to any gradient.

    The tensors must be on one device, which picks the backend: see `use_backend`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*P)`, `(C, *P)` or `(N, C, *P)`, in the image's floating type. An integer or bool image keeps its
        type under `"nearest"`, and otherwise gives floats.

    Raises:
        ValueError: If a shape or an option is wrong.
        TypeError: If an argument has the wrong type.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> coords = torch.tensor([[0.5, 1.0], [1.0, 2.5]])  # the second is half outside
        >>> torch_impl.sample(image, coords).tolist()
        [3.0, 3.0]
        >>> torch_impl.sample(image, coords, padding="border").tolist()
        [3.0, 6.0]
    """
    return sample_points(
        image,
        coords,
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
        gradient=False,
    )


@in_parts
def spatial_gradient(
    image: Tensor,
    coords: Tensor,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: Tensor | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Returns the derivative of each value of `sample` with respect to its own position.

    These are the only entries of that Jacobian that are not 0, so the cost is linear in the points. The
    result is differentiable in turn. At a kink it is the right-hand derivative.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        The shape of `sample`'s result with a last axis of length `D`, in the order of `indexing`. It has the
        image's floating type.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> torch_impl.spatial_gradient(image, torch.tensor([0.5, 0.5])).tolist()
        [4.0, 1.0]
    """
    return sample_points(
        image,
        coords,
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
        gradient=True,
    )


def taps(
    size: Sequence[int],
    coords: Tensor,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
) -> Taps:
    """Returns the pixels that each point reads, and their weights.

    They are the derivative of `sample` with respect to the image, in sparse form. A tap that falls on the
    fill has weight 0 and a legal index, and folded taps may share an index. A spline's taps weigh its
    coefficients.

    Args:
        size: The image's spatial shape: `D` integers, in array order.
        coords: `(*P, D)`: positions in pixels, as floats or integers.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.

    Returns:
        `Taps` of integer `indices` `(*P, T, D)`, in the order of `indexing`, and floating `weights`
        `(*P, T)`. `T` is the kernel's taps per axis to the power `D`.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> indices, weights = torch_impl.taps((4,), torch.tensor([1.25]))
        >>> indices.tolist(), weights.tolist()
        ([[1], [2]], [0.75, 0.25])
    """
    return Taps(*find_taps(size, coords, mode=mode, padding=padding, indexing=indexing))


@in_parts
def splat(
    values: Tensor,
    coords: Tensor,
    shape: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Adds `values` into an image of zeros at `coords`: the exact adjoint of `sample` at `fill=0`.

    The result is differentiable with respect to `values` and `coords`. A point with a NaN coordinate is
    dropped.

    Args:
        values: `(*P)`, `(C, *P)` or `(N, C, *P)`, as sampling an image of that `shape` would give: floats,
            complex numbers, integers or bools.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        shape: The whole image's shape, as integers: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in `values`, in `shape` and in the result.

    Returns:
        An image of that `shape`, in the floating type of `values`, or else in float32 or wider.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.splat(torch.tensor([8.0]), torch.tensor([[1.25]]), (4,)).tolist()
        [0.0, 6.0, 2.0, 0.0]
    """
    values_type = check_tensor("values", values, dtypes.IMAGES)
    coords_type = check_tensor("coords", coords, dtypes.POSITIONS)
    check_device("coords", coords, "values", values)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.splat_layout(tuple(values.shape), tuple(coords.shape), shape, channels_last)
    paddings, xy = options.check_rule(mode, padding, len(layout.size)), options.check_indexing(indexing)

    grown = mode in options.SPLINES
    spec = Spec(mode, paddings, order=(0,) * len(paddings), xy=xy, grown=grown, channels_last=channels_last)
    points = as_positions(coords if layout.batched_coords else coords.unsqueeze(0))
    push = splines.push if grown else _ops.push
    images = push(to_batch(values, layout), points, (layout.batch, layout.channels, *layout.size), spec)
    images = from_batch(images, layout)
    return images.to(DTYPES[dtypes.result_dtype(values_type, coords_type, exact=False)]).contiguous()


@in_parts
def spline_filter(
    image: Tensor,
    ndim: int,
    *,
    mode: str = "linear",
    padding: str | Sequence[str],
    channels_last: bool = False,
) -> Tensor:
    """Computes a spline's coefficients, to filter an image once and sample it many times.

    Pass them to `sample` with `prefilter=False` and the same `mode` and `padding`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        ndim: `D`, the number of spatial axes.
        mode: `"spline2"` to `"spline5"`. Any other mode of `sample` has the pixels for its coefficients.
        padding: `"reflect"`, `"mirror"` or `"wrap"`. One name, or a tuple with one per axis.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        The coefficients, in the image's shape and floating type. An integer or bool image gives float32.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> rule = {"mode": "spline3", "padding": "mirror"}
        >>> coefficients = torch_impl.spline_filter(torch.tensor([2.0, 3.0, 7.0, 13.0]), 1, **rule)
        >>> value = torch_impl.sample(coefficients, torch.tensor([2.0]), prefilter=False, **rule)
        >>> round(float(value), 3)  # the spline passes through the pixels
        7.0
    """
    image_type = check_tensor("image", image, dtypes.IMAGES)
    layout = shapes.filter_layout(
        tuple(image.shape), ndim, options.check_flag("channels_last", channels_last)
    )
    paddings = options.check_filter_rule(mode, padding, len(layout.size))
    result = DTYPES[dtypes.result_dtype(image_type, "float32", exact=False)]
    if mode not in options.SPLINES:
        return image.to(result, copy=True)
    images = _ops.prefilter(widen(to_batch(image, layout)), mode, paddings)
    return from_batch(images.to(result), layout)
