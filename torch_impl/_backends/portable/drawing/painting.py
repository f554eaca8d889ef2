"""Paints shapes tile by tile, in eager tensor operations whose sizes depend on the data.

A shape is one row of numbers: its colour, its opacity, the side of a pixel's square, then its geometry.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torch_impl._backends.portable.drawing import fills, strokes
from torch_impl._backends.portable.drawing.tiles import Cover, Fragments, Tiling
from torch_impl._backends.portable.inner_autograd import differentiate, own_autograd, vjp
from torch_impl._tensors.ranges import ranges

# Canvases are painted in groups of about this many pixels, which bounds the temporaries.
_CPU_PIXELS = 2**19
_DEVICE_PIXELS = 2**24


class Kind(NamedTuple):
    bin: Callable[[Tensor, Tensor, Tiling], tuple[Fragments, Cover]]
    tile: int  # large where a pixel is cheap, small where shapes are thin


KINDS = {
    "rectangles": Kind(fills.rectangles, tile=16),
    "polygons": Kind(fills.polygons, tile=8),
    "ellipses": Kind(fills.ellipses, tile=8),
    "strokes": Kind(strokes.strokes, tile=4),
    "area_strokes": Kind(strokes.area_strokes, tile=4),
}


def _tile_side(preferred: int, size: Sequence[int]) -> int:
    """Returns a side near the preferred one, if possible one that divides the canvas and saves padding."""
    near = sorted(range(preferred * 3 // 4, preferred * 3 // 2 + 1), key=lambda side: abs(side - preferred))
    return next((side for side in near if size[0] % side == 0 and size[1] % side == 0), preferred)


class Layers(NamedTuple):
    """The fragments are rearranged so that each layer lies on the first tiles of the one beneath."""

    tiles: Tensor  # those that anything touches, deepest first
    order: Tensor  # of the fragments, layer by layer
    counts: list[int]  # of tiles per layer


def _layers(keys: Tensor) -> Layers:
    keys, by_tile = keys.sort(stable=True)
    tiles, depths = torch.unique_consecutive(keys, return_counts=True)
    deepest = depths.argsort(descending=True, stable=True)
    counts = depths.bincount().flip(0).cumsum(0).flip(0)[1:]
    layer, slot = ranges(torch.zeros_like(counts), counts)
    return Layers(
        tiles[deepest], by_tile[(depths.cumsum(0) - depths)[deepest][slot] + layer], counts.tolist()
    )


def _composite(colors: Tensor, alphas: Tensor, counts: list[int]) -> Tensor:
    """Blends layers of colours `(F, C, 1, 1)` and alphas `(F, 1, T, T)` over black.

    Opaque colours come out exact.
    """
    (color, alpha), *layers = zip(colors.split(counts), alphas.split(counts), strict=True)
    tiles, finished = color * alpha, []
    for color, alpha in layers:
        if len(alpha) < len(tiles):
            tiles, rest = tiles.split([len(alpha), len(tiles) - len(alpha)])
            finished.append(rest)
        tiles = torch.lerp(tiles, color, alpha)
    return torch.cat([tiles, *finished[::-1]]) if finished else tiles


class Plan:
    """A plan records which tiles the shapes `(N, K, G)` of some canvases touch, and in which order."""

    def __init__(self, shapes: Tensor, kind: str, channels: int, size: tuple[int, int]) -> None:
        side, rows = _tile_side(KINDS[kind].tile, size), shapes.flatten(0, 1)
        self.channels, self.size = channels, size
        self.tiling = tiling = Tiling(side, -(-size[0] // side), -(-size[1] // side))
        self.sound = rows.isfinite().all(1).nonzero().squeeze(1)
        rows = rows[self.sound]
        fragments, self.cover = KINDS[kind].bin(rows[:, channels + 2 :], rows[:, channels + 1], tiling)
        item = self.sound[fragments.shape] // shapes.shape[1]
        self.layers = _layers((item * tiling.rows + fragments.row) * tiling.cols + fragments.col)
        self.owners = fragments.shape[self.layers.order]
        tiles = self.layers.tiles
        self.places = (
            tiles // (tiling.rows * tiling.cols),
            tiles // tiling.cols % tiling.rows,
            tiles % tiling.cols,
        )

    def paint(self, shapes: Tensor) -> Tensor:
        """Returns the touched tiles, `(F, C, T, T)`."""
        rows = shapes.flatten(0, 1).index_select(0, self.sound)
        paints, sides, geometry = rows.split([self.channels + 1, 1, rows.shape[1] - self.channels - 2], dim=1)
        colors, opacities = paints.index_select(0, self.owners)[..., None, None].split(
            [self.channels, 1], dim=1
        )
        coverage = self.cover(geometry, sides.squeeze(1)).index_select(0, self.layers.order)
        return _composite(colors, opacities * coverage.unsqueeze(1), self.layers.counts)

    def derivative(self, shapes: Tensor, directions: Sequence[Tensor]) -> Tensor:
        """Differentiates `paint` once along each direction."""
        return differentiate(self.paint(shapes), shapes, directions)

    def _by_tile(self, padded: Tensor) -> Tensor:
        side, rows, cols = self.tiling
        return padded.unflatten(3, (cols, side)).unflatten(2, (rows, side)).permute(0, 2, 4, 1, 3, 5)

    def _padded_size(self) -> tuple[int, int]:
        return self.tiling.rows * self.tiling.side, self.tiling.cols * self.tiling.side

    def write(self, images: Tensor, tiles: Tensor) -> None:
        fits = self._padded_size() == self.size
        padded = images.zero_() if fits else images.new_zeros(*images.shape[:2], *self._padded_size())
        self._by_tile(padded)[self.places] = tiles
        if not fits:
            images.copy_(padded[..., : self.size[0], : self.size[1]])

    def read(self, images: Tensor) -> Tensor:
        height, width = self._padded_size()
        if (height, width) != self.size:
            images = torch.nn.functional.pad(images, (0, width - self.size[1], 0, height - self.size[0]))
        return self._by_tile(images)[self.places]


def _groups(
    jets: Tensor, images: Tensor, results: Tensor, kind: str
) -> Iterator[tuple[Plan, Tensor, Tensor, Tensor]]:
    """Yields the plan of each group of canvases, and its part of each tensor. Empty groups get zeros."""
    channels, height, width = images.shape[1:]
    step = max((_CPU_PIXELS if jets.is_cpu else _DEVICE_PIXELS) // (height * width), 1)
    groups = zip(*(tensor.detach().split(step) for tensor in (jets, images, results)), strict=True)
    for group, pictures, result in groups:
        with own_autograd():
            plan = Plan(group[:, 0], kind, channels, (height, width))
        if plan.layers.counts:
            yield plan, group, pictures, result
        else:
            result.zero_()


def paint(jets: Tensor, kind: str, channels: int, size: Sequence[int]) -> Tensor:
    """Paints images `(N, C, H, W)` of the shapes `jets[:, 0]`, differentiated along each of `jets[:, 1:]`."""
    images = jets.new_empty(len(jets), channels, *size)
    for plan, group, _, result in _groups(jets, images, images, kind):
        with own_autograd():
            shapes, *directions = (part.clone() for part in group.unbind(1))
            tiles = plan.derivative(shapes.requires_grad_(bool(directions)), directions).detach()
        plan.write(result, tiles)
    return images


def paint_gradient(jets: Tensor, weights: Tensor, kind: str) -> Tensor:
    """Returns the gradient `(N, K, G)` of `sum(weights * paint(jets))` with respect to the shapes."""
    gradient = jets.new_empty(len(jets), *jets.shape[2:])
    for plan, group, cotangent, result in _groups(jets, weights, gradient, kind):
        with own_autograd():
            shapes, *directions = (part.clone() for part in group.unbind(1))
            tiles = plan.derivative(shapes.requires_grad_(), directions)
            found = vjp(tiles, shapes, plan.read(cotangent))
        result.copy_(found)
    return gradient
