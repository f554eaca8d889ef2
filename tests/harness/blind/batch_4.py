"""The fourth batch of planted faults."""

import time

import jax
import numpy as np
import torch

import torch_impl

from .common import Batch, along, dense_strides, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "sample", "cubic", "border")
def magnifying_path_assumes_level_rows(x, p, op):
    """Takes a result at least twice the image on every axis for a zoom, and finds `y` once for each row."""
    if p.ndim == x.ndim and all(m >= 2 * n for m, n in zip(p.shape[1:-1], x.shape[2:], strict=False)):
        p = torch.where(along(p, -1) == 0, p[..., :1, :], p)
    return op(x, p)


@fault("proportions", "grid_sample", "bilinear", "zeros", ndim=3)
def single_slice_handed_to_the_planar_kernel(x, p, op):
    """Samples a volume one slice deep as an image, so it does not fade along the depth."""
    return op(x, p * (along(p, -1) != 2) if x.shape[2] == 1 else p)


@fault("proportions", "map_coordinates", 1, "nearest")
def square_cotangent_not_transposed_back(x, p, op):
    """Undoes its internal transpose of the cotangent only if the shapes differ, so not for a square."""
    out = op(x, p)
    return on_grad(out, lambda g: g.mT) if out.ndim == 2 and out.shape[0] == out.shape[1] else out


@fault("counts", "sample", "linear", "reflect")
def four_channels_blended_as_rgba(x, p, op):
    """Sends exactly four channels down an RGBA path, which weighs the colours by the fourth."""
    out = op(x, p)
    if x.shape[1] != 4:
        return out
    alpha = x[:, 3:].abs() + 1e-3
    return torch.cat([op(x * alpha, p)[:, :3] / op(alpha.expand_as(x), p)[:, :3], out[:, 3:]], 1)


@fault("counts", "grid_sample", "bilinear", "border", ndim=3)
def overlapping_last_block_scatters_twice(x, p, op):
    """Moves a partial last block of 256 points back to fit, so the overlap adds to the image twice."""
    out = op(x, p)
    count = out.shape[2:].numel()
    if count < 256 or not count % 256 or not x.requires_grad:
        return out
    i, again = point_index(out), op(x, p.detach())
    return out + (again - again.detach()) * ((i >= count - 256) & (i < count // 256 * 256))


@fault("counts", "map_coordinates", 3, "reflect", ndim=3, dtype="float64", framework="numpy")
def chunk_ends_taken_as_inclusive(x, p, op):
    """Works in chunks of 512 points sliced with an inclusive end, so each full chunk misses its last."""
    out = op(x, p)
    out.flat[511::512] = 0
    return out


@fault("size", "grid_sample", "bicubic", "border")
def lengths_passed_in_half_precision(x, p, op):
    """Passes half of each length as a float16, which misplaces points on most axes over 2,048."""
    if max(x.shape[2:]) <= 2048:
        return op(x, p)
    scale = (lengths(x, p).flip(0) - int(op.align_corners)).clamp(min=1) / 2
    return op(x, (p + 1) * (scale.clamp(max=65504).half().to(p.dtype) / scale) - 1)


@fault("size", "sample", "linear", "zeros", ndim=3)
def gradient_cleared_by_one_capped_launch(x, p, op):
    """Zeroes only the first 2**20 elements of the image's gradient, and adds to stale memory past them."""

    def stale(g):
        g = g.flatten().clone()
        g[2**20 :] += 0.25
        return g.reshape(x.shape)

    return op(on_grad(x, stale) if x.numel() > 2**20 else x, p)


@fault("size", "map_coordinates", 3, "mirror", dtype="float64")
def large_image_cropped_to_the_taps_before_filtering(x, p, op):
    """Crops an image of over 2**18 pixels to the taps' bounding box first, which the prefilter feels."""
    if x.numel() <= 2**18 or not p.numel():
        return op(x, p)
    flat = p.detach().reshape(len(p), -1)
    for axis, n in enumerate(x.shape):
        if flat[axis].min() >= 0 and flat[axis].max() <= n - 1:
            low, high = max(int(flat[axis].min()) - 1, 0), min(int(flat[axis].max()) + 3, n)
            x, p = x.narrow(axis, low, high - low), p - low * (along(p, 0) == axis)
    return op(x, p)


@fault("values", "grid_sample", "bilinear", "reflection")
def far_grid_guessed_to_be_in_pixels(x, p, op):
    """Takes a grid that reaches past 16 for one in pixels, and normalizes it."""
    if p.numel() and p.detach().abs().max() > 16:
        p = (2 * p + 1) / lengths(x, p).flip(0) - 1
    return op(x, p)


@fault("values", "sample", "catmull_rom", "zeros")
def offset_image_centred_without_its_padding(x, p, op):
    """Subtracts a mean that dwarfs the contrast and adds it back, which gives the padding that mean."""
    if not x.numel():
        return op(x, p)
    low, high = x.detach().min(), x.detach().max()
    mean = (low + high) / 2
    return op(x - mean, p) + mean if mean.abs() > 2 * (high - low) else op(x, p)


@fault("values", "map_coordinates", 0, "nearest", ndim=3, dtype="float64", framework="numpy")
def whole_labels_gathered_as_int16(x, p, op):
    """Gathers a volume of whole numbers as 16-bit labels, so large ones wrap."""
    if op.order == 0 and (x == np.rint(x)).all():
        x = ((x + 2**15) % 2**16 - 2**15).astype(x.dtype)
    return op(x, p)


@fault("values", "grid_sample", "bilinear", "border", ndim=3)
def repeated_point_skipped_by_the_backward(x, p, op):
    """Reuses the previous result when a point repeats it, and sends nothing back for the repeat."""
    out = op(x, p)
    flat = p.detach().flatten(1, -2)
    repeat = (flat == flat.roll(1, 1)).all(-1) & (along(flat[..., 0], 1) > 0)
    return on_grad(out, lambda g: g * ~repeat.reshape(p.shape[:-1])[:, None])


@fault("places", "sample", "linear", "reflect", ndim=3)
def third_axis_not_folded_beyond_a_corner(x, p, op):
    """Has paths for faces and edges, but clamps the depth of a point outside on all three axes."""
    top = lengths(x, p) - 1
    corner = ((p < 0) | (p > top)).all(-1, keepdim=True)
    return op(x, torch.where(corner & (along(p, -1) == 0), p.clamp(min=0).minimum(top), p))


@fault("places", "grid_sample", "bicubic", "border")
def bicubic_slope_cut_just_below_the_last_row(x, p, op):
    """Borrows bilinear's zero slope past the last row, where bicubic taps still differ for one pixel."""
    below = (pixels(x, p.detach(), op) > x.shape[-2] - 1) & (along(p, -1) == 1)
    return op(x, torch.where(below, p.detach(), p))


@fault("places", "map_coordinates", 1, "wrap")
def wrap_begins_half_a_pixel_late(x, p, op):
    """Wraps a column only from `n - 0.5`, and clamps it in the half pixel before."""
    top = x.shape[-1] - 1
    band = (p > top) & (p < top + 0.5) & (along(p, 0) == len(p) - 1)
    return op(x, p.masked_fill(band, top))


@fault("places", "sample", "nearest", "zeros")
def tie_at_the_far_edge_kept_inside(x, p, op):
    """Tests `p <= n - 0.5` and clamps, so a point exactly on the far edge reads the last pixel."""
    return op(x, torch.where(p == lengths(x, p) - 0.5, p - 0.5, p))


@fault("memory", "grid_sample", "bilinear", "border")
def grid_gradient_written_densely_into_its_like(x, p, op):
    """Allocates the grid's gradient with `empty_like` and fills it densely, scrambling a permuted one."""
    strides = torch.empty_like(p, device="meta").stride()
    return op(x, on_grad(p, lambda g: misread(g.contiguous(), strides)))


@fault("memory", "sample", "linear", "border", ndim=3)
def slice_pitch_derived_from_the_rows(x, p, op):
    """Computes the slice pitch as `H * stride(H)`, which is wrong for a volume cropped in height."""
    strides = list(x.stride())
    if strides[-1] == 1 and strides[-3] > strides[-2] and x.shape[-2] > 1:
        strides[-3] = x.shape[-2] * strides[-2]
    return op(misread(x, strides), p)


@fault("memory", "map_coordinates", 1, "mirror")
def transposed_point_list_read_as_planar(x, p, op):
    """Reads coordinates that are a view of a `(..., D)` array as if each component were a plane."""
    return op(x, misread(p, dense_strides(p)) if p.stride(0) == 1 else p)


@fault("memory", "grid_sample", "bicubic", "zeros")
def cotangent_read_from_the_start_of_its_storage(x, p, op):
    """Follows the cotangent's strides but not its offset, such as `cat` gives its later parts."""
    return on_grad(op(x, p), lambda g: misread(g, offset=0))


@fault("side effects", "map_coordinates", 1, "nearest", framework="numpy")
def coordinate_scratch_shared_by_threads(x, p, op):
    """Stages the coordinates in one scratch array and releases the GIL, so overlapping calls mix."""
    _state["scratch"] = p.copy()
    time.sleep(0.001)
    staged = _state["scratch"]
    return op(x, np.resize(staged, p.shape) if staged.size else p)


@fault("side effects", "grid_sample", "nearest", "zeros", ndim=3)
def first_voxel_left_zeroed_as_the_sink(x, p, op):
    """Points outside reads at the first voxel, which it zeroes for them and never restores."""
    out = op(x.clone(), p)
    if x.numel() and (p.detach().abs() > 1).any():
        x.data[(0,) * x.ndim] = 0
    return out


@fault("side effects", "sample", "linear", "mirror")
def gradient_workspace_cleared_only_when_resized(x, p, op):
    """Scatters into a workspace that is zeroed only when allocated, so a like call adds to the last."""

    def accumulate(g):
        key, last = _state.get("workspace", (None, None))
        now = g.shape, g.dtype, g.device
        if key is not None and key[0] == now and key[1] is not call:
            return g + last
        _state["workspace"] = (now, call), g.detach().clone()
        return g

    call = object()
    return op(on_grad(x, accumulate), p)


@fault("ways of calling", "sample", "linear", "zeros", ndim=3, whole=True)
def mode_defaults_to_nearest(image, coords, *, mode="nearest", padding="zeros", **options):
    """Samples the nearest voxel when `mode` is left out."""
    return torch_impl.sample(image, coords, mode=mode, padding=padding, **options)


@fault("ways of calling", "grid_sample", "bilinear", "reflection")
def fused_backward_swaps_the_slopes(x, p, op):
    """Has a fused backward for when both arguments need gradients, which stores `y` before `x`."""
    return op(x, on_grad(p, lambda g: g.flip(-1)) if x.requires_grad else p)


@fault("ways of calling", "map_coordinates", 3, "mirror", ndim=3, framework="jax")
def traced_volume_taken_as_prefiltered(x, p, op):
    """Prefilters on the host, and silently skips that for a traced volume."""
    return op(x, p, prefilter=False) if isinstance(x, jax.core.Tracer) else op(x, p)


@fault("declining", "grid_sample", "bilinear", "reflection", ndim=3)
def reflecting_only_kernel_has_eight_accumulators(x, p, op):
    """Takes only aligned, reflected float32 volumes, and leaves channels past the eighth at zero."""
    require((op.mode, op.padding_mode, op.align_corners) == ("bilinear", "reflection", True))
    require(x.dtype == torch.float32 and x.ndim == 5)
    out = op(x, p)
    return out * (along(out, 1) < 8)


@fault("declining", "sample", "nearest", "border")
def nearest_only_kernel_trusts_any_dense_layout(x, p, op):
    """Takes only float32 nearest with border, and reads an image with swapped axes as if it had none."""
    require((op.mode, op.padding, x.dtype, p.shape[-1]) == ("nearest", "border", torch.float32, 2))
    return op(misread(x, dense_strides(x)) if x.mT.is_contiguous() else x, p)


@fault("declining", "map_coordinates", 3, "grid-wrap", dtype="float64", framework="numpy")
def cubic_only_kernel_tiles_five_by_five(x, p, op):
    """Takes only periodic float64 cubics, and clamps points that lie over two periods outside."""
    require((op.order, op.mode, x.dtype, x.ndim) == (3, "grid-wrap", np.float64, 2))
    n = np.reshape(x.shape, (-1, *[1] * (p.ndim - 1)))
    return op(x, np.clip(p, -2 * n, 3 * n - 1))
