"""Finds the square tiles of the canvas that a shape may touch. Nothing here is differentiated."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torch_impl._tensors.ranges import ranges

# This is added to every reach, since a pixel that a shape is about to enter has a derivative.
MARGIN = 1 / 64


class Tiling(NamedTuple):
    side: int  # of a tile, in pixels
    rows: int
    cols: int

    def reached(self, low: Tensor, high: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        """Returns the first tile with a pixel centre in `[low, high]`, and one past the last."""
        count = self.cols if axis else self.rows
        first = ((low + (0.5 - MARGIN)) / self.side).ceil() - 1
        stop = ((high - (0.5 - MARGIN)) / self.side).floor() + 1
        return first.clamp(0, count).long(), stop.clamp(0, count).long()

    def centres(self, tiles: Tensor, dtype: torch.dtype) -> Tensor:
        """Returns the pixel centres `(F, side)` along one axis of these tiles."""
        return (tiles.unsqueeze(1) * self.side + torch.arange(self.side, device=tiles.device)).to(dtype) + 0.5


class Fragments(NamedTuple):
    """A fragment is a pair of a shape and a tile. They are listed in the order of the shapes."""

    shape: Tensor
    row: Tensor
    col: Tensor


# A coverage function maps the shapes' geometry `(M, G)` and sides `(M,)` to fragments `(F, side, side)`.
Cover = Callable[[Tensor, Tensor], Tensor]


class Spans(NamedTuple):
    """A span is a run of tiles within one row, and belongs to a segment or to a shape."""

    owner: Tensor
    row: Tensor
    first: Tensor
    stop: Tensor

    def tiles(self) -> Fragments:
        span, col = ranges(self.first, self.stop)
        return Fragments(self.owner[span], self.row[span], col)


def segment_spans(starts: Tensor, ends: Tensor, reach: Tensor, tiling: Tiling) -> Spans:
    """Finds each row's tiles with a pixel centre within `reach`, on both axes, of segments `(E, 2)`."""
    (y0, x0), (y1, x1), reach = starts.double().unbind(1), ends.double().unbind(1), reach.double()
    owner, row = ranges(*tiling.reached(y0.minimum(y1) - reach, y0.maximum(y1) + reach, 0))
    y0, x0, rise, run, reach = (part[owner] for part in (y0, x0, y1 - y0, x1 - x0, reach))
    middle, half = (row.double() + 0.5) * tiling.side - y0, (tiling.side - 1) / 2 + reach + MARGIN
    level = rise == 0
    enters = x0 + run * torch.where(level, 0, (middle - half) / rise).clamp(0, 1)
    leaves = x0 + run * torch.where(level, 1, (middle + half) / rise).clamp(0, 1)
    return Spans(
        owner, row, *tiling.reached(enters.minimum(leaves) - reach, enters.maximum(leaves) + reach, 1)
    )


def outline_spans(vertices: Tensor, reach: Tensor, tiling: Tiling) -> tuple[Spans, Spans, Tensor]:
    """Returns the edges' spans of outlines `(M, V, 2)`, their hull in each row, and each span's hull."""
    count = vertices.shape[1]
    following = vertices.roll(-1, 1).flatten(0, 1)
    edges = segment_spans(vertices.flatten(0, 1), following, reach.repeat_interleave(count), tiling)
    keys, hull = torch.unique(edges.owner // count * tiling.rows + edges.row, return_inverse=True)
    first = keys.scatter_reduce(0, hull, edges.first, "amin", include_self=False)
    stop = keys.scatter_reduce(0, hull, edges.stop, "amax", include_self=False)
    return edges, Spans(keys // tiling.rows, keys % tiling.rows, first, stop), hull
