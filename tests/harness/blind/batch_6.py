"""The sixth batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F

from .common import Batch, along, dense_strides, graft, lengths, misread, on_grad, pixels, require

fault = Batch()
FAULTS = fault.faults


def _rank_in_cell(cells):
    """For each point of `(N, *P, D)` cells, how many earlier points of its batch item share its cell."""
    flat = cells.detach().flatten(1, -2).long()
    key = sum(flat[..., d] * 1_000_003**d for d in range(flat.shape[-1]))
    key, order = key.sort(stable=True)
    rank = along(key, 1) - torch.searchsorted(key.contiguous(), key.contiguous())
    return torch.empty_like(rank).scatter(1, order, rank).reshape(cells.shape[:-1])


def _scatter_only(x, p, op, keep):
    """The right result, whose points reach the image's gradient only where `keep` holds."""
    return torch.where(keep, op(x, p), op(x.detach(), p))


@fault("proportions", "grid_sample", "bilinear", "border")
def portrait_gradient_reshaped_not_transposed(x, p, op):
    """Transposes a portrait image to get long rows, and merely reshapes its gradient back."""
    if x.shape[2] > x.shape[3]:
        x = on_grad(x, lambda g: g.mT.reshape(g.shape))
    return op(x, p)


@fault("proportions", "sample", "linear", "reflect", ndim=3)
def deep_volume_folded_at_its_longer_side(x, p, op):
    """Bounds the table of folded indices by the longer side of a slice, too short for a deep volume."""
    return op(x[:, :, : max(x.shape[3:])], p)


@fault("proportions", "map_coordinates", 3, "mirror", dtype="float64")
def two_pixel_axis_cancels_the_prefilter(x, p, op):
    """Skips the whole prefilter when any axis is too short to have an interior."""
    return op(x, p, prefilter=op.prefilter and min(x.shape) > 2)


@fault("proportions", "grid_sample", "nearest", "zeros")
def equal_area_result_keeps_the_images_shape(x, p, op):
    """Allocates the result like the image whenever the two have as many elements."""
    out = op(x, p)
    return out.reshape(x.shape) if out.numel() == x.numel() else out


@fault("counts", "grid_sample", "bilinear", "zeros")
def plane_counter_split_by_two_remainders(x, p, op):
    """Splits a plane's number as `(i % N, i % C)`, which misses planes unless the counts are coprime."""
    out = op(x, p)
    return out * ((along(out, 0) - along(out, 1)) % max(int(np.gcd(*out.shape[:2])), 1) == 0)


@fault("counts", "sample", "linear", "border", ndim=3)
def backward_bucket_holds_32_points(x, p, op):
    """Bins the points by cell to scatter without atomics, and drops those that overflow a bin."""
    if not x.requires_grad:
        return op(x, p)
    cells = p.clamp(min=0).minimum(lengths(x, p) - 1).floor()
    return _scatter_only(x, p, op, _rank_in_cell(cells)[:, None] < 32)


@fault("counts", "map_coordinates", 1, "nearest", dtype="float64", framework="numpy")
def lone_point_squeezed_to_a_scalar(x, p, op):
    """Squeezes the result of a single point to no axes at all."""
    out = op(x, p)
    return out.squeeze() if out.size == 1 else out


@fault("counts", "grid_sample", "bilinear", "border", ndim=3)
def triplet_path_never_advances(x, p, op):
    """Takes the three-channel path for any multiple of three, and reads the first triplet each time."""
    c = x.shape[1]
    return op(x[:, torch.arange(c) % 3] if c % 3 == 0 else x, p)


@fault("size", "grid_sample", "bilinear", "zeros")
def sparse_backward_drops_duplicates(x, p, op):
    """Builds a large image's gradient as a sparse list, in which only one point of each cell survives."""
    if not x.requires_grad or x.shape[2:].numel() <= 2**16:
        return op(x, p)
    return _scatter_only(x, p, op, _rank_in_cell(pixels(x, p, op).floor())[:, None] == 0)


@fault("size", "sample", "linear", "zeros", ndim=3)
def bricks_clamp_their_own_taps(x, p, op):
    """Stores the volume in bricks of 128 with no apron, so a cell between two bricks reads only the first."""
    cell = p.detach().floor()
    return op(x, torch.where((cell % 128 == 127) & (cell > 0) & (cell < lengths(x, p) - 1), cell, p))


@fault("size", "map_coordinates", 3, "mirror", dtype="float64")
def powers_of_the_pole_underflow(x, p, op):
    """Prefilters by a running sum scaled by powers of the pole, which vanish far along a long axis."""
    if op.prefilter and op.order == 3:
        for axis in range(x.ndim):
            x = x * ((2 - 3**0.5) ** along(x, axis).double() > 0)
    return op(x, p)


@fault("size", "grid_sample", "nearest", "border")
def result_rows_capped_by_the_launch_limit(x, p, op):
    """Launches a block per row of the result on an axis that holds 65,535, and leaves the rest zero."""
    out = op(x, p)
    return out * (along(out, 2) < 65535)


@fault("values", "grid_sample", "bilinear", "border")
def zero_pixels_taken_as_holes(x, p, op):
    """Treats pixels of exactly zero as missing depth, and renormalizes the other weights."""
    if x.all():
        return op(x, p)
    weight = op((x != 0).to(x.dtype), p)
    return op(x, p) / torch.where(weight > 1e-6, weight, 1)


@fault("values", "sample", "linear", "border", ndim=3)
def far_point_loses_every_slope(x, p, op):
    """Skips the backward of a point that is many volumes away on one axis, though it slides on the others."""
    far = (p.abs() > 8 * lengths(x, p)).any(-1, keepdim=True)
    return op(x, on_grad(p, lambda g: g * ~far))


@fault("values", "map_coordinates", 1, "constant")
def fill_clipped_to_the_images_range(x, p, op):
    """Clips the result to the image's range, which moves a zero fill when all pixels have one sign."""
    return op(x, p, cval=op.cval or float(np.clip(0, x.min().item(), x.max().item())))


@fault("places", "grid_sample", "bicubic", "zeros")
def corners_culled_by_a_round_radius(x, p, op):
    """Culls points by their straight distance from the image, although the kernel's support is square."""
    q = pixels(x, p, op).detach()
    beyond = torch.maximum(-q, q - lengths(x, p).flip(0) + 1).clamp(min=0)
    return op(x, p) * (beyond.norm(dim=-1) < 2)[:, None]


@fault("places", "sample", "linear", "border", ndim=3)
def slope_leaks_half_a_voxel_behind(x, p, op):
    """Ends the depth slope at the last slice's outer face instead of at its centre."""
    over = p.detach()[..., :1] - (x.shape[2] - 1)
    band = (over > 0) & (over < 0.5) & (along(p, -1) == 0)
    out = op(x, p)
    if not p.requires_grad:
        return out
    return graft(out, op(x.detach(), p - 0.5 * band) + op(x, p.detach()))


@fault("places", "map_coordinates", 1, "constant", dtype="float64")
def half_pixel_of_grace_on_the_left(x, p, op):
    """Tests the rounded column against zero, so the half pixel left of the image escapes the cut."""
    return op(x, torch.where((along(p, 0) == len(p) - 1) & (p > -0.5) & (p < 0), 0, p))


@fault("memory", "grid_sample", "bilinear", "reflection")
def planar_gradient_in_a_channels_last_buffer(x, p, op):
    """Allocates the image's gradient channels-last like the image, and fills it plane by plane."""
    if not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last):
        strides = x.stride()
        x = on_grad(x, lambda g: misread(g.contiguous(), strides))
    return op(x, p)


@fault("memory", "sample", "nearest", "border", ndim=3)
def storage_offset_added_twice(x, p, op):
    """Adds the volume's storage offset to a pointer that already includes it."""
    return op(misread(x, offset=2 * x.storage_offset()), p)


@fault("memory", "map_coordinates", 1, "mirror")
def coordinate_planes_assumed_back_to_back(x, p, op):
    """Checks that each plane of coordinates is contiguous, but not that the next follows at once."""
    return op(x, misread(p, dense_strides(p)) if p[0].is_contiguous() else p)


@fault("side effects", "grid_sample", "bilinear", "zeros")
def callers_grid_left_requiring_a_gradient(x, p, op):
    """Switches on the grid's gradient for a fused backward, and never switches it off."""
    if x.requires_grad and torch.is_grad_enabled() and not p.requires_grad:
        p.requires_grad_()
    return op(x, p)


@fault("side effects", "sample", "linear", "zeros", ndim=3)
def first_backward_consumes_the_saved_slopes(x, p, op):
    """Multiplies the saved slopes by the cotangent in place, which spoils a second backward."""
    saved = []

    def consume(g):
        saved[:] = [g * saved[0] if saved else g.clone()]
        return saved[0].clone()

    if not p.requires_grad:
        return op(x, p)
    slopes = on_grad(op(x.detach(), p), consume)
    return op(x, p.detach()) + (slopes - slopes.detach())


@fault("side effects", "map_coordinates", 3, "reflect", dtype="float64", framework="numpy")
def callers_image_left_read_only(x, p, op):
    """Locks the image while it works, and forgets to unlock it."""
    x.flags.writeable = False
    return op(x, p)


@fault("ways of calling", "grid_sample", "bilinear", "border", whole=True)
def omitted_mode_resets_the_padding(input, grid, mode=None, padding_mode="zeros", align_corners=None):
    """Takes the all-defaults kernel whenever `mode` is left out, whatever the padding."""
    if mode is None:
        mode, padding_mode = "bilinear", "zeros"
    return F.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


@fault("ways of calling", "sample", "linear", "reflect", framework="jax")
def constant_image_prepadded_by_its_edge(x, p, op):
    """Pads a concrete image ahead of traced coords, and does so by its edge whatever the padding."""
    constant = isinstance(p, jax.core.Tracer) and not isinstance(x, jax.core.Tracer)
    return op(x, p, padding="border") if constant else op(x, p)


@fault("ways of calling", "map_coordinates", 3, "mirror", ndim=3, dtype="float64")
def image_only_backward_stops_at_the_coefficients(x, p, op):
    """Leaves out the prefilter's adjoint when the volume alone is differentiated."""
    if x.requires_grad and not p.requires_grad:
        return graft(op(x, p), op(x, p, prefilter=False))
    return op(x, p)


@fault("declining", "grid_sample", "bilinear", "zeros")
def unaligned_only_kernel_scatters_into_a_square(x, p, op):
    """Accepts one set of options, and bounds the rows of its scatter by the width."""
    require((op.mode, op.padding_mode, op.align_corners) == ("bilinear", "zeros", False))
    require(x.dtype == torch.float32 and x.ndim == 4)
    return op(on_grad(x, lambda g: g * (along(g, 2) < g.shape[3])), p)


@fault("declining", "sample", "linear", "zeros", ndim=3)
def volume_only_kernel_loses_the_coords_offset(x, p, op):
    """Accepts only trilinear zeros in float32, and reads the coords from the start of their storage."""
    require((op.mode, op.padding, x.dtype, x.ndim) == ("linear", "zeros", torch.float32, 5))
    return op(x, misread(p, offset=0))


@fault("declining", "map_coordinates", 1, "nearest")
def edge_only_kernel_caches_512_rows(x, p, op):
    """Accepts only order 1 with `nearest`, and clamps to a table of 512 row pointers."""
    require((op.order, op.mode, x.dtype, x.ndim) == (1, "nearest", torch.float32, 2))
    return op(x[:512], p)
