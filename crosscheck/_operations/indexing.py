"""`crop`, `paste`, `assign`, `transform` and the two warps.

Their positions lie on a lattice of eighths of a pixel. Every conversion is then exact, so kinks are judged
strictly, and no divisor is within rounding of 0.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates
from crosscheck._operations.common import CALLS, CHANNELS_LAST, DTYPE, INDEXING, PIXELS, POINT_INPUTS, STRIDES
from crosscheck._operations.estimates import Interpolant
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.pixels import in_range
from crosscheck._operations.scene import Scene, in_eighths
from gridtruth.indexing import image_layout
from gridtruth.shapes import sample_layout

NDIM = common.GRID_NDIM
MODE = Option("mode", ("linear", "nearest", "cubic", "spline3"), primary=True)
PADDING = Option("padding", ("zeros", "border", "reflect"), primary=True)
LAYOUT = Option("layout", ("batch", "plain", "channels", "shared_grid"), core=1)
SAMPLES = Option("samples", (1, 2, "per_axis"), core=2, label="samples{}")
ALPHA = Option("alpha", (False, True))
REDUCE = Option("reduce", ("mean", "sum", "softmax"), primary=True)
PROJECTIVE = Option("projective", (False, True))
SHAPE = replace(
    common.SHAPE,
    values=("regular",),
    stress=(
        "portrait",
        "turned",
        "square",
        "all_equal",
        "column",
        "tile",
        "past_tile",
        "channels16",
        "channels33",
        "batch32",
        "big",
    ),
)
POINTS = replace(common.POINTS, stress=("edge", "far"))
_SHARED = (NDIM, DTYPE, LAYOUT, INDEXING, CHANNELS_LAST, STRIDES, POINT_INPUTS, SHAPE, PIXELS, POINTS, CALLS)

_NO_SPLINES = {"mode": MODE.values[:-1]}

_CROP_SIZES = {2: (3, 2), 3: (2, 1, 3)}
_TRANSFORM_SIZES = {2: (6, 4), 3: (3, 2, 4)}
_BOXES = 5
_SAMPLES_PER_AXIS = (2, 1, 4)
_SIZES = {2: (5, 7), 3: (4, 3, 5)}
_SCENES = common.sampling_scenes(
    size_of=lambda choice: _SIZES[choice["ndim"]], saturates=lambda choice: False
)


def _allows(choice: Choice) -> bool:
    return not (choice.get("layout") == "plain" and choice.get("channels_last")) and common.allows_stress(
        choice
    )


def _image(choice: Choice, scene: Scene) -> np.ndarray:
    pixels = common.arrange(scene, choice["layout"], choice["channels_last"]).pixels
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


def _describe(
    call: Call, moved_by: str, ndim: int, *, terms: float, copies: bool = False, least_divisor: float = 1.0
) -> Call:
    """`moved_by` names the positions, and `terms` counts those that a sum has besides one point's taps."""
    arrays = call.arrays
    image, places = next(iter(arrays.values())), arrays[moved_by]
    layout = image_layout("image", image.shape, ndim, call.kwargs.get("channels_last", False))
    values = {name: array for name, array in arrays.items() if name not in (moved_by, "alpha", "importance")}
    interpolant = Interpolant(call.kwargs.get("mode", "linear"), True, call.kwargs.get("padding", "zeros"))
    compute = estimates.compute_type(image, places)
    accuracy = estimates.sampling_accuracy(
        Positions(moved_by, layout.size), None, interpolant, values, compute
    )
    gains = {**accuracy.gains, moved_by: accuracy.gains[moved_by] / least_divisor}
    return replace(
        call,
        wrt=tuple(name for name, array in arrays.items() if is_float(array)),
        accuracy=replace(accuracy, terms=accuracy.terms + terms, gains=gains),
        result_dtypes=(estimates.result_type(image, places, copies=copies),),
        dense=estimates.affords_dense(layout, image.size, interpolant),
    )


def _crop_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    size, samples = _CROP_SIZES[len(scene.size)], choice["samples"]
    if samples == "per_axis":
        samples = _SAMPLES_PER_AXIS[-len(size) :]
    if choice["shape"] != "regular":
        size = scene.points.shape[-len(size) - 1 : -1]
    low = _points(scene, _BOXES if choice["points"] == "hard" else scene.points[0, ..., 0].size)
    steps = rng.integers(-12, 13, low.shape) / 8  # half the boxes are reversed on each axis
    low[:, 0], steps[:, 0], steps[:, 1] = 1, np.divide(1, samples), 0  # a slice, and an empty box
    corners = low, low + steps * size * samples
    boxes = _per_item(choice, np.concatenate([_in_order(choice, corner) for corner in corners], axis=-1))
    return {
        "image": _image(choice, scene),
        "boxes": np.stack([boxes] * len(scene.pixels)) if choice["layout"] == "shared_grid" else boxes,
        "size": size,
        "mode": choice["mode"],
        "padding": choice["padding"],
        **common.keywords({"samples": samples}, SAMPLES),
    }


def _describe_crop(call: Call) -> Call:
    size = call.args["size"]
    samples = int(np.broadcast_to(call.kwargs.get("samples", 1), len(size)).prod())
    points = call.args["boxes"].shape[-2] * prod(size) * samples
    return _describe(
        call, "boxes", len(size), terms=points, copies=call.kwargs["mode"] == "nearest" and samples == 1
    )


def _paste_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    size = tuple(max(length - 2, 1) for length in scene.size)
    patch = replace(
        scene, pixels=in_range(choice["pixels"], rng.uniform(-1, 1, (*scene.pixels.shape[:2], *size)), rng)
    )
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
    return {**args, "alpha": alpha} if choice["alpha"] else args


def _describe_paste(call: Call) -> Call:
    return _describe(call, "position", call.args["position"].shape[-1], terms=call.args["patch"].size)


def _assign_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    points = in_eighths(scene).points
    rows = points.reshape(len(points), -1, len(scene.size))
    rows[:, -2:] = np.minimum(1, np.array(scene.size) - 1)  # a collision
    pixels, coords = common.arrange(replace(scene, points=points), choice["layout"], choice["channels_last"])
    shape = sample_layout(pixels.shape, coords.shape, choice["channels_last"]).result_shape
    return {
        "canvas": _image(choice, scene),
        "coords": _in_order(choice, coords).astype(common.compute_dtype(choice)),
        "values": common.noise(choice, shape, rng),
    }


def _describe_assign(call: Call) -> Call:
    canvas, coords, _ = call.args.values()
    layout = sample_layout(canvas.shape, coords.shape, call.kwargs.get("channels_last", False))
    return _describe(call, "coords", len(layout.size), terms=prod(layout.points))


def _flow(choice: Choice, scene: Scene, rng: np.random.Generator, parts: int) -> np.ndarray:
    """Short steps in `parts` of a pixel, with every third pixel sent to one of the scene's points."""
    shape = (len(scene.points), prod(scene.size), len(scene.size))
    flow = rng.integers(-parts, parts + 1, shape) / parts
    grid = np.indices(scene.size).reshape(shape[2], -1).T
    flow[:, ::3] = np.round(_points(scene, len(grid[::3])) * parts) / parts - grid[::3]
    return _per_item(choice, _in_order(choice, flow).reshape(shape[0], *scene.size, shape[2]))


def _warp_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    options = {name: choice[name] for name in ("indexing", "mode", "padding")}
    return {"image": _image(choice, scene), "flow": _flow(choice, scene, rng, 8), **options}


def _forward_warp_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    channels = 1 if choice["layout"] == "plain" else scene.pixels.shape[1]
    arguments = {
        "image": _image(choice, scene),
        "flow": _flow(choice, scene, rng, 4),
        **{name: choice[name] for name in ("indexing", "reduce")},
        "fill": rng.uniform(-1, 1, channels).astype(common.compute_dtype(choice)),
    }
    if choice["reduce"] == "softmax":
        # This is far too large for `exp`, unless the largest is taken off.
        arguments["importance"] = _per_item(choice, 500 + rng.uniform(0, 1, (len(scene.pixels), *scene.size)))
    return arguments


def _warp_convention(choice: Choice) -> dict:
    return {**{name: choice[name] for name in ("mode", "padding", "indexing")}, "units": "pixel", "sign": 1}


def _describe_warp(call: Call) -> Call:
    flow = call.args["flow"]
    ndim, reduce = flow.shape[-1], call.kwargs.get("reduce", "sum")
    # The least weight that can land on a pixel says how much a mean can amplify a step.
    weight = (8.0 if (np.nan_to_num(flow, posinf=0, neginf=0) % 0.25).any() else 4.0) ** -ndim
    least = {"sum": 1.0, "mean": weight, "softmax": weight / np.e}[reduce]
    pixels, copies = prod(flow.shape[-ndim - 1 : -1]), call.kwargs.get("mode") == "nearest"
    return _describe(call, "flow", ndim, terms=pixels, copies=copies, least_divisor=least)


def _transform_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    """A quotient of eighths is on a kink exactly or far from any, so perspective is judged strictly too."""
    batch, ndim = len(scene.pixels), len(scene.size)
    matrix = np.eye(ndim + 1) + rng.integers(-4, 5, (batch, ndim + 1, ndim + 1)) / 8
    matrix[:, :ndim, ndim] = rng.integers(-12, 13, (batch, ndim)) / 8
    matrix[:, ndim, :ndim], matrix[:, ndim, ndim] = rng.integers(0, 3, (batch, ndim)) / 8, 1
    if choice["inputs"] == "wild_points":
        matrix[-1, 0, rng.choice([0, ndim])] = rng.choice([np.nan, np.inf])
    return {
        "image": _image(choice, scene),
        "matrix": _per_item(choice, matrix if choice["projective"] else matrix[:, :ndim]),
        "size": _TRANSFORM_SIZES[ndim]
        if choice["shape"] == "regular"
        else scene.points.shape[-ndim - 1 : -1],
        "mode": choice["mode"],
        "padding": choice["padding"],
    }


def _describe_transform(call: Call) -> Call:
    size, (rows, columns) = call.args["size"], call.args["matrix"].shape[-2:]
    call = _describe(call, "matrix", len(size), terms=prod(size), copies=call.kwargs["mode"] == "nearest")
    # An entry moves a point by as much as its index times the step, and a division rounds the position.
    gains = {**call.accuracy.gains, "matrix": call.accuracy.gains["matrix"] * max(size)}
    return replace(call, accuracy=replace(call.accuracy, gains=gains, reach=max(size) * (rows == columns)))


def _translated(arguments: Arguments) -> Arguments:
    matrix = arguments["matrix"].copy()
    matrix[..., : matrix.shape[-1] - 1, -1] += 1 / 32
    return {**arguments, "matrix": matrix}


# Each step is finer than the lattice that the positions lie on.
_AVOID_KINKS = {
    "crop": common.shifted("boxes", 1 / 32),
    "paste": common.shifted("position", 1 / 16),
    "assign": common.shifted("coords", 1 / 16),
    "warp": common.shifted("flow", 1 / 16),
    "transform": _translated,
    "forward_warp": common.shifted("flow", 1 / 8),
}


def _operation(
    name: str,
    positional: str,
    options: tuple[Option, ...],
    arguments: Callable[[Choice, Scene, np.random.Generator], Arguments],
    describe: Callable[[Call], Call],
    *,
    in_tensorflow: bool = False,
    convention: Callable[[Choice], dict] | None = None,
    **quick_options: Any,
) -> Operation:
    return Operation(
        name=name,
        positional=tuple(positional.split()),
        options=(*options, *_SHARED),
        allows=_allows,
        scene=_SCENES,
        arguments=lambda choice, scene, rng: {
            **common.keywords(choice, INDEXING, CHANNELS_LAST),
            **arguments(choice, scene, rng),
        },
        describe=describe,
        avoid_kinks=_AVOID_KINKS[name],
        convention=convention,
        omissible={"mode": "linear", "padding": "zeros"} if MODE in options else {},
        run=RunPolicy(
            takes_complex=True,
            quick_options=quick_options,
            in_tensorflow=_NO_SPLINES if in_tensorflow else None,
        ),
    )


OPERATIONS = (
    _operation(
        "crop",
        "image boxes size",
        (MODE, PADDING, SAMPLES),
        _crop_arguments,
        _describe_crop,
        in_tensorflow=True,
        samples=(2, "per_axis"),
    ),
    _operation("paste", "canvas patch position", (ALPHA,), _paste_arguments, _describe_paste, alpha=True),
    _operation("assign", "canvas coords values", (), _assign_arguments, _describe_assign),
    _operation(
        "warp",
        "image flow",
        (MODE, PADDING),
        _warp_arguments,
        _describe_warp,
        in_tensorflow=True,
        convention=_warp_convention,
        indexing="xy",
    ),
    _operation(
        "transform",
        "image matrix size",
        (MODE, PADDING, PROJECTIVE),
        _transform_arguments,
        _describe_transform,
        in_tensorflow=True,
        projective=True,
    ),
    _operation("forward_warp", "image flow", (REDUCE,), _forward_warp_arguments, _describe_warp),
)
