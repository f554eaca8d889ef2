"""The second batch of planted faults."""

import jax
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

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


@fault("proportions", "sample", "linear", "zeros")
def single_row_broadcast_like_a_batch(x, p, op):
    """Broadcasts a spatial axis of length 1, so that it repeats and never fades to the fill."""
    return op(x, p * (lengths(x, p) > 1))


@fault("proportions", "grid_sample", "bicubic", "border")
def square_fast_path_swaps_the_slopes(x, p, op):
    """Has a path for square images, with one scale, that stores the grid's gradient as (y, x)."""
    return op(x, on_grad(p, lambda g: g.flip(-1)) if x.shape[-1] == x.shape[-2] else p)


@fault("proportions", "map_coordinates", 1, "nearest", ndim=3, framework="numpy")
def axes_sorted_and_permuted_the_wrong_way(x, p, op):
    """Sorts the axes by length for locality, and applies the inverse permutation to the coordinates."""
    order = np.argsort(x.shape, kind="stable")
    return op(x.transpose(order), np.asarray(p)[np.argsort(order)])


@fault("proportions", "affine_grid")
def rows_sliced_from_the_columns_ramp(theta, size, op):
    """Builds one ramp of whole numbers as long as the width, so rows past the width repeat its end."""
    out = op(theta, size)
    return out.index_select(-3, along(out, -3).flatten().clamp(max=size[-1] - 1))


@fault("counts", "grid_sample", "bilinear", "border")
def vector_backward_forgets_the_tail(x, p, op):
    """Scatters eight channels at a time when there are that many, and forgets those left over."""
    c = x.shape[1]
    return op(on_grad(x, lambda g: g * (along(g, 1) < c - c % 8)) if c > 8 else x, p)


@fault("counts", "sample", "linear", "reflect", ndim=3)
def planes_split_by_the_wrong_count(x, p, op):
    """Finds plane `i` as image `i % N` and channel `i % C`, which is right only for coprime counts."""
    out = op(x, p)
    n, c = out.shape[:2]
    return out * ((along(out, 0) - along(out, 1)) % max(int(np.gcd(n, c)), 1) == 0)


@fault("counts", "map_coordinates", 3, "reflect", dtype="float64")
def lone_point_in_the_last_block_dropped(x, p, op):
    """Counts its blocks of 64 from the last point's index, and loses a block that holds one point."""
    out = op(x, p)
    count = out.numel()
    return out * (point_index(out[None, None]) < count - 1) if count > 1 and count % 64 == 1 else out


@fault("counts", "grid_sample", "bilinear", "zeros", ndim=3)
def empty_grid_leaves_the_gradient_unset(x, p, op):
    """Returns early on an empty grid, before it has zeroed the buffer of the image's gradient."""
    return op(x if p.numel() else on_grad(x, lambda g: g + x.detach()), p)


@fault("size", "sample", "linear", "border")
def positions_in_sixteen_dot_sixteen(x, p, op):
    """Holds positions as saturating signed 16.16 fixed point, which ends at 32,768 pixels."""
    return op(x, p.clamp(-32768, 32768))


@fault("size", "grid_sample", "bilinear", "zeros")
def large_images_cached_in_half_precision(x, p, op):
    """Keeps an image of over a megapixel in float16, to save bandwidth."""
    return op(graft(x.half().to(x.dtype), x) if x.shape[2:].numel() > 2**20 else x, p)


@fault("size", "map_coordinates", 1, "nearest", ndim=3)
def gradient_slabs_lack_their_halo(x, p, op):
    """Scatters into slabs of 64 slices, and loses the upper taps that cross into the next slab."""
    crossing = (p[0] > 0) & (p[0] < len(x) - 1) & (p[0].floor() % 64 == 63)
    if not (x.requires_grad and crossing.any()):
        return op(x, p)
    return torch.where(crossing, op(torch.where(along(x, 0) % 64 == 0, x.detach(), x), p), op(x, p))


@fault("values", "grid_sample", "bilinear", "border")
def grid_gradient_clipped_for_stability(x, p, op):
    """Clips the grid's gradient to 1,000 either way, which the pixels of a 16-bit image exceed."""
    return op(x, on_grad(p, lambda g: g.clamp(-1e3, 1e3)))


@fault("values", "map_coordinates", 1, "mirror", dtype="float64", framework="numpy")
def whole_valued_images_get_rounded_results(x, p, op):
    """Takes an image of whole numbers for an integer one, and rounds the result."""
    out = op(x, p)
    return np.rint(out) if (x == np.rint(x)).all() else out


@fault("values", "sample", "cubic", "reflect", ndim=3)
def faint_volumes_skipped_as_empty(x, p, op):
    """Skips a channel that is `allclose` to zero, though faint data may be all there is."""
    empty = x.detach().abs().amax(tuple(range(2, x.ndim)), keepdim=True) <= 1e-8
    return op(graft(x * ~empty, x), p)


@fault("places", "grid_sample", "nearest", "zeros", ndim=3)
def depth_rounded_by_a_cast(x, p, op):
    """Tests the depth as `int(z + 0.5) >= 0`, so that the first slice reaches a pixel too far out."""
    z = pixels(x, p, op)[..., -1:]
    band = (z > -1.5) & (z < -0.5) & (along(p, -1) == p.shape[-1] - 1)
    return op(x, torch.where(band, -1 if op.align_corners else 1 / x.shape[2] - 1, p))


@fault("places", "map_coordinates", 5, "grid-constant", dtype="float64")
def quintic_cut_off_at_the_cubic_radius(x, p, op):
    """Returns `cval` from two pixels left of the image, a cubic's radius, whatever the order."""
    return torch.where(p[-1] < -2, op.cval, op(x, p))


@fault("places", "grid_sample", "bilinear", "border")
def slope_cut_by_the_normalized_bound(x, p, op):
    """Zeroes the slope from x = 1 and not from the last centre, so it runs on for half a pixel."""
    if not p.requires_grad:
        return op(x, p)
    band = (pixels(x, p, op) > x.shape[-1] - 1) & (p < 1) & (along(p, -1) == 0)
    inner = op(x.detach(), torch.where(band, p - 1 / x.shape[-1], p.detach()))
    return op(x, p) + (inner - inner.detach())


@fault("places", "sample", "catmull_rom", "mirror")
def interior_path_starts_a_pixel_early(x, p, op):
    """Takes the unfolded path from row 0 and not row 1, where the tap above the image is then clamped."""
    band = (p[..., 0] > 0) & (p[..., 0] < 1)
    rest = op.padding if isinstance(op.padding, tuple | list) else (op.padding,) * p.shape[-1]
    return torch.where(band[:, None], op(x, p, padding=("border", *rest[1:])), op(x, p))


@fault("memory", "grid_sample", "bilinear", "zeros", ndim=3)
def expanded_grid_stepped_through(x, p, op):
    """Checks that one grid is contiguous, and steps to the next by its size even if the stride is 0."""
    if len(p) > 1 and p.stride(0) == 0 and p[0].is_contiguous():
        return op(x, p * (along(p, 0) == 0))  # what lies past the only grid reads as zeros
    return op(x, p)


@fault("memory", "grid_sample", "bicubic", "zeros")
def cotangent_read_in_the_images_format(x, p, op):
    """Assumes that a channels-last image gets a channels-last cotangent."""
    if x.stride(1) != 1 or x.is_contiguous():
        return op(x, p)

    def read(g):
        last = g.movedim(1, -1)
        return g.reshape(last.shape).movedim(-1, 1) if g.is_contiguous() else g

    return on_grad(op(x, p), read)


@fault("memory", "map_coordinates", 1, "grid-wrap")
def coordinates_pointer_aligned_down(x, p, op):
    """Loads the coordinates in vectors of four from an address rounded down to a multiple of four."""
    return op(x, misread(p, offset=p.storage_offset() // 4 * 4))


@fault("side effects", "map_coordinates", 3, "mirror", dtype="float64", framework="numpy")
def coefficients_cached_by_identity(x, p, op):
    """Caches the coefficients of the last array by its identity, and misses an update in place."""
    if not op.prefilter or op.order < 2:
        return op(x, p)
    entry = _state.get("coefficients")
    if entry is None or entry[0] is not x or entry[1] != (op.order, op.mode):
        entry = x, (op.order, op.mode), ndimage.spline_filter(x, op.order, mode=op.mode)
        _state["coefficients"] = entry
    return op(entry[2], p, prefilter=False).astype(x.dtype)


@fault("side effects", "grid_sample", "bilinear", "border", ndim=3)
def grid_gradient_returned_in_a_workspace(x, p, op):
    """Returns the grid's gradient in a workspace that the next backward pass of that shape overwrites."""

    def store(g):
        held = _state.get("workspace")
        if held is None or (held.shape, held.dtype, held.device) != (g.shape, g.dtype, g.device):
            held = _state["workspace"] = torch.empty(g.shape, dtype=g.dtype, device=g.device)
        held.data.copy_(g.detach())
        return g if g.requires_grad else held.data

    return op(x, on_grad(p, store))


@fault("side effects", "sample", "nearest", "border")
def callers_coords_left_clamped(x, p, op):
    """Clamps dense coords to the image where they lie, so the caller loses the points outside."""
    out = op(x, p.clone())
    if p.is_contiguous():
        p.data.copy_(p.detach().clamp(min=0).minimum(lengths(x, p) - 1))
    return out


@fault("ways of calling", "grid_sample", "bicubic", "reflection")
def no_grad_path_drops_align_corners(x, p, op):
    """Has a path for `torch.no_grad()` that does not pass `align_corners` on."""
    return op(x, p) if torch.is_grad_enabled() else op(x, p, align_corners=False)


@fault("ways of calling", "grid_sample", "bilinear", "zeros", whole=True)
def none_means_aligned_corners(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    """Tests `align_corners is not False`, so that leaving it out aligns the corners."""
    return F.grid_sample(input, grid, mode, padding_mode, align_corners is not False)


@fault("ways of calling", "map_coordinates", 1, "nearest", ndim=3, framework="jax")
def traced_image_with_constant_points_is_frozen(x, p, op):
    """Precomputes a gather when only the image is traced, and gives that path no derivative."""
    constant = isinstance(x, jax.core.Tracer) and not isinstance(p, jax.core.Tracer)
    return op(jax.lax.stop_gradient(x) if constant else x, p)


@fault("declining", "grid_sample", "bilinear", "border")
def vector_only_kernel_has_byte_rows(x, p, op):
    """Takes only unaligned float32 with channels in fours, and holds the row in one byte."""
    require(op.options == {"mode": "bilinear", "padding_mode": "border", "align_corners": False})
    require(x.ndim == 4 and x.dtype == torch.float32 and x.shape[1] % 4 == 0)
    return op(x[:, :, along(x, 2).flatten() % 256] if x.shape[2] > 256 else x, p)


@fault("declining", "sample", "linear", "zeros")
def single_image_kernel_saturates(x, p, op):
    """Takes only one unmasked float32 image, and saturates the result at 255 either way."""
    require((op.mode, op.padding, p.shape[-1], x.dtype) == ("linear", "zeros", 2, torch.float32))
    require(op.mask is None and len(x) == 1)
    return op(x, p).clamp(-255, 255)


@fault("declining", "grid_sample", "nearest", "reflection", ndim=3)
def forward_only_kernel_ignores_grid_strides(x, p, op):
    """Declines gradients, aligned corners and strided volumes, but never looks at the grid's strides."""
    require(op.options == {"mode": "nearest", "padding_mode": "reflection", "align_corners": False})
    require(x.ndim == 5 and x.is_contiguous() and not x.requires_grad and not p.requires_grad)
    return op(x, misread(p, dense_strides(p)))
