"""Resizes by gathers, and applies the adjoint by sums that come in the same order every time."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from gridtruth.resizing import Rule
from torch_impl._tensors import bands
from torch_impl._tensors.bands import Band

# A backend keeps this many of the matrices that resize, for axes of up to this length.
KEPT_BANDS, LONGEST_KEPT = 128, 2**14
# Taps are taken in groups of about this many elements, which bounds the temporaries.
_ELEMENTS = 2**22


def resize(result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool) -> None:
    lengths, size = (
        (result.shape[2:], images.shape[2:]) if transposed else (images.shape[2:], result.shape[2:])
    )
    # The axes that shrink go first, so that no temporary outgrows both the images and the result.
    for axis in sorted(axes, key=lambda axis: result.shape[axis + 2] / images.shape[axis + 2]):
        band = _band(rule, axis, lengths[axis], tuple(size), images.device)
        if transposed:
            images = _scatter(images, axis + 2, band, lengths[axis])
        else:
            images = _gather(images, axis + 2, band, copies=rule.mode == "nearest")
    result.copy_(images)


def _band(rule: Rule, axis: int, length: int, size: tuple[int, ...], device: torch.device) -> Band:
    # A captured graph must own what it reads, and a stream must not read what another has yet to write.
    is_captured = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
    stream = torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0
    build = _kept.__wrapped__ if is_captured or max(length, size[axis]) > LONGEST_KEPT else _kept
    return build(rule, axis, length, size, device, stream)


@lru_cache(maxsize=KEPT_BANDS)
def _kept(
    rule: Rule, axis: int, length: int, size: tuple[int, ...], device: torch.device, stream: int
) -> Band:
    if device.type != "mps":
        return bands.band(rule, axis, length, size, device, torch.float64)
    pixels, weights = bands.band(rule, axis, length, size, torch.device("cpu"), torch.float64)
    return Band(pixels.to(device), weights.float().to(device))


def _groups(band: Band, lines: int) -> list[Band]:
    count = max(_ELEMENTS // (lines * len(band.pixels)), 1)
    return list(map(Band, band.pixels.split(count, 1), band.weights.split(count, 1)))


def _gather(images: Tensor, dim: int, band: Band, *, copies: bool) -> Tensor:
    first, *others = _groups(band, images.numel() // images.shape[dim])
    total = bands.apply(images, dim, first, copies=copies)
    for group in others:
        total += bands.apply(images, dim, group, copies=copies)
    return total


def _scatter(images: Tensor, dim: int, band: Band, length: int) -> Tensor:
    moved = images.movedim(dim, 0)
    rows = moved.reshape(len(moved), 1, -1)
    total = rows.new_zeros(length, rows.shape[2])
    for pixels, weights in _groups(band, rows.shape[2]):
        shares = bands.weigh(rows, weights.to(rows.dtype).unsqueeze(2)).flatten(0, 1)
        if images.is_cuda:
            # This sorts the indices, where `index_add_` would add atomically.
            total.index_put_((pixels.flatten(),), shares, accumulate=True)
        else:
            total.index_add_(0, pixels.flatten(), shares)
    return total.view(length, *moved.shape[1:]).movedim(0, dim)
