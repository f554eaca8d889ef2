"""Moving an image along a flow: by reading from where it points, or by writing to there."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from gridtruth.shapes import Layout
from torch_impl._tensors.dtypes import DTYPES
from torch_impl.arguments import Fill, as_fill, check_device, check_tensor, from_batch, to_batch
from torch_impl.grids import pixel_grid
from torch_impl.sampling import sample, splat, taps


def _checked(image: Tensor, flow: Tensor, channels_last: bool) -> tuple[list[str], Layout]:
    """The types of the image and the flow, and their layout."""
    types = [check_tensor("image", image, dtypes.PIXELS), check_tensor("flow", flow, dtypes.POSITIONS)]
    check_device("flow", flow, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    return types, rules.flow_layout(tuple(image.shape), tuple(flow.shape), channels_last)


def _flow_coords(flow: Tensor, layout: Layout, indexing: str, dtype: torch.dtype) -> Tensor:
    """`(N or 1, *S, D)`."""
    coords = pixel_grid(layout.size, indexing=indexing, dtype=dtype, device=flow.device) + flow.to(dtype)
    return coords if layout.batched_coords else coords.unsqueeze(0)


def warp(
    image: Tensor,
    flow: Tensor,
    *,
    indexing: str,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: Tensor | None = None,
    prefilter: bool = True,
    channels_last: bool = False,
) -> Tensor:
    """Backward warping, as `grid_sample` does it: `out[p] = image[p + flow[p]]`.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`.
        flow: in pixels; `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, else `"ij"`.
        mode, padding, fill, mask, prefilter, channels_last: as in `sample`.
    """
    types, layout = _checked(image, flow, channels_last)
    coords = _flow_coords(flow, layout, indexing, DTYPES[dtypes.compute_dtype(*types)])
    return sample(
        image,
        coords if layout.leading == 2 else coords.squeeze(0),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        channels_last=channels_last,
    )


def _softmax_splat(
    images: Tensor, coords: Tensor, importance: Tensor, indexing: str, negligible: float
) -> tuple[Tensor, Tensor]:
    """The total weights `(N, 1, *S)` and weighted sums `(N, C, *S)`.

    Each destination has its own largest importance, so a weight depends on the tap and `splat` cannot serve.
    """
    size = images.shape[2:]
    indices, weights = taps(size, coords, indexing=indexing)
    components = indices.unbind(-1)[:: -1 if indexing == "xy" else 1]
    flat = components[0]
    for component, length in zip(components[1:], size[1:], strict=True):
        flat = flat * length + component
    importance = importance.masked_fill(importance == math.inf, torch.finfo(importance.dtype).max)
    pixels, importance = images.flatten(2), importance.expand(images.shape[0], *size).flatten(1)
    flat, weights = (part.flatten(1, -2).expand(images.shape[0], -1, -1) for part in (flat, weights))

    lands = weights > negligible
    rivals = torch.where(lands, importance.detach().unsqueeze(-1), -math.inf).flatten(1)
    largest = rivals.new_full(importance.shape, -math.inf).scatter_reduce(1, flat.flatten(1), rivals, "amax")
    largest = largest.gather(1, flat.flatten(1)).view_as(flat)
    lead = importance.unsqueeze(-1) - largest
    idle = (largest == -math.inf) | (~lands & lead.isnan())
    shares = weights * torch.where(idle, -math.inf, lead).clamp(max=rules.LARGEST_LEAD).exp()

    weight = torch.zeros_like(importance).scatter_add(1, flat.flatten(1), shares.flatten(1))
    total, finite = torch.zeros_like(pixels), pixels.isfinite()
    for index, share in zip(flat.unsqueeze(1).unbind(-1), shares.unsqueeze(1).unbind(-1), strict=True):
        values = torch.where(finite | (share != 0), pixels, 0)
        total = total.scatter_add(2, index.expand(pixels.shape), share * values)
    return weight.unsqueeze(1).unflatten(2, size), total.unflatten(2, size)


def forward_warp(
    image: Tensor,
    flow: Tensor,
    *,
    indexing: str,
    reduce: str = "mean",
    importance: Tensor | None = None,
    fill: Fill = 0.0,
    channels_last: bool = False,
) -> Tensor:
    """Forward warping: pixel `p` is sent to `p + flow[p]`, and shared linearly among the pixels there.

    Args:
        image, flow, indexing, channels_last: as in `warp`.
        reduce: how what lands on one pixel is joined: `sum`, `mean`, or `softmax`, a mean weighted by
            `exp(importance)`.
        importance: for `softmax`; `(*S)` or `(N, *S)`.
        fill: the value of the holes, where nothing lands: a number, or one value per channel.
    """
    types, layout = _checked(image, flow, channels_last)
    rules.check_reduce(reduce, importance is not None)
    if importance is not None:
        types.append(check_tensor("importance", importance, dtypes.POSITIONS))
        check_device("importance", importance, "image", image)
        rules.check_map_shape("importance", tuple(importance.shape), "image", layout.size, layout)
    compute, result = rules.blend_dtypes(*types)
    dtype, negligible = DTYPES[compute], rules.NEGLIGIBLE_WEIGHT[compute]
    coords = _flow_coords(flow, layout, indexing, dtype)
    fills = as_fill("fill", fill, layout, compute, image)

    images = to_batch(image, layout).to(dtype)
    if importance is None:
        ones = coords.new_ones(()).expand(coords.shape[0], 1, *layout.size)
        weight = splat(ones, coords, ones.shape, indexing=indexing)
        total = splat(images, coords, images.shape, indexing=indexing)
    else:
        weight, total = _softmax_splat(images, coords, importance.to(dtype), indexing, negligible)
    hole = weight <= negligible
    filler = 0.0 if fills is None else fills.reshape(*fills.shape, *[1] * len(layout.size))
    if reduce != "sum":
        total = torch.where(hole, filler, total / torch.where(hole, 1, weight))
    elif fills is not None:
        total = total + torch.where(hole, filler, 0)  # a hole that is about to be reached keeps that slope
    return from_batch(total, layout).to(DTYPES[result]).contiguous()
