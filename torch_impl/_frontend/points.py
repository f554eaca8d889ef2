"""Checks and runs the calls that read an image at points, which several public functions share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._frontend.arguments import (
    Fill,
    as_fill,
    as_positions,
    check_device,
    check_tensor,
    from_batch,
    to_batch,
    widen,
)
from torch_impl._frontend.masking import masked_pull
from torch_impl._ops import small_calls
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.stencil import stencil


def sample_points(
    image: Tensor,
    coords: Tensor,
    *,
    mode: str,
    padding: str | Sequence[str],
    fill: Fill,
    mask: Tensor | None,
    prefilter: bool,
    indexing: str,
    channels_last: bool,
    gradient: bool,
) -> Tensor:
    """Returns the result of `sample`, or with `gradient` that of `spatial_gradient`."""
    key = None
    if mask is None and not gradient and type(fill) in (float, int):
        key = small_calls.key(image, coords, (mode, padding, fill, prefilter, indexing, channels_last))
    if key is not None and (cached := small_calls.find(key)) is not None:
        return small_calls.replay(cached, image, coords)

    image_type = check_tensor("image", image, dtypes.PIXELS)
    coords_type = check_tensor("coords", coords, dtypes.POSITIONS)
    check_device("coords", coords, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.sample_layout(tuple(image.shape), tuple(coords.shape), channels_last)
    paddings = options.check_rule(mode, padding, len(layout.size))
    grown = options.check_flag("prefilter", prefilter) and mode in options.SPLINES
    xy = options.check_indexing(indexing)
    result = dtypes.result_dtype(image_type, coords_type, exact=mode == "nearest" and not gradient)
    compute = dtypes.compute_dtype(image_type, coords_type)
    fills = as_fill("fill", fill, layout, compute if result in dtypes.FLOATS else result, image)
    if mask is not None:
        check_tensor("mask", mask, dtypes.PIXELS)
        check_device("mask", mask, "image", image)
        options.check_mask_rule(mode, paddings)
        shapes.check_mask_shape(tuple(mask.shape), layout)

    spec = Spec(
        mode,
        paddings,
        order=(0,) * len(paddings),
        xy=xy,
        grown=grown,
        gradient=gradient,
        channels_last=channels_last,
    )
    images = to_batch(image, layout)
    points = as_positions(coords if layout.batched_coords else coords.unsqueeze(0))
    if grown:
        values = splines.pull(images, points, fills, spec, DTYPES[compute], DTYPES[result])
    elif mask is None:
        values = _ops.pull(images, points, fills, spec, DTYPES[result])
    else:
        masks = mask.unsqueeze(1) if mask.ndim > len(paddings) else mask[None, None]
        values = masked_pull(images, points, fills, masks, spec, DTYPES[result])
    sampled = from_batch(values, layout, channel_axis=-2 if gradient else -1)
    if key is not None and not grown:
        small_calls.store(key, sampled, values, images, points, fills, spec)
    return sampled


def find_taps(
    size: Sequence[int], coords: Tensor, *, mode: str, padding: str | Sequence[str], indexing: str
) -> tuple[Tensor, Tensor]:
    """Returns the indices and the weights of `taps`."""
    coords_type = check_tensor("coords", coords, dtypes.POSITIONS)
    size = shapes.check_positions("coords", tuple(coords.shape), size)
    ndim = len(size)
    paddings = options.check_rule(mode, padding, ndim)
    spec = Spec(mode, paddings, order=(0,) * ndim, xy=options.check_indexing(indexing))
    found = stencil(size, widen(as_positions(coords)), spec)
    weights = torch.where(found.on_fill, 0, found.weights).flatten(-ndim)
    weights = torch.where(found.defined[..., None], weights, 0).to(DTYPES[dtypes.compute_dtype(coords_type)])
    indices = [found.indices[spec.component(axis)].expand(found.weights.shape) for axis in range(ndim)]
    return torch.stack(indices, dim=-1).flatten(-ndim - 1, -2), weights
