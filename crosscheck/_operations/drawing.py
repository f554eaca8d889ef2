"""The five kinds of shape, and `match_loss`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import comb, prod
from typing import Any

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._operations import common, estimates
from crosscheck._operations.common import CALLS, FLOAT_DTYPE, INDEXING, STRIDES
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import BATCH, CHANNELS, Scene, SceneRequest
from gridtruth.drawing import ANTIALIASES, SHORTEST, SMOOTH_BELOW

PAINT = Option("paint", ("coverage", "colors", "layers"), primary=True)  # layers: opacity and a canvas
BATCHED = Option("batched", (True, False), core=1)
SOFT = Option("soft", (False, True), free=True)
# `aligned` shapes have edges on pixel borders and centres, where the right-hand derivative is the one.
SHAPES = Option("shapes", ("anywhere", "aligned", "wild"), core=2, free=True)
CUBIC = Option("cubic", (True, False))
ANTIALIAS = Option("antialias", ANTIALIASES, core=1)
_COUNT, _POINTS = 3, 5
# The batch, the shapes in each item, and the canvas.
_SIZES = {
    "regular": (BATCH, _COUNT, (7, 10)),  # two tiles or more of every kind but rectangles
    "portrait": (3, 4, (11, 6)),
    "square": (4, 1, (8, 8)),
    "past_tile": (1, 2, (33, 65)),
    "crowded": (1, 35, (6, 7)),
}
SHAPE = Option("shape", ("regular",), stress=tuple(_SIZES)[1:])
_SHARED = (PAINT, FLOAT_DTYPE, BATCHED, INDEXING, SOFT, SHAPES, STRIDES, SHAPE, CALLS)

Geometry = tuple[dict[str, np.ndarray], dict[str, Any]]  # the arguments before `size`, and keywords
# From points `(N, K, 5, 2)`, of which the first two are a box's corners.
Shaper = Callable[[Choice, np.ndarray, np.random.Generator], Geometry]


def _scene(request: SceneRequest) -> Scene:
    (batch, count, own), rng = _SIZES[request.choice["shape"]], request.rng
    size = request.size or own
    points = rng.uniform(-0.2, 1.2, (batch, count * _POINTS, 2)) * size
    return Scene(rng.uniform(-1, 1, (batch, CHANNELS, *size)), points)


def _rectangles(choice: Choice, points: np.ndarray, rng: np.random.Generator) -> Geometry:
    if choice["shapes"] == "aligned":
        points[:, -1, 1, 0] = points[:, -1, 0, 0]  # an empty box
    return {"boxes": points[:, :, :2].reshape(*points.shape[:2], 4)}, {}


def _polygons(choice: Choice, points: np.ndarray, rng: np.random.Generator) -> Geometry:
    if choice["shapes"] == "aligned":
        # A right triangle, with repeated vertices.
        rows, cols = points[..., [0, 0, 0, 1, 1], 0], points[..., [0, 1, 1, 1, 1], 1]
        return {"vertices": np.stack([rows, cols], axis=-1)}, {}
    # In order of their angle around their mean, points make a simple polygon.
    offsets = points - points.mean(axis=2, keepdims=True)
    order = np.argsort(
        np.arctan2(offsets[..., 0], offsets[..., 1]) * rng.choice([-1, 1], (*points.shape[:2], 1))
    )
    return {"vertices": np.take_along_axis(points, order[..., None], axis=2)}, {}


def _ellipses(choice: Choice, points: np.ndarray, rng: np.random.Generator) -> Geometry:
    angles = rng.uniform(-4, 4, points.shape[:2]) * (choice["shapes"] != "aligned")
    return {"centers": points[:, :, 0], "radii": rng.uniform(1, 5, points[:, :, 0].shape)}, {"angles": angles}


def _strokes(name: str, choice: Choice, points: np.ndarray, rng: np.random.Generator) -> Geometry:
    points = points[:, :, : 3 + choice.get("cubic", True)]
    width = rng.uniform(0.2, 3, points.shape[:2])
    if choice["shapes"] == "aligned":
        # Level, and evenly spaced as far as the end, which is repeated in a polyline.
        steps = np.array([0, 1, 2, 2 if name == "points" else 3])[: points.shape[2], None]
        points, width = points[:, :, :1] + steps * [0, 2], np.ceil(width)
    return {name: points}, {"width": width, **({"segments": 4} if name == "controls" else {})}


def _gains(call: Call) -> dict[str, float]:
    if call.kwargs.get("antialias") != "area":
        return {"angles": 5.0}  # An angle moves an edge by as much as the radius.
    # By area, a slope goes from 0 to 1 over a segment's slant, so a position's rounding is divided by that.
    (name, points), segments = next(iter(call.args.items())), call.kwargs.get("segments")
    if segments:
        t, degree = np.linspace(0, 1, segments + 1)[:, None], points.shape[-2] - 1
        k = np.arange(degree + 1)
        points = [comb(degree, i) for i in k] * t**k * (1 - t) ** (degree - k) @ points
    runs = np.abs(np.diff(points, axis=-2)).reshape(-1, 2)
    runs = runs[runs.min(1) > SHORTEST]
    gain = float(np.max(np.linalg.norm(runs, axis=1) / runs.min(1), initial=1))
    return dict.fromkeys((name, "width", "softness"), gain)


def _arguments(shaper: Shaper, choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    batch, count, aligned = len(scene.pixels), _SIZES[choice["shape"]][1], choice["shapes"] == "aligned"
    points = np.resize(scene.points, (batch, count, _POINTS, 2))
    points = np.round(points * 2) / 2 if aligned else points
    args, kwargs = shaper(choice, points[..., ::-1] if choice["indexing"] == "xy" else points, rng)
    if choice["shapes"] == "wild":
        next(iter(args.values()))[0, 1 % count, ..., -1] = np.nan
    softness = np.ones((batch, count)) if aligned else rng.uniform(0, 3, (batch, count))
    kwargs["softness"] = softness * choice["soft"]
    if choice["paint"] != "coverage":
        kwargs["colors"] = rng.random((batch, count, 3 if choice["paint"] == "colors" else 4))
    if choice["paint"] == "layers":
        kwargs["canvas"] = np.resize(scene.pixels, (batch, 3, *scene.size))

    def cast(name: str, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        dtype = choice["dtype"] if name in ("colors", "canvas") else common.compute_dtype(choice)
        return common.as_pixels(value if choice["batched"] else value[0], dtype)

    arrays = {name: cast(name, value) for name, value in {**args, **kwargs}.items()}
    return {**arrays, "size": scene.size, **common.keywords(choice, INDEXING, ANTIALIAS)}


def _describe(call: Call) -> Call:
    points, size = next(iter(call.args.values())), call.args["size"]
    compute, aligned = estimates.compute_type(points), not (2 * points % 1).any()
    return replace(
        call,
        wrt=tuple(call.arrays),
        accuracy=Accuracy(
            compute=compute, terms=prod(size), reach=2.0 * max(size), magnitude=1.0, gains=_gains(call)
        ),
        result_dtypes=(call.kwargs["canvas"].dtype.name if "canvas" in call.kwargs else compute,),
        # On a kink, only the first derivative along each coordinate is specified.
        unspecified=frozenset({"second"} if aligned else ()),
    )


def _unaligned(arguments: Arguments) -> Arguments:
    name, points = next(iter(arguments.items()))
    jitter = np.random.default_rng(0).uniform(0.03, 0.22, points.shape)
    return (
        arguments if (2 * points % 1).any() else {**arguments, name: (points + jitter).astype(points.dtype)}
    )


def _allows(choice: Choice) -> bool:
    """Positions stay in float32, so a half type needs a canvas to be the type of."""
    return choice.get("dtype") not in ("float16", "bfloat16") or choice.get("paint") in (None, "layers")


def _loss_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    planes = [scene.pixels, rng.uniform(-1, 1, scene.pixels.shape)]
    if choice["sparse"]:
        planes = [np.where(plane > 0.6, plane, 0) for plane in planes]
        planes[0][-1, -1], planes[1][0, -1] = 0, planes[0][0, -1]  # an empty plane, and two equal ones
    image, target = (common.as_pixels(p if choice["batched"] else p[0, 0], choice["dtype"]) for p in planes)
    return {"image": image, "target": target}


def _describe_loss(call: Call) -> Call:
    compute, pixels = estimates.compute_type(*call.args.values()), prod(call.args["image"].shape[-2:])
    # A gap's rounding reaches the slope of its smoothed magnitude divided by the width of the smoothing.
    gains = dict.fromkeys(call.args, 1 / (SMOOTH_BELOW * pixels))
    accuracy = Accuracy(compute=compute, terms=pixels, magnitude=1.0, gains=gains)
    return replace(call, wrt=tuple(call.args), accuracy=accuracy, result_dtypes=(compute,))


def _kind(name: str, geometry: str, shaper: Shaper, *options: Option, **quick_options: str) -> Operation:
    return Operation(
        name=f"draw.{name}",
        positional=(*geometry.split(), "size"),
        options=(*_SHARED, *options),
        allows=_allows,
        scene=_scene,
        arguments=partial(_arguments, shaper),
        describe=_describe,
        avoid_kinks=_unaligned,
        run=RunPolicy(has_kernels=False, quick_options=quick_options),
    )


OPERATIONS = (
    _kind("rectangles", "boxes", _rectangles, paint="layers"),
    _kind("polygons", "vertices", _polygons),
    _kind("ellipses", "centers radii", _ellipses),
    _kind("lines", "points", partial(_strokes, "points"), ANTIALIAS),
    _kind("beziers", "controls", partial(_strokes, "controls"), CUBIC, ANTIALIAS, antialias="area"),
    Operation(
        name="draw.match_loss",
        positional=("image", "target"),
        options=(FLOAT_DTYPE, BATCHED, Option("sparse", (False, True), free=True), STRIDES, SHAPE, CALLS),
        scene=_scene,
        arguments=_loss_arguments,
        describe=_describe_loss,
        run=RunPolicy(has_kernels=False, quick_options={}),
    ),
)
