"""Options, scenes and error estimates that the sampling operations share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from crosscheck.cases import scene as scenes
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import Scene
from crosscheck.dtypes import finite_magnitudes, largest, numpy_dtype
from crosscheck.operations.operation import Stage
from crosscheck.pictures import Picture
from crosscheck.positions import Positions
from crosscheck.tolerance import Accuracy
from gridtruth.dtypes import FLOATS
from gridtruth.options import SPLINE_MARGIN, SPLINES

FLOAT_DTYPE = Option("dtype", ("float64", "float32", "float16", "bfloat16"), core=2, primary=True, free=True)
DTYPE = FLOAT_DTYPE.restricted([*FLOAT_DTYPE.values, "uint8", "int32", "bool"])
WIDE_DTYPE = FLOAT_DTYPE.restricted(FLOAT_DTYPE.values[:2])
NDIM = Option("ndim", (2, 1, 3, 4), core=3, label="{}d", primary=True, diverts=(4,), cheapest=1)
NDIM_TO_3 = NDIM.restricted((2, 1, 3))
GRID_NDIM = NDIM.restricted((2, 3))
ALIGN_CORNERS = Option("align_corners", (False, True), primary=True)
PREFILTER = Option("prefilter", (True, False), core=1, cheapest=False)
SHAPE = Option("shape", ("regular", "thin", "large"), diverts=("large",))
# For operations with a batch and channels: one of each, and many channels.
BATCH_SHAPE = replace(SHAPE, values=(*SHAPE.values, "single", "deep"), once=("single", "deep"))
INDEXING = Option("indexing", ("ij", "xy"), core=1)
CHANNELS_LAST = Option("channels_last", (False, True), core=1)
STRIDES = Option("strides", ("contiguous", "transposed", "sliced"), free=True)
INPUTS = Option("inputs", ("finite", "wild_points", "nan_pixels"), core=1, free=True, diverts=("nan_pixels",))
POINT_INPUTS = INPUTS.restricted(INPUTS.values[:2])

SIZES: dict[str, dict[int, tuple[int, ...]]] = {
    "regular": {1: (7,), 2: (5, 7), 3: (4, 3, 5), 4: (2, 3, 4, 3)},
    "thin": {1: (1,), 2: (1, 6), 3: (3, 2, 1), 4: (2, 1, 3, 1)},
    "large": {1: (301,), 2: (38, 53), 3: (10, 14, 19), 4: (6, 7, 9, 11)},
}
SIZES["single"] = SIZES["deep"] = SIZES["regular"]
WIDTHS = {"nearest": 1, "linear": 2, "cubic": 4, "catmull_rom": 4, **{m: int(m[-1]) + 1 for m in SPLINES}}
# The most that a prefilter amplifies, along one axis: what it does to pixels of alternating sign.
_PREFILTER_GAINS = {"spline2": 2.0, "spline3": 3.0, "spline4": 4.8, "spline5": 7.5}
_PREFILTER_TERMS = 40  # of an axis's running sums, before their decay hides the rest
_MOST_TAPS = 2_000_000  # in a whole picture, per channel; with more, a regular subset of points is taken
_MOST_DENSE_WORK = 8_000_000  # elements touched by all the backward passes of a dense Jacobian
_MOST_DENSE_ROWS = 600
# Among non-finite numbers, a cotangent of 0 may or may not silence a derivative.
AMONG_NANS = frozenset({"jacobian", "forward", "second"})


def compute_dtype(choice: Choice) -> str:
    """The type of the positions, which is also that of the sums."""
    return "float64" if choice.get("dtype") in ("float64", "int32") else "float32"


def result_dtype(choice: Choice, exact: bool = False) -> str:
    return choice["dtype"] if exact or choice["dtype"] in FLOATS else compute_dtype(choice)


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


def staging(
    size_of: Callable[[Choice], tuple[int, ...]] = lambda c: SIZES[c.get("shape", "regular")][c["ndim"]],
    mode_of: Callable[[Choice], str] = lambda choice: choice.get("mode", "linear"),
    saturates: Callable[[Choice], bool] = lambda choice: choice.get("padding") in ("zeros", "border"),
) -> Stage:
    """`saturates` says whether a huge position has one right answer."""

    def stage(
        choice: Choice,
        rng: np.random.Generator,
        pictures: Sequence[Picture],
        whole: Picture | None,
        size: tuple[int, ...] | None,
    ) -> Scene:
        if whole is not None:
            return scenes.picture_scene(
                whole, _MOST_TAPS // max(WIDTHS[mode_of(choice)], 2) ** len(whole.size), rng
            )
        many = scenes.MANY_POINTS[choice["ndim"]] if choice.get("shape") == "large" and not size else None
        scene = scenes.small_scene(size or size_of(choice), compute_dtype(choice), rng, pictures, many)
        if choice.get("shape") in ("single", "deep"):
            scene = scenes.as_single(scene) if choice["shape"] == "single" else scenes.deepened(scene, rng)
        if choice.get("inputs") == "wild_points":
            return scenes.with_wild_points(scene, saturates(choice), rng)
        return scenes.with_wild_pixels(scene, rng) if choice.get("inputs") == "nan_pixels" else scene

    return stage


def arrange(scene: Scene, layout: str, channels_last: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scene in one of the layouts: an image, its points, and the point of each result element."""
    pixels, points = scene.pixels, scene.points
    if layout != "batch":
        points = points.reshape(-1, *points.shape[2:])
        points = {"shared_grid": points[None], "shared_points": points.reshape(-1, len(scene.size))}.get(
            layout, points
        )
    if layout == "shared_image":
        pixels, points = pixels[:1], scene.points
    owners = np.arange(prod(points.shape[:-1])).reshape(points.shape[:-1])
    if layout == "plain":
        return pixels[0, 0], points, owners
    batched = layout in ("batch", "shared_grid", "shared_image")
    if channels_last:
        pixels, owners = np.moveaxis(pixels, 1, -1), owners[..., None]
    elif batched:
        owners = owners[:, None]
    return (pixels[0] if layout == "channels" else pixels), points, owners


def encode(positions: Positions, points: np.ndarray, compute: str) -> np.ndarray:
    """The argument that holds `points`. Huge ones stay huge, whatever the units."""
    ordinary = positions.encode(np.where(np.abs(points) < 2**30, points, 0))
    raw = replace(positions, align_corners=None).encode(points)
    return np.where(np.abs(raw) < 2**30, ordinary, raw).astype(compute)


def off_kinks(positions: Positions, coords: np.ndarray) -> np.ndarray:
    """Pixel coords with those near a kink put on it, for results in which points cannot be told apart."""
    near = positions.near_kinks(coords, coords.dtype.name)[:, :: -1 if positions.reverse else 1]
    near, coords = near.reshape(coords.shape), coords.copy()
    coords[near] = np.round(coords[near] * 2) / 2
    return coords


def sampling_accuracy(
    scene: Scene,
    positions: Positions,
    compute: str,
    kernel: tuple[str, bool],
    values: Mapping[str, Any],
    extrapolates: bool = False,
) -> Accuracy:
    """For a sum of the named `values`, weighted by `kernel`: a mode, and whether it is prefiltered."""
    mode, prefilter = kernel
    ndim, points = len(scene.size), finite_magnitudes(scene.points)
    points = np.where(points < 2**30, points, 0)
    size = max(largest(np.asarray(value)) for value in values.values()) or 1.0
    terms, growth = float(WIDTHS[mode] ** ndim), 1.0
    if prefilter and mode in SPLINES:
        terms, growth = terms + _PREFILTER_TERMS * ndim, _PREFILTER_GAINS[mode] ** (ndim / 2)
    if extrapolates:
        beyond = np.maximum(-scene.points, scene.points - np.array(scene.size) + 1).clip(0)
        growth = largest(np.prod(1 + 2 * beyond, axis=-1)) or 1.0
    gains = {**dict.fromkeys(values, 1 / size), positions.argument: 2 * largest(positions.pixels_per_unit)}
    return Accuracy(compute, terms, largest(points) + max(scene.size), size * growth, gains)


def affords_dense(scene: Scene, elements: int, kernel: tuple[str, bool], padded: bool = False) -> bool:
    """Whether dense Jacobians of a result with so many `elements` are worth their time."""
    mode, prefilter = kernel
    margin = 2 * SPLINE_MARGIN if padded and prefilter and mode in SPLINES else 0
    planes = prod(scene.pixels.shape[:2])
    work = elements * WIDTHS[mode] ** len(scene.size) + 4 * planes * prod(n + margin for n in scene.size)
    return not scene.whole and elements <= _MOST_DENSE_ROWS and elements * work <= _MOST_DENSE_WORK


def keywords(choice: Choice, *options: Option) -> dict[str, Any]:
    """Those `options` that are not at their defaults, so that a function without them can take the rest."""
    return {o.name: choice[o.name] for o in options if choice.get(o.name, o.values[0]) != o.values[0]}
