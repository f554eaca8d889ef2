"""Moving an image by a matrix or along a flow: by reading from where that points, or by writing to there."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, options
from gridtruth import indexing as rules
from torch_impl._frontend.arguments import Fill, as_fill, check_device, check_tensor
from torch_impl._frontend.complex_images import in_parts
from torch_impl._frontend.flows import as_flows, check_flow, linear_splat, quick_mean, softmax_splat
from torch_impl._frontend.points import check_sampling
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch
from torch_impl._tensors.positions import flow_coords


@in_parts
def transform(
    image: Tensor,
    matrix: Tensor,
    size: Sequence[int] | None = None,
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    mask: Tensor | None = None,
    prefilter: bool = True,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Warps an image by an affine or projective matrix, in pixels: `out[p] = image[matrix @ (p, 1)]`.

    The matrix maps the result's coords to the image's, as in SciPy's `affine_transform`. With `indexing="xy"`
    it is OpenCV's under `WARP_INVERSE_MAP`. The result equals `sample` at those coords, and is differentiable
    with respect to the matrix too.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        matrix: Floats or integers: `(D, D + 1)`, whose last column is the shift, or `(D + 1, D + 1)`, whose
            last row gives the divisor of each position. With a leading `N`, each image of a batch has its
            own.
        size: The result's spatial shape: `D` integers, in array order. The default is the image's.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        indexing: `"xy"` if the matrix acts on `(x, y[, z], 1)`, and `"ij"` if on coords in array order.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(*size)`, `(C, *size)` or `(N, C, *size)`, in the image's floating type. An integer or bool image
        keeps its type under `"nearest"`, and otherwise gives floats. Where a divisor is 0 the position is
        infinite or NaN: `sample`'s rules give the value there, and the point adds nothing to the matrix's
        gradient.

    Raises:
        ValueError: If a shape or an option is wrong.
        TypeError: If an argument has the wrong type.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> matrix = torch.tensor([[1.0, 0.0, 0.0], [0.0, 1.0, 0.5]])  # reads half a pixel to the right
        >>> torch_impl.transform(image, matrix, (2, 2)).tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
    types = check_tensor("image", image, dtypes.IMAGES), check_tensor("matrix", matrix, dtypes.POSITIONS)
    check_device("matrix", matrix, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = rules.transform_layout(tuple(image.shape), tuple(matrix.shape), size, channels_last)
    compute = dtypes.compute_dtype(*types)
    call = check_sampling(
        image,
        layout,
        (types[0], compute),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
    )
    matrices = (matrix if layout.batched_coords else matrix[None]).to(call.compute)
    return from_batch(call.under_matrices(matrices, layout.points), layout)


@in_parts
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
    """Warps an image backward along a flow, as `grid_sample` does: `out[p] = image[p + flow[p]]`.

    The result is differentiable with respect to the image and the flow.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        flow: Displacements in pixels, as floats or integers: `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, or `"ij"` if it is
            in array order. It has no default, because a wrong guess would be silent.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        mask: `(*S)` or `(N, *S)`: bools or non-negative weights. Pixels where it is 0 are left out, and the
            other weights renormalised. It needs `"nearest"` or `"linear"`.
        prefilter: False if the image already holds a spline's coefficients, from `spline_filter`.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        An image of the same shape, in the image's floating type. An integer or bool image keeps its type
        under `"nearest"`, and otherwise gives floats.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> row, flow = torch.tensor([1.0, 2.0, 3.0]), torch.ones((3, 1))
        >>> torch_impl.warp(row, flow, indexing="ij").tolist()
        [2.0, 3.0, 0.0]
    """
    types, layout = check_flow(image, flow, channels_last)
    compute = dtypes.compute_dtype(*types)
    call = check_sampling(
        image,
        layout,
        (types[0], compute),
        mode=mode,
        padding=padding,
        fill=fill,
        mask=mask,
        prefilter=prefilter,
        indexing=indexing,
    )
    return from_batch(call.along_flow(as_flows(flow, layout, call.compute)), layout)


@in_parts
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
    """Warps an image forward along a flow: `out[p + flow[p]] = image[p]`.

    Each pixel is shared linearly among the pixels where it lands. The result is differentiable with respect
    to the image, the flow and the importance.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        flow: Displacements in pixels, as floats or integers: `(*S, D)`, shared by a batch, or `(N, *S, D)`.
        indexing: `"xy"` if the flow holds the last axis first, as most optical flow does, or `"ij"` if it is
            in array order. It has no default, because a wrong guess would be silent.
        reduce: How what lands on one pixel is joined: `"sum"`, `"mean"`, or `"softmax"`, a mean weighted by
            `exp(importance)`.
        importance: `(*S)` or `(N, *S)` floats or integers, for `"softmax"` alone.
        fill: The value of the holes, where nothing lands: a number, or `(C,)` with one value per channel.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        An image of the same shape, in the image's floating type. An integer or bool image gives floats.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> row, flow = torch.tensor([1.0, 2.0, 3.0]), torch.ones((3, 1))
        >>> torch_impl.forward_warp(row, flow, indexing="ij", fill=-1.0).tolist()
        [-1.0, 1.0, 2.0]
    """
    types, layout = check_flow(image, flow, channels_last)
    rules.check_reduce(reduce, importance is not None)
    if importance is not None:
        types.append(check_tensor("importance", importance, dtypes.POSITIONS))
        check_device("importance", importance, "image", image)
        rules.check_map_shape("importance", tuple(importance.shape), "image", layout.size, layout)
    compute, result = rules.blend_dtypes(*types)
    dtype, negligible = DTYPES[compute], rules.NEGLIGIBLE_WEIGHT[compute]
    flows, xy = as_flows(flow, layout, dtype), options.check_indexing(indexing)
    fills = as_fill("fill", fill, layout, compute, image)

    images = to_batch(image, layout).to(dtype)
    if importance is None:
        weight, total = linear_splat(images, flows, xy=xy, channels_last=layout.channels_last)
    else:
        coords = flow_coords(flows, xy=xy, dtype=dtype)
        weight, total = softmax_splat(images, coords, importance.to(dtype), indexing, negligible)
    if reduce == "mean" and fills is None and (mean := quick_mean(total, weight, negligible)) is not None:
        return from_batch(mean, layout).to(DTYPES[result]).contiguous()
    hole = weight <= negligible
    filler = 0.0 if fills is None else fills.reshape(*fills.shape, *[1] * len(layout.size))
    if reduce != "sum":
        total = torch.where(hole, filler, total / torch.where(hole, 1, weight))
    elif fills is not None:
        total = total + torch.where(hole, filler, 0)  # a hole that is about to be reached keeps that slope
    return from_batch(total, layout).to(DTYPES[result]).contiguous()
