"""A fragment is a pair of a pixel and a face. Here a face's vertex `k` is row `k` of a tensor `(3, M)`."""

from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth import meshes
from torch_impl._backends.mesh_settings import GEOMETRY, Settings


class Coverage(NamedTuple):
    weights: Tensor  # barycentrics, (3, M)
    front: Tensor
    covers: Tensor
    signed_square: Tensor | None  # s; None under `hard`

    def live(self, settings: Settings) -> Tensor:
        if self.signed_square is None:
            return self.covers
        return self.covers | (self.signed_square > -settings.constants.cutoff)

    def logit(self, settings: Settings) -> Tensor:
        """Returns the logit of the probability D."""
        if self.signed_square is None:
            return self.weights.new_full(self.covers.shape, meshes.CERTAIN)
        return (self.signed_square * settings.constants.edge_gain).clamp(max=meshes.CERTAIN)


def cover(x: Tensor, y: Tensor, px: Tensor, py: Tensor, settings: Settings) -> Coverage:
    ex, ey, dx, dy = x.roll(-1, 0) - x, y.roll(-1, 0) - y, x - px, y - py
    area = ey[0] * ex[2] - ex[0] * ey[2]
    weights = (dx * dy.roll(-1, 0) - dy * dx.roll(-1, 0)).roll(-1, 0) / area
    covers, signed_square = (weights >= 0).all(0), None
    if settings.modes.dist_func == "barycentric":
        least = _first_least(weights)
        signed_square = least * least.abs()
    elif settings.modes.dist_func == "euclidean":
        length = (ex * ex + ey * ey).clamp(min=meshes.LEAST_LENGTH**2).sqrt()
        share = (-(dx * (ex / length) + dy * (ey / length)) / length).clamp(0, 1)
        square = _first_least((dx + share * ex).square() + (dy + share * ey).square())
        signed_square = torch.where(covers, square, -square)
    return Coverage(weights, front=area < 0, covers=covers, signed_square=signed_square)


def _first_least(rows: Tensor) -> Tensor:
    first, second, third = rows
    least = torch.where(second < first, second, first)
    return torch.where(third < least, third, least)


def depth_of(clamped: Tensor, z: Tensor) -> Tensor:
    depth = clamped.sum(0) / (clamped / z).sum(0)
    # A level face has its depth to the bit, or rounding would speckle it against `near` or its like.
    level = (z[0] == z[1]) & (z[1] == z[2])
    return torch.where(level, z[0].detach() + (depth - depth.detach()), depth)


def is_eligible(coverage: Coverage, z: Tensor, settings: Settings) -> Tensor:
    clamped = coverage.weights.detach().clamp(0, 1)
    depth, constants = depth_of(clamped, z.detach()), settings.constants
    has_depth = (z.abs() >= meshes.LEAST_DEPTH).all(0) & (clamped.sum(0) >= meshes.LEAST_SUM)
    eligible = has_depth & (depth >= constants.near) & (depth <= constants.far)
    return eligible if settings.modes.fill_back else eligible & coverage.front


def color_of(clamped: Tensor, faces: Tensor, face: Tensor, settings: Settings) -> Tensor:
    """Returns the fragments' colours `(C, M)`, from all `faces` `(K, G)` and each fragment's `face`."""
    shares, texture = clamped / clamped.sum(0), faces[:, GEOMETRY:]
    channels = settings.channels
    if settings.modes.texture_type == "vertex":
        return (texture.T.index_select(1, face).unflatten(0, (3, channels)) * shares.unsqueeze(1)).sum(0)
    side, (first, second, _) = settings.texture_side(faces.shape[1]), shares.detach()
    across, down = (side * first).floor().clamp(max=side - 1), (side * second).floor().clamp(max=side - 1)
    turned = (side * (first + second) - across - down > 1) & (across + down < side - 1)
    texel = down.long() * side + across.long()
    texel = torch.where(turned, side * side - 1 - texel, texel)
    return texture.reshape(len(faces) * side * side, channels).T.index_select(1, face * (side * side) + texel)
