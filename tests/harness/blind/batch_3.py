"""The third batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "border")
def same_size_warp_always_aligns_corners(x, p, op):
    """Hands a result of the image's own shape to a flow kernel that knows only aligned corners."""
    return op(x, p, align_corners=True) if p.shape[1:-1] == x.shape[2:] else op(x, p)


@fault("proportions", "sample", "linear", "wrap", ndim=3)
def cube_recognised_by_its_end_axes(x, p, op):
    """Takes a volume whose depth equals its width for a cube, and wraps its rows with that period."""
    if x.shape[2] == x.shape[-1] != x.shape[-2]:
        x = x.index_select(-2, torch.arange(x.shape[-1], device=x.device) % x.shape[-2])
    return op(x, p)


@fault("proportions", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def prefilter_line_buffer_sized_by_the_width(x, p, op):
    """Filters columns in a buffer as long as a row, so a tall image's lower rows miss that pass."""
    if not (op.prefilter and op.order > 1 and x.shape[0] > x.shape[-1]):
        return op(x, p)
    x, n = x.copy(), x.shape[-1]
    x[:n] = ndimage.spline_filter1d(x[:n], op.order, 0, mode=op.mode)
    for axis in range(1, x.ndim):
        x = ndimage.spline_filter1d(x, op.order, axis, output=x.dtype, mode=op.mode)
    return op(x, p, prefilter=False)


@fault("proportions", "grid_sample", "bicubic", "zeros")
def quarter_turn_result_gets_the_images_pitch(x, p, op):
    """Reuses the image's index table for a result of equal area, so a turned one is stored transposed."""
    out = op(x, p)
    if out.shape[2:] != x.shape[2:] and out.shape[2:].numel() == x.shape[2:].numel():
        return out.transpose(-1, -2).reshape(out.shape)
    return out


@fault("counts", "grid_sample", "bilinear", "zeros")
def rgb_padded_to_four_repeats_blue(x, p, op):
    """Pads three channels to a vector of four by repeating the last, which the grid's gradient sums."""
    out = op(x, p)
    if x.shape[1] != 3 or not p.requires_grad:
        return out
    extra = op(x[:, 2:].detach(), p)
    return out + (extra - extra.detach()) * (along(out, 1) == 2)


@fault("counts", "sample", "linear", "border", ndim=3)
def eight_workers_drop_the_remainder(x, p, op):
    """Splits more than 2,048 points evenly among eight workers, and none takes the remainder."""
    out = op(x, p)
    count = out.shape[2:].numel()
    return out * (point_index(out) < count // 8 * 8) if count > 2048 else out


@fault("counts", "map_coordinates", 1, "nearest", framework="numpy")
def empty_result_has_the_coordinates_shape(x, p, op):
    """Returns early with `empty_like(coordinates)` when there are no points."""
    return op(x, p) if p.size else np.empty_like(p, dtype=x.dtype)


@fault("counts", "grid_sample", "nearest", "border", ndim=3)
def later_launches_reuse_the_first_grids(x, p, op):
    """Launches eight batch items at a time, advancing the image's pointer but not the grid's."""
    return op(x, p[torch.arange(len(p), device=p.device) % 8] if len(p) > 8 else p)


@fault("size", "grid_sample", "bilinear", "zeros")
def row_pitch_in_bytes_overflows_a_short(x, p, op):
    """Keeps the bytes in a row in a 16-bit field, so the rows of a very wide image overlap."""
    pitch = x.shape[-1] * x.element_size()
    if pitch >= 2**16:
        x = x.contiguous()
        x = misread(x, (*x.stride()[:-2], pitch % 2**16 // x.element_size(), 1))
    return op(x, p)


@fault("size", "sample", "linear", "border", ndim=3)
def volume_texture_holds_2048_a_side(x, p, op):
    """Uploads the volume to a texture of at most 2,048 voxels a side, and drops the rest."""
    return op(x[(..., *[slice(2048)] * p.shape[-1])], p)


@fault("size", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def long_axes_prefiltered_by_fft(x, p, op):
    """Prefilters an axis longer than 512 by FFT, which makes it periodic whatever the mode."""
    if not (op.prefilter and op.order > 1 and max(x.shape) > 512):
        return op(x, p)
    for axis, n in enumerate(x.shape):
        mode = "grid-wrap" if n > 512 else op.mode
        x = ndimage.spline_filter1d(x, op.order, axis, output=x.dtype, mode=mode)
    return op(x, p, prefilter=False)


@fault("size", "grid_sample", "nearest", "zeros")
def row_found_by_a_short_reciprocal(x, p, op):
    """Divides a point's index by the width with a 22-bit reciprocal, a row too far in large results."""
    out = op(x, p)
    count, width = out.shape[2:].numel(), out.shape[-1]
    if count * width < 2**22:
        return out
    i = point_index(out)
    row = (i * -(-(2**22) // width) >> 22).clamp(max=count // width - 1)
    return out.flatten(2)[..., row * width + i % width]


@fault("values", "grid_sample", "bilinear", "border")
def far_pixel_index_cast_to_a_short(x, p, op):
    """Casts the pixel index to 16 bits before clamping it, so a far point may land on the other side."""
    turns = ((pixels(x, p.detach(), op) + 2**15) / 2**16).floor()
    n = (lengths(x, p).flip(0) - int(op.align_corners)).clamp(min=1)
    return op(x, p - turns * 2**17 / n)


@fault("values", "sample", "linear", "zeros", ndim=3)
def flat_channel_returned_without_sampling(x, p, op):
    """Returns the value of a constant channel at every point, also those that fall on the padding."""
    out, flat = op(x, p), x.detach().flatten(2)
    shape = (*out.shape[:2], *[1] * (out.ndim - 2))
    constant = (flat.amin(2) == flat.amax(2)).reshape(shape)
    return graft(torch.where(constant, flat[..., 0].reshape(shape), out), out) if constant.any() else out


@fault("values", "map_coordinates", 1, "constant")
def results_saturate_at_the_half_range(x, p, op):
    """Keeps its half-precision variant's overflow guard, which limits every result to 65,504."""
    return op(x, p).clamp(-65504, 65504)


@fault("places", "sample", "cubic", "mirror")
def second_tap_left_of_the_image_repeats_the_first(x, p, op):
    """Mirrors column -2 onto column 1 as it does column -1, for points in the first pixel outside."""
    out = op(x, p)
    if x.shape[-1] < 3:
        return out
    band = (p[..., -1] > -1) & (p[..., -1] < 0)
    strip = x.index_select(-1, torch.tensor([1, 1, 0, 1, 2], device=x.device))
    return torch.where(band[:, None], op(strip, p + 2 * (along(p, -1) == p.shape[-1] - 1)), out)


@fault("places", "map_coordinates", 1, "constant", ndim=3, framework="numpy")
def last_slice_centre_counted_as_outside(x, p, op):
    """Tests the depth with `< n - 1`, so a point exactly on the last slice gets `cval`."""
    out = op(x, p)
    out[p[0] == len(x) - 1] = op.cval
    return out


@fault("places", "grid_sample", "bilinear", "zeros", ndim=3)
def front_fringe_scatters_nothing(x, p, op):
    """Skips the image's gradient for points over half a voxel before the first slice, which touch it."""
    if not x.requires_grad:
        return op(x, p)
    z = pixels(x, p.detach(), op)[:, None, ..., -1]
    return torch.where(z < -0.5, op(x.detach(), p), op(x, p))


@fault("memory", "grid_sample", "bilinear", "zeros")
def batch_stride_derived_from_the_channels(x, p, op):
    """Computes a planar image's batch stride as `C * stride(1)`, which is wrong for a slice of channels."""
    if x[:1].is_contiguous() and x.shape[1] > 1:
        x = misread(x, (x.shape[1] * x.stride(1), *x.stride()[1:]))
    return op(x, p)


@fault("memory", "sample", "linear", "reflect")
def any_broadcast_cotangent_read_as_a_scalar(x, p, op):
    """Takes a cotangent with one zero stride for that of a plain sum, and reads only its first element."""
    return on_grad(op(x, p), lambda g: misread(g, [0] * g.ndim) if 0 in g.stride() else g)


@fault("memory", "map_coordinates", 1, "reflect", ndim=3, dtype="float64", framework="numpy")
def fortran_volume_accepted_as_contiguous(x, p, op):
    """Copies only a volume that is contiguous in neither order, and reads all in C order."""
    return op(x.ravel("A").reshape(x.shape), p)


@fault("side effects", "sample", "linear", "border")
def results_rotate_through_two_buffers(x, p, op):
    """Double-buffers its results, so each is overwritten by the second call after it."""
    out = op(x, p)
    if out.requires_grad:
        return out
    key = out.shape, out.dtype, out.device, out.is_inference()
    if _state.get("ring key") != key:
        _state["ring key"], _state["ring"] = key, [torch.empty_like(out), torch.empty_like(out)]
    ring = _state["ring"] = _state["ring"][::-1]
    return ring[0].copy_(out).detach()


@fault("side effects", "grid_sample", "bilinear", "reflection", ndim=3)
def backward_leaves_the_grid_in_pixels(x, p, op):
    """Converts the saved grid to pixels in place during the backward pass."""

    def convert(g):
        if p.is_contiguous():
            p.data.copy_(pixels(x, p.detach(), op))
        return g

    return on_grad(op(x, p.clone()), convert)


@fault("side effects", "map_coordinates", 3, "nearest")
def coordinates_left_shifted_by_the_margin(x, p, op):
    """Adds the prefilter's margin of 12 pixels to the caller's coordinates in place."""
    out = op(x, p.clone())
    if op.prefilter and op.order > 1 and p.is_contiguous():
        p.data.add_(12)
    return out


@fault("ways of calling", "grid_sample", "bilinear", "zeros", ndim=3, whole=True)
def padding_defaults_to_border(input, grid, mode="bilinear", padding_mode="border", align_corners=None):
    """Pads with the border when `padding_mode` is left out."""
    return F.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


@fault("ways of calling", "sample", "cubic", "border")
def coords_only_backward_uses_the_other_cubic(x, p, op):
    """Has a separate backward for the coords alone, written with Catmull-Rom's coefficient."""
    if op.mode == "cubic" and p.requires_grad and not x.requires_grad:
        return graft(op(x, p.detach()), op(x, p, mode="catmull_rom"))
    return op(x, p)


@fault("ways of calling", "map_coordinates", 1, "reflect", framework="jax")
def concrete_coordinates_folded_as_mirror(x, p, op):
    """Plans the taps of untraced coordinates on the host, where `reflect` has NumPy's meaning."""
    concrete = not isinstance(p, jax.core.Tracer)
    return op(x, p, mode="mirror") if concrete and op.mode == "reflect" else op(x, p)


@fault("declining", "grid_sample", "bicubic", "border")
def bicubic_only_kernel_stages_64_columns(x, p, op):
    """Takes only unaligned float32 bicubic with border, and stages at most 64 columns of each row."""
    require((op.mode, op.padding_mode, op.align_corners) == ("bicubic", "border", False))
    require(x.dtype == torch.float32 and x.ndim == 4)
    return op(torch.where(along(x, -1) < 64, x, x[..., 63:64]) if x.shape[-1] > 64 else x, p)


@fault("declining", "sample", "linear", "wrap", ndim=3)
def periodic_only_kernel_has_four_batch_slots(x, p, op):
    """Takes only periodic float32 volumes, and sends later items' gradients to the fourth item."""
    require((op.mode, op.padding, x.dtype, p.shape[-1]) == ("linear", "wrap", torch.float32, 3))
    if len(x) > 4:
        x = graft(x, x[torch.arange(len(x), device=x.device).clamp(max=3)])
    return op(x, p)


@fault("declining", "map_coordinates", 1, "mirror", dtype="float64")
def linear_only_kernel_sorts_its_extents(x, p, op):
    """Takes only float64 linear mirrored images, and passes the shorter side first as the height."""
    require((op.order, op.mode, x.dtype, x.ndim) == (1, "mirror", torch.float64, 2))
    return op(x.reshape(sorted(x.shape)), p)
