"""Sampling at pixel coordinates, its two derivatives and its adjoint."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._frontend.arguments import (
    Fill,
    as_positions,
    check_device,
    check_tensor,
    from_batch,
    to_batch,
    widen,
)
from torch_impl._frontend.points import find_taps, sample_points
from torch_impl._tensors.dtypes import DTYPES


@_ops.exportable
class Taps(NamedTuple):
    indices: Tensor  # (*P, T, D)
    weights: Tensor  # (*P, T)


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
    """The image's values at `coords`, where the centre of pixel `i` is `i`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        coords: `(*P, D)`; for a batch `(D,)`, `(P, D)` or `(N or 1, *P, D)`.
        mode: `nearest`, `linear`, `cubic`, `catmull_rom` or `spline2` to `spline5`.
        padding: `zeros`, `border`, `reflect`, `mirror`, `wrap` or `extrapolate`; one, or one per axis.
        fill: what lies outside under `zeros`: a number, or one value per channel.
        mask: `(*S)` or `(N, *S)`. Pixels where it is 0 are left out, and the other weights renormalised.
        prefilter: false if the image already holds a spline's coefficients.
        indexing: `"xy"` if the components of a position come last axis first.
        channels_last: true if channels come last, in the image and in the result.

    Returns:
        `(*P)`, `(C, *P)` or `(N, C, *P)`, in the image's floating type and on its device.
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
    """The derivative of `sample` by each point's own position: its result with a last axis of length `D`."""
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
    """The pixels that each point reads and their weights: the derivative of `sample` by the image.

    A tap that falls on the fill has weight 0 and a legal index. A spline's taps weigh its coefficients.
    """
    return Taps(*find_taps(size, coords, mode=mode, padding=padding, indexing=indexing))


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

    `shape` is the whole image's, and `values` has the shape that sampling such an image would give.
    """
    values_type = check_tensor("values", values, dtypes.PIXELS)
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


def spline_filter(
    image: Tensor,
    ndim: int,
    *,
    mode: str = "linear",
    padding: str | Sequence[str],
    channels_last: bool = False,
) -> Tensor:
    """Coefficients to sample with `prefilter=False` and the same `mode` and `padding`.

    The image's last `ndim` axes are space. A mode that is no spline has the pixels for coefficients.
    """
    image_type = check_tensor("image", image, dtypes.PIXELS)
    layout = shapes.filter_layout(
        tuple(image.shape), ndim, options.check_flag("channels_last", channels_last)
    )
    paddings = options.check_filter_rule(mode, padding, len(layout.size))
    result = DTYPES[dtypes.result_dtype(image_type, "float32", exact=False)]
    if mode not in options.SPLINES:
        return image.to(result, copy=True)
    images = _ops.prefilter(widen(to_batch(image, layout)), mode, paddings)
    return from_batch(images.to(result), layout)
