"""Finds, for each pixel near a polyline, the one segment that shades it. Nothing here is differentiated."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth.drawing import SHORTEST
from torch_impl._backends.portable.drawing.tiles import MARGIN, Fragments, Tiling, segment_spans

# The search takes this many distances at once, which bounds its temporaries.
_CPU_DISTANCES = 2**16
_DEVICE_DISTANCES = 2**23

# A cost function maps a segment's number and a pixel centre's row and column to a float64 of at least 0.
Cost = Callable[[Tensor, Tensor, Tensor], Tensor]


class Hits(NamedTuple):
    """A hit is a pixel within reach of a polyline."""

    fragments: Fragments
    side: int  # of a tile
    place: Tensor  # among the fragments' pixels
    segment: Tensor  # counted through all the polylines
    row: Tensor  # of the centre
    col: Tensor

    def spread(self, ink: Tensor) -> Tensor:
        """Lays out one number per hit as tiles."""
        tiles = ink.new_zeros(len(self.fragments.shape) * self.side**2)
        return tiles.index_copy(0, self.place, ink).view(-1, self.side, self.side)


def _squared_distances(segments: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
    """Returns the squared distances `(E, T * T)` from segments `(E, 4)` to the pixels of one tile each."""
    y0, x0, y1, x1 = segments[..., None, None].unbind(1)
    rows, cols, rise, run = rows.unsqueeze(2), cols.unsqueeze(1), y1 - y0, x1 - x0
    squared = rise.square() + run.square()
    inverse = torch.where(squared > SHORTEST**2, 1 / squared, 0)
    t = ((rows - y0) * (rise * inverse) + (cols - x0) * (run * inverse)).clamp_(0, 1)
    # `lerp` is exact at both ends, so that segments which share a vertex tie.
    down, right = torch.lerp(y0 - rows, y1 - rows, t), torch.lerp(x0 - cols, x1 - cols, t)
    # Segments that pass through a centre tie as well, however `t` was rounded.
    return down.square_().addcmul_(right, right).clamp_(min=SHORTEST**2).flatten(1)


def _centres(places: Tensor, tiles: Sequence[Tensor], side: int, dtype: torch.dtype) -> list[Tensor]:
    """Returns the centres of pixels that are counted through tiles, given the tiles' rows and columns."""
    tile, (rows, cols) = places // side**2, tiles
    pixels = rows[tile] * side + places // side % side, cols[tile] * side + places % side
    return [pixel.to(dtype) + 0.5 for pixel in pixels]


def best_segments(points: Tensor, reach: Tensor, tiling: Tiling, cost: Cost | None = None) -> Hits:
    """Finds each pixel's nearest segment within `reach` of polylines `(M, V, 2)`, or that of least `cost`."""
    count, area = points.shape[1] - 1, tiling.side**2
    # Near a joint, float32 cannot tell which of two segments is the nearer.
    segments = torch.cat([points[:, :-1], points[:, 1:]], dim=2).flatten(0, 1).double()
    spans = segment_spans(segments[:, :2], segments[:, 2:], reach.repeat_interleave(count), tiling)
    segment, row, col = spans.tiles()
    keys = (segment // count * tiling.rows + row) * tiling.cols + col
    keys, fragment = torch.unique(keys, return_inverse=True)
    fragments = Fragments(
        keys // (tiling.rows * tiling.cols), keys // tiling.cols % tiling.rows, keys % tiling.cols
    )
    limits = (reach.double() + MARGIN).square().unsqueeze(1)

    # Non-negative floats order as their bits do. With the segment's number in the last bits, one minimum
    # finds both the least rank and the first segment that has it.
    low_bits = 2 ** count.bit_length() - 1
    best = keys.new_full((len(keys), area), torch.iinfo(torch.int64).max)
    step = (_CPU_DISTANCES if points.is_cpu else _DEVICE_DISTANCES) // area
    for which, *tile, into in zip(*(part.split(step) for part in (segment, row, col, fragment)), strict=True):
        ranks = _squared_distances(segments[which], *(tiling.centres(part, torch.float64) for part in tile))
        if cost is not None:
            near = (ranks <= limits[which // count]).flatten().nonzero().squeeze(1)
            costs = cost(which[near // area], *_centres(near, tile, tiling.side, torch.float64))
            ranks.fill_(torch.inf).view(-1).index_copy_(0, near, costs)
        ranks = ranks.view(torch.int64).bitwise_and_(~low_bits).bitwise_or_((which % count).unsqueeze(1))
        best.scatter_reduce_(0, into.unsqueeze(1).expand_as(ranks), ranks, "amin")
    least = (best & ~low_bits).view(torch.float64)
    place = (
        (least <= limits[fragments.shape] if cost is None else least.isfinite())
        .flatten()
        .nonzero()
        .squeeze(1)
    )
    chosen = fragments.shape[place // area] * count + (best.flatten()[place] & low_bits)
    return Hits(
        fragments,
        tiling.side,
        place,
        chosen,
        *_centres(place, (fragments.row, fragments.col), tiling.side, points.dtype),
    )
