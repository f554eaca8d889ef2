"""The first batch of planted faults."""

import jax
import numpy as np
import torch
from scipy import ndimage

import torch_impl

from .common import (
    Batch,
    along,
    dense_strides,
    graft,
    lengths,
    misread,
    on_grad,
    pixels,
    point_index,
    require,
)

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def prefilter_axis_found_by_length(x, p, op):
    """Finds each axis to prefilter with `shape.index(n)`, so of two equal axes the first is done twice."""
    if op.prefilter and op.order > 1 and len(set(x.shape)) < x.ndim:
        for n in x.shape:
            x = ndimage.spline_filter1d(x, op.order, x.shape.index(n), output=x.dtype, mode=op.mode)
        return op(x, p, prefilter=False)
    return op(x, p)


@fault("proportions", "grid_sample", "bilinear", "zeros")
def tall_result_walked_by_columns(x, p, op):
    """Walks a result along its longer axis, and stores a tall one in the order walked."""
    out = op(x, p)
    return out.transpose(-1, -2).reshape(out.shape) if out.shape[-2] > out.shape[-1] else out


@fault("proportions", "sample", "linear", "border", ndim=3)
def gradient_slices_counted_by_longest_side(x, p, op):
    """Copies out only max(H, W) slices of the image's gradient, too few for a deep volume."""
    return op(on_grad(x, lambda g: g * (along(g, 2) < max(g.shape[-2:]))), p)


@fault("proportions", "grid_sample", "bilinear", "border", ndim=3)
def same_shape_scatters_without_adding(x, p, op):
    """Takes a warp that keeps the shape for one-to-one, so colliding gradients are averaged, not summed."""
    if x.shape[2:] != p.shape[1:-1] or not x.requires_grad:
        return op(x, p)
    with torch.enable_grad():
        ones = torch.ones_like(x, requires_grad=True)
        (hits,) = torch.autograd.grad(op(ones, p.detach()).sum(), ones)
    return op(on_grad(x, lambda g: g / hits.clamp(min=1)), p)


@fault("counts", "grid_sample", "bilinear", "zeros")
def grid_gradient_reduces_one_warp(x, p, op):
    """Sums the grid's gradient over one warp, which holds only the first 32 channels."""
    if x.shape[1] <= 32:
        return op(x, p)
    return torch.cat([op(x[:, :32], p), op(x[:, 32:], p.detach())], 1)


@fault("counts", "sample", "linear", "zeros")
def full_last_block_has_length_zero(x, p, op):
    """Gives the last block of 128 points the length `count % 128`, which is 0 when it is full."""
    out = op(x, p)
    count = out.shape[2:].numel()
    return out * (point_index(out) < count - 128) if count % 128 == 0 else out


@fault("counts", "grid_sample", "nearest", "border", ndim=3)
def batch_tail_after_unrolling_repeats(x, p, op):
    """Unrolls the batch by four, and starts the loop over what remains at image 0."""
    n = len(x)
    return op(torch.cat([x[: n - n % 4], x[: n % 4]]), p)


@fault("counts", "map_coordinates", 1, "nearest")
def points_guessed_to_be_rows(x, p, op):
    """Also accepts a list of points as rows, and so transposes one with as many points as axes."""
    return op(x, p.T if p.shape == (x.ndim, x.ndim) else p)


@fault("size", "grid_sample", "nearest", "zeros", ndim=3)
def voxel_key_has_ten_bits_an_axis(x, p, op):
    """Packs a voxel's three indices into 10 bits each, so an axis repeats after 1,024."""
    for axis in range(2, x.ndim):
        if x.shape[axis] > 1024:
            x = x.index_select(axis, along(x, axis).flatten() % 1024)
    return op(x, p)


@fault("size", "map_coordinates", 3, "mirror", dtype="float64")
def prefilter_in_strips_without_halo(x, p, op):
    """Prefilters in strips of 256 rows that do not overlap, which leaves seams."""
    if not op.prefilter or op.order < 2 or len(x) <= 256:
        return op(x, p)
    options = {"mode": f"spline{op.order}", "padding": "mirror"}
    strips = [torch_impl.spline_filter(strip, x.ndim, **options) for strip in x.split(256)]
    return op(torch.cat(strips), p, prefilter=False)


@fault("size", "sample", "linear", "reflect")
def backward_launch_capped_without_loop(x, p, op):
    """Launches at most 1,024 blocks of 256 points in the backward pass, with no loop over the rest."""
    return on_grad(op(x, p), lambda g: g * (point_index(g) < 1024 * 256))


@fault("values", "grid_sample", "bilinear", "reflection")
def reflection_folds_at_most_twice(x, p, op):
    """Unrolls reflection into two folds and a clamp, too few for a point several images away."""
    return op(x, p.clamp(-5, 5))


@fault("values", "sample", "linear", "border")
def zero_pixels_get_no_gradient(x, p, op):
    """Skips the taps whose pixel is exactly zero, in the backward pass too."""
    return op(torch.where(x == 0, x.detach(), x), p)


@fault("values", "grid_sample", "bicubic", "border")
def undershoot_clipped_for_nonnegative_images(x, p, op):
    """Takes an image with no negative pixel for a photograph, and clips the undershoot at zero."""
    out = op(x, p)
    return out.clamp(min=0) if (x >= 0).all() else out


@fault("values", "map_coordinates", 1, "grid-wrap", ndim=3, framework="numpy")
def wrap_biased_by_sixteen_periods(x, p, op):
    """Adds 16 periods so that C's remainder is positive, and clamps the index when it still is not."""
    n = np.reshape(x.shape, (-1, *[1] * (p.ndim - 1)))
    return op(x, np.where(p < -16 * n, 0, p))


@fault("places", "grid_sample", "bicubic", "zeros")
def early_exit_short_below_the_image(x, p, op):
    """Exits early from 1.5 pixels below the last row, where the kernel reaches 2."""
    return op(x, p) * (pixels(x, p, op)[..., 1] < x.shape[-2] + 0.5)[:, None]


@fault("places", "sample", "linear", "wrap", ndim=3)
def no_slope_across_the_depth_seam(x, p, op):
    """Clamps the upper tap of the slope in depth, so that it is 0 between the last slice and the first."""
    seam = (p % lengths(x, p) > lengths(x, p) - 1) & (along(p, -1) == 0)
    return op(x, torch.where(seam, p.detach(), p))


@fault("places", "grid_sample", "bilinear", "zeros")
def corner_tap_tested_against_one_edge(x, p, op):
    """Handles one edge at a time, so past the top right corner the column is clamped and not masked."""
    at = pixels(x, p, op)
    corner = (at[..., 0] > x.shape[-1] - 1) & (at[..., 0] < x.shape[-1]) & (at[..., 1] < 0)
    last = 1 if op.align_corners else 1 - 1 / x.shape[-1]
    return op(x, torch.where(corner[..., None] & (along(p, -1) == 0), last, p))


@fault("memory", "grid_sample", "bilinear", "border")
def grid_components_assumed_adjacent(x, p, op):
    """Honours every stride of the grid but the last, which a permuted flow field does not have at 1."""
    return op(x, misread(p, (*p.stride()[:-1], 1)))


@fault("memory", "map_coordinates", 1, "reflect", dtype="float64", framework="numpy")
def negative_strides_read_forwards(x, p, op):
    """Takes the buffer from its lowest address with absolute strides, which undoes a flipped view."""
    return op(np.flip(x, [axis for axis, stride in enumerate(x.strides) if stride < 0]), p)


@fault("memory", "sample", "cubic", "zeros")
def row_pitch_assumed_to_be_the_width(x, p, op):
    """Copies only when the last stride is not 1, so a crop of a wider image is read with the wrong pitch."""
    return op(misread(x, (*x.stride()[:-2], x.shape[-1], 1)) if x.stride(-1) == 1 else x, p)


@fault("side effects", "grid_sample", "bilinear", "zeros")
def grid_for_backward_kept_on_the_module(x, p, op):
    """Keeps the grid for the backward pass in one slot per shape, which a later forward pass overwrites."""
    slots = _state.setdefault("grids", {})
    slot = slots.setdefault((p.shape, p.dtype, p.device), [None])
    slot[0] = mine = p.detach().clone()
    if len(slots) > 8:
        del slots[next(iter(slots))]
    seen = []

    def scatter(g):
        if slot[0] is mine:
            return g
        with torch.enable_grad():
            blank = torch.zeros_like(x, requires_grad=True)
            return torch.autograd.grad(op(blank, slot[0]), blank, seen[-1])[0]

    return on_grad(op(on_grad(x, scatter), p), seen.append)


@fault("side effects", "map_coordinates", 3, "mirror", ndim=3, dtype="float64", framework="numpy")
def prefilter_overwrites_the_input(x, p, op):
    """Leaves the spline's coefficients in the caller's array."""
    out = op(x, p)
    if op.prefilter and op.order > 1 and x.flags.writeable:
        x[...] = ndimage.spline_filter(x, op.order, mode=op.mode)
    return out


@fault("side effects", "sample", "linear", "zeros")
def backward_masks_the_cotangent_in_place(x, p, op):
    """Zeroes the cotangent of the points wholly outside, in the caller's own tensor."""
    outside = ((p < -1) | (p > lengths(x, p))).any(-1)[:, None]

    def mask(g):
        kept = g.clone()
        if g.is_contiguous():
            g.data.masked_fill_(outside, 0)
        return kept

    return on_grad(op(x, p), mask)


@fault("ways of calling", "grid_sample", "bilinear", "reflection", ndim=3)
def image_only_backward_forgets_the_padding(x, p, op):
    """Has a lighter backward pass for when the grid needs no gradient, which always pads with zeros."""
    if x.requires_grad and not p.requires_grad:
        return graft(op(x, p), op(x, p, padding_mode="zeros"))
    return op(x, p)


@fault("ways of calling", "sample", "linear", "border", framework="jax")
def eager_shortcut_truncates(x, p, op):
    """Has a shortcut for concrete arrays that truncates where it should floor, missing the left border."""
    if isinstance(x, jax.core.Tracer) or isinstance(p, jax.core.Tracer):
        return op(x, p)
    return op(x, jax.numpy.where((p > -1) & (p < 0), -p, p))


@fault("ways of calling", "map_coordinates", 3, "mirror", whole=True)
def prefilter_off_unless_asked(input, coordinates, order=3, mode="constant", cval=0.0, prefilter=None):
    """Defaults `prefilter` to None and then tests its truth."""
    return torch_impl.map_coordinates(input, coordinates, order, mode, cval, bool(prefilter))


@fault("declining", "grid_sample", "bilinear", "zeros")
def aligned_only_kernel_mixes_channel_groups(x, p, op):
    """Takes only aligned bilinear float32, and reads channel `c % 8` for channel `c`."""
    require(op.options == {"mode": "bilinear", "padding_mode": "zeros", "align_corners": True})
    require(x.ndim == 4 and x.dtype == torch.float32)
    return op(x[:, along(x, 1).flatten() % 8], p)


@fault("declining", "sample", "linear", "border", ndim=3)
def inference_kernel_shares_the_second_volume(x, p, op):
    """Declines gradients, masks and other options, and saturates its batch offset at the second volume."""
    require((op.mode, op.padding, p.shape[-1], x.dtype) == ("linear", "border", 3, torch.float32))
    require(op.mask is None and not x.requires_grad and not p.requires_grad)
    return op(x[along(x, 0).flatten().clamp(max=1)], p)


@fault("declining", "map_coordinates", 1, "constant")
def dense_only_kernel_strides_rows_by_the_longer_side(x, p, op):
    """Takes only dense linear float32 with `cval=0`, and steps between rows by the longer side."""
    require((op.order, op.mode, x.ndim, x.dtype) == (1, "constant", 2, torch.float32))
    require(op.cval == 0 and x.stride() == dense_strides(x))
    return op(misread(x, (max(x.shape), 1)), p)
