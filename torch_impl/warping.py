"""Moving an image along a flow: by reading from where it points, or by writing to there."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes
from gridtruth import indexing as rules
from torch_impl._frontend.arguments import Fill, as_fill, check_device, check_tensor, from_batch, to_batch
from torch_impl._frontend.coordinates import flow_coords
from torch_impl._frontend.flows import check_flow, softmax_splat
from torch_impl._tensors.dtypes import DTYPES
from torch_impl.sampling import sample, splat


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
    types, layout = check_flow(image, flow, channels_last)
    coords = flow_coords(flow, layout, indexing, DTYPES[dtypes.compute_dtype(*types)])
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
    types, layout = check_flow(image, flow, channels_last)
    rules.check_reduce(reduce, importance is not None)
    if importance is not None:
        types.append(check_tensor("importance", importance, dtypes.POSITIONS))
        check_device("importance", importance, "image", image)
        rules.check_map_shape("importance", tuple(importance.shape), "image", layout.size, layout)
    compute, result = rules.blend_dtypes(*types)
    dtype, negligible = DTYPES[compute], rules.NEGLIGIBLE_WEIGHT[compute]
    coords = flow_coords(flow, layout, indexing, dtype)
    fills = as_fill("fill", fill, layout, compute, image)

    images = to_batch(image, layout).to(dtype)
    if importance is None:
        ones = coords.new_ones(()).expand(coords.shape[0], 1, *layout.size)
        weight = splat(ones, coords, ones.shape, indexing=indexing)
        total = splat(images, coords, images.shape, indexing=indexing)
    else:
        weight, total = softmax_splat(images, coords, importance.to(dtype), indexing, negligible)
    hole = weight <= negligible
    filler = 0.0 if fills is None else fills.reshape(*fills.shape, *[1] * len(layout.size))
    if reduce != "sum":
        total = torch.where(hole, filler, total / torch.where(hole, 1, weight))
    elif fills is not None:
        total = total + torch.where(hole, filler, 0)  # a hole that is about to be reached keeps that slope
    return from_batch(total, layout).to(DTYPES[result]).contiguous()
