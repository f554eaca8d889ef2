"""Batch 15 of planted faults."""

import numpy as np
import torch
from scipy import ndimage

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "zeros", ndim=3)
def depth_slope_scaled_by_shorter_side(x, p, op):
    """Scales the depth gradient by the lesser of depth and width."""
    ratio = min(x.shape[2], x.shape[4]) / x.shape[2]
    return op(x, on_grad(p, lambda g: g * g.new_tensor([1, 1, ratio])))


@fault("proportions", "sample", "linear", "wrap")
def period_shared_when_sides_divide(x, p, op):
    """Wraps both axes by the width when it divides the height."""
    h, w = x.shape[2:]
    return op(x[:, :, :w] if h % w == 0 else x, p)


@fault("proportions", "map_coordinates", 1, "nearest", ndim=3, dtype="float64", framework="numpy")
def coordinate_axis_guessed_last(x, p, op):
    """Takes the last axis for the components whenever it too has the length of the rank."""
    if p.ndim > 2 and p.shape[-1] == x.ndim:
        return op(x, np.moveaxis(p, -1, 0)).reshape(p.shape[1:])
    return op(x, p)


@fault("counts", "grid_sample", "bilinear", "border")
def grid_gradient_sums_one_warp_of_channels(x, p, op):
    """Reduces the grid gradient over the first 32 channels only."""
    if x.shape[1] <= 32:
        return op(x, p)
    return torch.cat([op(x[:, :32], p), op(x[:, 32:], p.detach())], 1)


@fault("counts", "sample", "linear", "zeros", ndim=3)
def fourth_channel_taken_for_padding(x, p, op):
    """Treats exactly four channels as padded RGB, and leaves the last at zero."""
    out = op(x, p)
    return out * (along(out, 1) < 3) if x.shape[1] == 4 else out


@fault("counts", "map_coordinates", 1, "mirror")
def full_last_block_masked_out(x, p, op):
    """Masks the last block of 64 points by the remainder, which is zero when the block is full."""
    out = op(x, p)
    n = out.numel()
    return out * (torch.arange(n).reshape(out.shape) < n - 64) if n % 64 == 0 else out


@fault("counts", "grid_sample", "nearest", "zeros", ndim=3)
def odd_item_of_batch_pairs_reuses_grid(x, p, op):
    """Works through the batch in pairs, and gives a leftover item the grid before its own."""
    if len(p) > 2 and len(p) % 2:
        p = torch.cat([p[:-1], p[-2:-1]])
    return op(x, p)


@fault("size", "grid_sample", "bilinear", "zeros")
def row_number_kept_in_eleven_bits(x, p, op):
    """Packs the row of a tap into eleven bits."""
    return op(x[:, :, torch.arange(x.shape[2]) % 2048] if x.shape[2] > 2048 else x, p)


@fault("size", "sample", "linear", "border", ndim=3)
def volume_gradient_scratch_of_a_million(x, p, op):
    """Accumulates each channel's gradient in a scratch of 2**20 voxels, and drops the rest."""
    return op(on_grad(x, lambda g: g * (point_index(g) < 2**20)), p)


@fault("size", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def prefilter_restarted_every_512_columns(x, p, op):
    """Prefilters strips of 512 columns without a halo."""
    if op.order < 2 or not op.prefilter or op.mode != "mirror" or x.shape[-1] <= 512:
        return op(x, p)
    strips = np.split(x, range(512, x.shape[-1], 512), -1)
    x = np.concatenate([ndimage.spline_filter(s, op.order, x.dtype, "mirror") for s in strips], -1)
    return op(x, p, prefilter=False)


@fault("values", "grid_sample", "bilinear", "zeros")
def minus_one_pixel_taken_for_missing(x, p, op):
    """Uses a pixel value of exactly -1 as its mark for a tap outside."""
    return op(torch.where(x == -1, 0, x), p)


@fault("values", "sample", "linear", "reflect")
def fold_loop_gives_up_after_sixteen(x, p, op):
    """Folds by a loop of at most sixteen reflections, then clamps."""
    n = lengths(x, p)
    return op(x, torch.clamp(p, -16 * n - 0.5, 17 * n - 0.5))


@fault("values", "map_coordinates", 3, "reflect", ndim=3)
def nonnegative_image_gets_no_undershoot(x, p, op):
    """Clips the result at zero when the image has no negative pixel."""
    out = op(x, p)
    return out.clamp(min=0) if (x >= 0).all() else out


@fault("places", "grid_sample", "bicubic", "zeros")
def cubic_culled_early_below_last_row(x, p, op):
    """Culls points over 1.5 pixels below the last row, though the kernel reaches 2."""
    return op(x, p) * (pixels(x, p, op)[..., 1] <= x.shape[2] + 0.5)[:, None]


@fault("places", "sample", "linear", "zeros", ndim=3)
def low_high_low_corner_dropped(x, p, op):
    """Misses the corner case of a point outside at the front, bottom and left at once."""
    corner = (p[..., 0] < 0) & (p[..., 1] > x.shape[3] - 1) & (p[..., -1] < 0)
    return op(x, p) * ~corner[:, None]


@fault("places", "map_coordinates", 5, "grid-constant", dtype="float64", framework="numpy")
def quintic_outer_half_pixel_cut(x, p, op):
    """Gives the fill from 2.5 to 3 pixels before the first column."""
    return np.where((p[-1] > -3) & (p[-1] < -2.5), x.dtype.type(op.cval), op(x, p))


@fault("places", "sample", "catmull_rom", "wrap")
def interior_path_clamps_last_tap(x, p, op):
    """Takes its interior path one column too far, where the last tap is clamped and not wrapped."""
    w = x.shape[-1]
    band = (p[..., -1] > w - 2) & (p[..., -1] < w - 1.5) & (p[..., 0] > 1) & (p[..., 0] < x.shape[2] - 2)
    return torch.where(band[:, None], op(x, p, padding="border"), op(x, p))


@fault("memory", "grid_sample", "bilinear", "zeros", ndim=3)
def volume_grid_last_stride_taken_as_one(x, p, op):
    """Honours every stride of the grid but that of its components."""
    return op(x, misread(p, (*p.stride()[:-1], 1)))


@fault("memory", "sample", "linear", "border")
def cotangent_offset_forgotten(x, p, op):
    """Reads the cotangent from the start of its storage."""
    return on_grad(op(x, p), lambda g: misread(g, offset=0))


@fault("memory", "map_coordinates", 1, "reflect", dtype="float64", framework="numpy")
def negative_strides_taken_as_positive(x, p, op):
    """Reads a flipped view of the image in memory order."""
    return op(np.flip(x, [i for i, s in enumerate(x.strides) if s < 0]), p)


@fault("side effects", "grid_sample", "bilinear", "border")
def backward_clamps_callers_grid(x, p, op):
    """Clamps the caller's grid in place during the backward pass."""

    def clamp(g):
        if p.is_contiguous():
            p.data.clamp_(-1, 1)
        return g

    return on_grad(op(x, p.clone()), clamp)


@fault("side effects", "sample", "linear", "zeros", ndim=3)
def cotangent_cleared_after_use(x, p, op):
    """Clears the caller's cotangent once it has been used, as if it were scratch."""

    def consume(g):
        copy = g.clone()
        if g.is_contiguous():
            g.data.zero_()
        return copy

    return on_grad(op(x, p), consume)


@fault("side effects", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def coefficients_cached_by_address(x, p, op):
    """Caches spline coefficients by the image's address, and so misses an update in place."""
    if op.order < 2 or not op.prefilter or op.mode != "mirror":
        return op(x, p)
    key = (x.ctypes.data, x.shape, x.strides, x.dtype, op.order)
    if _state.get("key") != key:
        _state.update(key=key, image=x, coefficients=ndimage.spline_filter(x, op.order, x.dtype, "mirror"))
    return op(_state["coefficients"], p, prefilter=False)


@fault("side effects", "sample", "nearest", "wrap")
def results_drawn_from_ring_of_two(x, p, op):
    """Alternates between two result buffers, so the third call overwrites the first result."""
    out = op(x, p)
    if out.requires_grad:
        return out
    ring = _state.setdefault("ring", [])
    old = ring.pop(0) if len(ring) == 2 else None
    if old is not None and (old.shape, old.dtype) == (out.shape, out.dtype):
        with torch.inference_mode(old.is_inference()):
            out = old.copy_(out)
    ring.append(out)
    return out


@fault("ways of calling", "grid_sample", "bilinear", "reflection")
def grid_only_backward_assumes_border(x, p, op):
    """Has a backward kernel for the grid alone, which treats every padding as `border`."""
    if p.requires_grad and not x.requires_grad:
        return graft(op(x, p), op(x, p, padding_mode="border"))
    return op(x, p)


@fault("ways of calling", "sample", "cubic", "zeros")
def inference_path_uses_other_cubic(x, p, op):
    """Uses Catmull-Rom weights for `cubic` when gradients are switched off."""
    return op(x, p, mode="catmull_rom") if op.mode == "cubic" and not torch.is_grad_enabled() else op(x, p)


@fault("ways of calling", "map_coordinates", 3, "constant", dtype="float64", framework="numpy", whole=True)
def omitted_prefilter_means_false(input, coordinates, order=3, mode="constant", cval=0.0, prefilter=False):
    """Defaults `prefilter` to false."""
    return ndimage.map_coordinates(input, coordinates, order=order, mode=mode, cval=cval, prefilter=prefilter)


@fault("declining", "grid_sample", "bilinear", "zeros")
def aligned_only_kernel_stops_at_sixteen_channels(x, p, op):
    """Accepts only aligned, bilinear float32, and computes sixteen channels at most."""
    require(op.mode == "bilinear" and op.align_corners and x.dtype == torch.float32)
    out = op(x, p)
    return out * (along(out, 1) < 16)


@fault("declining", "sample", "linear", "border", ndim=3)
def volume_only_kernel_shares_third_coords(x, p, op):
    """Accepts only linear volumes with `border`, and gives later batch items the coords of the third."""
    require(p.shape[-1] == 3 and op.mode == "linear" and op.padding == "border")
    return op(x, p[torch.arange(len(p)).clamp(max=2)])


@fault("declining", "map_coordinates", 1, "nearest", dtype="float64", framework="numpy")
def linear_only_kernel_ignores_fortran_order(x, p, op):
    """Accepts only order 1 with `nearest`, and reads a Fortran-ordered image as C-ordered."""
    require(op.order == 1 and op.mode == "nearest")
    return op(x.ravel("A").reshape(x.shape), p)
