"""The forward kernel combines the fragments of one tile, and writes its pixels."""

from typing import NamedTuple

import triton
import triton.language as tl

from torch_impl._backends.triton.launch import device_function
from torch_impl._backends.triton.mesh.fragment import (
    BACKGROUND,
    HEIGHT,
    WIDTH,
    Scene,
    constant,
    cover,
    probability,
    shade,
)

_NOBODY = tl.constexpr(2**31 - 1)


class PixelTile(NamedTuple):
    item: tl.tensor
    pixel: tl.tensor  # within a plane
    on_image: tl.tensor
    entries: tl.tensor  # the faces of all tiles, by their index in the batch
    first: tl.tensor  # where this tile's are
    stop: tl.tensor


class Sums(NamedTuple):
    """A fragment weighs exp((nearest - depth) * depth_gain + log D - peak), and the heaviest exactly 1."""

    alpha: tl.tensor  # the logarithm of the transparency, the sum of D, or the largest D
    nearest: tl.tensor
    peak: tl.tensor
    total: tl.tensor
    colors: tl.tuple
    depth: tl.tensor
    winner: tl.tensor  # by its place among the tile's faces, or -1


@device_function
def find_tile(
    constants: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    faces: tl.tensor,
    entries: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tuple,
) -> tl.tuple:
    """Returns this program's scene and tile."""
    height, width, columns, side, face_count, channels, first_channel = sizes
    index, down, across = (
        tl.program_id(0).to(tl.int64),
        (height + HEIGHT - 1) // HEIGHT,
        (width + WIDTH - 1) // WIDTH,
    )
    lane = tl.arange(0, HEIGHT * WIDTH)[None, :]
    row, col = index // across % down * HEIGHT + lane // WIDTH, index % across * WIDTH + lane % WIDTH
    x, y = tl.load(cols + tl.minimum(col, width - 1)), -tl.load(rows + tl.minimum(row, height - 1))
    on_image, first, stop = (
        (row < height) & (col < width),
        tl.load(starts + index),
        tl.load(starts + index + 1),
    )
    tile = PixelTile(index // (down * across), row * width + col, on_image, entries, first, stop)
    return Scene(
        constants, faces, face_count, columns, side, channels, first_channel, height * width, x, y
    ), tile


@device_function
def next_faces(tile: PixelTile, start: tl.tensor, VARIANT: tl.constexpr) -> tl.tuple:
    """Returns the next faces' entries and indices, and which of them do not just repeat the last."""
    entry = start + tl.arange(0, VARIANT.faces)[:, None]
    return entry, tl.load(tile.entries + tl.minimum(entry, tile.stop - 1)), entry < tile.stop


@device_function
def picture_offset(scene: Scene, tile: PixelTile, channel: tl.tensor) -> tl.tensor:
    """Returns where the tile's pixels are in a channel of the picture, whose last is alpha."""
    return ((scene.channels + 1) * tile.item + channel) * scene.plane + tile.pixel


@device_function
def _total(values: tl.tensor) -> tl.tensor:
    return tl.sum(values, 0, keep_dims=True)


@device_function
def _replaced(colors: tl.tuple, wins: tl.tensor, own: tl.tuple, VARIANT: tl.constexpr) -> tl.tuple:
    result: tl.tuple = ()
    for channel in tl.static_range(VARIANT.channels):
        result += (tl.where(wins, own[channel], colors[channel]),)
    return result


@device_function
def _blended(
    colors: tl.tuple, kept: tl.tensor, weight: tl.tensor, own: tl.tuple, VARIANT: tl.constexpr
) -> tl.tuple:
    result: tl.tuple = ()
    for channel in tl.static_range(VARIANT.channels):
        result += (colors[channel] * kept + weight * own[channel],)
    return result


@device_function
def sum_tile(scene: Scene, tile: PixelTile, VARIANT: tl.constexpr) -> Sums:
    """Each of the faces taken at a time has running sums of its own, so that warps meet only at the end."""
    zeros = tl.full((VARIANT.faces, HEIGHT * WIDTH), 0, scene.x.dtype)
    gain = constant(scene, "depth_gain", VARIANT)
    # The background starts in the first sums. Under hard RGB it is in all, and the winner's are chosen.
    total = zeros + tl.where((tl.arange(0, VARIANT.faces)[:, None] == 0) | VARIANT.hard_rgb, 1.0, 0.0)
    colors: tl.tuple = ()
    for channel in tl.static_range(VARIANT.channels):
        colors += (total * tl.load(scene.constants + BACKGROUND + scene.first_channel + channel),)
    alpha, peak = zeros, zeros
    nearest, depth = zeros + constant(scene, "backdrop", VARIANT), zeros + float("inf")
    winner = tl.full(zeros.shape, _NOBODY, tl.int32)

    start = tile.first
    while start < tile.stop:
        entry, face, wanted = next_faces(tile, start, VARIANT)
        row = scene.faces + face * scene.columns
        coverage = cover(scene, row, wanted, VARIANT)
        yes, _, log_yes, log_no = probability(coverage.logit)
        if VARIANT.alpha == "hard":
            alpha = tl.maximum(alpha, tl.where(coverage.live, yes, 0.0))
        else:
            alpha += tl.where(coverage.live, log_no if VARIANT.alpha == "prod" else yes, 0.0)
        surface = shade(scene, row, coverage, VARIANT)
        wins = surface.eligible & coverage.covers & (surface.depth < depth)
        depth = tl.where(wins, surface.depth, depth)
        winner = tl.where(wins, (entry - tile.first).to(tl.int32), winner)
        if VARIANT.hard_rgb:
            colors = _replaced(colors, wins, surface.color, VARIANT)
        else:
            z = tl.where(surface.eligible, surface.depth, nearest)
            closer = tl.minimum(z, nearest)
            others = (closer - nearest) * gain + peak
            own = tl.where(surface.eligible, (closer - z) * gain + log_yes, -float("inf"))
            nearest, peak = closer, tl.maximum(own, others)
            kept, weight = tl.exp(others - peak), tl.exp(own - peak)
            total, colors = total * kept + weight, _blended(colors, kept, weight, surface.color, VARIANT)
        start += VARIANT.faces

    least_depth = tl.min(depth, 0, keep_dims=True)
    first = tl.min(tl.where(depth == least_depth, winner, _NOBODY), 0, keep_dims=True)
    closest = tl.min(nearest, 0, keep_dims=True)
    exponents = (closest - nearest) * gain + peak
    highest = tl.max(exponents, 0, keep_dims=True)
    results: tl.tuple = ()
    if VARIANT.hard_rgb:
        chosen = tl.arange(0, VARIANT.faces)[:, None] == first % VARIANT.faces
        whole = tl.full(highest.shape, 1, highest.dtype)
        for channel in tl.static_range(VARIANT.channels):
            results += (_total(tl.where(chosen, colors[channel], 0.0)),)
    else:
        scale = tl.exp(exponents - highest)
        whole = _total(total * scale)
        for channel in tl.static_range(VARIANT.channels):
            results += (_total(colors[channel] * scale) / whole,)
    opacity = tl.max(alpha, 0, keep_dims=True) if VARIANT.alpha == "hard" else _total(alpha)
    return Sums(opacity, closest, highest, whole, results, least_depth, tl.where(first == _NOBODY, -1, first))


@triton.jit
def rasterize_kernel(
    rgba: tl.tensor,
    depth: tl.tensor,
    winners: tl.tensor,
    constants: tl.tensor,
    rows: tl.tensor,
    cols: tl.tensor,
    faces: tl.tensor,
    entries: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tuple,
    VARIANT: tl.constexpr,
) -> None:
    scene, tile = find_tile(constants, rows, cols, faces, entries, starts, sizes)
    sums = sum_tile(scene, tile, VARIANT)
    count = scene.face_count
    if VARIANT.alpha == "prod":
        alpha = 1.0 - tl.exp(sums.alpha)
    elif VARIANT.alpha == "sum":
        alpha = sums.alpha / tl.maximum(count, 1).to(sums.alpha.dtype)
    else:
        alpha = (sums.alpha > 0.5).to(sums.alpha.dtype)
    for channel in tl.static_range(VARIANT.channels):
        offset = picture_offset(scene, tile, scene.first_channel + channel)
        tl.store(rgba + offset, sums.colors[channel], tile.on_image)
    # Every launch finds the same alpha, depth and winners.
    tl.store(rgba + picture_offset(scene, tile, scene.channels), alpha, tile.on_image)
    found, place = sums.winner >= 0, tile.item * scene.plane + tile.pixel
    tl.store(
        depth + place,
        tl.where(found, sums.depth, constant(scene, "depth_background", VARIANT)),
        tile.on_image,
    )
    face = tl.load(entries + tile.first + sums.winner, found, other=0) - tile.item * count
    tl.store(winners + place, tl.where(found, face, -1).to(tl.int32), tile.on_image)
