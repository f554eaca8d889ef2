"""A search finds each pixel's segment of a stroke, and only that segment's coverage is differentiated."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gridtruth.drawing import LEAST_RUN, NEARER_WINS, SHORTEST
from torch_impl._backends.portable.drawing.ramps import change, ramp, recedes, slanted_ramp
from torch_impl._backends.portable.drawing.search import best_segments
from torch_impl._backends.portable.drawing.tiles import Cover, Fragments, Tiling


def _distance(y0: Tensor, x0: Tensor, y1: Tensor, x1: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the distance from the origin to segments, and whether it grows as they move down or right."""
    rise, run = y1 - y0, x1 - x0
    squared = rise.square() + run.square()
    long = squared > SHORTEST**2
    squared = torch.where(long, squared, 1)
    t = (-(y0 * rise + x0 * run) / squared).detach().clamp(0, 1) * long
    beside, length = (t > 0) & (t < 1), squared.sqrt()
    # The normal's direction is sound even where the nearest point is all rounding error.
    across = (y0 * run - x0 * rise) / length
    y, x = torch.lerp(y0, y1, t), torch.lerp(x0, x1, t)
    to_end = y.square() + x.square()
    on = torch.where(beside, across.detach().square(), to_end.detach()) <= SHORTEST**2
    distance = torch.where(beside, across.abs(), torch.where(on | beside, 1, to_end).sqrt())
    with torch.no_grad():
        grows = on | recedes(torch.where(beside, across * run, y), torch.where(beside, -across * rise, x))
    if on.any():
        # On the segment, every step leads away: in full where an end draws back, else by its part across.
        leaving = torch.zeros_like(distance)
        for nearest, along, other in ((y, rise, run), (x, run, rise)):
            draws_back = ~long | ((t == 0) & (along > 0)) | ((t == 1) & (along < 0))
            leaving = leaving + torch.where(draws_back, 1, (other.abs() / length).detach()) * change(nearest)
        distance = torch.where(on, leaving, distance)
    return distance, grows


def _segments(geometry: Tensor, sides: Tensor) -> list[Tensor]:
    """Returns the ends' rows and columns, half the width and the square's side, each `(M, V - 1)`."""
    y, x = geometry[:, :-1].unflatten(1, (-1, 2)).unbind(2)
    return [
        *torch.broadcast_tensors(
            y[:, :-1], x[:, :-1], y[:, 1:], x[:, 1:], geometry[:, -1:] / 2, sides[:, None]
        )
    ]


def _seen_from(columns: list[Tensor], segment: Tensor, row: Tensor, col: Tensor) -> list[Tensor]:
    """Picks one segment's numbers per pixel, and measures its ends from that pixel's centre."""
    y0, x0, y1, x1, *rest = (column.flatten().index_select(0, segment) for column in columns)
    return [y0 - row, x0 - col, y1 - row, x1 - col, *rest]


def strokes(geometry: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    """`geometry` holds a polyline's points, then its width."""
    hits = best_segments(geometry[:, :-1].unflatten(1, (-1, 2)), (geometry[:, -1] + sides) / 2, tiling)

    def cover(geometry: Tensor, sides: Tensor) -> Tensor:
        y0, x0, y1, x1, half, side = _seen_from(_segments(geometry, sides), hits.segment, hits.row, hits.col)
        distance, grows = _distance(y0, x0, y1, x1)
        return hits.spread(ramp(half - distance, side, grows) - ramp(-half - distance, side, grows))

    return hits.fragments, cover


def _area_segments(geometry: Tensor, sides: Tensor) -> tuple[list[Tensor], Tensor]:
    """Returns the columns that `_area` reads, and which segments only repeat a vertex of a longer stroke."""
    y0, x0, y1, x1, half, side = columns = _segments(geometry, sides)
    squared = (y1 - y0).square() + (x1 - x0).square()
    long = squared > SHORTEST**2
    length = torch.where(long, squared, 1).sqrt() * long
    down, right = (step / length.clamp(min=LEAST_RUN) for step in (y1 - y0, x1 - x0))
    slant = down.abs().minimum(right.abs())
    # The stroke goes on this far beyond each segment. A wide cap is left to the band, which rounds it.
    cap = half * (1 + half / (2 * side))
    before = cap + pad(length, (1, -1)).cumsum(1)
    after = cap + pad(length.flip(1), (1, -1)).cumsum(1).flip(1)
    shadows = side * (1 - slant.square()).sqrt(), side * slant * (slant > SHORTEST)
    return [*columns[:-1], down, right, before, after, *shadows], ~long & long.any(1, keepdim=True)


def _area(numbers: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Returns a square's coverage and its distance from a segment.

    The coverage is its share within the segment's band, times its share between the stroke's ends.
    """
    y0, x0, y1, x1, half, down, right, before, after, wide, narrow = numbers

    def between(low: Tensor, high: Tensor, falling: Tensor) -> Tensor:
        return slanted_ramp(high, wide, narrow, falling) - slanted_ramp(low, wide, narrow, falling)

    distance, grows = _distance(y0, x0, y1, x1)
    along = between(y0 * down + x0 * right - before, y1 * down + x1 * right + after, recedes(-down, -right))
    return between(-half - distance, half - distance, grows) * along, distance


def area_strokes(geometry: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    """Works as `strokes` does, but a pixel takes the most that any segment covers of its square."""
    columns, repeated = _area_segments(geometry.double(), sides.double())
    columns = [column.flatten() for column in columns]

    def cost(segment: Tensor, row: Tensor, col: Tensor) -> Tensor:
        share, distance = _area(_seen_from(columns, segment, row, col))
        costs = 2 - share + NEARER_WINS * distance / sides[segment // repeated.shape[1]]
        return costs.masked_fill_(repeated.flatten()[segment], torch.inf)

    reach = geometry[:, -1] / 2 + sides * 0.5**0.5
    hits = best_segments(geometry[:, :-1].unflatten(1, (-1, 2)), reach, tiling, cost)

    def cover(geometry: Tensor, sides: Tensor) -> Tensor:
        columns, _ = _area_segments(geometry, sides)
        share, _ = _area(_seen_from(columns, hits.segment, hits.row, hits.col))
        return hits.spread(share)

    return hits.fragments, cover
