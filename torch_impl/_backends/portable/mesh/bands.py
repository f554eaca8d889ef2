"""Lists the fragments of one band of rows at a time, and combines them into pixels.

The images of a batch count as one, stacked from top to bottom.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from torch_impl._backends.face_boxes import Boxes, Centres
from torch_impl._backends.mesh_settings import GEOMETRY, Settings
from torch_impl._backends.portable.inner_autograd import differentiate, own_autograd, vjp
from torch_impl._backends.portable.mesh.fragments import color_of, cover, depth_of, is_eligible
from torch_impl._tensors.clamping import closed_clamp

# A band has about this many pixels and pairs of a pixel and a box, which bounds the temporaries.
_CPU_PAIRS = 2**17
_DEVICE_PAIRS = 2**22
# So many channels take about as much memory as all else that a pair needs.
_CHANNELS_PER_PAIR = 16


class Band(NamedTuple):
    rows: slice
    chosen: Tensor  # the faces that reach it
    boxes: Boxes  # theirs, with rows counted from the band's top


def _bands(faces: Tensor, centres: Centres, settings: Settings) -> Iterator[Band]:
    """Splits the stacked images of faces `(B, F, G)` into bands of about equal work."""
    (per_item, width), rows = settings.size, len(faces) * settings.size[0]
    boxes = Boxes.of(faces.flatten(0, 1), centres, settings)
    above = torch.arange(0, rows, per_item, device=faces.device).repeat_interleave(faces.shape[1])
    boxes = boxes._replace(top=boxes.top + above, bottom=boxes.bottom + above)
    widths = boxes.right - boxes.left
    steps = widths.new_zeros(rows + 1).index_add(0, boxes.top, widths).index_add(0, boxes.bottom, -widths)
    work = (steps[:-1].cumsum(0) + width).cumsum(0) * (1 + settings.channels // _CHANNELS_PER_PAIR)
    heights = (work // (_CPU_PAIRS if faces.is_cpu else _DEVICE_PAIRS)).unique(return_counts=True)[1]
    top = 0
    for height in heights.tolist():
        chosen = ((boxes.top < top + height) & (boxes.bottom > top)).nonzero().squeeze(1)
        first, stop, left, right = (ends[chosen] for ends in boxes)
        within = Boxes((first - top).clamp(min=0), (stop - top).clamp(max=height), left, right)
        yield Band(slice(top, top + height), chosen, within)
        top += height


class Drawn(NamedTuple):
    rgba: Tensor  # (C + 1, rows * W)
    depth: Tensor
    winner: Tensor  # among its item's faces, or -1


def _draw(faces: Tensor, count: int, band: Band, centres: Centres, settings: Settings) -> Drawn:
    """Renders one band. `faces` holds those that reach it, and each item of the batch has `count` in all."""
    (height, width), (face, row, col) = settings.size, band.boxes.cells()
    px, py = centres.across[col], -centres.down[(row + band.rows.start) % height]
    pixel, pixels, corners = (
        row * width + col,
        (band.rows.stop - band.rows.start) * width,
        faces[:, :GEOMETRY].T,
    )

    def coordinate(axis: int) -> Tensor:
        return corners[axis::3].index_select(1, face)

    with torch.no_grad():
        live = cover(coordinate(0), coordinate(1), px, py, settings).live(settings).nonzero().squeeze(1)
    face, pixel = face[live], pixel[live]
    coverage, z = cover(coordinate(0), coordinate(1), px[live], py[live], settings), coordinate(2)
    logit = coverage.logit(settings)
    alpha = _alpha(logit, pixel, pixels, count, settings.modes.aggr_func_alpha)

    eligible = is_eligible(coverage, z, settings).nonzero().squeeze(1)
    face, pixel, logit = face[eligible], pixel[eligible], logit.index_select(0, eligible)
    clamped = closed_clamp(coverage.weights.index_select(1, eligible), 0, 1)
    depth, color = depth_of(clamped, z.index_select(1, eligible)), color_of(clamped, faces, face, settings)

    # Fragments are in the order of the faces, so the first of the nearest wins.
    none, constants = len(face), settings.constants
    contending = torch.where(coverage.covers[eligible], depth.detach(), torch.inf)
    nearest = _least(contending, pixel, pixels, torch.inf)
    tied = (contending == nearest[pixel]) & (contending < torch.inf)
    first = _least(torch.where(tied, torch.arange(none, device=face.device), none), pixel, pixels, none)
    background = faces.new_tensor(settings.background).unsqueeze(1)
    if settings.modes.aggr_func_rgb == "hard":
        rgb = torch.cat([color, background], dim=1).index_select(1, first)
    else:
        rgb = _blend(color, background, logit, depth, pixel, pixels, settings)
    return Drawn(
        rgba=torch.cat([rgb, alpha.unsqueeze(0)]),
        depth=torch.where(first < none, nearest, faces.new_tensor(constants.depth_background)),
        winner=torch.cat([band.chosen[face] % max(count, 1), face.new_full((1,), -1)])[first],
    )


def _least(values: Tensor, pixel: Tensor, pixels: int, start: float) -> Tensor:
    return values.new_full((pixels,), start).scatter_reduce(0, pixel, values.detach(), "amin")


def _alpha(logit: Tensor, pixel: Tensor, pixels: int, count: int, mode: str) -> Tensor:
    zeros = logit.new_zeros(pixels)
    if mode == "prod":
        # PyTorch takes the derivative of `expm1` from its result, which would lose it near an alpha of 1.
        return 1 - zeros.index_add(0, pixel, logsigmoid(-logit)).exp()
    if mode == "sum":
        return zeros.index_add(0, pixel, logsigmoid(logit).exp()) / max(count, 1)
    return zeros.index_add(0, pixel, (logit.sigmoid() > 0.5).to(logit.dtype)).clamp(max=1)


def _blend(
    color: Tensor,
    background: Tensor,
    logit: Tensor,
    depth: Tensor,
    pixel: Tensor,
    pixels: int,
    settings: Settings,
) -> Tensor:
    gain, backdrop = settings.constants.depth_gain, settings.constants.backdrop
    nearest = _least(depth, pixel, pixels, backdrop)
    costs, cost_of_background = (
        (depth - nearest[pixel]) * gain - logsigmoid(logit),
        (backdrop - nearest) * gain,
    )
    least = cost_of_background.scatter_reduce(0, pixel, costs.detach(), "amin")
    weights, weight_of_background = (least[pixel] - costs).exp(), (least - cost_of_background).exp()
    total = weight_of_background.index_add(0, pixel, weights)
    # Dividing first makes the depth's gradient cancel exactly where one fragment has all the weight.
    shares = weights / total.index_select(0, pixel)
    return (background * (weight_of_background / total)).index_add(1, pixel, color * shares)


def _traverse(jets: Tensor, settings: Settings, record: bool) -> Iterator[tuple[Band, Tensor, Drawn]]:
    """Yields each band, its faces as a leaf, and its picture differentiated along the jets' directions."""
    centres, stacked = Centres.of(settings.size, jets), jets.detach().transpose(0, 1).flatten(1, 2)
    for band in _bands(jets.detach()[:, 0], centres, settings):
        faces, *directions = (part.index_select(0, band.chosen) for part in stacked)
        faces.requires_grad_(record or bool(directions))
        drawn = _draw(faces, jets.shape[2], band, centres, settings)
        yield band, faces, drawn._replace(rgba=differentiate(drawn.rgba, faces, directions))


def rasterize(rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings) -> None:
    with own_autograd():
        bands = [[part.detach() for part in drawn] for *_, drawn in _traverse(jets, settings, record=False)]
    for result, parts in zip((rgba, depth, winners), zip(*bands, strict=True), strict=True):
        planes = result.transpose(0, 1)
        planes.copy_(torch.cat(parts, dim=-1).view(planes.shape))


def rasterize_gradient(gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
    with own_autograd():
        total = torch.zeros(gradient.shape, dtype=gradient.dtype, device=gradient.device).flatten(0, 1)
        stacked = weights.detach().transpose(0, 1).flatten(1, 2)
        for band, faces, drawn in _traverse(jets, settings, record=True):
            total.index_add_(0, band.chosen, vjp(drawn.rgba, faces, stacked[:, band.rows].flatten(1)))
    gradient.copy_(total.view(gradient.shape))
