"""Strokes: a search finds each pixel's nearest segment, and only the distance to it is differentiated."""

import torch
from torch import Tensor

from gridtruth.drawing import SHORTEST
from torch_impl.draw.ramps import change, ramp, recedes
from torch_impl.draw.tiles import MARGIN, Cover, Fragments, Tiling, segment_spans

# How many distances the search takes at once, which bounds its temporaries.
_CPU_DISTANCES = 2**16
_DEVICE_DISTANCES = 2**23


def _squared_distances(segments: Tensor, rows: Tensor, cols: Tensor) -> Tensor:
    """From segments `(E, 4)` to the pixel centres of one tile each, as `(E, T * T)`."""
    y0, x0, y1, x1 = segments[..., None, None].unbind(1)
    rows, cols, rise, run = rows.unsqueeze(2), cols.unsqueeze(1), y1 - y0, x1 - x0
    squared = rise.square() + run.square()
    inverse = torch.where(squared > SHORTEST**2, 1 / squared, 0)
    t = ((rows - y0) * (rise * inverse) + (cols - x0) * (run * inverse)).clamp_(0, 1)
    # `lerp` is exact at both ends, so that segments which share a vertex tie.
    down, right = torch.lerp(y0 - rows, y1 - rows, t), torch.lerp(x0 - cols, x1 - cols, t)
    return down.square_().addcmul_(right, right).flatten(1)


def _nearest_segments(points: Tensor, reach: Tensor, tiling: Tiling) -> tuple[Fragments, Tensor, Tensor]:
    """The fragments of polylines `(M, V, 2)`, their pixels within reach, and each one's nearest segment."""
    count, area = points.shape[1] - 1, tiling.side**2
    # In float64: near a joint, float32 cannot tell which of two segments is the nearer.
    segments = torch.cat([points[:, :-1], points[:, 1:]], dim=2).flatten(0, 1).double()
    spans = segment_spans(segments[:, :2], segments[:, 2:], reach.repeat_interleave(count), tiling)
    segment, row, col = spans.tiles()
    keys = (segment // count * tiling.rows + row) * tiling.cols + col
    keys, fragment = torch.unique(keys, return_inverse=True)
    fragments = Fragments(
        keys // (tiling.rows * tiling.cols), keys // tiling.cols % tiling.rows, keys % tiling.cols
    )

    # Non-negative floats order as their bits do. With the segment's number in the last bits, one minimum
    # finds both the distance and the first segment that has it.
    low_bits = 2 ** count.bit_length() - 1
    best = keys.new_full((len(keys), area), torch.iinfo(torch.int64).max)
    step = (_CPU_DISTANCES if points.is_cpu else _DEVICE_DISTANCES) // area
    for which, *tile, into in zip(*(part.split(step) for part in (segment, row, col, fragment)), strict=True):
        squares = _squared_distances(segments[which], *(tiling.centres(part, torch.float64) for part in tile))
        ranks = squares.view(torch.int64).bitwise_and_(~low_bits).bitwise_or_((which % count).unsqueeze(1))
        best.scatter_reduce_(0, into.unsqueeze(1).expand_as(ranks), ranks, "amin")
    within = best.view(torch.float64) <= (reach[fragments.shape].double() + MARGIN).square().unsqueeze(1)
    pixels = within.flatten().nonzero().squeeze(1)
    return fragments, pixels, best.flatten()[pixels] & low_bits


def _distance(y0: Tensor, x0: Tensor, y1: Tensor, x1: Tensor) -> tuple[Tensor, Tensor]:
    """From the origin to segments, and whether it grows as they move on."""
    rise, run = y1 - y0, x1 - x0
    squared = rise.square() + run.square()
    long = squared > SHORTEST**2
    squared = torch.where(long, squared, 1)
    t = (-(y0 * rise + x0 * run) / squared).detach().clamp(0, 1) * long
    beside, length = (t > 0) & (t < 1), squared.sqrt()
    # Through the normal, whose direction is sound even where the nearest point is all rounding error.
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


def strokes(geometry: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    """`geometry` holds a polyline's points, then its width."""
    points, tile = geometry[:, :-1].unflatten(1, (-1, 2)), tiling.side
    fragments, pixels, segment = _nearest_segments(points, (geometry[:, -1] + sides) / 2, tiling)
    fragment = pixels // tile**2
    shape = fragments.shape[fragment]
    row = (fragments.row[fragment] * tile + pixels // tile % tile).to(geometry.dtype) + 0.5
    col = (fragments.col[fragment] * tile + pixels % tile).to(geometry.dtype) + 0.5
    start = shape * geometry.shape[1] + 2 * segment

    def cover(geometry: Tensor, sides: Tensor) -> Tensor:
        numbers = geometry.flatten()
        distance, grows = _distance(
            *(numbers.index_select(0, start + index) - centre for index, centre in enumerate((row, col) * 2))
        )
        half, side = (geometry[:, -1] / 2).index_select(0, shape), sides.index_select(0, shape)
        ink = ramp(half - distance, side, grows) - ramp(-half - distance, side, grows)
        return ink.new_zeros(len(fragments.shape) * tile**2).index_copy(0, pixels, ink).view(-1, tile, tile)

    return fragments, cover


def chords(controls: Tensor, segments: int) -> Tensor:
    """Bézier curves `(..., 3 or 4, 2)` as polylines `(..., segments + 1, 2)`."""
    t = (torch.arange(segments + 1, device=controls.device, dtype=controls.dtype) / segments).unsqueeze(1)
    s = 1 - t
    weights = (2 * s * t, t * t) if controls.shape[-2] == 3 else (3 * s * s * t, 3 * s * t * t, t * t * t)
    # From the first control, so that equal coordinates stay equal. Autocast would narrow a matmul.
    first, *others = controls.unsqueeze(-2).unbind(-3)
    points = first
    for weight, control in zip(weights, others, strict=True):
        points = points + weight * (control - first)
    return points
