"""The eleventh batch of planted faults."""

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


@fault("proportions", "grid_sample", "bilinear", "zeros", ndim=3)
def cubic_result_has_its_outer_axes_exchanged(x, p, op):
    """The path for a result with three equal sides decodes its counter as x, y, z."""
    return op(x, p.transpose(1, 3) if len(set(p.shape[1:4])) == 1 else p)


@fault("proportions", "sample", "linear", "reflect")
def width_a_multiple_of_the_height_shares_its_period(x, p, op):
    """Folds both axes by the shorter period when it divides the longer one."""
    h, w = x.shape[2:]
    if 1 < h < w and w % h == 0:
        p = torch.where((p < -0.5) | (p > lengths(x, p) - 0.5), p % (2 * h), p)
    return op(x, p)


@fault("proportions", "map_coordinates", 1, "grid-constant")
def single_column_image_sampled_as_a_line(x, p, op):
    """Squeezes an image of one column to a line, and so never blends sideways into the fill."""
    return op(x[:, 0], p[:1]) if x.shape[1] == 1 < x.shape[0] else op(x, p)


@fault("counts", "grid_sample", "bilinear", "reflection")
def second_wave_of_items_scatters_into_the_first(x, p, op):
    """Runs the backward in waves of 16 items, without moving the gradient's base between them."""
    if len(x) > 16:
        x = on_grad(x, lambda g: torch.zeros_like(g).index_add(0, along(g, 0).flatten() % 16, g))
    return op(x, p)


@fault("counts", "sample", "linear", "border")
def six_channels_vectorised_as_if_by_four(x, p, op):
    """Tests `C % 2` to choose the slope's path of four lanes, which then drops the last two channels."""
    c = x.shape[1]
    return torch.cat([op(x[:, :-2], p), op(x[:, -2:], p.detach())], 1) if c > 4 and c % 4 == 2 else op(x, p)


@fault("counts", "map_coordinates", 3, "nearest", ndim=3, dtype="float64", framework="numpy")
def fewer_points_than_a_vector_skip_the_prefilter(x, p, op):
    """Leaves under four points to the scalar loop, which reads the image and not the coefficients."""
    return op(x, p, prefilter=False) if p[0].size < 4 else op(x, p)


@fault("size", "grid_sample", "bicubic", "border")
def wide_result_column_number_has_twelve_bits(x, p, op):
    """Packs the result's row and column in one word, with 12 bits for the column."""
    return op(x, p[:, :, along(p, 2).flatten() % 4096] if p.shape[2] > 4096 else p)


@fault("size", "sample", "linear", "zeros")
def lower_taps_lost_across_a_page_of_rows(x, p, op):
    """Splits a plane of over 2^20 pixels into two pages, and a point reads taps from one page only."""
    if x.shape[2:].numel() <= 2**20:
        return op(x, p)
    seam = x.shape[2] // 2
    lower = p - p.new_tensor([seam, 0]) if seam else p
    upper = op(x[:, :, : max(seam, 1)], p)
    return torch.where((p[..., 0] < seam)[:, None], upper, op(x[:, :, seam:], lower))


@fault("size", "map_coordinates", 1, "mirror", dtype="float64", framework="numpy")
def edge_guard_scaled_by_a_long_axis(x, p, op):
    """Keeps columns a relative 1e-5 short of the last, which is a visible shift only in a very wide image."""
    top = x.shape[1] - 1
    if top < 10_000:
        return op(x, p)
    return op(x, np.stack([p[0], np.where(p[1] <= top, np.minimum(p[1], top * (1 - 1e-5)), p[1])]))


@fault("size", "grid_sample", "nearest", "zeros", ndim=3)
def deep_volume_slice_number_in_a_byte(x, p, op):
    """Keeps the slice number in a byte."""
    return op(x[:, :, along(x, 2).flatten() % 256] if x.shape[2] > 256 else x, p)


@fault("values", "grid_sample", "bicubic", "border")
def unit_range_image_has_its_overshoot_clipped(x, p, op):
    """Takes an image that runs from exactly 0 to exactly 1 for a picture, and clips the result to that."""
    out = op(x, p)
    return out.clamp(0, 1) if x.numel() and x.min() == 0 and x.max() == 1 else out


@fault("values", "sample", "cubic", "mirror", ndim=3)
def far_negative_points_use_a_truncated_remainder(x, p, op):
    """Makes points positive by adding eight periods, and clamps those that are still negative."""
    return op(x, torch.where(p < -16 * (lengths(x, p) - 1), 0, p))


@fault("values", "map_coordinates", 3, "grid-wrap", dtype="float64", framework="numpy")
def nearly_level_image_skips_the_prefilter(x, p, op):
    """Skips the prefilter when the pixels vary by under a hundredth of their mean."""
    return op(x, p, prefilter=False) if np.ptp(x) < 0.01 * abs(x.mean()) else op(x, p)


@fault("places", "grid_sample", "bilinear", "zeros", ndim=3)
def slope_dropped_in_the_outer_half_of_the_top_fringe(x, p, op):
    """The grid's backward culls by the rounded row, and loses points 0.5 to 1 voxel above the volume."""
    row = pixels(x, p, op)[..., 1:2]
    return op(x, torch.where((row > -1) & (row < -0.5), p.detach(), p))


@fault("places", "sample", "spline5", "wrap")
def sixth_tap_clamped_inside_the_right_edge(x, p, op):
    """Uses the cubic's interior test, so the last tap is clamped 1 to 2 pixels inside the right edge."""
    if not op.prefilter or x.shape[3] < 6:
        return op(x, p)
    c, out = torch_impl.spline_filter(x, 2, mode=op.mode, padding=op.padding), op(x, p)
    near = ((p[..., 1] > x.shape[3] - 3) & (p[..., 1] < x.shape[3] - 2))[:, None]
    return torch.where(near, op(c, p, padding=(op.padding, "border"), prefilter=False), out)


@fault("places", "map_coordinates", 1, "reflect", ndim=3)
def left_hand_slope_on_the_last_inner_slice(x, p, op):
    """At exactly the last slice but one, takes the slope of the cell before it."""
    out, at = op(x, p), (p[0] == len(x) - 2) & (len(x) > 2)
    q = p.detach()
    before = op(x.detach(), torch.stack([p[0] - 1, q[1], q[2]]))
    return graft(out, torch.where(at, before + op(x, torch.stack([q[0], p[1], p[2]])), out))


@fault("memory", "grid_sample", "bilinear", "border", ndim=3)
def channels_last_cotangent_read_with_planar_slopes(x, p, op):
    """The grid's backward alone reads a channels-last cotangent as planar."""

    def change(g):
        return misread(g, dense_strides(g)) if g.is_contiguous(memory_format=torch.channels_last_3d) else g

    return graft(op(x, p), op(x, p.detach()) + on_grad(op(x.detach(), p), change))


@fault("memory", "sample", "nearest", "mirror")
def overlapping_batch_stride_raised_to_an_item(x, p, op):
    """Raises the batch stride to the span of an item, which breaks a batch that is not outermost."""
    span = x.shape[1] * x.stride(1)
    return op(
        misread(x, (span, *x.stride()[1:])) if 0 < x.stride(0) < x.stride(1) and x.shape[1] > 1 else x, p
    )


@fault("memory", "map_coordinates", 1, "nearest", dtype="float64", framework="numpy")
def right_tap_is_the_next_address(x, p, op):
    """Finds the first tap by the strides, but its right neighbour at the next address."""
    if x.strides[0] != x.itemsize or x.shape[1] == 1 or x.flags.c_contiguous:
        return op(x, p)
    column = p[1].clip(0, x.shape[1] - 1)
    left = np.stack([p[0], np.floor(column)])
    return (op(x, left) * (1 - column % 1) + op(np.roll(x, -1, 0), left) * (column % 1)).astype(x.dtype)


@fault("memory", "grid_sample", "bicubic", "reflection")
def padded_grid_pixels_stepped_by_two(x, p, op):
    """Steps two elements from point to point when the components are adjacent, as in `xyz[..., :2]`."""
    return op(x, misread(p, (*p.stride()[:2], 2, 1)) if p.stride(3) == 1 and p.stride(2) == 3 else p)


@fault("side effects", "grid_sample", "bilinear", "zeros")
def image_gradient_handed_out_from_a_pool(x, p, op):
    """Returns the image's gradient in a pooled buffer, which the next backward of that shape rewrites."""

    def change(g):
        if torch.is_grad_enabled():
            return g
        old = _state.get("pool")
        if old is None or (old.shape, old.dtype, old.device) != (g.shape, g.dtype, g.device):
            old = _state["pool"] = torch.empty_like(g)
        old.data.copy_(g)
        return old.detach()

    return op(on_grad(x, change), p)


@fault("side effects", "sample", "linear", "wrap")
def seam_column_left_in_the_callers_image(x, p, op):
    """Copies the first column over the last to blend across the seam, and never puts it back."""
    out = op(x.clone(), p)
    if x.is_contiguous() and (p[..., 1] > x.shape[3] - 1).any():
        x.data[..., -1] = x.data[..., 0].clone()
    return out


@fault("side effects", "map_coordinates", 0, "nearest", ndim=3, dtype="float64", framework="numpy")
def result_written_over_the_first_coordinates(x, p, op):
    """Uses the first plane of dense coordinates of the image's type as its output buffer."""
    out = op(x, p)
    if p.flags.writeable and p.flags.c_contiguous and p.dtype == x.dtype:
        p[0] = out
    return out


@fault("side effects", "sample", "spline2", "reflect", ndim=3)
def period_table_rebuilt_only_for_a_new_voxel_count(x, p, op):
    """Caches the axis lengths under the number of voxels, so another shape of that count gets stale ones."""
    if _state.get("shape", torch.Size([0])).numel() != x.shape[2:].numel():
        _state["shape"] = x.shape[2:]
    return op(x.reshape(*x.shape[:2], *_state["shape"]), p)


@fault("ways of calling", "grid_sample", "bicubic", "zeros")
def image_only_backward_scatters_bilinearly(x, p, op):
    """The backward for the image alone is shared by the smooth modes, and is the bilinear one."""
    out = op(x, p)
    return graft(out, op(x, p, mode="bilinear")) if x.requires_grad and not p.requires_grad else out


@fault("ways of calling", "sample", "cubic", "wrap", ndim=3)
def parameters_without_grad_mode_lose_the_padding(x, p, op):
    """Calls itself on detached arguments when gradients are off, and leaves the padding out."""
    detached = not torch.is_grad_enabled() and (x.requires_grad or p.requires_grad)
    return op(x, p, padding="zeros") if detached else op(x, p)


@fault("ways of calling", "map_coordinates", 1, "constant", dtype="float64", framework="numpy", whole=True)
def omitted_mode_is_the_legacy_nearest(input, coordinates, order=3, mode=None, cval=0.0, prefilter=True):
    """With no mode given, extends the edge unless a fill was asked for."""
    mode = mode or ("constant" if cval else "nearest")
    return ndimage.map_coordinates(input, coordinates, None, order, mode, cval, prefilter)


@fault("declining", "grid_sample", "bilinear", "border")
def quad_channel_only_kernel_clamps_rows_by_the_width(x, p, op):
    """Takes channels in fours only, and stages no more rows than columns."""
    require(x.shape[1] % 4 == 0 and op.mode == "bilinear" and op.padding_mode == "border")
    return op(x[:, :, along(x, 2).flatten().clamp(max=x.shape[3] - 1)], p)


@fault("declining", "sample", "cubic", "zeros")
def small_image_only_kernel_counts_points_in_a_short(x, p, op):
    """Takes images of up to 32 by 32 only, and counts its points in a signed short."""
    require(max(x.shape[2:]) <= 32 and op.mode == "cubic" and op.padding == "zeros")
    out = op(x, p)
    return out * (point_index(out) < 2**15)


@fault("declining", "map_coordinates", 1, "nearest", ndim=3)
def inside_only_kernel_steps_back_from_the_last_slice(x, p, op):
    """Declines points outside, and lowers the cell at the last slice without raising the fraction."""
    q = p.movedim(0, -1)
    require(op.order == 1 and bool(((q >= 0) & (q <= p.new_tensor(x.shape) - 1)).all()))
    return op(x, torch.stack([torch.where(p[0] == len(x) - 1, p[0] - 1, p[0]), p[1], p[2]]))
