"""The options, scenes and layouts that the sampling operations share."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.positions import Positions
from crosscheck._operations import pixels as ranges
from crosscheck._operations import points as places
from crosscheck._operations import scene as scenes
from crosscheck._operations import sizes
from crosscheck._operations.estimates import HUGE
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import Scene, SceneRequest
from gridtruth.dtypes import FLOATS
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import SPLINES

FLOAT_DTYPE = Option("dtype", ("float64", "float32", "float16", "bfloat16"), core=2, primary=True, free=True)
DTYPE = FLOAT_DTYPE.restricted([*FLOAT_DTYPE.values, "uint8", "int32", "bool"])
WIDE_DTYPE = FLOAT_DTYPE.restricted(FLOAT_DTYPE.values[:2])
NDIM = Option("ndim", (2, 1, 3, 4), core=3, label="{}d", primary=True, exclusive=(4,), cheapest=1)
NDIM_TO_3 = NDIM.restricted((2, 1, 3))
GRID_NDIM = NDIM.restricted((2, 3))
ALIGN_CORNERS = Option("align_corners", (False, True), primary=True)
PREFILTER = Option("prefilter", (True, False), core=1, cheapest=False)
SHAPE = Option(
    "shape",
    ("regular", "thin", "large"),
    exclusive=("large",),
    once=(
        "long_column",
        "many_points",
        "plateau",
        "huge_slices",
        "whole_warp",
        "long_list",
        "nearly_big",
        "megapixel",
        "huge_batch",
        "tall_strip",
        "deep_strip",
        *sizes.SEAMS,
    ),
    stress=(*sizes.PROPORTIONS, *sizes.POINT_COUNTS, *sizes.TILES, *sizes.SEAMS, *sizes.BIG, "random"),
    costly=(*sizes.BIG, *sizes.FILTERED, *sizes.LONG_POINTS, *sizes.SPARSE),
)


def shapes(*more: str, without: Collection[str] = (), base: Option = SHAPE) -> Option:
    """The option `shape`, with other stress values."""
    return replace(base, stress=tuple(name for name in (*base.stress, *more) if name not in without))


# For samplers with a batch and channels: one of each, and many channels.
BATCH_SHAPE = replace(
    shapes(*sizes.PLANES, *sizes.LONG_POINTS, *sizes.SPARSE),
    values=(*SHAPE.values, "single", "deep"),
    once=("single", "deep", *SHAPE.once),
)
# For a function that declines the usual batch or number of channels, every case is tried again with another.
BATCH = Option("batch", ("any",), label="batch_of{}", free=True, spare=(1,))
CHANNELS = Option("channels", ("any",), label="channels_of{}", free=True, spare=(1, 3, 4, 8, 16, 32, 64, 2))
PIXELS = Option("pixels", ("unit",), label="{}_pixels", free=True, stress=ranges.RANGES)
POINTS = Option("points", ("hard",), label="{}_points", free=True, stress=places.PLACES)
CALLS = Option(
    "calls",
    ("usual", "concurrent"),
    core=1,
    label="{}_calls",
    free=True,
    once=("concurrent",),
    stress=("varied",),
)
INDEXING = Option("indexing", ("ij", "xy"), core=1)
CHANNELS_LAST = Option("channels_last", (False, True), core=1)
STRIDES = Option(
    "strides",
    ("contiguous", "transposed", "sliced"),
    free=True,
    stress=(
        "channels_last_memory",
        "some_channels",
        "planar_points",
        "last_axes_swapped",
        "first_axes_swapped",
        "rolled",
        "offset",
        "cropped",
        "expanded",
        "pooled",
        "random_strides",
    ),
)
# For samplers, whose first argument has channels that may be one grey plane.
IMAGE_STRIDES = replace(STRIDES, stress=(*STRIDES.stress, "expanded_channels"))
INPUTS = Option(
    "inputs", ("finite", "wild_points", "nan_pixels"), core=1, free=True, exclusive=("nan_pixels",)
)
POINT_INPUTS = INPUTS.restricted(INPUTS.values[:2])
BATCH_SAMPLER_OPTIONS = (CHANNELS_LAST, IMAGE_STRIDES, INPUTS, PIXELS, POINTS, CALLS, BATCH, CHANNELS)

SIZES: dict[str, dict[int, tuple[int, ...]]] = {
    "regular": {1: (7,), 2: (5, 7), 3: (4, 3, 5), 4: (2, 3, 4, 3)},
    "thin": {1: (1,), 2: (1, 6), 3: (3, 2, 1), 4: (2, 1, 3, 1)},
    "large": {1: (301,), 2: (38, 53), 3: (10, 14, 19), 4: (6, 7, 9, 11)},
}
SIZES["single"] = SIZES["deep"] = SIZES["regular"]
_MOST_SHARING = 5  # images that share their points


def compute_dtype(choice: Choice) -> str:
    """The type of the positions, which is also that of the sums."""
    return "float64" if choice.get("dtype") in ("float64", "int32") else "float32"


def allows_inputs(choice: Choice, mode: str | None) -> bool:
    """NaN pixels need a floating type, and a kernel whose zero weights are exact."""
    if choice.get("inputs") != "nan_pixels":
        return True
    return choice.get("dtype", "float64") in FLOATS and mode in (None, "nearest", "linear")


def allows_stress(choice: Choice, mode: str | None = None) -> bool:
    """Whether the stress values among `choice` go with its other options, and with that kernel."""
    shape, dtype, ndim = (choice.get(name) for name in ("shape", "dtype", "ndim"))
    pixels, plain_inputs = choice.get("pixels", "unit"), choice.get("inputs", "finite") == "finite"
    if pixels != "unit" and dtype not in (None, *FLOATS):
        return False
    if dtype == "float16" and pixels != "unit" and (pixels in ranges.PAST_FLOAT16 or shape != "regular"):
        return False
    if choice.get("points") == "very_remote" and dtype not in (None, "float64"):
        return False  # Its limit would pass anything.
    if ndim == 4 and (shape == "random" or choice.get("points", "hard") != "hard"):
        return False
    if choice.get("strides") == "expanded_channels" and (choice.get("mask") or not plain_inputs):
        return False
    if shape not in sizes.STRESS_SIZES:
        return True
    if ndim not in (None, *sizes.STRESS_SIZES[shape]) or (shape in sizes.POINT_COUNTS and not plain_inputs):
        return False
    if shape in (*sizes.LONG_POINTS, *sizes.SPARSE) and (mode in SPLINES or choice.get("mask")):
        return False
    if shape in (*sizes.LONG_POINTS, *sizes.SPARSE) and choice.get("channels", "any") not in (
        "any",
        1,
        2,
        3,
        4,
    ):
        return False
    if shape in sizes.FILTERED and (mode not in (None, *SPLINES) or choice.get("prefilter") is False):
        return False
    if shape == "many_points" and mode not in (None, "nearest", "linear"):
        return False
    if shape in sizes.SPARSE:
        # Along one axis of this length, float32 has no room for a fraction of a pixel.
        too_long = (
            ndim == 1
            and shape.startswith("huge")
            and compute_dtype({"dtype": "float64", **choice}) != "float64"
        )
        usual = all(choice.get(o.name, o.values[0]) == o.values[0] for o in (STRIDES, POINTS, CALLS))
        return usual and plain_inputs and not too_long
    return True


def as_pixels(values: np.ndarray, dtype: str) -> np.ndarray:
    """The values in `dtype`. For an integer type, [-1, 1] is spread over its range."""
    if dtype == "bool":
        return values > np.median(values)
    if dtype not in FLOATS:
        # int32 values are too long for float32 to hold.
        values = np.round(np.abs(values) * 255 if dtype == "uint8" else values * (2**30 - 1))
    return np.ascontiguousarray(values).astype(numpy_dtype(dtype))


def _counts(choice: Choice) -> dict[str, Any]:
    return {o.name: choice[o.name] for o in (BATCH, CHANNELS) if choice.get(o.name) in o.spare}


def sampling_scenes(
    *,
    size_of: Callable[[Choice], tuple[int, ...]] = lambda c: SIZES[c.get("shape", "regular")][c["ndim"]],
    mode_of: Callable[[Choice], str] = lambda choice: choice.get("mode", "linear"),
    saturates: Callable[[Choice], bool] = lambda choice: choice.get("padding") in ("zeros", "border"),
    adjust: Callable[[Choice, sizes.Sizes], sizes.Sizes] = lambda choice, chosen: chosen,
) -> Callable[[SceneRequest], Scene]:
    """`saturates` says whether a huge position has one right answer. `adjust` fits stress cases' sizes."""

    def usual(request: SceneRequest) -> Scene:
        choice, rng, size = request.choice, request.rng, request.size
        many = scenes.MANY_POINTS[choice["ndim"]] if choice.get("shape") == "large" and not size else None
        scene = scenes.small_scene(
            size or size_of(choice), compute_dtype(choice), rng, request.pictures, many
        )
        if WIDTHS[mode_of(choice)] > 2:
            # For a wide kernel, the outer half of the first pixel outside tells more than the inner.
            scene = replace(scene, points=np.where(scene.points == -0.3, -0.7, scene.points))
        if choice.get("shape") == "single":
            scene = scenes.as_single(scene)
        scene = scenes.with_many_channels(scene, rng) if choice.get("shape") == "deep" else scene
        return scenes.with_counts(scene, rng, **_counts(choice))

    def stressed(request: SceneRequest) -> Scene:
        choice, shape = request.choice, request.choice["shape"]
        if shape == "random":
            chosen = sizes.random_sizes(choice["ndim"], WIDTHS[mode_of(choice)], request.sizes_rng)
        else:
            chosen = sizes.STRESS_SIZES[shape][choice["ndim"]]
        chosen = adjust(choice, chosen._replace(**_counts(choice)))
        if choice.get("layout") in ("shared_points", "shared_grid"):
            # Every image gets the points of all, so the result grows with the square of the batch.
            chosen = chosen._replace(batch=min(chosen.batch, _MOST_SHARING))
        if shape in sizes.SPARSE and not request.size:
            return scenes.sparse_scene(chosen, request.rng, is_level=shape == "plateau")
        chosen = chosen._replace(image=request.size or chosen.image)
        return scenes.sized_scene(chosen, compute_dtype(choice), request.rng)

    def make(request: SceneRequest) -> Scene:
        choice, rng = request.choice, request.rng
        if request.whole is not None:
            taps = max(WIDTHS[mode_of(choice)], 2) ** len(request.whole.size)
            return scenes.picture_scene(request.whole, max(request.whole.most_taps // taps, 1), rng)
        scene = (
            stressed(request) if choice.get("shape") in (*sizes.STRESS_SIZES, "random") else usual(request)
        )
        scene = replace(scene, pixels=ranges.in_range(choice.get("pixels", "unit"), scene.pixels, rng))
        where = "inside" if choice.get("shape") in sizes.FILTERED else choice.get("points", "hard")
        if where != "hard":
            shape = scene.points.shape[:-1]
            scene = replace(scene, points=places.placed(where, scene.size, shape, saturates(choice), rng))
        if choice.get("inputs") == "wild_points":
            return scenes.with_wild_points(scene, saturates(choice), rng)
        return scenes.with_wild_pixels(scene, rng) if choice.get("inputs") == "nan_pixels" else scene

    return make


def noise(choice: Choice, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Further values, in the case's type and in the range of its pixels."""
    values = ranges.in_range(choice.get("pixels", "unit"), rng.uniform(-1, 1, shape), rng)
    return as_pixels(values, choice["dtype"])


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


def shifted(name: str, step: float) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Moves one argument's positions by `step` pixels, which takes those on a coarser lattice off it."""
    return lambda arguments: {**arguments, name: arguments[name] + arguments[name].dtype.type(step)}


def keywords(choice: Choice, *options: Option) -> dict[str, Any]:
    """Those `options` that are not at their defaults, so that a function without them can take the rest."""
    return {o.name: choice[o.name] for o in options if choice.get(o.name, o.values[0]) != o.values[0]}
