"""Each function here bins one kind of filled shape, and returns its fragments and their coverage function."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from gridtruth.drawing import AREA_SLACK, BOX_SLACK, LEAST_RADIUS, SHORTEST
from torch_impl._backends.portable.drawing.ramps import change, ramp, recedes, unit_clamp
from torch_impl._backends.portable.drawing.tiles import Cover, Fragments, Spans, Tiling, outline_spans
from torch_impl._tensors.ranges import ranges


def rectangles(boxes: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    corners, reach = boxes.double().unflatten(1, (2, 2)), sides.unsqueeze(1) / 2
    low, high = corners.amin(1) - reach, corners.amax(1) + reach
    shape, row = ranges(*tiling.reached(low[:, 0], high[:, 0], 0))
    fragments = Spans(shape, row, *tiling.reached(low[shape, 1], high[shape, 1], 1)).tiles()
    centres = torch.stack(
        [tiling.centres(tiles, boxes.dtype) for tiles in (fragments.row, fragments.col)], dim=1
    )

    def cover(boxes: Tensor, sides: Tensor) -> Tensor:
        side = sides.index_select(0, fragments.shape)[:, None, None]
        near, far = boxes.index_select(0, fragments.shape).unsqueeze(-1).split(2, dim=1)
        first, second = (unit_clamp((edge - centres) / side + 0.5) for edge in (near, far))
        # Either edge of an empty box opens it by moving on.
        overlap = torch.where(
            near == far, change(first + second), (second - first) * (far - near).detach().sign()
        )
        down, across = overlap.unbind(1)
        return down.unsqueeze(2) * across.unsqueeze(1)

    return fragments, cover


def _cut_to_rows(edges: Tensor, rows: Tensor, side: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Cuts edges `(E, 4)` to pixel rows `(E, T)`, and returns each part's signed height and end columns."""
    y0, x0, y1, x1 = edges.unsqueeze(-1).unbind(1)
    start, end = (y0 - rows) / side + 0.5, (y1 - rows) / side + 0.5
    top, bottom = unit_clamp(start), unit_clamp(end)
    crosses = (start.floor().clamp(-1, 1) != end.floor().clamp(-1, 1)) & ((end - start).abs() > SHORTEST)
    rise = torch.where(crosses, end - start, 1)
    first = x0 + torch.where(crosses, (top - start) / rise, 0) * (x1 - x0)
    return bottom - top, first, x1 + torch.where(crosses, (bottom - end) / rise, 0) * (x1 - x0)


def _mean_unit_clamp(first: Tensor, last: Tensor) -> Tensor:
    """Averages `unit_clamp` from `first` to `last`, in a form that stays accurate as the two meet."""
    low, high, run = unit_clamp(first), unit_clamp(last), last - first
    within = (high - low) / torch.where(run.abs() > SHORTEST, run, torch.inf)
    return (low + high + within * ((last - high) + (first - low))) / 2


def _sum_over_passed(
    stops: Tensor, hull: Tensor, lengths: Tensor, cols: Tensor, tiling: Tiling
) -> Callable[[Tensor], Tensor]:
    """Returns a function that gives each tile the sum of values `(E, T)` over its hull's spans to its left.

    The spans end at `stops` and belong to `hull`. The hulls have `lengths` tiles, in the columns `cols`.
    """
    stride = tiling.cols + 1
    keys, order = (hull * stride + stops).sort(stable=True)
    hull_keys = torch.arange(len(lengths), device=keys.device) * stride
    starts = torch.searchsorted(keys, hull_keys)
    ranks = (torch.arange(len(keys), device=keys.device) - starts[hull[order]]).unsqueeze(1)
    tile_hull = torch.repeat_interleave(lengths)
    passed = torch.searchsorted(keys, hull_keys[tile_hull] + cols, right=True)
    passed = torch.where(passed > starts[tile_hull], passed, 0)
    steps = int(ranks.max()).bit_length() if len(ranks) else 0

    def total(values: Tensor) -> Tensor:
        # One `cumsum` would carry each hull's rounding into the next, so the running sums grow by doubling.
        sums = values.index_select(0, order)
        for shift in (2**step for step in range(steps)):
            sums = sums + torch.where(ranks >= shift, sums.roll(shift, 0), 0)
        return pad(sums, (0, 0, 1, 0)).index_select(0, passed)

    return total


def polygons(outlines: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    """Each edge adds the signed area to its right: by pixels in the tiles it meets, by rows beyond."""
    vertices = outlines.unflatten(1, (-1, 2))
    spans, hulls, hull = outline_spans(vertices, sides / 2, tiling)
    fragments = hulls.tiles()
    lengths = (hulls.stop - hulls.first).clamp(min=0)
    column_zero = (lengths.cumsum(0) - lengths - hulls.first)[hull]  # where each span's row would begin
    met, met_col = ranges(spans.first, spans.stop)
    sum_passed = _sum_over_passed(spans.stop, hull, lengths, fragments.col, tiling)
    rows, cols = (
        tiling.centres(spans.row, outlines.dtype),
        tiling.centres(met_col, outlines.dtype).unsqueeze(1),
    )
    y, x = (vertices - vertices[:, :1]).double().unbind(2)
    winding = (y * x.roll(-1, 1) - x * y.roll(-1, 1)).sum(1).to(outlines.dtype)[fragments.shape, None, None]

    def cover(outlines: Tensor, sides: Tensor) -> Tensor:
        corners = outlines.unflatten(1, (-1, 2))
        edges = torch.cat([corners, corners.roll(-1, 1)], dim=2).flatten(0, 1).index_select(0, spans.owner)
        side = sides.index_select(0, spans.owner // corners.shape[1]).unsqueeze(1)
        height, first, last = _cut_to_rows(edges, rows, side)
        by_rows = sum_passed(height)
        height, first, last, side = (
            part.index_select(0, met).unsqueeze(2) for part in (height, first, last, side)
        )
        beside = height * (1 - _mean_unit_clamp((first - cols) / side + 0.5, (last - cols) / side + 0.5))
        area = (
            by_rows.unsqueeze(2).expand(-1, -1, tiling.side).index_add(0, column_zero[met] + met_col, beside)
        )

        # The polygon's winding gives the sign, which `abs` would lose at 0; unless it crosses itself.
        size = area.detach().abs()
        negative = torch.where(size > AREA_SLACK, area.detach(), winding) < 0
        slope = (size <= 1 + AREA_SLACK) * (1 - 2 * negative.to(area.dtype))
        return torch.addcmul(size.clamp(max=1), slope, change(area))

    return fragments, cover


def ellipses(geometry: Tensor, sides: Tensor, tiling: Tiling) -> tuple[Fragments, Cover]:
    """`geometry` holds the centre, the radii and the angle."""
    centre, radii, angle = geometry.double().split([2, 2, 1], dim=1)
    reach = radii.abs() + (sides.unsqueeze(1) / 2 + BOX_SLACK + LEAST_RADIUS)
    first = reach[:, :1] * torch.cat([angle.cos(), angle.sin()], dim=1)
    second = reach[:, 1:] * torch.cat([-angle.sin(), angle.cos()], dim=1)
    corners = torch.stack([first + second, first - second, -first - second, second - first], dim=1)
    _, hulls, _ = outline_spans(centre.unsqueeze(1) + corners, torch.zeros_like(sides), tiling)
    fragments = hulls.tiles()
    rows, cols = (tiling.centres(tiles, geometry.dtype) for tiles in (fragments.row, fragments.col))

    def cover(geometry: Tensor, sides: Tensor) -> Tensor:
        row, col, a, b, angle = geometry.index_select(0, fragments.shape)[..., None, None].unbind(1)
        a, b, cos, sin = (
            a.abs().clamp(min=LEAST_RADIUS),
            b.abs().clamp(min=LEAST_RADIUS),
            angle.cos(),
            angle.sin(),
        )
        down, right = row - rows.unsqueeze(2), col - cols.unsqueeze(1)
        u, v = down * cos + right * sin, right * cos - down * sin
        p, q = u / a, v / b
        central = p.detach().square() + q.detach().square() < SHORTEST**2
        p = torch.where(central, 1, p)
        level = torch.hypot(p, q)
        to_tangent = (1 - level) / torch.hypot(p / level / a, q / level / b)
        to_tangent = torch.where(central, a.minimum(b), to_tangent)
        depth = to_tangent.minimum((a - u.abs()).minimum(b - v.abs()) + BOX_SLACK)
        return ramp(depth, sides.index_select(0, fragments.shape)[:, None, None], recedes(down, right))

    return fragments, cover
