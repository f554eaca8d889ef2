"""`crop`, `paste`, `assign` and the two warps.

Their positions lie on a lattice of eighths of a pixel. Every conversion is then exact, so kinks are judged
strictly, and no divisor is within rounding of 0.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import Scene, in_eighths
from crosscheck.dtypes import is_float
from crosscheck.operations import common
from crosscheck.operations.common import CHANNELS_LAST, DTYPE, INDEXING, POINT_INPUTS, STRIDES
from crosscheck.operations.operation import Operation
from crosscheck.positions import Positions

NDIM = common.GRID_NDIM
MODE = Option("mode", ("linear", "nearest", "cubic", "spline3"), primary=True)
PADDING = Option("padding", ("zeros", "border", "reflect"), primary=True)
LAYOUT = Option("layout", ("batch", "plain", "channels", "shared_grid"), core=1)
SAMPLES = Option("samples", (1, 2), label="samples{}")
ALPHA = Option("alpha", (False, True))
REDUCE = Option("reduce", ("mean", "sum", "softmax"), primary=True)
_SHARED = (NDIM, DTYPE, LAYOUT, INDEXING, CHANNELS_LAST, STRIDES, POINT_INPUTS)

_CROP_SIZES = {2: (3, 2), 3: (2, 1, 3)}
_BOXES = 5
_SIZES = {2: (5, 7), 3: (4, 3, 5)}
_STAGE = common.staging(lambda choice: _SIZES[choice["ndim"]], saturates=lambda choice: False)


def _allows(choice: Choice) -> bool:
    return not (choice.get("layout") == "plain" and choice.get("channels_last"))


def _image(choice: Choice, scene: Scene) -> np.ndarray:
    pixels = common.arrange(scene, choice["layout"], choice["channels_last"])[0]
    return common.as_pixels(pixels, choice["dtype"])


def _per_item(choice: Choice, array: np.ndarray) -> np.ndarray:
    """An array `(N, ...)` for a batch, or its first item for an image that has none or shares it."""
    return (array if choice["layout"] == "batch" else array[0]).astype(common.compute_dtype(choice))


def _in_order(choice: Choice, points: np.ndarray) -> np.ndarray:
    return points[..., ::-1] if choice["indexing"] == "xy" else points


def _points(scene: Scene, count: int) -> np.ndarray:
    """`(N, count, D)`: the scene's points in eighths, repeated if they are too few."""
    rows = in_eighths(scene).points.reshape(len(scene.points), -1, len(scene.size))
    return rows[:, np.arange(count) % rows.shape[1]]


def _call(
    choice: Choice,
    scene: Scene,
    args: Mapping[str, Any],
    kwargs: Mapping[str, Any],
    moved_by: str,
    *,
    exact: bool = False,
    terms: float = 0,
    least_divisor: float = 1.0,
) -> Call:
    """`moved_by` names the positions, and `terms` counts those that a sum has besides one point's taps."""
    kwargs = {**common.keywords(choice, INDEXING, CHANNELS_LAST), **kwargs}
    arrays = {name: value for name, value in {**args, **kwargs}.items() if isinstance(value, np.ndarray)}
    weights = [name for name in arrays if name in ("alpha", "importance")]
    values = {name: array for name, array in arrays.items() if name not in (moved_by, *weights)}
    kernel, positions = (choice.get("mode", "linear"), True), Positions(moved_by, scene.size)
    accuracy = common.sampling_accuracy(scene, positions, common.compute_dtype(choice), kernel, values)
    gains = {**accuracy.gains, moved_by: accuracy.gains[moved_by] / least_divisor}
    return Call(
        args,
        kwargs,
        tuple(name for name, array in arrays.items() if is_float(array)),
        replace(accuracy, terms=accuracy.terms + terms, reach=0.0, gains=gains),
        (common.result_dtype(choice, exact),),
        strides=choice["strides"],
        dense=common.affords_dense(scene, scene.pixels.size, kernel, choice.get("padding") != "reflect"),
    )


def _build_crop(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    size, samples = _CROP_SIZES[len(scene.size)], choice["samples"]
    low = _points(scene, _BOXES)
    steps = rng.integers(-12, 13, low.shape) / 8  # half the boxes are reversed on each axis
    low[:, 0], steps[:, 0], steps[:, 1] = 1, 1 / samples, 0  # a slice, and an empty box
    corners = low, low + steps * size * samples
    boxes = _per_item(choice, np.concatenate([_in_order(choice, corner) for corner in corners], axis=-1))
    return _call(
        choice,
        scene,
        {
            "image": _image(choice, scene),
            "boxes": np.stack([boxes] * len(scene.pixels)) if choice["layout"] == "shared_grid" else boxes,
            "size": size,
        },
        {"mode": choice["mode"], "padding": choice["padding"], **common.keywords(choice, SAMPLES)},
        "boxes",
        exact=choice["mode"] == "nearest" and samples == 1,
        terms=_BOXES * prod(size) * samples ** len(size),
    )


def _build_paste(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    size = tuple(max(length - 2, 1) for length in scene.size)
    patch = replace(scene, pixels=rng.uniform(-1, 1, (*scene.pixels.shape[:2], *size)))
    position = rng.integers(-8, 25, (len(scene.pixels), len(size))) / 8
    position[1:] = np.round(position[1:])
    if choice["inputs"] == "wild_points":
        position[-1, 0] = rng.choice([np.nan, np.inf, -3e38])
    args = {
        "canvas": _image(choice, scene),
        "patch": _image(choice, patch),
        "position": _per_item(choice, _in_order(choice, position)),
    }
    alpha = _per_item(choice, rng.integers(0, 5, (len(scene.pixels), *size)) / 4)
    kwargs = {"alpha": alpha} if choice["alpha"] else {}
    return _call(choice, scene, args, kwargs, "position", terms=patch.pixels.size)


def _build_assign(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    points = in_eighths(scene).points
    rows = points.reshape(len(points), -1, len(scene.size))
    rows[:, -2:] = np.minimum(1, np.array(scene.size) - 1)  # a collision
    pixels, coords, _ = common.arrange(
        replace(scene, points=points), choice["layout"], choice["channels_last"]
    )
    start = pixels.ndim - len(scene.size) - choice["channels_last"]
    each = coords.shape[choice["layout"] in ("batch", "shared_grid") : -1]
    shape = (*pixels.shape[:start], *each, *pixels.shape[start + len(scene.size) :])
    args = {
        "canvas": _image(choice, scene),
        "coords": _in_order(choice, coords).astype(common.compute_dtype(choice)),
        "values": common.as_pixels(rng.uniform(-1, 1, shape), choice["dtype"]),
    }
    return _call(choice, scene, args, {}, "coords", terms=prod(each))


def _flow(choice: Choice, scene: Scene, rng: np.random.Generator, parts: int) -> np.ndarray:
    """Short steps in `parts` of a pixel, with every third pixel sent to one of the scene's points."""
    shape = (len(scene.points), prod(scene.size), len(scene.size))
    flow = rng.integers(-parts, parts + 1, shape) / parts
    grid = np.indices(scene.size).reshape(shape[2], -1).T
    flow[:, ::3] = np.round(_points(scene, len(grid[::3])) * parts) / parts - grid[::3]
    return _per_item(choice, _in_order(choice, flow).reshape(shape[0], *scene.size, shape[2]))


def _build_warp(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    args = {"image": _image(choice, scene), "flow": _flow(choice, scene, rng, 8)}
    kwargs = {name: choice[name] for name in ("indexing", "mode", "padding")}
    return _call(
        choice, scene, args, kwargs, "flow", exact=choice["mode"] == "nearest", terms=prod(scene.size)
    )


def _build_forward_warp(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    args = {"image": _image(choice, scene), "flow": _flow(choice, scene, rng, 4)}
    channels = 1 if choice["layout"] == "plain" else scene.pixels.shape[1]
    kwargs = {name: choice[name] for name in ("indexing", "reduce")}
    kwargs["fill"] = rng.uniform(-1, 1, channels).astype(common.compute_dtype(choice))
    # The least weight that can land on a pixel, and so how much a mean can amplify a step.
    least = 1.0 if choice["reduce"] == "sum" else 4.0 ** -len(scene.size)
    if choice["reduce"] == "softmax":
        # Far too large for `exp`, unless the largest is taken off.
        kwargs["importance"] = _per_item(choice, 500 + rng.uniform(0, 1, (len(scene.pixels), *scene.size)))
        least /= np.e
    return _call(choice, scene, args, kwargs, "flow", terms=prod(scene.size), least_divisor=least)


OPERATIONS = (
    Operation(
        "crop", (MODE, PADDING, SAMPLES, *_SHARED), _STAGE, _build_crop, _allows, glance={"samples": 2}
    ),
    Operation("paste", (ALPHA, *_SHARED), _STAGE, _build_paste, _allows, glance={"alpha": True}),
    Operation("assign", _SHARED, _STAGE, _build_assign, _allows, glance={}),
    Operation("warp", (MODE, PADDING, *_SHARED), _STAGE, _build_warp, _allows, glance={"indexing": "xy"}),
    Operation("forward_warp", (REDUCE, *_SHARED), _STAGE, _build_forward_warp, _allows, glance={}),
)
