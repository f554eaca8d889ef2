"""The twelfth batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from .common import Batch, along, dense_strides, graft, lengths, misread, on_grad, pixels, require

fault = Batch()
FAULTS = fault.faults
_state = {}


@fault("proportions", "grid_sample", "bilinear", "border", ndim=3)
def depth_slope_scale_capped_by_longer_side(x, p, op):
    """Looks the depth's gradient scale up in a table that ends at the longer side of a slice."""
    d, h, w = x.shape[2:]
    return op(x, on_grad(p, lambda g: g * g.new_tensor([1, 1, min(1, max(h, w) / d)])))


@fault("proportions", "sample", "linear", "reflect")
def column_image_squeezed_into_a_row(x, p, op):
    """Squeezes an image one pixel wide to a line, and indexes that by the column coordinate."""
    return op(x.transpose(2, 3) if x.shape[3] == 1 else x, p)


@fault("proportions", "map_coordinates", 1, "nearest", ndim=3)
def sorted_axes_meet_inverse_permutation(x, p, op):
    """Sorts the axes by length but permutes the coordinates by the inverse, which differs for a 3-cycle."""
    order = np.argsort(x.shape, kind="stable")
    return op(x.permute(*order.tolist()), p[np.argsort(order).tolist()])


@fault("proportions", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def unit_axis_ends_the_prefilter_loop(x, p, op):
    """Leaves the prefilter's loop with `break` at an axis of length 1, so later axes stay unfiltered."""
    if not (op.prefilter and op.order > 1 and 1 in x.shape):
        return op(x, p)
    for axis in range(x.shape.index(1)):
        x = ndimage.spline_filter1d(x, op.order, axis, output=x.dtype, mode=op.mode)
    return op(x, p, prefilter=False)


@fault("counts", "grid_sample", "bilinear", "zeros")
def shuffle_reduction_needs_power_of_two(x, p, op):
    """From 8 channels on sums the grid's gradient by a tree that covers only a power of two of them."""
    c = x.shape[1]
    kept = 1 << max(c.bit_length() - 1, 0)
    if c < 8 or kept == c:
        return op(x, p)
    return torch.cat([op(x[:, :kept], p), op(x[:, kept:], p.detach())], 1)


@fault("counts", "sample", "linear", "zeros", ndim=3)
def plane_order_guessed_from_leading_length(x, p, op):
    """Moves the batch to the front only if the shape is off, so not when it equals the channel count."""
    out = op(x, p)
    return out.transpose(0, 1).contiguous() if out.shape[0] == out.shape[1] else out


@fault("counts", "map_coordinates", 1, "nearest")
def full_last_block_masked_as_empty(x, p, op):
    """Masks the last block of 64 points by `count % 64`, which writes nothing when that block is full."""
    out = op(x, p)
    n = out.numel()
    return out if n % 64 else out * (torch.arange(n, device=out.device) < n - 64).reshape(out.shape)


@fault("counts", "grid_sample", "nearest", "border", ndim=3)
def voxel_bins_hold_thirty_two_points(x, p, op):
    """Bins the points by voxel for the backward pass, and drops those that overflow a bin of 32."""
    out = op(x, p)
    if not out.requires_grad or p.shape[1:-1].numel() <= 32:
        return out
    ids = torch.arange(x[:, :1].numel(), dtype=x.dtype, device=x.device).reshape(x[:, :1].shape)
    hits, order = op(ids, p.detach()).flatten().sort(stable=True)
    kept = (along(hits, 0) - torch.searchsorted(hits, hits) < 32)[order.argsort()]
    return on_grad(out, lambda g: g * kept.reshape(g[:, :1].shape))


@fault("size", "grid_sample", "bilinear", "border")
def cell_packed_in_twelve_bits_per_axis(x, p, op):
    """Packs a cell's row and column into 12 bits each, so positions past 4,096 start over."""
    if max(x.shape[2:]) <= 4096:
        return op(x, p)
    n = lengths(x, p).flip(0)
    q = pixels(x, p.detach(), op).clamp(min=0).minimum(n - 1)
    lost = (q / 4096).floor() * 4096
    return op(x, p - 2 * lost / (n - int(op.align_corners)).clamp(min=1))


@fault("size", "sample", "nearest", "zeros", ndim=3)
def morton_code_keeps_ten_bits(x, p, op):
    """Addresses voxels by a 30-bit Morton code, which aliases along an axis longer than 1,024."""
    for axis in range(2, x.ndim):
        if x.shape[axis] > 1024:
            x = x.index_select(axis, along(x, axis).flatten() % 1024)
    return op(x, p)


@fault("size", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def prefilter_strips_lack_a_halo(x, p, op):
    """Prefilters in strips of 256 rows, each mirrored at its own ends."""
    if not (op.prefilter and op.order > 1 and len(x) > 256):
        return op(x, p)
    strips = [ndimage.spline_filter(x[i : i + 256], op.order, x.dtype) for i in range(0, len(x), 256)]
    return op(np.concatenate(strips), p, prefilter=False)


@fault("size", "sample", "linear", "zeros")
def megapixel_gradient_kept_in_bfloat16(x, p, op):
    """Saves memory on planes of over 2^20 pixels by holding the image's gradient in bfloat16."""
    if x.shape[2:].numel() > 2**20:
        x = on_grad(x, lambda g: g.bfloat16().to(g.dtype))
    return op(x, p)


@fault("values", "grid_sample", "bilinear", "zeros")
def zero_tap_taken_for_padding(x, p, op):
    """Tells padding by a loaded value of 0 in the backward pass, so black pixels get no gradient."""
    return op(on_grad(x, lambda g: g * (x != 0)), p)


@fault("values", "sample", "linear", "wrap", ndim=3)
def remainder_biased_by_sixteen_periods(x, p, op):
    """Adds 16 periods before C's remainder, so indices further back stay negative and are clamped to 0."""
    return op(x, torch.where(p < -16 * lengths(x, p), 0, p))


@fault("values", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def denormal_guard_flushes_faint_pixels(x, p, op):
    """Guards the recursive filter against denormals by zeroing every pixel below float32's epsilon."""
    return op(x * (np.abs(x) > np.finfo(np.float32).eps), p)


@fault("places", "grid_sample", "bicubic", "zeros")
def support_culled_as_a_disc(x, p, op):
    """Culls points by their Euclidean distance from the image, though the kernel's support is square."""
    q = pixels(x, p.detach(), op)
    gap = (-q).maximum(q - lengths(x, p).flip(0) + 1).clamp(min=0)
    return op(x, p) * (gap.square().sum(-1) < 4)[:, None]


@fault("places", "sample", "linear", "zeros", ndim=3)
def edge_cases_omit_the_eight_corners(x, p, op):
    """Has branches for faces and edges, and none for a point just outside on all three axes."""
    corner = ((p < 0) | (p > lengths(x, p) - 1)).all(-1, keepdim=True)
    return op(x, torch.where(corner, -9, p))


@fault("places", "map_coordinates", 4, "grid-constant", dtype="float64", framework="numpy")
def quartic_reach_rounded_down(x, p, op):
    """Takes `order // 2` for the reach above the first row, losing the outermost half pixel of taps."""
    out = op(x, p)
    out[(p[0] < -(op.order // 2)) & (p[0] > -(op.order + 1) / 2)] = op.cval
    return out


@fault("memory", "grid_sample", "bilinear", "zeros")
def grid_gradient_inherits_planar_strides(x, p, op):
    """Allocates the gradient like a grid permuted from `(N, 2, H, W)`, and fills it interleaved."""
    if not p.is_contiguous() and p.movedim(-1, 1).is_contiguous():
        return op(x, on_grad(p, lambda g: g.reshape(g.movedim(-1, 1).shape).movedim(1, -1)))
    return op(x, p)


@fault("memory", "sample", "linear", "border", ndim=3)
def batch_and_channels_share_one_stride(x, p, op):
    """Walks a planar image's planes by the channel stride alone, which a slice of channels breaks."""
    if x.shape[1] > 1 and x.stride(-1) == 1:
        x = misread(x, (x.shape[1] * x.stride(1), *x.stride()[1:]))
    return op(x, p)


@fault("memory", "map_coordinates", 1, "reflect", framework="numpy")
def reversed_view_read_forwards(x, p, op):
    """Takes the lowest address and the strides' magnitudes, which undoes a flipped view."""
    return op(np.flip(x, [axis for axis, stride in enumerate(x.strides) if stride < 0]), p)


@fault("side effects", "grid_sample", "bilinear", "zeros")
def cotangent_prescaled_in_place(x, p, op):
    """Multiplies the caller's cotangent by half the width in place for the grid's gradient."""
    out, seen = op(x, p), []

    def remember(g):
        seen.append(g)
        return g.clone()

    def scale(grads, _):
        while seen:
            g = seen.pop()
            if g.is_contiguous():
                g.data.mul_(x.shape[-1] / 2)

    if p.requires_grad and out.grad_fn is not None:
        out.grad_fn.register_hook(scale)
        return on_grad(out, remember)
    return out


@fault("side effects", "sample", "linear", "border", ndim=3)
def far_coords_tamed_in_callers_tensor(x, p, op):
    """Clamps the caller's coords in place to within two pixels of the volume."""
    out = op(x, p.clone())
    if p.is_contiguous():
        p.data.copy_(p.detach().clamp(min=-2).minimum(lengths(x, p) + 1))
    return out


@fault("side effects", "map_coordinates", 3, "mirror", framework="numpy")
def coefficients_remembered_by_object(x, p, op):
    """Keeps the last image's coefficients by identity, and misses that it was since written to."""
    if _state.get("image") is not x:
        _state.update(image=x, pixels=x.copy())
    return op(_state["pixels"], p)


@fault("ways of calling", "grid_sample", "bilinear", "zeros", ndim=3, whole=True)
def volumes_keep_legacy_default(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    """Reads a missing `align_corners` as true for volumes, as PyTorch did before 1.3."""
    aligned = input.ndim == 5 if align_corners is None else align_corners
    return F.grid_sample(input, grid, mode, padding_mode, aligned)


@fault("ways of calling", "sample", "cubic", "border")
def no_grad_kernel_has_other_keys_constant(x, p, op):
    """Runs a separate kernel while gradients are switched off, written with a = -0.5."""
    return op(x, p, mode="catmull_rom") if op.mode == "cubic" and not torch.is_grad_enabled() else op(x, p)


@fault("ways of calling", "map_coordinates", 1, "nearest", framework="jax")
def eager_path_tabulates_weights(x, p, op):
    """Sends concrete arrays to a host routine whose weights come from a table of 32 steps."""
    traced = isinstance(x, jax.core.Tracer) or isinstance(p, jax.core.Tracer)
    return op(x, p if traced else (p * 32).round() / 32)


@fault("declining", "grid_sample", "bilinear", "zeros")
def narrow_kernel_preloads_four_grids(x, p, op):
    """Takes only unaligned bilinear zeros, and gives batch items past the fourth the fourth's grid."""
    require((op.mode, op.padding_mode, op.align_corners) == ("bilinear", "zeros", False))
    require(x.dtype == torch.float32 and x.ndim == 4)
    return op(x, p[along(p, 0).flatten().clamp(max=3)])


@fault("declining", "sample", "linear", "border", ndim=3)
def narrow_kernel_scatters_sixteen_channels(x, p, op):
    """Takes only float32 linear border volumes, and sends no gradient to channels past the 16th."""
    require((op.mode, op.padding, x.dtype, x.ndim) == ("linear", "border", torch.float32, 5))
    return op(graft(x, x * (along(x, 1) < 16)) if x.shape[1] > 16 else x, p)


@fault("declining", "map_coordinates", 1, "constant")
def narrow_kernel_trusts_dense_transposes(x, p, op):
    """Takes only order 1 with a zero constant, and reads a transposed image as if it were contiguous."""
    require((op.order, op.mode, op.cval, x.dtype, x.ndim) == (1, "constant", 0, torch.float32, 2))
    return op(misread(x, dense_strides(x)) if x.T.is_contiguous() else x, p)
