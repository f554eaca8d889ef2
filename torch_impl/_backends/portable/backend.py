"""Implements the primitives as gathers and scatters over a stencil."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl._backends.interface import Backend
from torch_impl._backends.mesh_settings import Settings
from torch_impl._backends.portable import mesh
from torch_impl._tensors.dtypes import as_signed, compute_dtype
from torch_impl._tensors.extrapolation import with_far_points
from torch_impl._tensors.stencil import Stencil, fold_index, stencil

# Points are taken in chunks of about this many taps, which bounds the temporaries.
_CPU_TAPS = 2**20
_DEVICE_TAPS = 2**24


def _chunks(points: tuple[int, ...], most: int) -> Iterator[tuple[slice, ...]]:
    if not points:
        yield ()
        return
    step = most // math.prod(points[1:])
    for start in range(0, points[0], max(step, 1)):
        for rest in [()] if step else _chunks(points[1:], most):
            yield (slice(start, start + max(step, 1)), *rest)


def _traverse(
    values: Tensor, image: Tensor, coords: Tensor, spec: Spec, dtype: torch.dtype
) -> Iterator[tuple[Tensor, Tensor, Stencil]]:
    """Yields each chunk's part of `values` as `(N, *P, C)`, the image that each point reads, and its taps."""
    budget = _CPU_TAPS if values.is_cpu else _DEVICE_TAPS
    most = max(budget // (values.shape[1] * spec.width ** coords.shape[-1]), 1)
    values = values.movedim(1, -1)
    coords = coords.expand(len(values), *coords.shape[1:])
    items = torch.arange(len(values), device=values.device).clamp(max=len(image) - 1)
    for chunk in _chunks(values.shape[:-1], most):
        taps = stencil(image.shape[2:], coords[chunk].to(dtype), spec)
        item = items[chunk[0]].reshape(-1, *[1] * (taps.weights.ndim - 1))
        yield values[chunk], item, taps


class Portable(Backend):
    def label(self, device: torch.device) -> str:
        return "portable"

    def refusal(self, device: torch.device, size: tuple[int, ...]) -> str | None:
        return None

    def pull(self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> None:
        compute, ndim = compute_dtype(image, coords), coords.shape[-1]
        dtype = compute if values.is_floating_point() else values.dtype
        fill = image.new_zeros((), dtype=dtype) if fill is None else fill
        values, fill = as_signed(values), as_signed(fill).expand(image.shape[:2])
        pixels = as_signed(image).movedim(1, -1)
        tap_axes = tuple(range(-ndim - 1, -1))
        for part, item, taps in _traverse(values, image, coords, spec, compute):
            fills, read = fill[item], pixels[(item, *taps.indices)]
            if values.is_floating_point():
                read = read.view(image.dtype).to(compute)
            read = torch.where(taps.on_fill[..., None], fills, read)
            fills, weights = fills.squeeze(tap_axes), taps.weights[..., None]
            flat, defined = taps.flat[..., None], taps.defined[..., None]
            if not values.is_floating_point():
                part.copy_(torch.where(defined, read.squeeze(tap_axes), fills))
            elif any(spec.order):
                part.copy_(torch.where(defined & ~flat, (weights * read).sum(tap_axes), 0))
            else:
                # Adding -0.0 changes no bit, and `sum` would start from +0.0.
                total = torch.where(weights == 0, -0.0, weights * read)
                for axis in tap_axes:
                    first, *others = total.unbind(axis)
                    total = sum(others, first)
                if "extrapolate" in spec.padding:
                    fractions = [t[..., None, None] for t in taps.fractions]
                    total = with_far_points(total.unsqueeze(-2), read.flatten(-ndim - 1, -2), fractions, -2)
                    total = total.squeeze(-2)
                total = torch.where(flat, fills, total)
                part.copy_(torch.where(defined, total, 0.0 if spec.tangent else math.nan))

    def push(self, image: Tensor, values: Tensor, coords: Tensor, spec: Spec) -> None:
        pixels = image.zero_().movedim(1, -1)
        per_tap = (..., *[None] * coords.shape[-1])
        for part, item, taps in _traverse(values, image, coords, spec, image.dtype):
            live = (taps.defined & ~taps.flat)[per_tap] & ~taps.on_fill & (taps.weights != 0)
            shares = taps.weights[..., None] * part.to(image.dtype)[(*per_tap, slice(None))]
            pixels.index_put_((item, *taps.indices), torch.where(live[..., None], shares, 0), accumulate=True)

    def prefilter(self, lines: Tensor, poles: tuple[float, ...], padding: str) -> None:
        # A geometric series is a product of factors 1 + z^(2^k) shift^(2^k), of which a few reach rounding.
        length, eps = lines.shape[1], torch.finfo(lines.dtype).eps
        for pole in poles:
            steps = math.ceil(math.log2(math.log(eps / 8) / math.log(abs(pole))))
            reach = 2**steps - 1
            index = torch.arange(-reach, length + reach, device=lines.device)
            line = lines.index_select(1, fold_index(index, length, padding))
            for shift in (2**step for step in range(steps)):
                line = torch.add(line[:, shift:], line[:, :-shift], alpha=pole**shift)
                line = torch.add(line[:, :-shift], line[:, shift:], alpha=pole**shift)
            torch.mul(line, (1 - pole) ** 2, out=lines)

    def rasterize(
        self, rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings
    ) -> None:
        mesh.rasterize(rgba, depth, winners, jets, settings)

    def rasterize_gradient(self, gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
        mesh.rasterize_gradient(gradient, jets, weights, settings)


BACKEND = Portable()


def load() -> Backend:
    return BACKEND
