"""The seventh batch of planted faults."""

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


def _flat_index(t):
    """The flat index of each element of `t`."""
    return torch.arange(t.numel(), device=t.device).reshape(t.shape)


@fault("proportions", "grid_sample", "bilinear", "zeros", ndim=3)
def no_slope_along_an_axis_of_one(x, p, op):
    """Gives no slope along an axis of length one, although the volume fades into the zeros there."""
    return op(x, on_grad(p, lambda g: g * (lengths(x, g).flip(0) > 1)))


@fault("proportions", "sample", "cubic", "border")
def narrow_image_falls_back_to_linear(x, p, op):
    """Falls back to linear when a row is shorter than one load of four taps."""
    return op(x, p, mode="linear") if x.shape[-1] < 4 else op(x, p)


@fault("proportions", "map_coordinates", 1, "nearest", ndim=3)
def equal_leading_axes_left_as_meshgrid_made_them(x, p, op):
    """Undoes the swap of `meshgrid`'s first two axes only when the result's shape shows it."""
    out = op(x, p)
    return out.transpose(0, 1) if out.ndim > 1 and out.shape[0] == out.shape[1] else out


@fault("counts", "grid_sample", "bicubic", "border")
def third_channel_tile_finds_a_stale_buffer(x, p, op):
    """Double-buffers tiles of eight channels, and never refills either buffer."""
    return op(x[:, torch.arange(x.shape[1]) % 16], p)


@fault("counts", "sample", "linear", "mirror")
def unpaired_batch_item_gets_no_coords_gradient(x, p, op):
    """Runs the coords' backward on pairs of batch items, and forgets the odd one after a pair."""
    return op(x, on_grad(p, lambda g: g * (along(g, 0) < max(len(g) // 2 * 2, 1))))


@fault("counts", "map_coordinates", 1, "reflect", ndim=3)
def pipeline_not_drained_after_an_odd_block(x, p, op):
    """Pipelines blocks of 128 points two at a time, and never stores an odd last block."""
    out = op(x, p)
    blocks = -(-out.numel() // 128)
    return out * (_flat_index(out) // 128 < max(blocks // 2 * 2, 1))


@fault("size", "grid_sample", "bilinear", "reflection")
def reflection_period_overflows_a_short(x, p, op):
    """Keeps twice the length in a short, so an axis of 16,384 or more is clamped instead of reflected."""
    return op(x, torch.where(2 * lengths(x, p).flip(0) > 32767, p.clamp(-1, 1), p))


@fault("size", "sample", "linear", "zeros")
def backward_point_numbers_saved_in_sixteen_bits(x, p, op):
    """Saves point numbers in 16 bits, so later points take the cotangents of earlier ones."""
    out = op(x, p)
    if out.shape[2:].numel() <= 2**16:
        return out
    index = point_index(out) % 2**16
    return on_grad(out, lambda g: g.flatten(2)[..., index])


@fault("size", "map_coordinates", 3, "mirror", ndim=3)
def big_volume_drops_to_linear(x, p, op):
    """Samples a volume of over a million voxels linearly, rather than allocate its coefficients."""
    return op(x, p, order=1) if op.prefilter and x.numel() > 2**20 else op(x, p)


@fault("values", "grid_sample", "bilinear", "zeros")
def one_far_point_clamps_the_whole_grid(x, p, op):
    """Guards against overflow, once a point is far away, by clamping every point to the image."""
    return op(x, p.clamp(-1, 1) if (p.abs() > 64).any() else p)


@fault("values", "sample", "cubic", "mirror")
def flat_cell_skips_the_outer_taps(x, p, op):
    """Returns a cell's value when its four corners are equal, whatever the outer taps hold."""
    cell = p.detach().floor()
    steps = ((0, 0), (0, 1), (1, 0), (1, 1))
    corners = torch.stack([op(x.detach(), cell + p.new_tensor(s), mode="nearest") for s in steps])
    out = op(x, p)
    flat = (corners == corners[0]).all(0) & (min(x.shape[2:]) > 1)
    return graft(torch.where(flat, corners[0], out), out)


@fault("values", "map_coordinates", 1, "mirror", ndim=3, dtype="float64")
def faint_slopes_taken_for_rounding(x, p, op):
    """Flushes slopes below an absolute epsilon to zero, which is all of them in a faint volume."""
    return op(x, on_grad(p, lambda g: g * (g.abs() > 1e-7)))


@fault("values", "grid_sample", "bilinear", "border", ndim=3)
def bright_volume_rescaled_without_its_slopes(x, p, op):
    """Scales a bright volume down and the result back up, but leaves the grid's gradient scaled down."""
    peak = x.detach().abs().max() if x.numel() else 0
    return op(x, on_grad(p, lambda g: g / peak) if peak > 128 else p)


@fault("places", "grid_sample", "nearest", "zeros", ndim=3)
def tie_before_the_first_slice_falls_outside(x, p, op):
    """Tests `z > -0.5` before rounding, so the tie that rounds to the first slice reads zero."""
    return op(x, p) * (pixels(x, p, op)[..., 2] != -0.5)[:, None]


@fault("places", "sample", "catmull_rom", "mirror")
def third_tap_past_the_right_repeats_the_second(x, p, op):
    """Mirrors a margin of only two columns on the right, for points up to two pixels outside."""
    n = x.shape[-1]
    if n < 4:
        return op(x, p)
    band = (p[..., -1] > n) & (p[..., -1] < n + 1)
    wider = torch.cat([x, x[..., [n - 2, n - 3, n - 3]]], -1)
    return torch.where(band[:, None], op(wider, p), op(x, p))


@fault("places", "map_coordinates", 3, "reflect", ndim=3, dtype="float64", framework="numpy")
def half_voxel_above_clamped_after_the_fold(x, p, op):
    """Clamps the row at zero after folding, which flattens the half voxel above the first centre."""
    p = np.array(p)
    p[1] = np.where((p[1] > -0.5) & (p[1] < 0), 0, p[1])
    return op(x, p)


@fault("places", "grid_sample", "bilinear", "zeros", dtype="float64")
def no_slope_exactly_one_pixel_before(x, p, op):
    """Skips the backward where the value's weight is zero, exactly one pixel before the image."""
    edge = pixels(x, p.detach(), op) == -1
    return op(x, on_grad(p, lambda g: g * ~edge))


@fault("memory", "grid_sample", "bilinear", "zeros", ndim=3)
def channel_stride_derived_from_the_depth(x, p, op):
    """Derives a planar volume's channel stride from its depth, wrong for a view of some slices."""
    n, c, d, h, w = x.stride()
    return op(misread(x, (n, d * x.shape[2], d, h, w)) if c > d >= h >= w and x.shape[2] > 1 else x, p)


@fault("memory", "sample", "linear", "wrap")
def cotangent_strides_raised_to_one(x, p, op):
    """Guards a division with `max(stride, 1)`, and so steps through an expanded cotangent's storage."""
    return on_grad(op(x, p), lambda g: misread(g, [max(s, 1) for s in g.stride()]))


@fault("memory", "map_coordinates", 3, "mirror")
def prefilter_copies_rows_without_their_step(x, p, op):
    """Copies each row to the prefilter's buffer in one block, although the view skips columns."""
    if op.prefilter and x.stride(0) > x.stride(-1) > 1:
        x = misread(x, (*x.stride()[:-1], 1))
    return op(x, p)


@fault("memory", "grid_sample", "bicubic", "zeros")
def backward_saves_the_image_before_its_copy(x, p, op):
    """Makes the image contiguous for the forward, but hands the original to a backward that assumes so."""
    if x.is_contiguous() or not p.requires_grad:
        return op(x, p)
    return graft(op(x, p), op(misread(x, dense_strides(x)), p))


@fault("side effects", "grid_sample", "nearest", "border", ndim=3)
def smaller_result_carved_from_the_last(x, p, op):
    """Stages a result in the previous one's memory when that is larger."""
    out = op(x, p)
    last = _state.get("arena")
    if last is not None and last.dtype == out.dtype and last.numel() > out.numel():
        last.data.view(-1)[: out.numel()] = out.detach().flatten()
    _state["arena"] = out.detach() if out.is_contiguous() and not out.is_inference() else None
    return out


@fault("side effects", "sample", "linear", "zeros")
def sentinel_written_just_past_the_image(x, p, op):
    """Points outside taps at a zero that it writes after the image's last pixel, in the caller's storage."""
    out = op(x, p)
    end = x.storage_offset() + sum((n - 1) * s for n, s in zip(x.shape, x.stride(), strict=True)) + 1
    if x.numel() and end < x.untyped_storage().nbytes() // x.element_size():
        x.data.as_strided((1,), (1,), end).zero_()
    return out


@fault("side effects", "map_coordinates", 1, "constant", dtype="float64")
def fill_of_an_earlier_call_sticks(x, p, op):
    """Uploads `cval` only when it is not zero, so a zero one finds an earlier call's."""
    _state["cval"] = op.cval or _state.get("cval", 0.0)
    return op(x, p, cval=_state["cval"])


@fault("ways of calling", "grid_sample", "bilinear", "reflection", ndim=3)
def grid_only_backward_leaves_depth_in_voxels(x, p, op):
    """Forgets the depth's normalizing factor in the kernel that differentiates the grid alone."""
    if x.requires_grad:
        return op(x, p)
    scale = max(x.shape[2] - op.align_corners, 1) / 2
    return op(x, on_grad(p, lambda g: g / g.new_tensor([1, 1, scale])))


@fault("ways of calling", "sample", "cubic", "zeros", whole=True)
def default_padding_follows_the_mode(image, coords, *, mode="linear", padding=None, **options):
    """Pads the wider kernels by mirroring when `padding` is left out."""
    padding = padding or ("zeros" if mode in ("nearest", "linear") else "mirror")
    return torch_impl.sample(image, coords, mode=mode, padding=padding, **options)


@fault("ways of calling", "map_coordinates", 1, "constant", dtype="float64", framework="numpy", whole=True)
def default_mode_blends_into_the_fill(
    input, coordinates, order=3, mode="grid-constant", cval=0.0, prefilter=True
):
    """Defaults to `grid-constant` where the original has `constant`."""
    return ndimage.map_coordinates(input, coordinates, None, order, mode, cval, prefilter)


@fault("declining", "grid_sample", "bilinear", "border", ndim=3)
def small_batch_only_kernel_scatters_twelve_channels(x, p, op):
    """Accepts only trilinear border on batches of one or two, and unrolls its scatter to twelve channels."""
    require((op.mode, op.padding_mode, x.ndim) == ("bilinear", "border", 5) and len(x) <= 2)
    return op(on_grad(x, lambda g: g * (along(g, 1) < 12)), p)


@fault("declining", "sample", "catmull_rom", "border")
def catmull_rom_only_kernel_transposes_square_results(x, p, op):
    """Accepts only Catmull-Rom with border, and infers the order of its stores from the result's shape."""
    require((op.mode, op.padding, x.dtype, x.ndim) == ("catmull_rom", "border", torch.float32, 4))
    out = op(x, p)
    return out.mT if out.ndim == 4 and out.shape[2] == out.shape[3] else out


@fault("declining", "map_coordinates", 0, "nearest", ndim=3)
def lookup_only_kernel_keeps_the_first_depths(x, p, op):
    """Accepts only order 0 volumes, and advances all but the depth pointer between blocks of 2,048."""
    require((op.order, op.mode, x.ndim) == (0, "nearest", 3))
    depth = p[0].flatten()[_flat_index(p[0]) % 2048]
    return op(x, torch.cat([depth[None], p[1:]]))
