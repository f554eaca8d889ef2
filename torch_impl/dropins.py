"""PyTorch's and SciPy's functions. Each is a `Spec`: the kernel converts and folds the coordinates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth._kernels.dropins import grid_sample_spec, map_coordinates_spec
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
    stack_rows,
    widen,
)
from torch_impl._frontend.base_grid import base_grid
from torch_impl._frontend.complex_images import in_parts
from torch_impl._ops import small_calls
from torch_impl._standard import scripted
from torch_impl._standard.affine import affine_positions
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch


@_ops.scripts_as(scripted.grid_sample)
@in_parts
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Samples images at normalized positions, like `torch.nn.functional.grid_sample`.

    Values and gradients equal PyTorch's, ties and kinks included. Beyond that, it has derivatives of any
    order in both modes, mixes types, and lets either batch be 1.

    Args:
        input: `(N, C, H, W)` or `(N, C, D, H, W)`: floats, complex numbers, integers or bools.
        grid: `(N, H_out, W_out, 2)` or `(N, D_out, H_out, W_out, 3)`: positions from -1 to 1 in the order
            `(x, y[, z])`, where x runs along `W`. Floats or integers.
        mode: `"bilinear"`, `"nearest"` or `"bicubic"`, for images and volumes alike.
        padding_mode: What lies outside the image: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        channels_last: True if channels come last, in `input` and in the result.

    Returns:
        `(N, C, H_out, W_out)` or `(N, C, D_out, H_out, W_out)`, in the image's floating type. An integer or
        bool image keeps its type under `"nearest"`, and otherwise gives floats.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[[[0.0, 1.0], [2.0, 3.0]]]])
        >>> grid = torch.tensor([[[[0.0, 0.0], [1.0, -1.0]]]])  # the middle, and the top right
        >>> torch_impl.grid_sample(image, grid, align_corners=True).tolist()
        [[[[1.5, 1.0]]]]
    """
    key = small_calls.key(input, grid, (mode, padding_mode, align_corners, channels_last))
    if key is not None and (cached := small_calls.find(key)) is not None:
        return small_calls.replay(cached, input, grid)
    node = _ops.fx_node(
        grid_sample, input, grid, mode, padding_mode, align_corners, channels_last=channels_last
    )
    if node is not None:
        return node

    input_type = check_tensor("input", input, dtypes.IMAGES)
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
        small_calls.store(key, sampled, values, images, points, None, spec, layout)
    return sampled


@_ops.scripts_as(scripted.affine_grid)
def affine_grid(
    theta: Tensor, size: Sequence[int], align_corners: bool | None = None, *, channels_last: bool = False
) -> Tensor:
    """Makes the grid of an affine map for `grid_sample`, like `torch.nn.functional.affine_grid`.

    Args:
        theta: `(N, 2, 3)` or `(N, 3, 4)` floats. Each matrix maps a normalized `(x, y[, z], 1)` of the result
            to the position to read.
        size: The shape of the images to be made, as integers: `(N, C, H, W)` or `(N, C, D, H, W)`.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges. Give `grid_sample` the same.
        channels_last: True if `size` has its channels last.

    Returns:
        `(N, H, W, 2)` or `(N, D, H, W, 3)`, in the type of `theta`.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> theta = torch.tensor([[[1.0, 0.0, 0.25], [0.0, 1.0, 0.0]]])  # reads further to the right
        >>> torch_impl.affine_grid(theta, (1, 1, 1, 2)).tolist()
        [[[[-0.25, 0.0], [0.75, 0.0]]]]
    """
    if (
        node := _ops.fx_node(affine_grid, theta, size, align_corners, channels_last=channels_last)
    ) is not None:
        return node
    check_tensor("theta", theta, dtypes.FLOATS)
    channels_last = options.check_flag("channels_last", channels_last)
    spatial = shapes.affine_grid_size(tuple(theta.shape), size, channels_last)
    corners = options.check_align_corners(align_corners)

    matrices = widen(theta)
    grid = affine_positions(matrices, base_grid(spatial, corners, matrices))
    device = theta.device.type
    return grid if device != "meta" and torch.is_autocast_enabled(device) else grid.to(theta.dtype)


@_ops.scripts_as(scripted.map_coordinates)
@in_parts
def map_coordinates(
    input: Tensor,
    coordinates: Tensor | Sequence[Any],
    order: int = 3,
    mode: str = "constant",
    cval: Fill = 0.0,
    prefilter: bool = True,
) -> Tensor:
    """Interpolates an array at real-valued indices, like `scipy.ndimage.map_coordinates`.

    The result is differentiable with respect to `input` and `coordinates`. The modes have SciPy's meanings:
    what JAX's function calls `"constant"` and `"wrap"` are `"grid-constant"` and `"grid-wrap"`.

    Args:
        input: `(*S)`: floats, complex numbers, integers or bools. All `D` axes are spatial.
        coordinates: `(D, *P)` floats or integers, or a sequence of one array per axis. These broadcast to
            `(*P)`.
        order: The spline's degree, from 0 (nearest) and 1 (linear) to 5.
        mode: How the array goes on beyond its edges: `"constant"`, `"grid-constant"`, `"nearest"`,
            `"reflect"`, `"grid-mirror"`, `"mirror"`, `"wrap"` or `"grid-wrap"`.
        cval: The number that lies outside under `"constant"` and `"grid-constant"`.
        prefilter: False if `input` already holds a spline's coefficients.

    Returns:
        `(*P)`, in the floating type of `input`. Integers and bools keep their type at order 0, and otherwise
        give floats, where SciPy would round.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> rows, cols = torch.tensor([0.5, 1.0]), torch.tensor([1.0, 0.5])
        >>> torch_impl.map_coordinates(image, [rows, cols], order=1).tolist()
        [3.0, 4.5]
    """
    if (node := _ops.fx_node(map_coordinates, input, coordinates, order, mode, cval, prefilter)) is not None:
        return node
    input_type = check_tensor("input", input, dtypes.IMAGES)
    if isinstance(coordinates, (tuple, list)):
        coordinates = stack_rows(coordinates, input)
    coordinates_type = check_tensor("coordinates", coordinates, dtypes.POSITIONS)
    assert isinstance(coordinates, Tensor)
    check_device("coordinates", coordinates, "input", input)
    layout = shapes.map_coordinates_layout(tuple(input.shape), tuple(coordinates.shape))
    kernel = options.check_map_coordinates_options(order, mode, prefilter, len(layout.size))
    result = dtypes.result_dtype(input_type, coordinates_type, exact=kernel == "nearest")
    compute = dtypes.compute_dtype(input_type, coordinates_type)
    fill = as_fill("cval", cval, layout, compute if result in dtypes.FLOATS else result, input)

    spec = map_coordinates_spec(kernel, mode, input.ndim, prefilter=bool(prefilter))
    check_spline_fill("cval", cval, kernel, spec.padding, spec.grown, is_readable)
    image = to_batch(input, layout)
    if spec.grown:
        image = splines.coefficients(image, fill, spec, DTYPES[compute])
    coords = as_positions(coordinates.movedim(0, coordinates.ndim - 1).unsqueeze(0))
    return from_batch(_ops.pull(image, coords, fill, spec, DTYPES[result]), layout)
