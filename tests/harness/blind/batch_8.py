"""The eighth batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


def _flat_index(t):
    """The flat index of each element of `t`."""
    return torch.arange(t.numel(), device=t.device).reshape(t.shape)


@fault("proportions", "grid_sample", "bicubic", "border")
def scratch_too_small_for_taller_and_narrower(x, p, op):
    """Sizes a scratch of result rows by image columns as the larger area, short if taller and narrower."""
    out = op(x, p)
    rows = max(x.shape[2:].numel(), out.shape[2:].numel()) // x.shape[3]
    return out * (along(out, 2) < rows)


@fault("proportions", "sample", "linear", "border", ndim=3)
def width_equal_to_channels_guessed_channels_last(x, p, op):
    """Takes a volume for channels-last when its last axis is as long as its channels."""
    return op(x.movedim(-1, 1) if x.shape[-1] == x.shape[1] > 1 else x, p)


@fault("proportions", "map_coordinates", 1, "nearest")
def upright_strip_taken_for_separate_lines(x, p, op):
    """Hands a strip eight times taller than wide to a 1D kernel, which never blends its columns."""
    if x.shape[0] >= 8 * x.shape[-1]:
        p = torch.where(along(p, 0) == 1, (p + 0.5).floor(), p)
    return op(x, p)


@fault("counts", "grid_sample", "nearest", "reflection", ndim=3)
def tail_mask_built_in_32_bits(x, p, op):
    """Builds the mask of the tail after blocks of 64 points in 32 bits, and loses its upper lanes."""
    out = op(x, p)
    whole = out.shape[2:].numel() // 64 * 64
    return out * (point_index(out) < whole + 32) if whole else out


@fault("counts", "sample", "spline3", "mirror")
def planes_after_the_last_full_group_not_prefiltered(x, p, op):
    """Prefilters planes in groups of sixteen, and skips those left over after a full group."""
    out = op(x, p)
    n, c = out.shape[:2]
    if n * c < 16 or n * c % 16 == 0:
        return out
    done = along(out, 0) * c + along(out, 1) < n * c // 16 * 16
    return torch.where(done, out, op(x, p, prefilter=False))


@fault("counts", "map_coordinates", 1, "mirror", dtype="float64", framework="numpy")
def chunks_joined_in_the_order_of_their_names(x, p, op):
    """Joins chunks of 256 points sorted by name, so the eleventh comes before the third."""
    out = op(x, p)
    starts = sorted(range(out.size // 256 + 1), key=str)
    return np.concatenate([out.ravel()[256 * i : 256 * (i + 1)] for i in starts]).reshape(out.shape)


@fault("size", "grid_sample", "bilinear", "border", ndim=3)
def alignment_thought_negligible_on_long_axes(x, p, op):
    """Uses `n` for `n - 1` in the scale of an aligned grid, once an axis is over a thousand long."""
    n = lengths(x, p).flip(0)
    return op(x, torch.where(n > 1000, p * n / (n - 1).clamp(min=1), p) if op.align_corners else p)


@fault("size", "sample", "linear", "wrap")
def wide_rows_wrap_at_their_padded_pitch(x, p, op):
    """Pads rows of over 256 pixels to a multiple of 64, and wraps at the padded length."""
    return op(F.pad(x, (0, -x.shape[-1] % 64)) if x.shape[-1] > 256 else x, p)


@fault("size", "map_coordinates", 0, "nearest", framework="numpy")
def signed_offsets_chosen_by_the_unsigned_range(x, p, op):
    """Picks 16-bit offsets for images below 65,536 pixels, but signed, so the upper ones count backwards."""
    if 2**15 < x.size < 2**16:
        x = x.ravel()[np.arange(x.size).astype(np.int16).astype(int)].reshape(x.shape)
    return op(x, p)


@fault("values", "grid_sample", "bilinear", "reflection")
def grey_image_sampled_as_one_channel(x, p, op):
    """Samples equal channels once and repeats the result, so the first takes all their gradient."""
    return op(x[:, :1].expand_as(x) if (x == x[:, :1]).all() else x, p)


@fault("values", "sample", "linear", "mirror", ndim=3, dtype="float64")
def far_points_folded_in_single_precision(x, p, op):
    """Folds points many periods away with a float32 remainder, even when they are doubles."""
    return op(x, graft(torch.where(p.abs() > 8 * lengths(x, p), p.float().to(p.dtype), p), p))


@fault("values", "map_coordinates", 2, "mirror")
def far_points_reduced_by_the_reflect_period(x, p, op):
    """Brings far points near modulo `2n` before mirroring them, whose period is `2n - 2`."""
    n = p.new_tensor(x.shape).reshape(-1, *[1] * (p.ndim - 1))
    return op(x, torch.where(p.abs() > 16 * n, p % (2 * n), p))


@fault("places", "grid_sample", "bicubic", "reflection")
def scatter_clamped_just_above_the_top(x, p, op):
    """Scatters with clamped taps, not reflected ones, from half a pixel to a pixel above the first row."""
    out = op(x, p)
    if not x.requires_grad:
        return out
    row = pixels(x, p.detach(), op)[..., 1]
    wrong = op(x, p.detach(), padding_mode="border") + op(x.detach(), p)
    return torch.where(((row > -1) & (row < -0.5))[:, None], graft(out, wrong), out)


@fault("places", "sample", "linear", "wrap", ndim=3)
def seam_tap_runs_on_into_the_next_row(x, p, op):
    """Reads the right tap as the next in memory for points within a voxel after the last column."""
    n = x.shape[-1]
    band = (p[..., -1] > n - 1) & (p[..., -1] < n)
    longer = torch.cat([x, x[..., :1].roll(-1, -2)], -1)
    return torch.where(band[:, None], op(longer, p), op(x, p))


@fault("places", "map_coordinates", 5, "nearest", dtype="float64")
def quintic_stops_moving_two_pixels_below(x, p, op):
    """Clamps the row two pixels below the image, where a quintic still reaches the interior."""
    return op(x, torch.where(along(p, 0) == 0, p.clamp(max=len(x) + 1), p))


@fault("memory", "grid_sample", "nearest", "zeros", ndim=3)
def interleaved_result_labelled_planar(x, p, op):
    """Writes the result of a channels-last volume interleaved, into a tensor with planar strides."""
    out = op(x, p)
    if not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last_3d):
        return out.movedim(1, -1).reshape(out.shape)
    return out


@fault("memory", "sample", "cubic", "zeros")
def cropped_coords_flattened_by_one_stride(x, p, op):
    """Walks all points by the stride between neighbours, and misses the gap after each cropped row."""
    if p.ndim == 4 and p.shape[2] > 1 and p.stride(1) > p.stride(2):
        p = misread(p, (p.stride(0), p.shape[2] * p.stride(2), *p.stride()[2:]))
    return op(x, p)


@fault("memory", "map_coordinates", 1, "nearest", ndim=3)
def peeled_points_get_no_gradient(x, p, op):
    """Peels points until the coordinates' pointer is aligned, and forgets them in the backward."""
    head = -p.storage_offset() % 4
    return on_grad(op(x, p), lambda g: g * (_flat_index(g) >= head))


@fault("side effects", "grid_sample", "bilinear", "border")
def image_for_backward_staged_in_a_shared_texture(x, p, op):
    """Keeps the image for the backward in one texture, which a later call of the same shape refills."""
    if not (p.requires_grad and torch.is_grad_enabled()):
        return op(x, p)
    texture = _state.get("texture")
    if texture is None or (texture.shape, texture.dtype) != (x.shape, x.dtype):
        texture = _state["texture"] = x.new_empty(x.shape)
    texture.data.copy_(x.detach())
    slopes = op(texture, p)
    return op(x, p.detach()) + (slopes - slopes.detach())


@fault("side effects", "sample", "nearest", "zeros", ndim=3)
def outside_points_keep_the_previous_result(x, p, op):
    """Skips outside points in a staging buffer that is cleared only when its shape changes."""
    out = op(x, p)
    last = _state.get("staging")
    if last is not None and (last.shape, last.dtype) == (out.shape, out.dtype):
        outside = ((p < -0.5) | (p >= lengths(x, p) - 0.5)).any(-1)
        out = torch.where(outside[:, None], last, out)
    _state["staging"] = out.detach().clone()
    return out


@fault("side effects", "map_coordinates", 3, "mirror", ndim=3, framework="numpy")
def gain_applied_in_place_and_divided_out(x, p, op):
    """Multiplies the caller's volume by the prefilter's gain and divides it back, which rounds it."""
    out = op(x, p)
    if op.prefilter and x.flags.writeable:
        x *= 6**x.ndim
        x /= 6**x.ndim
    return out


@fault("side effects", "grid_sample", "bicubic", "zeros")
def backward_builds_the_gradient_in_the_image(x, p, op):
    """Reuses a contiguous image's memory for its gradient, as though the caller were done with it."""

    def overwrite(g):
        x.data.copy_(g.detach())
        return g

    return op(on_grad(x, overwrite).clone() if x.is_contiguous() else x, p)


@fault("ways of calling", "grid_sample", "bilinear", "zeros")
def computed_grid_gets_no_gradient(x, p, op):
    """Computes the grid's gradient only for a leaf, so one that comes from a network gets zeros."""
    return op(x, p if p.is_leaf else on_grad(p, torch.zeros_like))


@fault("ways of calling", "sample", "linear", "reflect", ndim=3)
def joint_backward_scatters_in_both_kernels(x, p, op):
    """Runs the fused backward and the image's own when both arguments need gradients."""
    return op(on_grad(x, lambda g: 2 * g) if p.requires_grad else x, p)


@fault("ways of calling", "map_coordinates", 1, "constant", framework="jax")
def eager_path_forgets_the_fill(x, p, op):
    """Does not pass `cval` on to the kernel that serves concrete arrays."""
    traced = isinstance(x, jax.core.Tracer) or isinstance(p, jax.core.Tracer)
    return op(x, p) if traced else op(x, p, cval=0.0)


@fault("ways of calling", "map_coordinates", 4, "mirror", dtype="float64")
def no_grad_path_knows_only_odd_orders(x, p, op):
    """Picks the inference kernel by the number of poles, so an even order gets the odd one above."""
    return op(x, p) if torch.is_grad_enabled() else op(x, p, order=op.order | 1)


@fault("declining", "grid_sample", "bicubic", "border")
def fixed_grid_only_kernel_skips_a_lone_column(x, p, op):
    """Accepts only bicubic border with a fixed grid, and scatters nothing from a last tile one wide."""
    require((op.mode, op.padding_mode) == ("bicubic", "border") and not p.requires_grad)
    width = p.shape[2]
    out = op(x, p)
    return on_grad(out, lambda g: g * (along(g, 3) < width - 1)) if width > 1 and width % 16 == 1 else out


@fault("declining", "sample", "spline3", "wrap")
def spline_only_kernel_squeezes_a_grey_batch(x, p, op):
    """Accepts only periodic cubic splines, and loses the batch stride with a squeezed channel axis."""
    require((op.mode, op.padding, x.ndim) == ("spline3", "wrap", 4))
    return op(x[:1].expand_as(x) if x.shape[1] == 1 else x, p)


@fault("declining", "map_coordinates", 3, "mirror", dtype="float64")
def prefiltering_only_kernel_saves_512_slopes(x, p, op):
    """Accepts only prefiltered cubic mirror in doubles, and has room for the slopes of 512 points."""
    require((op.order, op.mode, x.dtype) == (3, "mirror", torch.float64) and op.prefilter)
    return op(x, on_grad(p, lambda g: g * (_flat_index(g[0]) < 512)))


@fault("declining", "grid_sample", "bilinear", "reflection", ndim=3)
def aligned_volume_only_kernel_launches_the_inputs_slices(x, p, op):
    """Accepts only aligned trilinear reflection, and launches as many slices as the input has."""
    require((op.mode, op.padding_mode, x.ndim) == ("bilinear", "reflection", 5) and op.align_corners)
    out = op(x, p)
    return out * (along(out, 2) < x.shape[2])
