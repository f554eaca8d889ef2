"""Checks an image against its flow, and splats along a flow."""

import math

import torch
from torch import Tensor

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from torch_impl import _ops
from torch_impl._frontend.arguments import check_device, check_tensor
from torch_impl._frontend.points import find_taps
from torch_impl._tensors.positions import flow_coords


def check_flow(image: Tensor, flow: Tensor, channels_last: bool) -> tuple[list[str], Layout]:
    """Returns the types of the image and the flow, and their layout."""
    types = [check_tensor("image", image, dtypes.IMAGES), check_tensor("flow", flow, dtypes.POSITIONS)]
    check_device("flow", flow, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    return types, rules.flow_layout(tuple(image.shape), tuple(flow.shape), channels_last)


def as_flows(flow: Tensor, layout: Layout, compute: torch.dtype) -> Tensor:
    """Returns a floating flow `(N or 1, *S, D)`."""
    flow = flow if flow.is_floating_point() else flow.to(compute)
    return flow if layout.batched_coords else flow.unsqueeze(0)


def linear_splat(images: Tensor, flows: Tensor, *, xy: bool, channels_last: bool) -> tuple[Tensor, Tensor]:
    """Returns the total weights `(N or 1, 1, *S)` and the sums `(N, C, *S)`, in the images' type."""
    size, fused = images.shape[2:], images.is_cpu
    spec = Spec("linear", ("zeros",) * len(size), order=(0,) * len(size), xy=xy, flow=fused)
    coords = flows if fused else flow_coords(flows, xy=xy, dtype=images.dtype)
    ones = images.new_ones(()).expand(flows.shape[0], 1, *size)
    weight = _ops.push(ones, coords, tuple(ones.shape), spec)
    return weight, _ops.push(images, coords, tuple(images.shape), spec._replace(channels_last=channels_last))


def quick_mean(total: Tensor, weight: Tensor, negligible: float) -> Tensor | None:
    """Divides `total` by `weight` in place, leaving 0 in the holes, or returns None if that takes masks.

    Masks cost more than the division. A hole that nothing has touched holds 0 already, and so needs none.
    """
    if not (_ops.is_plain(total, weight) and total.is_cpu and total.numel()):
        return None
    divisor = torch.threshold(weight, 0.0, math.inf)
    return total.div_(divisor) if divisor.amin() > negligible else None


def softmax_splat(
    images: Tensor, coords: Tensor, importance: Tensor, indexing: str, negligible: float
) -> tuple[Tensor, Tensor]:
    """Returns the total weights `(N, 1, *S)` and the weighted sums `(N, C, *S)`.

    Each destination has its own largest importance, so a weight depends on the tap and `splat` cannot serve.
    """
    size = images.shape[2:]
    indices, weights = find_taps(size, coords, mode="linear", padding="zeros", indexing=indexing)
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
    return weight.reshape(images.shape[0], 1, *size), total.reshape(images.shape)
