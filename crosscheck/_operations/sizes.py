"""The shapes of the stress cases: batch, channels, image and points."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Sizes(NamedTuple):
    batch: int
    channels: int
    image: Shape
    points: Shape  # per batch item


def _by_axes(batch: int, channels: int, *pairs: tuple[Shape, Shape]) -> Mapping[int, Sizes]:
    return {len(image): Sizes(batch, channels, image, points) for image, points in pairs}


def _counts(batch: int, channels: int, points: Shape = (3, 4)) -> Mapping[int, Sizes]:
    return _by_axes(batch, channels, ((6,), (prod(points),)), ((4, 5), points), ((3, 4, 5), (1, *points)))


_LONG = 2**16 + 1  # Sixteen bits do not count this far, and neither does the second axis of a CUDA grid.
_STRIP = 2**16 + 465

PROPORTIONS = {
    # With `regular`, these two have each axis longer than each other one.
    "portrait": _by_axes(3, 2, ((11,), (37,)), ((9, 4), (13, 5)), ((7, 5, 3), (7, 4, 3))),
    "turned": _by_axes(2, 5, ((5, 9), (9, 5)), ((3, 6, 4), (4, 6, 3))),
    "square": _by_axes(2, 4, ((4,), (33,)), ((6, 6), (7, 7)), ((4, 4, 4), (5, 5, 5))),
    # In a volume, two lengths alone can be equal.
    "square_slices": _by_axes(2, 3, ((3, 5, 5), (2, 4, 4))),
    "many_square_slices": _by_axes(2, 3, ((7, 4, 4), (5, 3, 3))),
    "square_rows": _by_axes(2, 3, ((5, 3, 5), (4, 2, 4))),
    "square_columns": _by_axes(2, 3, ((5, 5, 3), (4, 4, 2))),
    "magnified": _by_axes(2, 2, ((3,), (29,)), ((3, 4), (13, 17)), ((2, 3, 2), (9, 13, 8))),
    "same_size": _by_axes(2, 3, ((33,), (33,)), ((6, 9), (6, 9)), ((3, 4, 6), (3, 4, 6))),
    # Nothing tells one axis from another, or from the components of a point.
    "all_equal": {n: Sizes(max(n, 2), max(n, 2), (max(n, 2),) * n, (max(n, 2),) * n) for n in (1, 2, 3)},
    "column": _by_axes(2, 3, ((6, 1), (23, 1)), ((1, 5, 2), (31, 1, 1))),
    "one_pixel": _by_axes(3, 2, ((1,), (17,)), ((1, 1), (3, 7)), ((1, 1, 1), (2, 5, 3))),
}
# For functions whose points may have any shape. As many points as axes can be taken for their transpose.
LISTS = {
    "listed": _by_axes(1, 2, ((5, 7), (37,)), ((4, 3, 5), (37,))),
    "long_list": _by_axes(1, 1, ((37, 43), (8209,)), ((13, 11, 17), (8209,))),
    "short_list": _by_axes(1, 2, ((7,), (1,)), ((5, 7), (2,)), ((4, 3, 5), (3,))),
}
POINT_COUNTS = {
    "no_points": _by_axes(2, 3, ((7,), (0,)), ((5, 7), (0, 3)), ((4, 3, 5), (0, 2, 3))),
    "no_columns": _by_axes(2, 3, ((5, 7), (4, 0)), ((4, 3, 5), (2, 3, 0))),
    "one_point": _by_axes(7, 3, ((7,), (1,)), ((5, 7), (1, 1)), ((4, 3, 5), (1, 1, 1))),
}
TILES = {
    "short_of_tile": _by_axes(1, 3, ((127,), (1023,)), ((63, 31), (33, 31)), ((7, 15, 31), (3, 11, 31))),
    "tile": _by_axes(1, 8, ((128,), (1024,)), ((32, 64), (16, 64)), ((8, 16, 32), (4, 8, 32))),
    "past_tile": _by_axes(2, 1, ((129,), (1025,)), ((33, 65), (17, 129)), ((17, 9, 33), (5, 9, 33))),
}
PLANES = {
    "channels6": _counts(4, 6),
    "channels16": _counts(1, 16, (5, 8)),
    "channels33": _counts(5, 33, (2, 4)),
    "channels128": _counts(2, 128, (2, 4)),
    "channels1027": _counts(1, 1027, (2, 2)),
    "batch32": _counts(32, 1),
    "batch1027": _counts(1027, 2, (1, 2)),
}
# Just over 2 ** 16 pixels a plane, and just under, where a signed offset has wrapped.
BIG = {
    "nearly_big": _by_axes(1, 1, ((251, 257), (4, 6)), ((39, 41, 40), (2, 3, 6))),
    "big": _by_axes(2, 2, ((2003,), (17,)), ((263, 259), (4, 6)), ((41, 43, 40), (2, 3, 6))),
}
# Several points lie in every cell along a long axis, and so on each seam between tiles of the image.
SEAMS = {
    "wide": _by_axes(1, 2, ((531,), (4001,)), ((3, 531), (5, 801)), ((2, 3, 531), (1, 5, 801))),
    "tall": _by_axes(1, 2, ((531, 3), (801, 5)), ((2, 531, 3), (1, 801, 5))),
    "long": _by_axes(1, 2, ((531, 2, 3), (801, 1, 5))),
}
LONG_POINTS = {
    # More than 1,024 blocks of 256 threads take at once.
    "many_points": _by_axes(1, 1, ((701,), (515**2,)), ((33, 47), (515, 515)), ((9, 13, 11), (5, 103, 515))),
    "whole_warp": _by_axes(1, 1, ((261, 263), (261, 263)), ((41, 43, 40), (41, 43, 40))),
    "long_row": _by_axes(1, 1, ((7,), (_LONG,)), ((5, 7), (1, _LONG)), ((4, 3, 5), (1, 1, _LONG))),
    "long_column": _by_axes(1, 1, ((5, 7), (_LONG, 1)), ((4, 3, 5), (_LONG, 1, 1))),
}
# A spline's prefilter reads every pixel, so its large image is a whole one, with a few points inside.
FILTERED = {"megapixel": _by_axes(1, 1, ((1031, 1033), (2, 3)), ((103, 101, 105), (1, 2, 3)))}
# Of these only a few slices are made. They have few points, since some samplers weigh every pixel for each.
SPARSE = {
    "wide_strip": _by_axes(2, 2, ((_STRIP,), (12,)), ((3, _STRIP), (3, 4)), ((2, 3, _STRIP), (1, 3, 4))),
    "tall_strip": _by_axes(2, 2, ((_STRIP, 3), (3, 4)), ((2, _STRIP, 3), (1, 3, 4))),
    "huge_slices": _by_axes(1, 2, ((3, 1031, 1033), (1, 3, 4))),
    "deep_strip": _by_axes(2, 2, ((_STRIP, 2, 3), (1, 3, 4))),
    # Past 2 ** 24, float32 no longer holds every flat index: in one plane, and in a batch.
    "huge": _by_axes(1, 1, ((2**24 + 4099,), (12,)), ((4129, 4099), (3, 4)), ((265, 257, 255), (1, 3, 4))),
    # Its slices are level. Rounding a position then changes nothing, so the limit is that of a small image.
    "plateau": _by_axes(1, 3, ((2**21 + 3,), (6,)), ((2161, 2053), (2, 3)), ((163, 165, 167), (1, 2, 3))),
    "huge_batch": _by_axes(10, 1, ((1_900_001,), (3,)), ((1379, 1381), (1, 3)), ((123, 125, 125), (1, 1, 3))),
}
STRESS_SIZES = (
    PROPORTIONS | LISTS | POINT_COUNTS | TILES | SEAMS | PLANES | BIG | FILTERED | LONG_POINTS | SPARSE
)

_MOST_PIXELS, _MOST_TAPS = 2**18, 2**19  # of a random case, over all planes


def random_sizes(ndim: int, width: int, rng: np.random.Generator) -> Sizes:
    """Lengths on and beside powers of two, within a budget for a kernel of that `width`."""

    def length() -> int:
        power = 2 ** min(int(rng.exponential(3.5)), 11)
        return max(
            int(power + rng.integers(-1, 2) if rng.random() < 0.7 else rng.integers(power, 2 * power)), 1
        )

    while True:
        batch, channels, *lengths = (length() for _ in range(2 + 2 * ndim))
        image = tuple(lengths[:ndim])
        points = image if rng.random() < 0.1 else tuple(lengths[ndim:])
        # A wide kernel's prefilter grows each axis by a margin.
        pixels, taps = prod(n + 24 * (width > 2) for n in image), prod(points) * max(width, 2) ** ndim
        if batch * channels * pixels <= _MOST_PIXELS and batch * channels * taps <= _MOST_TAPS:
            return Sizes(batch, channels, image, points)
