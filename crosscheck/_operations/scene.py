"""The pixels and points that a case runs on, chosen to expose faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from crosscheck._core.pictures import Picture
from crosscheck._core.window import Window
from crosscheck._operations.options import Choice
from crosscheck._operations.points import hard_points, in_slabs
from crosscheck._operations.sizes import Sizes

BATCH, CHANNELS = 2, 3
_MANY_CHANNELS = 19  # enough to fill a vector of any instruction set and leave a tail
_FEW_POINTS = 40
# Per batch item. No two lengths are equal, to each other or to the number of axes.
_POINT_SHAPES = {1: (17,), 2: (4, 6), 3: (2, 3, 6), 4: (5, 8)}
# Enough points to fill several of a kernel's blocks and leave a tail.
MANY_POINTS = {1: (1031,), 2: (29, 37), 3: (7, 11, 13), 4: (29, 37)}


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray  # (N, C, *S) in float64; for an integer type, of magnitude 1 or less
    points: np.ndarray  # (N, *P, D) in float64, in pixels and in array order
    whole: bool = False  # whether this is a whole picture
    window: Window | None = None  # if `pixels` holds only some slices of the image
    is_level: bool = False  # whether each plane is constant as far as the points reach

    @property
    def size(self) -> tuple[int, ...]:
        return self.window.size if self.window else self.pixels.shape[2:]


@dataclass(frozen=True, kw_only=True)
class SceneRequest:
    choice: Choice
    rng: np.random.Generator
    sizes_rng: np.random.Generator  # does not change with the options, so a random shape survives shrinking
    pictures: Sequence[Picture] = ()  # to take windows of
    whole: Picture | None = None  # to take whole
    size: tuple[int, ...] | None = None  # in place of the case's own


def small_scene(
    size: tuple[int, ...],
    compute: str,
    rng: np.random.Generator,
    pictures: Sequence[Picture] = (),
    shape: tuple[int, ...] | None = None,
) -> Scene:
    """Signed noise, with every other plane a window of a picture if there are any, and `hard_points`."""
    planes = rng.uniform(-1, 1, (BATCH * CHANNELS, *size))
    shape = (BATCH, *(shape or _POINT_SHAPES[len(size)]))
    points = hard_points(size, prod(shape), compute, rng)
    if pictures:
        picture = pictures[int(rng.integers(len(pictures)))]
        planes[::2] = [picture.window(size, rng) for _ in planes[::2]]
    return Scene(planes.reshape(BATCH, CHANNELS, *size), points.reshape(*shape, len(size)))


def sized_scene(sizes: Sizes, compute: str, rng: np.random.Generator) -> Scene:
    """Signed noise and `hard_points`."""
    shape = (sizes.batch, *sizes.points)
    points = hard_points(sizes.image, prod(shape), compute, rng)
    if 0 < len(points) < _FEW_POINTS:
        # So few hard points might all lie outside, where they read nothing.
        points[::2] = rng.uniform(0, np.array(sizes.image) - 1, points[::2].shape)
    pixels = rng.uniform(-1, 1, (sizes.batch, sizes.channels, *sizes.image))
    return Scene(pixels, points.reshape(*shape, len(sizes.image)))


def sparse_scene(sizes: Sizes, rng: np.random.Generator, *, is_level: bool) -> Scene:
    window, points = in_slabs(sizes.image, (sizes.batch, *sizes.points), rng, past_edges=not is_level)
    pixels = rng.uniform(-1, 1, (sizes.batch, sizes.channels, *map(len, window.kept)))
    if is_level:
        pixels[...] = rng.uniform(-1, 1, (sizes.batch, sizes.channels, *[1] * len(sizes.image)))
    return Scene(pixels, points, window=window, is_level=is_level)


def picture_scene(picture: Picture, most_points: int, rng: np.random.Generator) -> Scene:
    """A whole picture, under its own flow or else under a warp that leaves it on every side."""
    stride = int(np.ceil((prod(picture.size) / most_points) ** (1 / len(picture.size))))
    grid = np.stack(np.meshgrid(*[np.arange(0.0, n, stride) for n in picture.size], indexing="ij"), axis=-1)
    if picture.flow is not None:
        points = grid + picture.flow[(slice(None, None, stride),) * len(picture.size)]
    else:
        half = np.array(picture.size) / 2
        unit = (grid + 0.5) / half - 1
        matrix = 1.06 * np.eye(len(half)) + rng.uniform(-0.05, 0.05, (len(half), len(half)))
        points = (unit @ matrix + 0.02 * np.sin(7 * unit[..., ::-1]) + 1) * half - 0.5
    return Scene(picture.scaled[None], points[None], whole=True)


def as_single(scene: Scene) -> Scene:
    """One batch item, one channel and one row of points: the axes that a stray `squeeze` drops."""
    ones = (1,) * (scene.points.ndim - 2)
    return Scene(scene.pixels[:1, :1], scene.points.reshape(*ones, -1, len(scene.size)))


def with_many_channels(scene: Scene, rng: np.random.Generator) -> Scene:
    more = rng.uniform(-1, 1, (BATCH, _MANY_CHANNELS - CHANNELS, *scene.size))
    return replace(scene, pixels=np.concatenate([scene.pixels, more], axis=1))


def with_counts(scene: Scene, rng: np.random.Generator, batch: int = 0, channels: int = 0) -> Scene:
    """With a batch of one, which takes over all the points, or with another number of channels."""
    if batch:
        scene = Scene(scene.pixels[:1], scene.points.reshape(1, -1, *scene.points.shape[2:]))
    return (
        replace(scene, pixels=rng.uniform(-1, 1, (len(scene.pixels), channels, *scene.size)))
        if channels
        else scene
    )


def with_wild_points(scene: Scene, huge: bool, rng: np.random.Generator) -> Scene:
    """Some components made NaN or infinite and, with `huge`, too large for any integer type."""
    wild = [np.nan, np.nan, np.inf, -np.inf, *([3e38, -3e38, 2.0**31, -(2.0**40)] if huge else [])]
    points = scene.points.reshape(-1, len(scene.size)).copy()
    rows = rng.permutation(len(points))[: len(wild)]
    points[rows, rng.integers(len(scene.size), size=len(rows))] = wild[: len(rows)]
    return replace(scene, points=points.reshape(scene.points.shape))


def with_wild_pixels(scene: Scene, rng: np.random.Generator) -> Scene:
    """One pixel of each plane made NaN, and whole points put on its neighbours."""
    pixels, points = scene.pixels.copy(), in_eighths(scene).points
    spot = rng.integers(scene.size)
    pixels[(..., *spot)] = np.nan
    steps = np.concatenate([np.eye(len(spot)), -np.eye(len(spot))])
    rows = points.reshape(len(points), -1, len(spot))
    rows[:, : len(steps)] = (spot + steps)[: rows.shape[1]]
    return replace(scene, pixels=pixels, points=rows.reshape(points.shape))


def in_eighths(scene: Scene) -> Scene:
    """Points at multiples of 1/8, where every weight is exact and is 0 only if it must be."""
    return replace(scene, points=np.round(scene.points * 8) / 8)
