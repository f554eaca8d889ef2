"""The fifth batch of planted faults."""

import jax
import numpy as np
import torch
from scipy import ndimage

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "zeros")
def ribbon_gradient_tile_rounds_to_no_rows(x, p, op):
    """Shapes its 16-wide gradient tile like the image, so a ribbon's has no rows and nothing is stored."""
    return op(on_grad(x, torch.zeros_like) if 16 * x.shape[-2] < x.shape[-1] else x, p)


@fault("proportions", "sample", "linear", "mirror", ndim=3)
def longest_middle_axis_missed_by_the_table(x, p, op):
    """Sizes its index table by the larger of depth and width, too short when the height is the longest."""
    return op(x[..., : max(x.shape[2], x.shape[-1]), :], p)


@fault("proportions", "map_coordinates", 1, "reflect", dtype="float64", framework="numpy")
def column_result_stepped_along_its_width(x, p, op):
    """Collapses a result one point wide to a line but keeps the unit axis's step, so all rows are alike."""
    return op(x, np.broadcast_to(p[:, :1], p.shape) if p.ndim > 2 and p.shape[-1] == 1 else p)


@fault("counts", "grid_sample", "bicubic", "border")
def plane_number_has_seven_bits(x, p, op):
    """Packs the number of a plane, batch times channel, into seven bits of the work item."""
    if x.shape[:2].numel() > 128:
        planes = x.flatten(0, 1)
        x = planes[torch.arange(len(planes), device=x.device) % 128].reshape(x.shape)
    return op(x, p)


@fault("counts", "sample", "linear", "border", ndim=3)
def tree_sum_over_channels_needs_a_power_of_two(x, p, op):
    """Sums the coords' gradient over more than four channels by halving, which loses the uneven rest."""
    channels = x.shape[1]
    if channels <= 4 or not p.requires_grad:
        return op(x, p)
    out = op(x, p)
    return torch.where(along(out, 1) < 1 << channels.bit_length() - 1, out, op(x, p.detach()))


@fault("counts", "map_coordinates", 1, "nearest")
def ragged_corner_tile_never_launched(x, p, op):
    """Covers the result with 16 by 16 tiles and two edge strips, and misses the corner where they meet."""
    out = op(x, p)
    if out.ndim < 2 or min(out.shape[-2:]) < 16:
        return out
    rows, columns = (n // 16 * 16 for n in out.shape[-2:])
    return out * ((along(out, -2) < rows) | (along(out, -1) < columns))


@fault("size", "grid_sample", "bilinear", "border", ndim=3)
def plane_base_wraps_at_sixteen_mebibytes(x, p, op):
    """Keeps each channel's byte offset in 24 bits, so those that start later read earlier memory."""
    size, limit = x.shape[2:].numel(), 2**24 // x.element_size()
    if x.numel() - size < limit:
        return op(x, p)
    flat = x.flatten()
    planes = [flat[start % limit :][:size] for start in range(0, x.numel(), size)]
    return op(torch.stack(planes).reshape(x.shape), p)


@fault("size", "sample", "linear", "zeros")
def many_points_sorted_and_unsorted_alike(x, p, op):
    """Sorts over 2**16 points by row for locality, and applies the same permutation again to undo it."""
    if p.shape[1:-1].numel() <= 2**16:
        return op(x, p)
    flat = p.flatten(1, -2)
    order = flat[..., :1].argsort(dim=1, stable=True).expand_as(flat)
    return op(x, flat.gather(1, order).gather(1, order).reshape(p.shape))


@fault("size", "map_coordinates", 1, "nearest", framework="numpy")
def whole_coordinates_found_by_relative_tolerance(x, p, op):
    """Snaps coordinates that `isclose` finds whole, which far along a long axis is all of them."""
    return op(x, np.where(np.isclose(p, np.rint(p)), np.rint(p), p))


@fault("values", "grid_sample", "bilinear", "zeros")
def channel_with_no_positive_pixel_taken_as_blank(x, p, op):
    """Skips a channel of 16 pixels or more whose maximum is not above zero, as if it were all zeros."""
    out = op(x, p)
    if x.shape[2:].numel() < 16:
        return out
    live = x.detach().amax(tuple(range(2, x.ndim)), keepdim=True) > 0
    return graft(out * live, out)


@fault("values", "sample", "linear", "mirror", ndim=3)
def slope_sign_from_a_saturated_fold_count(x, p, op):
    """Saves the number of folds in a saturating byte, so far points take their slope's sign from 127."""
    folds = (p.detach().abs() / (lengths(x, p) - 1).clamp(min=1)).floor()
    return op(x, on_grad(p, lambda g: torch.where((folds > 127) & (folds % 2 == 0), -g, g)))


@fault("values", "map_coordinates", 3, "mirror", dtype="float64")
def small_coefficients_flushed_against_denormals(x, p, op):
    """Flushes pixels under float32's epsilon to zero, meaning to avoid denormals in the prefilter."""
    return op(graft(x * (x.abs() >= torch.finfo(torch.float32).eps), x), p)


@fault("places", "sample", "catmull_rom", "wrap")
def taps_past_the_bottom_all_wrap_to_row_zero(x, p, op):
    """Wraps taps with `i >= n ? 0 : i`, which is wrong for the last tap of a point past the last row."""
    n, out = x.shape[2], op(x, p)
    band = (p[..., 0] > n - 1) & (p[..., 0] < n)
    strip = x.index_select(2, torch.tensor([max(n - 2, 0), n - 1, 0, 0], device=x.device))
    return torch.where(band[:, None], op(strip, p - (n - 2) * (along(p, -1) == 0)), out)


@fault("places", "grid_sample", "bilinear", "reflection", ndim=3)
def slope_unflipped_in_the_first_reflected_column(x, p, op):
    """Finds the fold's sign from a truncated column, so the slope is not flipped just left of the image."""
    q = pixels(x, p.detach(), op)
    band = (q > -1) & (q < 0) & (along(p, -1) == 0)
    return op(x, on_grad(p, lambda g: torch.where(band, -g, g)))


@fault("places", "map_coordinates", 2, "grid-constant", ndim=3, dtype="float64", framework="numpy")
def quadratic_reach_rounded_down_behind_the_volume(x, p, op):
    """Takes the kernel's radius as `order // 2` behind the last slice, and returns `cval` too early."""
    out = op(x, p)
    out[(p[0] > len(x) - 1 + op.order // 2) & (p[0] < len(x) - 1 + (op.order + 1) / 2)] = op.cval
    return out


@fault("memory", "grid_sample", "bilinear", "zeros")
def expanded_image_gets_the_whole_gradient_each(x, p, op):
    """Gives an image expanded over the batch a gradient with the same strides, so all items share a sum."""
    if len(x) > 1 and x.stride(0) == 0:
        x = on_grad(x, lambda g: g.sum(0, keepdim=True).expand_as(g))
    return op(x, p)


@fault("memory", "sample", "linear", "zeros", ndim=3)
def channels_last_vector_load_ignores_the_step(x, p, op):
    """Takes the voxel step of a channels-last volume to be `C`, which is wrong for a slice of channels."""
    if x.stride(1) == 1 and x.shape[1] > 1 and x.stride(-1) > x.shape[1]:
        x = misread(x, (*x.stride()[:-1], x.shape[1]))
    return op(x, p)


@fault("memory", "map_coordinates", 1, "nearest", framework="numpy")
def coordinates_flattened_in_memory_order(x, p, op):
    """Flattens each component with `ravel("K")` and shapes the result in C order."""
    return op(x, np.stack([c.ravel("K") for c in p]).reshape(p.shape))


@fault("side effects", "grid_sample", "bilinear", "border")
def backward_uses_the_result_as_scratch(x, p, op):
    """Stages the cotangent in the forward result's memory, which the caller still holds."""
    out = op(x, p).clone()
    memory = out.data

    def stage(g):
        memory.copy_(g.detach())
        return g

    return on_grad(out, stage)


@fault("side effects", "sample", "linear", "zeros", ndim=3)
def plan_cached_by_the_coords_address(x, p, op):
    """Keeps its plan for as long as the coords have the same address, even if they were rewritten."""
    if p.requires_grad:
        return op(x, p)
    key = p.data_ptr(), p.shape, p.stride(), p.dtype, p.is_inference()
    plan = _state.get("plan")
    if plan is None or plan[0] != key:
        plan = _state["plan"] = key, p.clone(), p
    return op(x, plan[1])


@fault("side effects", "map_coordinates", 1, "constant", ndim=3)
def outside_points_parked_in_the_callers_array(x, p, op):
    """Overwrites coordinates that are outside the volume with zero, in place, to make its reads safe."""
    out = op(x, p.clone())
    if p.is_contiguous():
        top = p.new_tensor(x.shape).reshape(along(p, 0).shape) - 1
        p.data.masked_fill_((p < 0) | (p > top), 0)
    return out


@fault("side effects", "grid_sample", "bicubic", "reflection")
def backward_reads_the_latest_calls_alignment(x, p, op):
    """Keeps `align_corners` in a global, so a backward uses that of whichever call came last."""
    _state["aligned"] = op.align_corners
    out = op(x, p)
    if not out.requires_grad:
        return out
    other = op(x, p, align_corners=not op.align_corners)
    out = on_grad(out, lambda g: g * (_state["aligned"] == op.align_corners))
    other = on_grad(other, lambda g: g * (_state["aligned"] != op.align_corners))
    return out + (other - other.detach())


@fault("ways of calling", "map_coordinates", 3, "constant", dtype="float64", framework="numpy", whole=True)
def order_defaults_to_linear(input, coordinates, order=1, mode="constant", cval=0.0, prefilter=True):
    """Interpolates linearly when `order` is left out."""
    return ndimage.map_coordinates(input, coordinates, None, order, mode, cval, prefilter)


@fault("ways of calling", "sample", "spline3", "mirror")
def parameter_under_no_grad_misses_the_prefilter(x, p, op):
    """Prefilters in two branches, neither of which takes an image that requires a gradient with them off."""
    return op(x, p, prefilter=False) if x.requires_grad and not torch.is_grad_enabled() else op(x, p)


@fault("ways of calling", "grid_sample", "bilinear", "border", ndim=3)
def training_forward_returns_its_saved_half_copy(x, p, op):
    """Saves a float16 volume for the grid's gradient, and computes the value from that copy too."""
    if p.requires_grad and torch.is_grad_enabled():
        x = graft(x.clamp(-65504, 65504).half().to(x.dtype), x)
    return op(x, p)


@fault("ways of calling", "sample", "nearest", "border", framework="jax")
def eager_path_rounds_ties_to_even(x, p, op):
    """Rounds untraced coords with NumPy, which sends ties to the even pixel."""
    return op(x, p.round() if op.mode == "nearest" and not isinstance(p, jax.core.Tracer) else p)


@fault("declining", "grid_sample", "nearest", "zeros")
def nearest_only_kernel_launches_32_rows(x, p, op):
    """Takes only unaligned float32 nearest with zeros, and writes at most 32 rows of the result."""
    require((op.mode, op.padding_mode, op.align_corners) == ("nearest", "zeros", False))
    require(x.dtype == torch.float32 and x.ndim == 4)
    out = op(x, p)
    return out * (along(out, 2) < 32)


@fault("declining", "sample", "cubic", "reflect", dtype="float64")
def double_only_kernel_reads_the_cotangent_by_rows(x, p, op):
    """Takes only reflected float64 cubics, and assumes that the cotangent's last axis has a unit step."""
    require((op.mode, op.padding, x.dtype, p.shape[-1]) == ("cubic", "reflect", torch.float64, 2))
    return on_grad(op(x, p), lambda g: misread(g, (*g.stride()[:-1], 1)))


@fault("declining", "map_coordinates", 1, "nearest", ndim=3)
def trilinear_only_kernel_floors_pixels_at_air(x, p, op):
    """Takes only float32 trilinear with the edge repeated, and raises voxels below -1,024 to that."""
    require((op.order, op.mode, x.dtype, x.ndim) == (1, "nearest", torch.float32, 3))
    return op(graft(x.clamp(min=-1024), x), p)


@fault("declining", "grid_sample", "bilinear", "border", ndim=3)
def border_only_kernel_forgets_the_odd_point(x, p, op):
    """Takes only aligned float32 volumes with border, and past 128 points does them strictly in pairs."""
    require((op.mode, op.padding_mode, op.align_corners) == ("bilinear", "border", True))
    require(x.dtype == torch.float32 and x.ndim == 5)
    out = op(x, p)
    count = out.shape[2:].numel()
    return out * (point_index(out) < count // 2 * 2) if count > 128 else out
