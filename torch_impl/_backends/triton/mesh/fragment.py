"""Computes the fragments of some faces, along axis 0, at a tile's pixels, along axis 1."""

from dataclasses import dataclass
from typing import NamedTuple

import triton.language as tl

from torch_impl._backends import mesh_settings
from torch_impl._backends.triton.launch import device_function

# A tile has a pixel for each thread of a warp. With more, the backward kernel runs out of registers.
HEIGHT, WIDTH = tl.constexpr(4), tl.constexpr(8)
GEOMETRY = tl.constexpr(mesh_settings.GEOMETRY)
# The background's channels follow the constants.
BACKGROUND = tl.constexpr(len(mesh_settings.Constants._fields))


@dataclass(frozen=True)
class RasterizerVariant:
    """A variant holds the options that the rasterizer's kernels are compiled for."""

    distance: str
    alpha: str
    hard_rgb: bool
    fill_back: bool
    texture: str  # vertex, plain for one texel a face, or texels
    faces: int  # taken at a time
    channels: int  # taken by one launch
    deterministic: bool = False

    def place(self, name: str) -> int:
        return mesh_settings.Constants._fields.index(name)


class Scene(NamedTuple):
    constants: tl.tensor
    faces: tl.tensor  # rows of `columns` numbers, of the whole batch
    face_count: tl.tensor  # of each item's faces
    columns: tl.tensor
    side: tl.tensor  # of a texture
    channels: tl.tensor  # of a texture
    first_channel: tl.tensor  # of those that this launch takes
    plane: tl.tensor  # the number of an image's pixels
    x: tl.tensor  # the pixels' centres
    y: tl.tensor


class Coverage(NamedTuple):
    dx: tl.tuple  # from the pixel to each vertex
    dy: tl.tuple
    ex: tl.tuple  # edge k runs from vertex k to the next
    ey: tl.tuple
    inverse_area: tl.tensor
    w: tl.tuple
    shares: tl.tuple  # how far along each edge its nearest point is
    measures: tl.tuple  # s follows from the least of these
    least: tl.tensor
    covers: tl.tensor
    live: tl.tensor
    logit: tl.tensor


class Surface(NamedTuple):
    c: tl.tuple
    inverse_total: tl.tensor
    inverse_z: tl.tuple
    depth: tl.tensor
    eligible: tl.tensor
    texel: tl.tensor
    color: tl.tuple


@device_function
def constant(scene: Scene, name: tl.constexpr, VARIANT: tl.constexpr) -> tl.tensor:
    return tl.load(scene.constants + VARIANT.place(name))


@device_function
def _least(values: tl.tuple) -> tl.tensor:
    return tl.minimum(tl.minimum(values[0], values[1]), values[2])


@device_function
def _within(values: tl.tuple, centre: tl.tensor, margin: tl.tensor) -> tl.tensor:
    most = tl.maximum(tl.maximum(values[0], values[1]), values[2])
    return (centre >= _least(values) - margin) & (centre <= most + margin)


@device_function
def _to_unit(value: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, 0.0), 1.0)


@device_function
def _reciprocal(x: tl.tensor) -> tl.tensor:
    """Rounds correctly, which `/` does on a GPU only in float64."""
    return tl.div_rn(tl.full(x.shape, 1, x.dtype), x) if x.dtype == tl.float32 else 1.0 / x


@device_function
def _coordinates(row: tl.tensor) -> tl.tuple:
    return tl.load(row), tl.load(row + 3), tl.load(row + 6)


@device_function
def color_column(scene: Scene, texel: tl.tensor, channel: tl.constexpr) -> tl.tensor:
    """Returns where a face's row has one of this launch's channels, for a texel or a vertex."""
    return GEOMETRY + scene.channels * texel + scene.first_channel + channel


@device_function
def cover(scene: Scene, row: tl.tensor, wanted: tl.tensor, VARIANT: tl.constexpr) -> Coverage:
    """`row` points at faces that are finite and not degenerate."""
    x, y = _coordinates(row), _coordinates(row + 1)
    dx = x[0] - scene.x, x[1] - scene.x, x[2] - scene.x
    dy = y[0] - scene.y, y[1] - scene.y, y[2] - scene.y
    ex, ey = (x[1] - x[0], x[2] - x[1], x[0] - x[2]), (y[1] - y[0], y[2] - y[1], y[0] - y[2])
    # An approximate reciprocal could take a weight of exactly 1 past the clamp, which would end its slope.
    inverse_area = _reciprocal(ey[0] * ex[2] - ex[0] * ey[2])
    w = (
        (dx[1] * dy[2] - dy[1] * dx[2]) * inverse_area,
        (dx[2] * dy[0] - dy[2] * dx[0]) * inverse_area,
        (dx[0] * dy[1] - dy[0] * dx[1]) * inverse_area,
    )
    margin = constant(scene, "margin", VARIANT)
    inside = wanted & _within(x, scene.x, margin) & _within(y, scene.y, margin)
    least = _least(w)
    covers = inside & (least >= 0)
    square, logit = least * least, tl.zeros_like(least) + constant(scene, "certain", VARIANT)
    live = covers
    if VARIANT.distance == "euclidean":
        shortest = constant(scene, "least_length", VARIANT)
        shares: tl.tuple = ()
        measures: tl.tuple = ()
        for k in tl.static_range(3):
            inverse_square = 1.0 / tl.maximum(ex[k] * ex[k] + ey[k] * ey[k], shortest * shortest)
            share = _to_unit(-(dx[k] * ex[k] + dy[k] * ey[k]) * inverse_square)
            rx, ry = dx[k] + share * ex[k], dy[k] + share * ey[k]
            shares += (share,)
            measures += (rx * rx + ry * ry,)
        least = _least(measures)
        square = least
    else:
        shares, measures = w, w
    if VARIANT.distance != "hard":
        live = covers | (inside & (square < constant(scene, "cutoff", VARIANT)))
        size = tl.minimum(square * constant(scene, "edge_gain", VARIANT), logit)
        logit = tl.where(covers, size, -size)
    return Coverage(dx, dy, ex, ey, inverse_area, w, shares, measures, least, covers, live, logit)


@device_function
def probability(logit: tl.tensor) -> tl.tuple:
    """Returns the probability D, its complement, and the logarithms of both."""
    odds = tl.exp(-tl.abs(logit))
    likely, slack = 1.0 / (1.0 + odds), tl.log(1.0 + odds)
    yes, no = tl.where(logit > 0, likely, odds * likely), tl.where(logit > 0, odds * likely, likely)
    return yes, no, tl.minimum(logit, 0.0) - slack, tl.minimum(-logit, 0.0) - slack


@device_function
def _texel(c: tl.tuple, whole_side: tl.tensor) -> tl.tensor:
    side = whole_side.to(c[0].dtype)
    across, down = tl.minimum(tl.floor(c[0] * side), side - 1), tl.minimum(tl.floor(c[1] * side), side - 1)
    turned = ((c[0] + c[1]) * side - across - down > 1) & (across + down < side - 1)
    count = whole_side.to(tl.int32)
    texel = down.to(tl.int32) * count + across.to(tl.int32)
    return tl.where(turned, count * count - 1 - texel, texel)


@device_function
def shade(scene: Scene, row: tl.tensor, coverage: Coverage, VARIANT: tl.constexpr) -> Surface:
    z, clamped = (
        _coordinates(row + 2),
        (_to_unit(coverage.w[0]), _to_unit(coverage.w[1]), _to_unit(coverage.w[2])),
    )
    has_depth = _least((tl.abs(z[0]), tl.abs(z[1]), tl.abs(z[2]))) >= constant(scene, "least_depth", VARIANT)
    inverse_z = (
        1.0 / tl.where(has_depth, z[0], 1.0),
        1.0 / tl.where(has_depth, z[1], 1.0),
        1.0 / tl.where(has_depth, z[2], 1.0),
    )
    total = clamped[0] + clamped[1] + clamped[2]
    closeness = clamped[0] * inverse_z[0] + clamped[1] * inverse_z[1] + clamped[2] * inverse_z[2]
    # A level face has its depth to the bit, or rounding would speckle it against `near` or its like.
    depth = tl.where((z[0] == z[1]) & (z[1] == z[2]), z[0], total / closeness)
    eligible = coverage.live & has_depth & (total >= constant(scene, "least_sum", VARIANT))
    eligible &= (depth >= constant(scene, "near", VARIANT)) & (depth <= constant(scene, "far", VARIANT))
    if not VARIANT.fill_back:
        eligible &= coverage.inverse_area < 0
    inverse_total = 1.0 / tl.where(eligible, total, 3.0)
    c = clamped[0] * inverse_total, clamped[1] * inverse_total, clamped[2] * inverse_total

    texel = _texel(c, scene.side) if VARIANT.texture == "texels" else tl.full(row.shape, 0, tl.int32)
    color: tl.tuple = ()
    for channel in tl.static_range(VARIANT.channels):
        if VARIANT.texture == "vertex":
            value = c[0] * tl.load(row + color_column(scene, 0, channel))
            for k in tl.static_range(1, 3):
                value += c[k] * tl.load(row + color_column(scene, k, channel))
        else:
            value = tl.load(row + color_column(scene, texel.to(tl.int64), channel))
        color += (tl.where(eligible, value, 0.0),)
    return Surface(c, inverse_total, inverse_z, depth, eligible, texel, color)
