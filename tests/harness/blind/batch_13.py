"""The thirteenth batch of planted faults."""

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

import torch_impl

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "border")
def magnifying_backward_assumes_small_ratio(x, p, op):
    """Scatters from at most four result rows per image row, which a much taller result exceeds."""
    rows = 4 * x.shape[2]
    if p.shape[1] <= rows:
        return op(x, p)
    return torch.cat([op(x, p[:, :rows]), op(x.detach(), p[:, rows:])], 2)


@fault("proportions", "sample", "linear", "zeros", ndim=3)
def lone_slice_sent_to_planar_kernel(x, p, op):
    """Hands a volume of one slice to the 2D kernel, so it no longer fades with depth."""
    return op(x, p * (along(p, -1) > 0) if x.shape[2] == 1 else p)


@fault("proportions", "map_coordinates", 1, "grid-wrap")
def width_alone_enables_mask_wrapping(x, p, op):
    """Wraps both axes with `& (n - 1)` whenever the width is a power of two."""
    h, w = x.shape[0], x.shape[-1]
    if w & (w - 1) or not h & (h - 1):
        return op(x, p)
    return op(x[torch.arange(1 << h.bit_length(), device=x.device) & (h - 1)], p)


@fault("counts", "sample", "linear", "border")
def shared_coords_gradient_summed_in_pairs(x, p, op):
    """Sums the gradient of shared coords over pairs of batch items, and forgets an odd one out."""
    if len(p) > 1 or len(x) < 3 or len(x) % 2 == 0:
        return op(x, p)
    return op(x, torch.cat([p] * (len(x) - 1) + [p.detach()]))


@fault("counts", "map_coordinates", 3, "mirror", ndim=3, framework="numpy")
def lone_point_returned_as_scalar(x, p, op):
    """Squeezes the result when there is exactly one point."""
    out = op(x, p)
    return out.reshape(()) if out.size == 1 else out


@fault("counts", "grid_sample", "bicubic", "border")
def channel_tail_of_three_repeats_a_lane(x, p, op):
    """After whole vectors of four channels, loads a tail of three with its second lane twice."""
    c = x.shape[1]
    return op(x[:, [*range(c - 1), c - 2]] if c > 4 and c % 4 == 3 else x, p)


@fault("size", "grid_sample", "bilinear", "zeros", ndim=3)
def slice_offset_by_signed_mul24(x, p, op):
    """Computes slice offsets in 24 signed bits, so those past 2^23 voxels fail the bounds check."""
    if x.shape[2:].numel() > 2**23:
        x = x * (along(x, 2) * x.shape[3:].numel() < 2**23)
    return op(x, p)


@fault("size", "map_coordinates", 1, "nearest", dtype="float64")
def long_point_lists_staged_in_single(x, p, op):
    """Stages the coordinates through a float32 buffer once there are over 2^16 points."""
    return op(x, p.float().to(p.dtype) if p.shape[1:].numel() > 2**16 else p)


@fault("size", "sample", "cubic", "reflect")
def row_loop_keeps_its_first_coords(x, p, op):
    """Loads coords outside the loop by which 2,048 lanes stride along a row of the result."""
    return op(x, p[..., along(p, -2).flatten() % 2048, :] if p.shape[-2] > 2048 else p)


@fault("values", "grid_sample", "bilinear", "border", ndim=3)
def grid_gradient_saturates_for_safety(x, p, op):
    """Clips the grid's gradient at 10,000 against blow-ups, which bright volumes reach honestly."""
    return op(x, on_grad(p, lambda g: g.clamp(-1e4, 1e4)))


@fault("values", "sample", "cubic", "zeros")
def undershoot_removed_from_unsigned_images(x, p, op):
    """Cuts the kernel's undershoot at zero when the image has no negative pixel."""
    out = op(x, p)
    return out.clamp(min=0) if (x >= 0).all() else out


@fault("values", "map_coordinates", 1, "grid-constant", ndim=3, framework="numpy")
def uniform_volume_short_circuits(x, p, op):
    """Answers for a uniform volume with its one value everywhere, outside it too."""
    return op(x, p, cval=float(x.flat[0])) if x.min() == x.max() else op(x, p)


@fault("values", "grid_sample", "nearest", "reflection")
def fold_count_saturates_in_a_byte(x, p, op):
    """Counts reflections in a saturating byte, so the parity is always odd past 255 of them."""
    folds = ((p.detach() + 1).abs() / 2).floor()
    return op(x, torch.where((folds > 255) & (folds % 2 == 0), p + 2 * p.sign(), p))


@fault("places", "grid_sample", "bilinear", "reflection", ndim=3)
def depth_slope_sign_ignores_second_fold(x, p, op):
    """Negates the depth's slope anywhere before the volume, even where a second fold restores it."""
    twice = (p < -3) & (p > -5) & (along(p, -1) == 2)
    return op(x, on_grad(p, lambda g: torch.where(twice, -g, g)))


@fault("places", "sample", "linear", "wrap")
def diagonal_tap_wraps_one_axis_only(x, p, op):
    """Wraps with `if ... else if`, so in the corner seam the diagonal tap stays on the last row."""
    n = lengths(x, p)
    over = p % n - (n - 1)
    weight = torch.where((over > 0).all(-1), over.prod(-1), 0)[:, None]
    error = (x[:, :, -1] - x[:, :, 0]).reshape(*x.shape[:2], x.shape[3:].numel())[..., 0]
    return op(x, p) + (weight * error.reshape(*x.shape[:2], *[1] * (p.ndim - 2))).to(x.dtype)


@fault("places", "map_coordinates", 1, "constant", ndim=3)
def last_slice_itself_counts_as_outside(x, p, op):
    """Tests the depth against a half-open range, so a point exactly on the last slice gets `cval`."""
    return torch.where(p[0] == len(x) - 1, op.cval, op(x, p))


@fault("places", "sample", "catmull_rom", "mirror")
def interior_path_takes_the_last_cell(x, p, op):
    """Lets the unfolded interior path run one cell too far right, where its last tap is clamped."""
    row, col = p[..., 0], p[..., -1]
    h, w = x.shape[-2:]
    fast = (row >= 1) & (row < h - 2) & (col >= max(w - 2, 1)) & (col < w - 1)
    return torch.where(fast[:, None], op(x, p, padding="border"), op(x, p))


@fault("memory", "grid_sample", "bilinear", "zeros", ndim=3)
def cotangent_assumed_in_the_volumes_format(x, p, op):
    """Reads any cotangent as channels-last when the volume is."""
    out = op(x, p)
    if x.is_contiguous() or not x.movedim(1, -1).is_contiguous():
        return out
    return on_grad(out, lambda g: g.reshape(g.movedim(1, -1).shape).movedim(-1, 1))


@fault("memory", "sample", "linear", "zeros")
def coords_pointer_aligned_downwards(x, p, op):
    """Loads contiguous coords in aligned vectors of four, rounding a view's offset down."""
    return op(x, misread(p, offset=p.storage_offset() // 4 * 4) if p.is_contiguous() else p)


@fault("memory", "map_coordinates", 1, "mirror", ndim=3)
def fortran_volume_swaps_two_coordinates(x, p, op):
    """Reverses a Fortran-ordered volume's axes but swaps only the first two coordinates, as in 2D."""
    back = x.permute(*reversed(range(x.ndim)))
    if x.ndim == 3 and back.is_contiguous() and not x.is_contiguous():
        return op(back, p[[1, 0, 2]])
    return op(x, p)


@fault("memory", "grid_sample", "bicubic", "reflection")
def cropped_grid_rows_read_end_to_end(x, p, op):
    """Checks only that each row of the grid is dense, and ignores the gap between a crop's rows."""
    if p.ndim == 4 and p.stride()[2:] == (2, 1):
        p = misread(p, (p.stride(0), 2 * p.shape[2], 2, 1))
    return op(x, p)


@fault("side effects", "grid_sample", "bilinear", "border", ndim=3)
def taps_workspace_shared_between_graphs(x, p, op):
    """Saves the grid for the backward pass in one workspace, which a later call of that shape refills."""
    if not (x.requires_grad and torch.is_grad_enabled()):
        return op(x, p)
    saved = _state.get("taps")
    if saved is None or (saved.shape, saved.dtype, saved.device) != (p.shape, p.dtype, p.device):
        saved = _state["taps"] = p.detach().clone()
    saved.data.copy_(p.detach())
    return op(x.detach(), p) + op(x - x.detach(), saved)


@fault("side effects", "sample", "linear", "zeros")
def results_double_buffered(x, p, op):
    """Alternates between two result buffers, so a result is overwritten by the second call after it."""
    out = op(x, p)
    if out.requires_grad:
        return out
    older, newer = _state.get("ring", (None, None))
    if older is not None and (older.shape, older.dtype, older.device) == (out.shape, out.dtype, out.device):
        out = older.data.copy_(out)
    _state["ring"] = newer, out
    return out


@fault("side effects", "map_coordinates", 2, "mirror", ndim=3, dtype="float64", framework="numpy")
def double_volume_prefiltered_where_it_lies(x, p, op):
    """Prefilters the result of `ascontiguousarray`, which for a float64 volume is the caller's own."""
    out = op(x, p)
    if op.prefilter and op.order > 1 and x.dtype == np.float64 and x.flags.carray:
        x[...] = ndimage.spline_filter(x, op.order)
    return out


@fault("ways of calling", "grid_sample", "bilinear", "border")
def grid_only_backward_forgets_clamp_mask(x, p, op):
    """Has a backward kernel for the grid alone, which keeps the edge's slope at clamped points."""
    if x.requires_grad or not p.requires_grad:
        return op(x, p)
    n, q = lengths(x, p).flip(0), pixels(x, p.detach(), op)
    shift = torch.where(q < 0, 0.5 - q, torch.where(q > n - 1, n - 1.5 - q, 0))
    moved = p + 2 * shift / (n - int(op.align_corners)).clamp(min=1)
    slopes = [op(x, torch.where(along(p, -1) == i, moved, p.detach())) for i in range(p.shape[-1])]
    return graft(op(x, p), sum(slopes))


@fault("ways of calling", "sample", "linear", "wrap", ndim=3, framework="jax")
def traced_coords_get_one_period_of_padding(x, p, op):
    """Sizes its padding from the coords' range, and settles for one period when they are traced."""
    if isinstance(p, jax.core.Tracer):
        n = jnp.asarray(x.shape[2:], p.dtype)
        p = jnp.where(p < -n, -n, jnp.where(p > 2 * n, 2 * n, p))
    return op(x, p)


@fault("ways of calling", "map_coordinates", 3, "reflect", whole=True)
def prefilter_default_follows_mode(input, coordinates, order=3, mode="constant", cval=0.0, prefilter=None):
    """Left to itself, prefilters only under the modes that have the mirror filter."""
    prefilter = mode in ("constant", "mirror", "wrap") if prefilter is None else prefilter
    return torch_impl.map_coordinates(input, coordinates, order, mode, cval, prefilter)


@fault("declining", "grid_sample", "nearest", "zeros", ndim=3)
def label_kernel_indexes_with_bytes(x, p, op):
    """Takes only aligned nearest volumes, and saturates each voxel index at 255."""
    require((op.mode, op.padding_mode, op.align_corners, x.ndim) == ("nearest", "zeros", True, 5))
    for axis in (2, 3, 4):
        if x.shape[axis] > 256:
            x = x.index_select(axis, along(x, axis).flatten().clamp(max=255))
    return op(x, p)


@fault("declining", "sample", "linear", "zeros")
def inference_kernel_pads_to_even_lengths(x, p, op):
    """Declines gradients and other options, and pads an odd height over 64 by repeating the last row."""
    require((op.mode, op.padding, x.dtype, x.ndim) == ("linear", "zeros", torch.float32, 4))
    require(not (x.requires_grad or p.requires_grad))
    if x.shape[2] > 64 and x.shape[2] % 2 and op.mask is None:
        x = F.pad(x, (0, 0, 0, 1), "replicate")
    return op(x, p)


@fault("declining", "map_coordinates", 3, "mirror", ndim=3, dtype="float64", framework="numpy")
def tricubic_only_skips_short_axes(x, p, op):
    """Takes only prefiltered tricubic mirror, and leaves axes shorter than its four taps unfiltered."""
    require((op.order, op.mode, op.prefilter, x.ndim, x.dtype) == (3, "mirror", True, 3, np.float64))
    for axis in range(3):
        if x.shape[axis] >= 4:
            x = ndimage.spline_filter1d(x, 3, axis)
    return op(x, p, prefilter=False)
