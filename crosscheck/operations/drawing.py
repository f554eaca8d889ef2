"""The five kinds of shape, and `match_loss`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import comb, prod
from typing import Any

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import BATCH, CHANNELS, Scene
from crosscheck.operations import common
from crosscheck.operations.common import FLOAT_DTYPE, INDEXING, STRIDES
from crosscheck.operations.operation import Operation
from crosscheck.pictures import Picture
from crosscheck.tolerance import Accuracy
from gridtruth.drawing import ANTIALIASES, SHORTEST, SMOOTH_BELOW

PAINT = Option("paint", ("coverage", "colors", "layers"), primary=True)  # layers: opacity and a canvas
BATCHED = Option("batched", (True, False), core=1)
SOFT = Option("soft", (False, True), free=True)
# `aligned` shapes have edges on pixel borders and centres, where the right-hand derivative is the one.
SHAPES = Option("shapes", ("anywhere", "aligned", "wild"), core=2, free=True)
CUBIC = Option("cubic", (True, False))
ANTIALIAS = Option("antialias", ANTIALIASES, core=1)
_SHARED = (PAINT, FLOAT_DTYPE, BATCHED, INDEXING, SOFT, SHAPES, STRIDES)

_SIZE = (7, 10)  # two tiles or more of every kind but rectangles, whose tests have larger canvases
_COUNT, _POINTS = 3, 5

Geometry = tuple[dict[str, np.ndarray], dict[str, Any]]  # the arguments before `size`, and keywords
# From points `(N, K, 5, 2)`, of which the first two are a box's corners.
Shaper = Callable[[Choice, np.ndarray, np.random.Generator], Geometry]


def _stage(
    choice: Choice,
    rng: np.random.Generator,
    pictures: Sequence[Picture],
    whole: Picture | None,
    size: tuple[int, ...] | None,
) -> Scene:
    size = size or _SIZE
    points = rng.uniform(-0.2, 1.2, (BATCH, _COUNT * _POINTS, 2)) * size
    return Scene(rng.uniform(-1, 1, (BATCH, CHANNELS, *size)), points)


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


def _gains(choice: Choice, args: dict[str, np.ndarray], segments: int | None) -> dict[str, float]:
    if choice.get("antialias") != "area":
        return {"angles": 5.0}  # an angle moves an edge by as much as the radius
    # By area, a slope goes from 0 to 1 over a segment's slant, so a position's rounding is divided by that.
    ((name, points),) = args.items()
    if segments:
        t, degree = np.linspace(0, 1, segments + 1)[:, None], points.shape[-2] - 1
        k = np.arange(degree + 1)
        points = [comb(degree, i) for i in k] * t**k * (1 - t) ** (degree - k) @ points
    runs = np.abs(np.diff(points, axis=-2)).reshape(-1, 2)
    runs = runs[runs.min(1) > SHORTEST]
    gain = float(np.max(np.linalg.norm(runs, axis=1) / runs.min(1), initial=1))
    return dict.fromkeys((name, "width", "softness"), gain)


def _build(shaper: Shaper, choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    batch, aligned = len(scene.pixels), choice["shapes"] == "aligned"
    points = np.resize(scene.points, (batch, _COUNT, _POINTS, 2))
    points = np.round(points * 2) / 2 if aligned else points
    args, kwargs = shaper(choice, points[..., ::-1] if choice["indexing"] == "xy" else points, rng)
    if choice["shapes"] == "wild":
        next(iter(args.values()))[0, 1, ..., -1] = np.nan
    softness = np.ones((batch, _COUNT)) if aligned else rng.uniform(0, 3, (batch, _COUNT))
    kwargs["softness"] = softness * choice["soft"]
    if choice["paint"] != "coverage":
        kwargs["colors"] = rng.random((batch, _COUNT, 3 if choice["paint"] == "colors" else 4))
    if choice["paint"] == "layers":
        kwargs["canvas"] = np.resize(scene.pixels, (batch, 3, *scene.size))

    def cast(name: str, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        dtype = choice["dtype"] if name in ("colors", "canvas") else common.compute_dtype(choice)
        return common.as_pixels(value if choice["batched"] else value[0], dtype)

    args, kwargs = ({name: cast(name, value) for name, value in given.items()} for given in (args, kwargs))
    compute, reach = common.compute_dtype(choice), 2.0 * max(scene.size)
    call = Call(
        {**args, "size": scene.size},
        {**kwargs, **common.keywords(choice, INDEXING, ANTIALIAS)},
        accuracy=Accuracy(
            compute, prod(scene.size), reach, 1.0, _gains(choice, args, kwargs.get("segments"))
        ),
        result_dtypes=(choice["dtype"] if choice["paint"] == "layers" else compute,),
        strides=choice["strides"],
        # On a kink, only the first derivative along each coordinate is specified.
        unspecified=frozenset({"second"} if aligned else ()),
    )
    return replace(call, wrt=tuple(call.arrays))


def _allows(choice: Choice) -> bool:
    """Positions stay in float32, so a half type needs a canvas to be the type of."""
    return choice.get("dtype") not in ("float16", "bfloat16") or choice.get("paint") in (None, "layers")


def _build_loss(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    planes = [scene.pixels, rng.uniform(-1, 1, scene.pixels.shape)]
    if choice["sparse"]:
        planes = [np.where(plane > 0.6, plane, 0) for plane in planes]
        planes[0][-1, -1], planes[1][0, -1] = 0, planes[0][0, -1]  # an empty plane, and two equal ones
    image, target = (common.as_pixels(p if choice["batched"] else p[0, 0], choice["dtype"]) for p in planes)
    compute = common.compute_dtype(choice)
    # A gap's rounding reaches the slope of its smoothed magnitude divided by the width of the smoothing.
    gain = 1 / (SMOOTH_BELOW * prod(scene.size))
    accuracy = Accuracy(compute, prod(scene.size), 0.0, 1.0, {"image": gain, "target": gain})
    args = {"image": image, "target": target}
    return Call(args, {}, tuple(args), accuracy, (compute,), strides=choice["strides"])


def _kind(name: str, shaper: Shaper, *options: Option, **glance: str) -> Operation:
    build = partial(_build, shaper)
    return Operation(
        f"draw.{name}",
        (*_SHARED, *options),
        _stage,
        build,
        _allows,
        has_kernels=False,
        glance=glance,
    )


OPERATIONS = (
    _kind("rectangles", _rectangles, paint="layers"),
    _kind("polygons", _polygons),
    _kind("ellipses", _ellipses),
    _kind("lines", partial(_strokes, "points"), ANTIALIAS),
    _kind("beziers", partial(_strokes, "controls"), CUBIC, ANTIALIAS, antialias="area"),
    Operation(
        "draw.match_loss",
        (FLOAT_DTYPE, BATCHED, Option("sparse", (False, True), free=True), STRIDES),
        _stage,
        _build_loss,
        has_kernels=False,
        glance={},
    ),
)
