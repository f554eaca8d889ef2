"""Slicing and assignment at real-valued positions, differentiable with respect to those positions."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from gridtruth import dtypes, options, shapes
from gridtruth import indexing as rules
from torch_impl._frontend.arguments import Fill, check_device, check_tensor
from torch_impl._frontend.complex_images import in_parts
from torch_impl._frontend.coordinates import box_coords
from torch_impl._frontend.masking import blank
from torch_impl._frontend.operands import as_operand, check_operand
from torch_impl._tensors.dtypes import DTYPES
from torch_impl._tensors.layouts import from_batch, to_batch
from torch_impl.grids import pixel_grid
from torch_impl.sampling import sample, splat


@in_parts
def crop(
    image: Tensor,
    boxes: Tensor,
    size: Sequence[int],
    *,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: Fill = 0.0,
    samples: int | Sequence[int] = 1,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Cuts boxes out of an image and resamples them: a differentiable `image[..., top:bottom, left:right]`.

    The result is differentiable with respect to the boxes too. A reversed box flips the crop, and an empty
    one repeats one value.

    Args:
        image: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial
            axes `S`.
        boxes: The low corner, then the high one, as floats or integers, where pixel `i` spans `[i, i + 1)`:
            `(2D,)` or `(K, 2D)`, or for a batch of images `(N or 1, K, 2D)`.
        size: The spatial shape of each crop: `D` integers, in array order.
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"`, `"catmull_rom"`, or `"spline2"` to `"spline5"`.
        padding: How the image goes on beyond its edges: `"zeros"`, `"border"`, `"reflect"` (`b a | a b`),
            `"mirror"` (`c b | a b c`), `"wrap"`, or with `"linear"` also `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or `(C,)` with one value per channel.
        samples: How many evenly spread points per axis each cell averages: one count, or one for each axis,
            in array order. When shrinking, set it to about the factor.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.

    Returns:
        `(C, *size)`, `(K, C, *size)` or `(N, K, C, *size)`, without `C` if the image has none, in the image's
        floating type. An integer or bool image keeps its type under `"nearest"` with one sample.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> image = torch.tensor([[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]])
        >>> box = torch.tensor([0.0, 0.5, 2.0, 2.5])  # image[0:2, 0.5:2.5]
        >>> torch_impl.crop(image, box, (2, 2)).tolist()
        [[0.5, 1.5], [4.5, 5.5]]
    """
    image_type = check_tensor("image", image, dtypes.IMAGES)
    boxes_type = check_tensor("boxes", boxes, dtypes.POSITIONS)
    check_device("boxes", boxes, "image", image)
    channels_last = options.check_flag("channels_last", channels_last)
    layout, size = rules.crop_layout(tuple(image.shape), tuple(boxes.shape), size, channels_last)
    samples = rules.check_samples(samples, layout, tuple(boxes.shape), size)
    options.check_rule(mode, padding, len(size))
    xy = options.check_indexing(indexing)
    compute, result = rules.blend_dtypes(image_type, boxes_type)

    # The boxes are one more axis of points, so they all read the one image.
    batched = boxes.to(DTYPES[compute])[(None,) * (3 - boxes.ndim)]
    coords = box_coords(batched, [length * count for length, count in zip(size, samples, strict=True)], xy)
    sampled_type = dtypes.result_dtype(image_type, compute, exact=mode == "nearest")
    if max(samples) > 1 and sampled_type not in ("float32", "float64"):
        image = image.to(DTYPES[compute])  # what is averaged must not be rounded first
    last = channels_last and layout.leading > 0
    images = image[(None,) * (2 - layout.leading)]
    values = sample(images, coords, mode=mode, padding=padding, fill=fill, channels_last=last)
    if max(samples) > 1:
        for axis, cell in enumerate(zip(size, samples, strict=True), start=2 if last else 3):
            values = values.reshape(*values.shape[:axis], *cell, *values.shape[axis + 1 :])
            values = values.sum(axis + 1)
        values = (values / prod(samples)).to(DTYPES[result])
    if not last:
        values = values.transpose(1, 2) if layout.leading else values.squeeze(1)
    return values[(0,) * (3 - boxes.ndim)].contiguous()


@in_parts
def paste(
    canvas: Tensor,
    patch: Tensor,
    position: Tensor | Sequence[Tensor | float],
    *,
    alpha: Tensor | float | None = None,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Lays a patch on a canvas: a differentiable `canvas[..., top:top + h, left:left + w] = patch`.

    The result is differentiable with respect to all four arrays. What overhangs the canvas is dropped.

    Args:
        canvas: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D`
            spatial axes `S`.
        patch: Like the canvas, with any spatial shape. The batch or the channels may share one.
        position: Where the patch's low corner goes, in pixels: `(D,)` or `(N, D)` floats or integers, or a
            tuple of numbers and scalar arrays.
        alpha: The patch's opacity: a number, or an array of its spatial shape with or without `N` in front.
            The default is opaque.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the canvas, the patch and the result.

    Returns:
        `canvas * (1 - splat(alpha)) + splat(alpha * patch)`, as a new array of the canvas's shape and
        floating type.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.paste(torch.zeros(4), torch.tensor([4.0, 8.0]), (0.25,)).tolist()
        [3.0, 7.0, 2.0, 0.0]
    """
    alpha = 1.0 if alpha is None else alpha
    compute, result = rules.blend_dtypes(
        check_tensor("canvas", canvas, dtypes.IMAGES),
        check_tensor("patch", patch, dtypes.PIXELS),
        check_operand("position", position, dtypes.POSITIONS, "canvas", canvas),
        check_operand("alpha", alpha, dtypes.PIXELS, "canvas", canvas),
    )
    check_device("patch", patch, "canvas", canvas)
    dtype, device = DTYPES[compute], canvas.device
    position, alpha = as_operand(position, dtype, device), as_operand(alpha, dtype, device)
    channels_last = options.check_flag("channels_last", channels_last)
    onto, piece = rules.paste_layouts(
        tuple(canvas.shape), tuple(patch.shape), tuple(position.shape), channels_last
    )
    if alpha.ndim:
        rules.check_map_shape("alpha", tuple(alpha.shape), "patch", piece.size, onto)

    ndim = len(piece.size)
    grid = pixel_grid(piece.size, indexing=indexing, dtype=dtype, device=device)
    coords = grid + position.reshape(-1, *[1] * ndim, ndim)
    alphas = alpha.expand(onto.batch, *piece.size).unsqueeze(1)
    inks = alphas * blank(to_batch(patch, piece).to(dtype), alphas == 0)
    hidden = splat(alphas, coords, (onto.batch, 1, *onto.size), indexing=indexing)
    ink = splat(inks, coords, (onto.batch, piece.channels, *onto.size), indexing=indexing)
    beneath = blank(to_batch(canvas, onto).to(dtype), hidden == 1)
    return from_batch(beneath * (1 - hidden) + ink, onto).to(DTYPES[result]).contiguous()


@in_parts
def assign(
    canvas: Tensor,
    coords: Tensor,
    values: Tensor | complex,
    *,
    indexing: str = "ij",
    channels_last: bool = False,
) -> Tensor:
    """Writes values at real-valued positions: a differentiable `canvas[coords] = values`.

    A point between pixels is blended into each, points that collide are averaged, and points off the canvas
    are dropped. The result is differentiable with respect to all three arrays.

    Args:
        canvas: `(*S)`, `(C, *S)` or `(N, C, *S)`: floats, complex numbers, integers or bools, with `D`
            spatial axes `S`.
        coords: `(*P, D)`: positions in pixels, as floats or integers. For a batch of images,
            `(N or 1, *P, D)`; only `(D,)` and `(P, D)` are shared without that first axis.
        values: What `sample(canvas, coords)` would return, or a number or array that broadcasts to it.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the canvas, the values and the result.

    Returns:
        A new array of the canvas's shape and floating type. With `W = splat(1)` and `V = splat(values)`, it
        is `V / W` where `W` reaches 1, and `canvas * (1 - W) + V` elsewhere.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> coords, values = torch.tensor([[0.25], [3.0], [3.0]]), torch.tensor([2.0, 4.0, 6.0])
        >>> torch_impl.assign(torch.full((5,), 10.0), coords, values).tolist()
        [4.0, 8.0, 10.0, 5.0, 10.0]
    """
    compute, result = rules.blend_dtypes(
        check_tensor("canvas", canvas, dtypes.IMAGES),
        check_tensor("coords", coords, dtypes.POSITIONS),
        check_operand("values", values, dtypes.PIXELS, "canvas", canvas),
    )
    check_device("coords", coords, "canvas", canvas)
    values = as_operand(values, DTYPES[compute], canvas.device)
    channels_last = options.check_flag("channels_last", channels_last)
    layout = shapes.sample_layout(tuple(canvas.shape), tuple(coords.shape), channels_last, "canvas")
    rules.check_values_shape(tuple(values.shape), layout)

    # With a batch axis, coords need an axis of points as well.
    coords = (coords if layout.batched_coords else coords.unsqueeze(0)).unsqueeze(1)
    values = to_batch(values.expand(layout.result_shape), layout).unsqueeze(2)
    ones = values.new_ones(()).expand(coords.shape[0], 1, *coords.shape[1:-1])
    weight = splat(ones, coords, (coords.shape[0], 1, *layout.size), indexing=indexing)
    total = splat(values, coords, (layout.batch, layout.channels, *layout.size), indexing=indexing)
    full = weight >= rules.FULL_WEIGHT
    kept = torch.where(full, 0, to_batch(canvas, layout).to(values.dtype)) * (1 - weight)
    assigned = kept + total / torch.where(full, weight, 1)
    return from_batch(assigned, layout).to(DTYPES[result]).contiguous()
