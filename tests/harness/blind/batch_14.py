"""The fourteenth batch of planted faults."""

import numpy as np
import torch

import torch_impl

from .common import Batch, along, graft, lengths, misread, on_grad, pixels, point_index, require

fault = Batch()
FAULTS = fault.faults
_state = {}


def _split(op, x, p, kept):
    """The result, with the image's gradient coming only from the points that are `kept`."""
    return torch.where(kept, op(x, p), op(x.detach(), p))


@fault("proportions", "grid_sample", "bilinear", "zeros", ndim=3)
def same_shape_backward_gathers_nearby(x, p, op):
    """Takes a result of the volume's shape for a small warp, and gathers gradients within two voxels."""
    if p.shape[1:-1] != x.shape[2:] or not x.requires_grad:
        return op(x, p)
    own = torch.stack(torch.meshgrid(*map(torch.arange, x.shape[2:]), indexing="ij"), -1).flip(-1).to(p)
    return _split(op, x, p, ((pixels(x, p, op) - own).abs() <= 2).all(-1)[:, None])


@fault("proportions", "sample", "cubic", "border")
def thin_strip_falls_back_to_linear(x, p, op):
    """Interpolates linearly on both axes when one is too short for four taps and the other is not."""
    return op(x, p, mode="linear") if min(x.shape[2:]) < 4 <= max(x.shape[2:]) else op(x, p)


@fault("proportions", "map_coordinates", 1, "mirror", ndim=3, framework="numpy")
def result_three_wide_taken_for_components(x, p, op):
    """Guesses that the components come last when the result is as wide as the image has axes."""
    return op(x, p.reshape(-1, len(p)).T.reshape(p.shape) if p.shape[-1] == len(p) else p)


@fault("counts", "sample", "nearest", "wrap")
def plane_table_holds_sixty_four(x, p, op):
    """Keeps one pointer per plane in a table of 64, so the planes of a larger batch start over."""
    planes = x.shape[0] * x.shape[1]
    if planes > 64:
        x = x.flatten(0, 1)[torch.arange(planes, device=x.device) % 64].reshape(x.shape)
    return op(x, p)


@fault("counts", "grid_sample", "bilinear", "reflection", ndim=3)
def shifted_tail_block_scatters_twice(x, p, op):
    """Moves a partial last block of 256 points back to fit, and scatters the overlap's gradient twice."""
    out, n = op(x, p), p.shape[1:-1].numel()
    if n < 256 or n % 256 == 0 or not x.requires_grad:
        return out
    i = point_index(out)
    return out + op(x - x.detach(), p.detach()) * ((i >= n - 256) & (i < n - n % 256))


@fault("counts", "map_coordinates", 2, "mirror")
def no_points_skips_clearing_the_gradient(x, p, op):
    """Returns from the backward pass before clearing the image's gradient when there are no points."""
    return op(x if p.numel() else on_grad(x, lambda g: g + x.detach()), p)


@fault("size", "grid_sample", "nearest", "zeros")
def sorted_scatter_leaves_cotangent_unsorted(x, p, op):
    """Sorts over 2^17 points by row for the backward pass, without sorting the cotangent to match."""
    if p.shape[1:-1].numel() <= 2**17 or not x.requires_grad:
        return op(x, p)
    flat = p.flatten(1, -2)
    ordered = flat.take_along_dim(flat[..., 1:2].argsort(1), 1).reshape(p.shape)
    return graft(op(x, p), op(x, ordered))


@fault("size", "map_coordinates", 1, "constant", ndim=3)
def streamed_slabs_do_not_overlap(x, p, op):
    """Streams a volume of over 2^21 voxels in slabs of 8 slices, and cannot blend from one to the next."""
    if x.numel() <= 2**21:
        return op(x, p)
    between = (along(p, 0) == 0) & (p.floor() % 8 == 7) & (p < len(x) - 1)
    return op(x, torch.where(between, p.floor(), p))


@fault("size", "sample", "linear", "mirror", ndim=3)
def each_chunk_clears_the_volumes_gradient(x, p, op):
    """Launches 2^15 points at a time, and each launch clears the gradient that the last one left."""
    n = p.shape[1:-1].numel()
    if n <= 2**15 or not x.requires_grad:
        return op(x, p)
    return _split(op, x, p, point_index(p.movedim(-1, 1)) >= (n - 1) // 2**15 * 2**15)


@fault("values", "sample", "linear", "border")
def whole_valued_image_taken_for_labels(x, p, op):
    """Rounds the result when every pixel is a whole number, taking the image for a converted integer one."""
    out = op(x, p)
    return graft(out.round(), out) if (x % 1 == 0).all() else out


@fault("values", "map_coordinates", 1, "nearest", dtype="float64")
def index_cast_to_short_before_clamping(x, p, op):
    """Narrows a far index to 16 bits before clamping it, so it may land on the wrong side."""
    far = p.abs() >= max(2**15, *x.shape)
    return op(x, torch.where(far, (p + 2**15) % 2**16 - 2**15, p))


@fault("values", "grid_sample", "bilinear", "zeros", ndim=3)
def voxels_share_one_exponent(x, p, op):
    """Holds the volume in 24-bit fixed point scaled to its peak, so one huge voxel erases the faint ones."""
    if not x.numel():
        return op(x, p)
    step = torch.exp2(x.detach().abs().max().clamp(min=1e-20).log2().ceil() - 24)
    return op(graft((x / step).round() * step, x), p)


@fault("places", "grid_sample", "nearest", "zeros")
def leading_tie_rejected_before_rounding(x, p, op):
    """Rejects a point at exactly -0.5 pixels before rounding, though it rounds to the first pixel."""
    return op(x, p) * (pixels(x, p, op) != -0.5).all(-1)[:, None]


@fault("places", "map_coordinates", 1, "reflect")
def leading_half_pixel_borrows_first_slope(x, p, op):
    """Truncates towards zero in the backward pass, so the flat half pixel on the left has a slope."""
    out = op(x, p)
    if not p.requires_grad:
        return out
    band = (along(p, 0) == len(p) - 1) & (p > -0.5) & (p < 0)
    extra = op(x.detach(), torch.where(band, p + 0.5, p.detach()))
    return out + (extra - extra.detach())


@fault("places", "sample", "cubic", "zeros", ndim=3)
def scatter_culls_by_rounded_depth(x, p, op):
    """Culls the scatter by the rounded depth, losing points 1.5 to 2 slices past the last."""
    return _split(op, x, p, (p[..., 0] < x.shape[2] + 0.5)[:, None]) if x.requires_grad else op(x, p)


@fault("memory", "sample", "linear", "reflect")
def any_zero_stride_means_scalar_cotangent(x, p, op):
    """Takes a cotangent that is expanded along any axis for one that is expanded along all."""

    def read(g):
        expanded = any(n > 1 and not stride for n, stride in zip(g.shape, g.stride(), strict=True))
        return g[(0,) * g.ndim].expand(g.shape) if expanded and g.numel() else g

    return on_grad(op(x, p), read)


@fault("memory", "map_coordinates", 3, "nearest")
def component_planes_assumed_adjacent(x, p, op):
    """Checks that each component is contiguous, and looks for the next one right after it."""
    return op(x, misread(p, (p[0].numel(), *p.stride()[1:])) if p[0].is_contiguous() else p)


@fault("memory", "grid_sample", "bilinear", "border", ndim=3)
def zero_stride_replaced_by_one(x, p, op):
    """Sanitizes the volume's strides with `max(stride, 1)`, which breaks an expanded axis."""
    return op(misread(x, [max(stride, 1) for stride in x.stride()]), p)


@fault("side effects", "grid_sample", "bicubic", "zeros")
def grid_gradient_returned_from_a_pool(x, p, op):
    """Returns the grid's gradient in a pooled buffer, which the next backward pass overwrites."""

    def pooled(g):
        old = _state.get("pool")
        if old is None or (old.shape, old.dtype, old.device) != (g.shape, g.dtype, g.device):
            old = _state["pool"] = g.detach().clone()
        return g if g.requires_grad else old.data.copy_(g)

    return op(x, on_grad(p, pooled))


@fault("side effects", "sample", "linear", "zeros", ndim=3)
def halo_shift_undone_inexactly(x, p, op):
    """Adds the halo's width to the caller's coords and takes it off again, which loses their low bits."""
    out = op(x, p.clone())
    if p.is_contiguous():
        p.data.add_(4).sub_(4)
    return out


@fault("side effects", "map_coordinates", 1, "mirror")
def backward_leaves_fractions_in_coordinates(x, p, op):
    """Turns the saved coordinates, which are the caller's, into fractions during the backward pass."""

    def scribble(g):
        if p.is_contiguous():
            p.data.frac_()
        return g

    return on_grad(op(x, p.clone()), scribble)


@fault("side effects", "map_coordinates", 1, "constant", ndim=3, framework="numpy")
def cval_parked_in_the_first_voxel(x, p, op):
    """Parks a nonzero `cval` in the first voxel for outside points to read, and never restores it."""
    out = op(x, p)
    if op.cval and x.flags.writeable and (p < 0).any():
        x[(0,) * x.ndim] = op.cval
    return out


@fault("ways of calling", "sample", "linear", "reflect")
def image_only_backward_splats_unpadded(x, p, op):
    """Differentiates by the image alone with a splat that is not told the padding."""
    if x.requires_grad and not p.requires_grad:
        return graft(op(x, p), op(x, p, padding="zeros"))
    return op(x, p)


@fault("ways of calling", "map_coordinates", 3, "mirror", ndim=3)
def fused_backward_slopes_from_raw_voxels(x, p, op):
    """With both gradients wanted, takes the slopes from the voxels in place of their coefficients."""
    if not (x.requires_grad and p.requires_grad):
        return op(x, p)
    slopes = op(x.detach(), p, prefilter=False)
    return op(x, p.detach()) + (slopes - slopes.detach())


@fault("ways of calling", "grid_sample", "bilinear", "reflection")
def parameter_under_no_grad_loses_padding(x, p, op):
    """Keeps the padding on the autograd context, which is absent for a parameter under `no_grad`."""
    if (x.requires_grad or p.requires_grad) and not torch.is_grad_enabled():
        return op(x, p, padding_mode="zeros")
    return op(x, p)


@fault("ways of calling", "sample", "nearest", "zeros", ndim=3, whole=True)
def nearest_defaults_to_border(image, coords, *, mode="linear", padding=None, **options):
    """Picks `border` for `nearest` when the padding is left out."""
    if padding is None:
        padding = "border" if mode == "nearest" else "zeros"
    return torch_impl.sample(image, coords, mode=mode, padding=padding, **options)


@fault("declining", "grid_sample", "bicubic", "border")
def texture_kernel_halves_large_images(x, p, op):
    """Takes only bicubic border with up to four channels, and uploads over 2^16 pixels as float16."""
    require((op.mode, op.padding_mode, x.dtype) == ("bicubic", "border", torch.float32) and x.shape[1] <= 4)
    return op(graft(x.clamp(-6e4, 6e4).half().float(), x) if x.shape[2:].numel() > 2**16 else x, p)


@fault("declining", "sample", "nearest", "reflect", ndim=3)
def contiguous_only_kernel_unrolls_folds(x, p, op):
    """Takes only contiguous nearest reflect volumes, and unrolls eight folds before it clamps."""
    require((op.mode, op.padding, x.ndim) == ("nearest", "reflect", 5) and x.is_contiguous())
    n = lengths(x, p)
    return op(x, p.clamp(-8 * n, 9 * n - 1))


@fault("declining", "map_coordinates", 0, "nearest", framework="numpy")
def lookup_only_chunks_overlap_by_one(x, p, op):
    """Takes only order 0 with `nearest`, and advances by 4,095 points for each chunk of 4,096."""
    require((op.order, op.mode, x.ndim, x.dtype) == (0, "nearest", 2, np.float32))
    out = op(x, p)
    i = np.arange(out.size)
    return out.ravel()[i - i // 4096].reshape(out.shape)


@fault("declining", "grid_sample", "bilinear", "zeros", ndim=3)
def single_volume_kernel_slopes_eight_channels(x, p, op):
    """Takes only one trilinear volume at a time, and sums the grid's gradient over eight channels at most."""
    require((op.mode, op.padding_mode, x.ndim, len(x)) == ("bilinear", "zeros", 5, 1))
    if x.shape[1] <= 8:
        return op(x, p)
    return torch.cat([op(x[:, :8], p), op(x[:, 8:], p.detach())], 1)
