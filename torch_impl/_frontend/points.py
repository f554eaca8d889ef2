"""Checks and runs the calls that read an image at points, which several public functions share."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.spec import Spec
from gridtruth.shapes import Layout
from gridtruth.spline_fill import check_spline_fill
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._frontend.arguments import (
    Fill,
    as_fill,
    as_positions,
    check_device,
    check_tensor,
    is_readable,
    widen,
)
from torch_impl._frontend.masking import fused_pull, masked_pull
from torch_impl._ops import small_calls
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch
from torch_impl._tensors.positions import flow_coords, matrix_coords
from torch_impl._tensors.stencil import stencil


class Sampling(NamedTuple):
    """A checked call that lacks only its positions. Its methods return values `(N, C, *P)`."""

    images: Tensor
    fills: Tensor | None
    masks: Tensor | None
    spec: Spec
    compute: torch.dtype
    result: torch.dtype

    def at_coords(self, coords: Tensor) -> Tensor:
        if self.spec.grown:
            return splines.pull(self.images, coords, self.fills, self.spec, self.compute, self.result)
        if self.masks is None:
            return _ops.pull(self.images, coords, self.fills, self.spec, self.result)
        return masked_pull(self.images, coords, self.fills, self.masks, self.spec, self.result)

    def along_flow(self, flows: Tensor) -> Tensor:
        """Samples where floating flows `(N or 1, *S, D)` point."""
        if self._needs_coords(flows.shape[1:-1]):
            return self.at_coords(flow_coords(flows, xy=self.spec.xy, dtype=self.compute))
        return self._replace(spec=self.spec._replace(flow=True)).at_coords(flows)

    def under_matrices(self, matrices: Tensor, size: Sequence[int]) -> Tensor:
        """Samples where matrices `(N or 1, D or D + 1, D + 1)` of the compute type map a grid's pixels."""
        images, fills, masks, spec = self.images, self.fills, self.masks, self.spec
        values = None
        if not self._needs_coords(size):
            if masks is None:
                images = splines.coefficients(images, fills, spec, self.compute) if spec.grown else images
                return _ops.transform(images, matrices, fills, spec, self.result, size)
            values = fused_pull(images, matrices, fills, masks, spec._replace(matrix=True), self.result, size)
        return self.at_coords(matrix_coords(matrices, size, xy=spec.xy)) if values is None else values

    def _needs_coords(self, size: Sequence[int]) -> bool:
        # Only the C++ kernels compute positions. On other devices a compiler can fuse the arithmetic.
        weighs_pixels = self.spec.grown and splines.margins_dominate(self.images.shape, size, self.spec)
        return weighs_pixels or not self.images.is_cpu


def check_sampling(
    image: Tensor,
    layout: Layout,
    types: Sequence[str],
    *,
    mode: str,
    padding: str | Sequence[str],
    fill: Fill,
    mask: Tensor | None,
    prefilter: bool,
    indexing: str,
    gradient: bool = False,
) -> Sampling:
    """Checks the options of `sample`. `types` are those of the image and of the coords."""
    image_type, coords_type = types
    paddings = options.check_rule(mode, padding, len(layout.size))
    grown = options.check_flag("prefilter", prefilter) and mode in options.SPLINES
    xy = options.check_indexing(indexing)
    result = dtypes.result_dtype(image_type, coords_type, exact=mode == "nearest" and not gradient)
    compute = dtypes.compute_dtype(image_type, coords_type)
    fills = as_fill("fill", fill, layout, compute if result in dtypes.FLOATS else result, image)
    check_spline_fill("fill", fill, mode, paddings, grown, is_readable)
    if mask is not None:
        check_tensor("mask", mask, dtypes.PIXELS)
        check_device("mask", mask, "image", image)
        options.check_mask_rule(mode, paddings)
        shapes.check_mask_shape(tuple(mask.shape), layout)
        mask = mask.unsqueeze(1) if mask.ndim > len(paddings) else mask[None, None]
    spec = Spec(
        mode,
        paddings,
        order=(0,) * len(paddings),
        xy=xy,
        grown=grown,
        gradient=gradient,
        channels_last=layout.channels_last,
    )
    return Sampling(to_batch(image, layout), fills, mask, spec, DTYPES[compute], DTYPES[result])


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

    image_type = check_tensor("image", image, dtypes.IMAGES)
    coords_type = check_tensor("coords", coords, dtypes.POSITIONS)
    check_device("coords", coords, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.sample_layout(tuple(image.shape), tuple(coords.shape), channels_last)
    call = check_sampling(
        image,
        layout,
        (image_type, coords_type),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
        gradient=gradient,
    )
    points = as_positions(coords if layout.batched_coords else coords.unsqueeze(0))
    values = call.at_coords(points)
    sampled = from_batch(values, layout, channel_axis=-2 if gradient else -1)
    if key is not None and not call.spec.grown:
        small_calls.store(key, sampled, values, call.images, points, call.fills, call.spec, layout)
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
