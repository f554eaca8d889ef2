"""PyTorch's and SciPy's functions. Each is a `Spec`: the kernel converts and folds the coordinates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.dropins import grid_sample_spec, map_coordinates_spec
from torch_impl import _ops
from torch_impl._frontend import splines
from torch_impl._frontend.arguments import (
    Fill,
    as_fill,
    as_positions,
    check_device,
    check_tensor,
    from_batch,
    stack_rows,
    to_batch,
    widen,
)
from torch_impl._frontend.coordinates import normalize
from torch_impl._ops import small_calls
from torch_impl._tensors.dtypes import DTYPES


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Tensor:
    """`torch.nn.functional.grid_sample`, with every derivative.

    `input` is `(N, C, H, W)` or `(N, C, D, H, W)`, and `grid` holds normalized `(x, y[, z])` positions.
    Either batch may be 1.
    """
    key = small_calls.key(input, grid, (mode, padding_mode, align_corners, channels_last))
    if key is not None and (cached := small_calls.find(key)) is not None:
        return small_calls.replay(cached, input, grid)

    input_type = check_tensor("input", input, dtypes.PIXELS)
    grid_type = check_tensor("grid", grid, dtypes.POSITIONS)
    check_device("grid", grid, "input", input)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.grid_sample_layout(tuple(input.shape), tuple(grid.shape), channels_last)
    corners = options.check_grid_sample_options(mode, padding_mode, align_corners)

    spec = grid_sample_spec(
        mode, padding_mode, len(layout.size), corners=corners, channels_last=channels_last
    )
    dtype = DTYPES[dtypes.result_dtype(input_type, grid_type, exact=mode == "nearest")]
    images, points = to_batch(input, layout), as_positions(grid)
    values = _ops.pull(images, points, None, spec, dtype)
    sampled = from_batch(values, layout)
    if key is not None:
        small_calls.store(key, sampled, values, images, points, None, spec)
    return sampled


def affine_grid(
    theta: Tensor, size: Sequence[int], align_corners: bool | None = None, *, channels_last: bool = False
) -> Tensor:
    """`torch.nn.functional.affine_grid`: the grid `(N, *S, D)` of the matrices `theta`, `(N, D, D + 1)`."""
    check_tensor("theta", theta, dtypes.FLOATS)
    channels_last = options.check_flag("channels_last", channels_last)
    spatial = shapes.affine_grid_size(tuple(theta.shape), size, channels_last)
    corners = options.check_align_corners(align_corners)

    # Autocast and TF32 would narrow a matrix product, so each axis adds its own term. The grid's last two
    # axes are kept joined so that PyTorch's loops run along a whole row.
    matrices, (batch, ndim, _) = widen(theta), theta.shape
    grid = matrices[:, :, ndim].repeat(1, spatial[-1])
    for component, length in enumerate(spatial[::-1]):
        x = normalize(torch.arange(length, dtype=matrices.dtype, device=theta.device), length, corners)
        steps = x[:, None] * matrices[:, None, :, component]
        if component == 0:
            grid = grid + steps.flatten(1)
        else:
            rows = steps.repeat(1, 1, spatial[-1])
            grid = grid.unsqueeze(1) + (rows.unsqueeze(2) if component == 2 else rows)
    grid = grid.reshape(batch, *spatial, ndim)
    device = theta.device.type
    return grid if device != "meta" and torch.is_autocast_enabled(device) else grid.to(theta.dtype)


def map_coordinates(
    input: Tensor,
    coordinates: Tensor | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """`scipy.ndimage.map_coordinates`, differentiable. `coordinates` is `(D, *P)`, or one tensor per axis."""
    input_type = check_tensor("input", input, dtypes.PIXELS)
    if isinstance(coordinates, (tuple, list)):
        coordinates = stack_rows(coordinates, input)
    coordinates_type = check_tensor("coordinates", coordinates, dtypes.POSITIONS)
    assert isinstance(coordinates, Tensor)
    check_device("coordinates", coordinates, "input", input)
    layout = shapes.map_coordinates_layout(tuple(input.shape), tuple(coordinates.shape))
    kernel = options.check_map_coordinates_options(order, mode)
    result = dtypes.result_dtype(input_type, coordinates_type, exact=kernel == "nearest")
    compute = dtypes.compute_dtype(input_type, coordinates_type)
    fill = as_fill("cval", cval, layout, compute if result in dtypes.FLOATS else result, input)

    spec = map_coordinates_spec(
        kernel, mode, input.ndim, prefilter=options.check_flag("prefilter", prefilter)
    )
    image = to_batch(input, layout)
    if spec.grown:
        image = splines.coefficients(image, fill, spec, DTYPES[compute])
    coords = as_positions(coordinates.movedim(0, -1).unsqueeze(0))
    return from_batch(_ops.pull(image, coords, fill, spec, DTYPES[result]), layout)
