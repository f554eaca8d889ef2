"""A `grid_sample` in plain tensor operations, which shares no code with ours, and faults to plant in it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F


def _reflect(p, low, span):
    if span == 0:
        return p * 0
    distance = torch.where(p < low, low - p, p - low) % (2 * span)
    return low + torch.where(distance < span, distance, 2 * span - distance)


def _clamp_with_sloped_ends(p, n):
    return torch.where((p >= 0) & (p <= n - 1), p, p.detach().clamp(0, n - 1))


def _clamp(p, n):
    return torch.where((p > 0) & (p < n - 1), p, p.detach().clamp(0, n - 1))


def _keys(t, a):
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [((a * d - 5 * a) * d + 8 * a) * d - 4 * a for d in (t + 1, 2 - t)]
    return [far[0], *near, far[1]]


def _unnormalize(x, n, corners):
    return (x + 1) / 2 * (n - 1) if corners else ((x + 1) * n - 1) / 2


def plain(
    input,
    grid,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    *,
    unnormalize=_unnormalize,
    reflect=_reflect,
    clamp=_clamp,
    floor=torch.floor,
    rounding=torch.round,
    a=-0.75,
    inside=lambda index, n: (index >= 0) & (index < n),
    weigh=lambda weight, index, p, n: weight,
    mirrors=None,
):
    """2D only. Each keyword after the star is one place to go wrong."""

    def fold(p, n):
        if padding_mode == "reflection":
            p = (
                reflect(p, 0, n - 1)
                if (align_corners if mirrors is None else mirrors)
                else reflect(p, -0.5, n)
            )
        return p if padding_mode == "zeros" else clamp(p, n)

    def matrix(x, n):
        p = unnormalize(x, n, align_corners)
        p = p if mode == "bicubic" else fold(p, n)
        whole = (rounding if mode == "nearest" else floor)(p).detach()
        t = p - whole
        weights = {"nearest": [1 + 0 * t], "bilinear": [1 - t, t]}.get(mode) or _keys(t, a)
        total = 0
        for offset, weight in enumerate(weights, -(mode == "bicubic")):
            index = fold(whole + offset, n) if mode == "bicubic" else whole + offset
            hot = F.one_hot(index.clamp(0, n - 1).round().long(), n)
            total = total + (weigh(weight, index, p, n) * inside(index, n))[..., None] * hot
        return total

    rows, columns = matrix(grid[..., 1], input.shape[2]), matrix(grid[..., 0], input.shape[3])
    return torch.einsum("ncij,nhwi,nhwj->nchw", input, rows, columns)


def clipped_corners(input, grid, **options):
    """The common TensorFlow spatial transformer: weights are distances to corners that were clipped."""

    def weigh(weight, index, p, n):
        low = p.floor().detach()
        return torch.where(index == low, (low + 1).clamp(0, n - 1) - p, p - low.clamp(0, n - 1))

    return plain(input, grid, **options, weigh=weigh, inside=lambda index, n: True)


def clamped_grid(input, grid, mode="bilinear", padding_mode="border", align_corners=False):
    if padding_mode == "border":
        grid, padding_mode = grid.clamp(-1, 1), "zeros"
    return F.grid_sample(input, grid, mode, padding_mode, align_corners)


def in_steps(x, n, corners):
    p = _unnormalize(x, n, corners)
    return p + ((p * 32).round() / 32 - p).detach()


def with_backward(tensor, change):
    """The same values, with `change` applied to the gradient."""
    tensor = tensor.view_as(tensor)
    if tensor.requires_grad:
        tensor.register_hook(change)
    return tensor


def around(input=lambda x: x, grid=lambda x: x, result=lambda x: x, when=lambda image, options: True):
    """PyTorch's own function, with a fault before or after it."""

    def faulty(image, points, **options):
        if not when(image, options):
            return F.grid_sample(image, points, **options)
        return result(F.grid_sample(input(image), grid(points), **options))

    return faulty


def overriding(**changes):
    return lambda image, grid, **options: F.grid_sample(
        image, grid, **{name: changes.get(name, lambda v: v)(value) for name, value in options.items()}
    )


def through(dtype):
    return lambda tensor: tensor + (tensor.to(dtype).to(tensor.dtype) - tensor).detach()


def _tail_unwritten(result):
    count = result[0, 0].numel()
    return result * (torch.arange(count) < max(count // 256 * 256, 256)).reshape(result.shape[2:])


def _assumes_contiguous(tensor):
    return tensor if tensor.is_contiguous() else tensor.permute(3, 2, 1, 0).reshape(tensor.shape)


class Fault(NamedTuple):
    function: Callable
    cause: str = "wrong output"


OTHER_SIDE = "another side at ties or kinks"
BY_GRID, BY_INPUT = "wrong gradient with respect to grid", "wrong gradient with respect to input"
FAULTS = {
    # Positions.
    "half a pixel": Fault(partial(plain, unnormalize=lambda x, n, c: _unnormalize(x, n, c) + 0.5)),
    "a thousandth of a pixel": Fault(
        partial(plain, unnormalize=lambda x, n, c: _unnormalize(x, n, c) + 1e-3)
    ),
    "x and y exchanged": Fault(around(grid=lambda grid: grid.flip(-1))),
    "y upside down": Fault(around(input=lambda image: image.flip(2))),
    "n for n - 1": Fault(partial(plain, unnormalize=lambda x, n, c: (x + 1) / 2 * n - 0.5 * (not c))),
    "align_corners ignored": Fault(overriding(align_corners=lambda _: False)),
    "truncation for floor": Fault(partial(plain, floor=torch.trunc)),
    "steps of 1/32": Fault(partial(plain, unnormalize=in_steps)),
    # Kernels and ties.
    "ties go up": Fault(partial(plain, rounding=lambda p: (p + 0.5).floor()), OTHER_SIDE),
    "ties go away from zero": Fault(
        partial(plain, rounding=lambda p: (p.abs() + 0.5).floor() * p.sign()), OTHER_SIDE
    ),
    "nearest floors": Fault(partial(plain, rounding=torch.floor)),
    "catmull_rom for cubic": Fault(partial(plain, a=-0.5)),
    "cubic overshoot clipped": Fault(
        around(result=lambda r: r.clamp(-1, 1), when=lambda _, o: o["mode"] == "bicubic")
    ),
    "negative values lost": Fault(around(result=torch.relu)),
    # One padding only.
    "corners clipped": Fault(clipped_corners),
    "border by clamping the grid": Fault(clamped_grid),
    "mirror for reflect": Fault(partial(plain, mirrors=True)),
    "one reflection only": Fault(
        partial(plain, reflect=lambda p, low, span: low + span - (span - (p - low).abs()).abs())
    ),
    "zeros as border": Fault(overriding(padding_mode=lambda name: "border" if name == "zeros" else name)),
    "last pixel out of bounds": Fault(partial(plain, inside=lambda index, n: (index >= 0) & (index < n - 1))),
    "index -1 let in": Fault(partial(plain, inside=lambda index, n: (index >= -1) & (index < n))),
    "one combination only": Fault(
        around(
            result=lambda r: r * 1.0001,
            when=lambda image, o: (*o.values(), image.dtype) == ("bicubic", "border", True, torch.float32),
        )
    ),
    # Gradients only.
    "no gradient with respect to grid": Fault(around(grid=torch.detach), BY_GRID),
    "no gradient with respect to input": Fault(around(input=torch.detach), BY_INPUT),
    "gradient with respect to grid halved": Fault(
        around(grid=partial(with_backward, change=lambda g: g / 2)), BY_GRID
    ),
    "gradient components exchanged": Fault(
        around(grid=partial(with_backward, change=lambda g: g.flip(-1))), BY_GRID
    ),
    "gradient with respect to input clipped": Fault(
        around(input=partial(with_backward, change=lambda g: g.clamp(-1, 1))), BY_INPUT
    ),
    "left slope at kinks": Fault(partial(plain, floor=lambda p: p.ceil() - 1), OTHER_SIDE),
    "slope on the clamped edge": Fault(partial(plain, clamp=_clamp_with_sloped_ends), BY_GRID),
    "slope keeps its sign when reflected": Fault(
        partial(plain, reflect=lambda p, *rest: p + (_reflect(p, *rest) - p).detach()), BY_GRID
    ),
    "NaN gradient outside": Fault(
        around(grid=partial(with_backward, change=lambda g: g * g / g)), f"{BY_GRID}, not finite"
    ),
    "backward raises": Fault(
        around(grid=partial(with_backward, change=lambda g: g[9, 9])), "gradient: raised IndexError"
    ),
    # The batch, channels and memory.
    "first grid for the whole batch": Fault(around(grid=lambda grid: grid[:1].expand_as(grid))),
    "first image for the whole batch": Fault(around(input=lambda image: image[:1].expand_as(image))),
    "channels reversed": Fault(around(result=lambda r: r.flip(1))),
    "batch and channels interleaved": Fault(around(result=lambda r: r.transpose(0, 1).reshape(r.shape))),
    "a stray squeeze": Fault(around(result=torch.squeeze), "wrong shape"),
    "channels past the last full vector": Fault(
        around(result=lambda r: r * (torch.arange(r.shape[1]) < 16)[:, None, None])
    ),
    "strides ignored": Fault(around(input=_assumes_contiguous)),
    "tail of a block unwritten": Fault(around(result=_tail_unwritten)),
    "axis of length 1": Fault(
        around(input=lambda image: image + 0 * image[:, :, 1].sum()), "raised IndexError"
    ),
    "channels last by mistake": Fault(around(result=lambda r: r.movedim(1, -1)), "wrong shape"),
    # One type, and precision.
    "float64 computed in float32": Fault(around(input=through(torch.float32))),
    "float64 positions in float32": Fault(around(grid=through(torch.float32))),
    "float32 result through float16": Fault(
        around(result=through(torch.float16), when=lambda x, _: x.dtype == torch.float32)
    ),
    "gradient summed in float32": Fault(
        around(input=partial(with_backward, change=through(torch.float32))), BY_INPUT
    ),
    "always returns float64": Fault(around(result=lambda r: r.double()), "wrong dtype"),
}
