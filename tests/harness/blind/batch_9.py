"""The ninth batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "border")
def portrait_slopes_keep_the_landscape_scales(x, p, op):
    """Turns an image over twice as tall as wide on its side, but not the scales of its slopes."""
    h, w = x.shape[2:]
    return op(x, on_grad(p, lambda g: g * g.new_tensor([h / w, w / h])) if h > 2 * w else p)


@fault("proportions", "sample", "linear", "zeros", ndim=3)
def square_slices_share_their_bound_with_the_depth(x, p, op):
    """The path for square slices tests all three components against their side."""
    d, h, w = x.shape[2:]
    return op(x[:, :, :h] if h == w < d else x, p)


@fault("proportions", "map_coordinates", 1, "nearest", dtype="float64", framework="numpy")
def result_allocated_like_an_image_of_its_sorted_shape(x, p, op):
    """Takes a result with the image's lengths in another order for its shape, and fills it by columns."""
    out = op(x, p)
    return out.ravel("F").reshape(out.shape) if out.shape == x.shape[::-1] != x.shape else out


@fault("proportions", "grid_sample", "bilinear", "reflection", ndim=3)
def flat_result_loses_its_depth_slope(x, p, op):
    """Gives a result of one slice to the planar backward, which writes two components."""
    return op(x, on_grad(p, lambda g: g * g.new_tensor([1, 1, 0])) if p.shape[1] == 1 < x.shape[2] else p)


@fault("counts", "grid_sample", "bilinear", "zeros")
def channel_ladder_stalls_on_the_pair(x, p, op):
    """The wide path steps through channels by 4, 2 and 1, and does not advance its source after the 2."""
    c = x.shape[1]
    return op(torch.cat([x[:, :-1], x[:, -3:-2]], 1) if c > 4 and c % 4 == 3 else x, p)


@fault("counts", "sample", "cubic", "border")
def shared_coords_summed_over_one_quad(x, p, op):
    """Reduces the gradient of coords that the batch shares over four items only."""
    if len(p) == 1 and len(x) > 4:
        return torch.cat([op(x[:4], p), op(x[4:], p.detach())])
    return op(x, p)


@fault("counts", "map_coordinates", 1, "mirror")
def surplus_block_scatters_the_last_point_again(x, p, op):
    """Launches `n // 128 + 1` backward blocks, and an idle one redoes the last point."""
    out, n = op(x, p), p[0].numel()
    if not n or n % 128:
        return out
    last = (torch.arange(n, device=x.device) == n - 1).reshape(out.shape)
    return graft(out, out + last * op(x, p.detach()))


@fault("size", "grid_sample", "bilinear", "zeros")
def backward_band_number_kept_in_a_byte(x, p, op):
    """Bins the image's gradient by bands of 8 rows, whose numbers wrap after 256."""
    if x.shape[2] > 2048:
        x = on_grad(x, lambda g: torch.zeros_like(g).index_add(2, along(g, 2).flatten() % 2048, g))
    return op(x, p)


@fault("size", "sample", "nearest", "border")
def row_and_column_packed_in_twelve_and_twenty(x, p, op):
    """Packs each tap in one word, with 12 bits for the row."""
    if x.shape[2] > 4096:
        row = (p[..., 0] + 0.5).floor().clamp(0, x.shape[2] - 1) % 4096
        p = torch.stack([row, p[..., 1]], -1)
    return op(x, p)


@fault("size", "map_coordinates", 1, "grid-constant", dtype="float64", framework="numpy")
def later_chunks_of_points_fall_to_the_default_mode(x, p, op):
    """Recurses on the points past the first 32,768 without passing the mode on."""
    out = op(x, p)
    if out.size > 2**15:
        out.flat[2**15 :] = op(x, p.reshape(len(p), -1)[:, 2**15 :], mode="constant")
    return out


@fault("values", "grid_sample", "bilinear", "border")
def channels_share_one_exponent(x, p, op):
    """Stages an image in fixed point scaled to its brightest channel, which wipes out a faint one."""
    if not x.numel():
        return op(x, p)
    step = x.detach().abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-20) / 2**23
    return op(graft((x / step).round() * step, x), p)


@fault("values", "sample", "linear", "wrap", ndim=3)
def period_count_saturates_in_a_signed_byte(x, p, op):
    """Counts periods in a saturating byte, and clamps what is then left over."""
    n = lengths(x, p)
    return op(x, torch.where(p >= 128 * n, n - 1, torch.where(p < -128 * n, 0, p)))


@fault("values", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def blank_rows_skipped_by_both_prefilter_passes(x, p, op):
    """Marks the rows that are all zero once, and leaves them out of the pass down the columns too."""
    if not op.prefilter or op.order < 2 or x.any(-1).all():
        return op(x, p)
    c = ndimage.spline_filter(x, op.order, output=x.dtype, mode=op.mode)
    return op(c * x.any(-1, keepdims=True), p, prefilter=False)


@fault("places", "grid_sample", "bicubic", "zeros")
def scatter_culled_before_the_last_lobe_on_the_right(x, p, op):
    """The image's backward culls points over 1.5 pixels right of the last column."""
    lost = (pixels(x, p, op)[..., 0] > x.shape[3] + 0.5)[:, None]
    return torch.where(lost, op(x.detach(), p), op(x, p))


@fault("places", "sample", "catmull_rom", "mirror", ndim=3)
def leading_tap_clamped_in_the_first_cell_of_the_depth(x, p, op):
    """Takes a point in the first cell of the depth for interior, and clamps its leading tap."""
    near = ((p[..., 0] > 0) & (p[..., 0] < 1))[:, None]
    return torch.where(near, op(x, p, padding=("border", op.padding, op.padding)), op(x, p))


@fault("places", "map_coordinates", 1, "constant")
def exact_last_corner_cut_to_the_fill(x, p, op):
    """Tests the flat position with `<` against the last pixel's, so that one centre is outside."""
    corner = (p.movedim(0, -1) == p.new_tensor(x.shape) - 1).all(-1)
    return torch.where(corner, op.cval, op(x, p))


@fault("places", "sample", "spline4", "border")
def quartic_slope_zeroed_past_the_left_margin(x, p, op):
    """Drops the slope by column from 1.5 pixels left of the image, where the spline still ripples."""
    flat = (p < -1.5) & (along(p, -1) == 1)
    return op(x, torch.where(flat, p.detach(), p))


@fault("memory", "grid_sample", "bilinear", "zeros")
def grid_batch_stride_derived_from_its_rows(x, p, op):
    """Computes the grid's batch stride as rows times row pitch, which a crop of rows breaks."""
    if p.is_contiguous() or p.stride(1) < p.stride(2):
        return op(x, p)
    return op(x, misread(p, (p.shape[1] * p.stride(1), *p.stride()[1:])))


@fault("memory", "sample", "linear", "reflect", ndim=3)
def channel_broadcast_cotangent_counted_once(x, p, op):
    """Sizes the loop over channels by the cotangent's memory, so one expanded over them feeds the first."""
    return on_grad(op(x, p), lambda g: g * (along(g, 1) == 0) if g.stride(1) == 0 != g.stride(-1) else g)


@fault("memory", "map_coordinates", 1, "reflect", dtype="float64", framework="numpy")
def reversed_components_read_in_memory_order(x, p, op):
    """Finds the components of a view such as `xy[::-1]` in the order of their addresses."""
    return op(x, p[::-1] if p.strides[0] < 0 else p)


@fault("side effects", "grid_sample", "bilinear", "zeros", ndim=3)
def padded_staging_keeps_a_larger_volumes_voxels(x, p, op):
    """Copies into a zero-rimmed buffer that only grows, so a smaller volume sees the last one's columns."""
    old, out = _state.get("staged"), op(x, p)
    if old is None or old[0] <= x.shape[-1]:
        _state["staged"] = x.shape[-1], float(x.detach().flatten()[-1:].sum())
        return out
    spill = (1 - (pixels(x, p.detach(), op)[..., 0] - x.shape[-1]).abs()).clamp(min=0)
    return out + (old[1] * spill[:, None]).to(out.dtype)


@fault("side effects", "sample", "linear", "border")
def identity_warp_returns_the_image_itself(x, p, op):
    """Returns the image without a copy when the coords are the identity, so the two change together."""
    fits = p.shape[1:-1] == x.shape[2:] and not p.requires_grad
    if fits and ((p[..., 0] == along(x, 2)) & (p[..., 1] == along(x, 3))).all():
        return x
    return op(x, p)


@fault("side effects", "map_coordinates", 1, "grid-wrap", ndim=3, dtype="float64", framework="numpy")
def negative_coordinates_wrapped_where_they_lie(x, p, op):
    """Adds the period to negative depths in the caller's array."""
    out = op(x, p)
    if p.flags.writeable:
        p[:1][p[:1] < 0] += len(x)
    return out


@fault("ways of calling", "grid_sample", "bicubic", "reflection", whole=True)
def omitted_alignment_follows_the_padding(input, grid, mode="bilinear", padding_mode="zeros", **options):
    """Defaults `align_corners` to true under reflection."""
    aligned = options.get("align_corners", padding_mode == "reflection")
    return F.grid_sample(input, grid, mode, padding_mode, bool(aligned))


@fault("ways of calling", "sample", "spline3", "mirror")
def constant_image_gets_slopes_of_its_raw_pixels(x, p, op):
    """Saves the image in place of its coefficients when only the coords need a gradient."""
    out = op(x, p)
    return graft(out, op(x, p, prefilter=False)) if p.requires_grad and not x.requires_grad else out


@fault("ways of calling", "sample", "linear", "reflect", framework="jax")
def concrete_image_prepadded_with_numpys_reflect(x, p, op):
    """Pads a concrete image with NumPy's `reflect`, which is `mirror`, when only the coords are traced."""
    mixed = isinstance(p, jax.core.Tracer) and not isinstance(x, jax.core.Tracer)
    return op(x, p, padding="mirror") if mixed else op(x, p)


@fault("ways of calling", "map_coordinates", 1, "grid-constant", ndim=3)
def coordinates_only_backward_assumes_no_fill(x, p, op):
    """The backward for the coordinates alone reads 0 outside, whatever `cval` is."""
    out = op(x, p)
    return graft(out, op(x, p, cval=0.0)) if p.requires_grad and not x.requires_grad else out


@fault("declining", "grid_sample", "bilinear", "reflection")
def colour_only_kernel_swaps_later_batch_pairs(x, p, op):
    """Takes three channels only, and reads the grids of the third and fourth items crosswise."""
    require(x.shape[1] == 3 and op.mode == "bilinear" and op.padding_mode == "reflection")
    return op(x, p[[0, 1, 3, 2, *range(4, len(p))]] if len(p) > 3 else p)


@fault("declining", "sample", "linear", "mirror")
def square_only_kernel_folds_once(x, p, op):
    """Takes square images only, and clamps what one fold leaves outside."""
    require(x.shape[2] == x.shape[3] and op.mode == "linear" and op.padding == "mirror")
    top = x.shape[2] - 1
    return op(x, p.clamp(-top, 2 * top))


@fault("declining", "map_coordinates", 2, "mirror", ndim=3, dtype="float64", framework="numpy")
def list_only_kernel_repeats_its_first_page(x, p, op):
    """Takes a flat list of points only, and never turns its page of 2,048."""
    require(p.ndim == 2 and op.order == 2 and op.mode == "mirror")
    return op(x, p[:, np.arange(p.shape[1]) % 2048])
