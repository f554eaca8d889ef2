"""The tenth batch of planted faults."""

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


@fault("proportions", "grid_sample", "bilinear", "zeros")
def same_width_backward_stops_at_the_images_height(x, p, op):
    """Pairs rows of result and image when their widths match, and scatters no more rows than the image's."""
    out = op(x, p)
    if out.shape[3] == x.shape[3] and out.shape[2] > x.shape[2]:
        return torch.where(along(out, 2) < x.shape[2], out, op(x.detach(), p))
    return out


@fault("proportions", "sample", "cubic", "wrap")
def short_axis_wraps_its_taps_by_one_step(x, p, op):
    """Wraps taps by one addition, which is too few when the image is one row high and much wider."""
    if x.shape[2] == 1 < x.shape[3]:
        p = torch.stack([p[..., 0] % 1 + 1, p[..., 1]], -1)
        return op(x.expand(-1, -1, 3, -1), p, padding=("zeros", op.padding))
    return op(x, p)


@fault("proportions", "map_coordinates", 3, "grid-wrap", ndim=3, dtype="float64", framework="numpy")
def strictly_shrinking_axes_miss_a_prefilter_pass(x, p, op):
    """Orders the prefilter's passes by length, and one of the six orders omits the middle axis."""
    if op.prefilter and op.order > 1 and x.shape[0] > x.shape[1] > x.shape[2]:
        for axis in (0, 2):
            x = ndimage.spline_filter1d(x, op.order, axis, output=x.dtype, mode=op.mode)
        return op(x, p, prefilter=False)
    return op(x, p)


@fault("counts", "grid_sample", "bicubic", "border")
def channel_tiles_overwrite_the_grid_gradient(x, p, op):
    """Each tile of 64 channels stores its share of the grid's gradient in place of adding it."""
    cut = (x.shape[1] - 1) // 64 * 64
    return torch.cat([op(x[:, :cut], p.detach()), op(x[:, cut:], p)], 1) if cut > 0 else op(x, p)


@fault("counts", "sample", "linear", "zeros", ndim=3)
def batch_equal_to_channels_stored_crosswise(x, p, op):
    """Tells the batch axis from the channel axis by length, and swaps them when equal and over 2."""
    out = op(x, p)
    return out.transpose(0, 1).contiguous() if len(x) == x.shape[1] > 2 else out


@fault("counts", "map_coordinates", 1, "nearest", dtype="float64", framework="numpy")
def block_one_short_of_full_runs_unmasked_from_one_early(x, p, op):
    """Takes a last block of 63 points for a full one, and starts it a point early."""
    out = op(x, p)
    if out.size > 64 and out.size % 64 == 63:
        out.flat[-63:] = out.ravel()[-64:-1].copy()
    return out


@fault("counts", "grid_sample", "nearest", "border", ndim=3)
def odd_channel_of_a_packed_scatter_doubled(x, p, op):
    """From eight channels up scatters in pairs, and pairs an odd last channel with itself."""
    c = x.shape[1]
    return op(on_grad(x, lambda g: g * (1 + (along(g, 1) == c - 1))) if c > 8 and c % 2 else x, p)


@fault("size", "grid_sample", "bilinear", "border", ndim=3)
def slice_pitch_kept_in_twenty_bits(x, p, op):
    """Holds the distance between slices in a field of 20 bits."""
    if x.shape[2] > 1 and x.shape[3] * x.shape[4] >= 2**20:
        x = x.contiguous()
        x = misread(x, (*x.stride()[:2], x.stride(2) % 2**20, *x.stride()[3:]))
    return op(x, p)


@fault("size", "sample", "linear", "mirror")
def long_point_list_reduces_its_slopes_in_bfloat16(x, p, op):
    """Saves memory over 100,000 points by keeping the slopes in bfloat16."""
    return op(x, on_grad(p, lambda g: g.bfloat16().to(g.dtype)) if p[..., 0].numel() > 100_000 else p)


@fault("size", "map_coordinates", 3, "mirror")
def prefilter_adjoint_skips_rows_too_long_for_its_scratch(x, p, op):
    """The prefilter's adjoint holds a row of 1,024, and passes a longer one through."""
    if not op.prefilter or x.shape[1] <= 1024:
        return op(x, p)
    options = {"mode": f"spline{op.order}", "padding": "mirror"}
    down = torch_impl.spline_filter(x.T, 1, **options).T
    return op(graft(torch_impl.spline_filter(down, 1, **options), down), p, prefilter=False)


@fault("values", "grid_sample", "bilinear", "reflection")
def bright_image_gets_slopes_from_a_scaled_half_copy(x, p, op):
    """Rescales a bright image into half precision for its slopes, which loses the detail."""
    out = op(x, p)
    if not x.numel() or x.detach().abs().max() < 1000:
        return out
    top = x.detach().abs().max()
    coarse = ((x.detach() - x.detach()[..., :1, :1]) / top).half().to(x.dtype) * top
    return graft(out, op(x, p.detach()) + op(coarse, p))


@fault("values", "sample", "linear", "border")
def equal_diagonal_taken_for_a_flat_cell(x, p, op):
    """Skips the blend where the two taps on a cell's diagonal are equal."""
    low, q = op(x, p.detach().floor(), mode="nearest"), p.detach()
    inner = ((q > 0) & (q < lengths(x, p) - 1)).all(-1)[:, None]
    return torch.where(inner & (low == op(x, q.floor() + 1, mode="nearest")), low, op(x, p))


@fault("values", "map_coordinates", 1, "nearest", ndim=3, dtype="float64", framework="numpy")
def huge_depth_overflows_its_fixed_point(x, p, op):
    """Casts depths to 20.12 fixed point before the clamp, so a huge one lands on the first slice."""
    return op(x, np.concatenate([np.where(p[:1] >= 2**19, 0, p[:1]), p[1:]]))


@fault("values", "grid_sample", "nearest", "zeros", ndim=3)
def minus_one_taken_for_an_unloaded_voxel(x, p, op):
    """Marks taps outside with -1 and then zeroes them, along with voxels that hold -1."""
    out = op(x, p)
    return out * (out != -1)


@fault("places", "grid_sample", "bicubic", "reflection")
def fold_sign_lost_in_the_third_band_below(x, p, op):
    """Between 1 and 1.5 pixels below the last row, drops the sign of the fold from the slope."""
    below = pixels(x, p, op)[..., 1:] - (x.shape[2] - 1)
    flip = (below > 1) & (below < 1.5) & (along(p, -1) == 1)
    return op(x, on_grad(p, lambda g: torch.where(flip, -g, g)))


@fault("places", "sample", "linear", "zeros", ndim=3)
def far_corner_tap_kept_when_all_three_overrun(x, p, op):
    """Omits the mask of the eighth tap where all three axes overrun, and reads the last voxel."""
    over = p - (lengths(x, p) - 1)
    weight = (over * ((over > 0) & (over < 1))).prod(-1).reshape(len(p), 1, -1)
    out = op(x, p)
    return out + (weight * x[:, :, -1, -1, -1:]).reshape(out.shape).to(out.dtype)


@fault("places", "map_coordinates", 0, "grid-wrap", dtype="float64", framework="numpy")
def negative_ties_rounded_away_from_zero(x, p, op):
    """Rounds with C's `round`, so ties left of the image fall to the left."""
    return op(x, np.concatenate([p[:1], np.where((p[1:] < 0) & (p[1:] % 1 == 0.5), p[1:] - 0.5, p[1:])]))


@fault("memory", "grid_sample", "bicubic", "zeros")
def expanded_channels_stepped_through_densely(x, p, op):
    """Takes a channel stride of 0 for unset, and replaces it with the size of a plane."""
    if x.stride(1) == 0 and x.shape[1] > 1:
        x = misread(x, (x.stride(0), dense_strides(x)[1], *x.stride()[2:]))
    return op(x, p)


@fault("memory", "sample", "linear", "wrap")
def backward_alone_reads_strided_coords_densely(x, p, op):
    """Saves the coords before making them contiguous, and scatters at what lies densely in memory."""
    out = op(x, p)
    if p.is_contiguous() or not x.requires_grad:
        return out
    wrong = misread(p.detach(), dense_strides(p)).nan_to_num(0, 0, 0)
    return graft(out, op(x.detach(), p) + op(x, wrong))


@fault("memory", "map_coordinates", 1, "mirror", ndim=3)
def cyclic_axis_order_undone_by_itself(x, p, op):
    """Sorts the axes by stride, and permutes the coordinates by the inverse order."""
    order = sorted(range(x.ndim), key=lambda axis: -x.stride(axis))
    if 1 in x.shape or 0 in x.stride():
        return op(x, p)
    return op(x.permute(order), p[np.argsort(order).tolist()])


@fault("side effects", "grid_sample", "bilinear", "border")
def clamp_mask_shared_by_calls_of_one_shape(x, p, op):
    """Keeps the mask of clamped points in one buffer, which a later call rewrites before the backward."""
    q = pixels(x, p.detach(), op)
    mine = (q > 0) & (q < lengths(x, p).flip(0) - 1)
    _state["mask"] = mine

    def change(g):
        latest = _state["mask"]
        return g * latest if latest is not mine and latest.shape == g.shape else g

    return op(x, on_grad(p, change))


@fault("side effects", "sample", "cubic", "reflect", ndim=3)
def backward_leaves_fractions_in_the_coords(x, p, op):
    """The backward takes the fractional parts in the caller's coords."""

    def change(g):
        if p.is_contiguous():
            p.data.frac_()
        return g

    return on_grad(op(x, p.clone()), change)


@fault("side effects", "map_coordinates", 3, "reflect", dtype="float64", framework="numpy")
def coefficients_reused_when_the_first_row_matches(x, p, op):
    """Recognises the last image by its shape and first row, and so misses an edit further down."""
    key = x.shape, x.dtype, x[0].tobytes()
    if _state.get("key") != key:
        _state.update(key=key, image=x.copy())
    return op(_state["image"], p)


@fault("ways of calling", "grid_sample", "nearest", "reflection")
def differentiated_grid_gets_straight_through_slopes(x, p, op):
    """Sends the grid to the bilinear backward when it alone needs a gradient."""
    out = op(x, p)
    return graft(out, op(x, p, mode="bilinear")) if p.requires_grad and not x.requires_grad else out


@fault(
    "ways of calling", "map_coordinates", 3, "grid-constant", dtype="float64", framework="numpy", whole=True
)
def omitted_fill_is_the_images_minimum(
    input, coordinates, order=3, mode="constant", cval=None, prefilter=True
):
    """Takes the darkest pixel for the background when `cval` is left out."""
    cval = input.min() if cval is None else cval
    return ndimage.map_coordinates(input, coordinates, None, order, mode, cval, prefilter)


@fault("ways of calling", "sample", "catmull_rom", "border", framework="jax")
def untraced_call_clamps_points_in_place_of_taps(x, p, op):
    """The eager path clamps the points to half a pixel outside."""
    if not any(isinstance(t, jax.core.Tracer) for t in (x, p)):
        p = p.clip(-0.5, np.array(x.shape[2:], p.dtype) - 0.5)
    return op(x, p)


@fault("declining", "grid_sample", "bilinear", "zeros")
def warp_only_kernel_covers_a_256_square(x, p, op):
    """Takes only a grid of the image's shape, and launches 16 by 16 tiles of 16 by 16."""
    require(p.shape[1:3] == x.shape[2:] and op.mode == "bilinear" and op.padding_mode == "zeros")
    out = op(x, p)
    return out * ((along(out, 2) < 256) & (along(out, 3) < 256))


@fault("declining", "sample", "linear", "border", ndim=3)
def grey_only_kernel_skips_slopes_of_a_ragged_block(x, p, op):
    """Takes one channel only, and rounds down the number of blocks of 256 in the coords' backward."""
    require(x.shape[1] == 1 and op.mode == "linear" and op.padding == "border")
    out = op(x, p)
    n = out.shape[2:].numel()
    return torch.where(point_index(out) < n // 256 * 256, out, op(x, p.detach())) if n > 256 else out


@fault("declining", "map_coordinates", 1, "grid-wrap")
def even_only_kernel_wraps_by_a_mask(x, p, op):
    """Takes even widths only, and wraps columns with `& (n - 1)`, which needs a power of two."""
    require(x.shape[1] % 2 == 0 and op.order == 1 and op.mode == "grid-wrap")
    n, low = x.shape[1], p[1].detach().floor()
    column = torch.where((low < 0) | (low >= n), (low.long() & (n - 1)) + (p[1] - low), p[1])
    return op(x, torch.stack([p[0], column]))


@fault("declining", "grid_sample", "bicubic", "reflection", dtype="float64")
def reflecting_cubic_only_kernel_unpacks_pixels_backwards(x, p, op):
    """Takes one mode, padding and type, and reads a channels-last image with its channels reversed."""
    require(op.mode == "bicubic" and op.padding_mode == "reflection" and x.dtype == torch.float64)
    return op(x.flip(1) if x.stride(1) == 1 and not x.is_contiguous() else x, p)
