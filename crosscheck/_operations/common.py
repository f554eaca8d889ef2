"""The options, scenes and layouts that the sampling operations share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.positions import Positions
from crosscheck._operations import scene as scenes
from crosscheck._operations.estimates import HUGE, WIDTHS
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import Scene, SceneRequest
from gridtruth.dtypes import FLOATS

FLOAT_DTYPE = Option("dtype", ("float64", "float32", "float16", "bfloat16"), core=2, primary=True, free=True)
DTYPE = FLOAT_DTYPE.restricted([*FLOAT_DTYPE.values, "uint8", "int32", "bool"])
WIDE_DTYPE = FLOAT_DTYPE.restricted(FLOAT_DTYPE.values[:2])
NDIM = Option("ndim", (2, 1, 3, 4), core=3, label="{}d", primary=True, exclusive=(4,), cheapest=1)
NDIM_TO_3 = NDIM.restricted((2, 1, 3))
GRID_NDIM = NDIM.restricted((2, 3))
ALIGN_CORNERS = Option("align_corners", (False, True), primary=True)
PREFILTER = Option("prefilter", (True, False), core=1, cheapest=False)
SHAPE = Option("shape", ("regular", "thin", "large"), exclusive=("large",))
# For operations with a batch and channels: one of each, and many channels.
BATCH_SHAPE = replace(SHAPE, values=(*SHAPE.values, "single", "deep"), once=("single", "deep"))
INDEXING = Option("indexing", ("ij", "xy"), core=1)
CHANNELS_LAST = Option("channels_last", (False, True), core=1)
STRIDES = Option("strides", ("contiguous", "transposed", "sliced"), free=True)
INPUTS = Option(
    "inputs", ("finite", "wild_points", "nan_pixels"), core=1, free=True, exclusive=("nan_pixels",)
)
POINT_INPUTS = INPUTS.restricted(INPUTS.values[:2])

SIZES: dict[str, dict[int, tuple[int, ...]]] = {
    "regular": {1: (7,), 2: (5, 7), 3: (4, 3, 5), 4: (2, 3, 4, 3)},
    "thin": {1: (1,), 2: (1, 6), 3: (3, 2, 1), 4: (2, 1, 3, 1)},
    "large": {1: (301,), 2: (38, 53), 3: (10, 14, 19), 4: (6, 7, 9, 11)},
}
SIZES["single"] = SIZES["deep"] = SIZES["regular"]
_MOST_TAPS = 2_000_000  # in a whole picture, per channel; with more, a regular subset of points is taken


def compute_dtype(choice: Choice) -> str:
    """The type of the positions, which is also that of the sums."""
    return "float64" if choice.get("dtype") in ("float64", "int32") else "float32"


def allows_inputs(choice: Choice, mode: str | None) -> bool:
    """NaN pixels need a floating type, and a kernel whose zero weights are exact."""
    if choice.get("inputs") != "nan_pixels":
        return True
    return choice.get("dtype", "float64") in FLOATS and mode in (None, "nearest", "linear")


def as_pixels(values: np.ndarray, dtype: str) -> np.ndarray:
    """Values of magnitude 1 or less, spread over the range of `dtype`."""
    if dtype == "bool":
        return values > np.median(values)
    if dtype not in FLOATS:
        # int32 values are too long for float32 to hold.
        values = np.round(np.abs(values) * 255 if dtype == "uint8" else values * (2**30 - 1))
    return np.ascontiguousarray(values).astype(numpy_dtype(dtype))


def sampling_scenes(
    *,
    size_of: Callable[[Choice], tuple[int, ...]] = lambda c: SIZES[c.get("shape", "regular")][c["ndim"]],
    mode_of: Callable[[Choice], str] = lambda choice: choice.get("mode", "linear"),
    saturates: Callable[[Choice], bool] = lambda choice: choice.get("padding") in ("zeros", "border"),
) -> Callable[[SceneRequest], Scene]:
    """`saturates` says whether a huge position has one right answer."""

    def make(request: SceneRequest) -> Scene:
        choice, rng, size = request.choice, request.rng, request.size
        if request.whole is not None:
            taps = max(WIDTHS[mode_of(choice)], 2) ** len(request.whole.size)
            return scenes.picture_scene(request.whole, _MOST_TAPS // taps, rng)
        many = scenes.MANY_POINTS[choice["ndim"]] if choice.get("shape") == "large" and not size else None
        scene = scenes.small_scene(
            size or size_of(choice), compute_dtype(choice), rng, request.pictures, many
        )
        if choice.get("shape") == "single":
            scene = scenes.as_single(scene)
        elif choice.get("shape") == "deep":
            scene = scenes.with_many_channels(scene, rng)
        if choice.get("inputs") == "wild_points":
            return scenes.with_wild_points(scene, saturates(choice), rng)
        return scenes.with_wild_pixels(scene, rng) if choice.get("inputs") == "nan_pixels" else scene

    return make


class Arranged(NamedTuple):
    pixels: np.ndarray
    points: np.ndarray


def arrange(scene: Scene, layout: str, channels_last: bool = False) -> Arranged:
    """The scene's image and points in one of the layouts."""
    pixels, points = scene.pixels, scene.points
    if layout == "shared_image":
        pixels = pixels[:1]
    elif layout == "shared_points":
        points = points.reshape(-1, len(scene.size))
    elif layout != "batch":
        points = points.reshape(len(points) * points.shape[1], *points.shape[2:])
        points = points[None] if layout == "shared_grid" else points
    if layout == "plain":
        return Arranged(pixels[0, 0], points)
    pixels = np.moveaxis(pixels, 1, -1) if channels_last else pixels
    return Arranged(pixels[0] if layout == "channels" else pixels, points)


def encode(positions: Positions, points: np.ndarray, compute: str) -> np.ndarray:
    """The argument that holds `points`. Huge ones stay huge, whatever the units."""
    ordinary = positions.encode(np.where(np.abs(points) < HUGE, points, 0))
    raw = replace(positions, align_corners=None).encode(points)
    return np.where(np.abs(raw) < HUGE, ordinary, raw).astype(compute)


def off_kinks(positions: Positions, coords: np.ndarray) -> np.ndarray:
    """Pixel coords with those near a kink put on it, for results in which points cannot be told apart."""
    near = positions.near_kinks(coords, coords.dtype.name)[:, :: -1 if positions.reverse else 1]
    near, coords = near.reshape(coords.shape), coords.copy()
    coords[near] = np.round(coords[near] * 2) / 2
    return coords


def keywords(choice: Choice, *options: Option) -> dict[str, Any]:
    """Those `options` that are not at their defaults, so that a function without them can take the rest."""
    return {o.name: choice[o.name] for o in options if choice.get(o.name, o.values[0]) != o.values[0]}
