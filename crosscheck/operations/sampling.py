"""`sample`, its two Jacobians, its adjoint and its prefilter."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import Scene, in_eighths
from crosscheck.operations import common, jacobians
from crosscheck.operations.common import CHANNELS_LAST, DTYPE, INDEXING, NDIM, PREFILTER, SHAPE, STRIDES
from crosscheck.operations.operation import Operation
from crosscheck.positions import Positions
from gridtruth.dtypes import FLOATS
from gridtruth.options import MODES, PADDINGS, PERIODIC, SPLINES

MODE = Option("mode", ("linear", *[mode for mode in MODES if mode != "linear"]), primary=True)
PADDING = Option("padding", (*PADDINGS, "per_axis"), core=len(PADDINGS), primary=True)
LAYOUT = Option(
    "layout", ("batch", "plain", "channels", "shared_points", "shared_grid"), core=1, cheapest="plain"
)
FILL = Option("fill", ("zero", "scalar", "channels"), core=1, label="fill_{}")
MASK = Option("mask", (False, True), core=1, diverts=(True,))

_NO_SPLINES = {"mode": tuple(mode for mode in MODES if mode not in SPLINES)}
_PER_AXIS = ("wrap", "zeros", "mirror", "border")
_ON_PICTURES: tuple[Choice, ...] = (
    {"mode": "linear", "padding": "zeros", "dtype": "float32"},
    {"mode": "cubic", "padding": "reflect", "dtype": "float32"},
    {"mode": "linear", "padding": "border", "dtype": "float64"},
    {"mode": "linear", "padding": "wrap", "dtype": "float32"},
)


def _allows(choice: Choice) -> bool:
    mode, padding, masked = choice.get("mode"), choice.get("padding"), choice.get("mask")
    if padding == "extrapolate" and (mode not in (None, "linear") or masked):
        return False
    if masked and mode not in (None, "nearest", "linear"):
        return False
    # Options that would have no effect are left out, so that a covered pair means something.
    if choice.get("prefilter") is False and mode not in (None, *SPLINES):
        return False
    if choice.get("fill", "zero") != "zero" and padding not in (None, "zeros", "per_axis"):
        return False
    if choice.get("layout") == "plain" and (choice.get("channels_last") or choice.get("fill") == "channels"):
        return False
    if choice.get("ndim") == 1 and (padding == "per_axis" or choice.get("indexing") == "xy"):
        return False
    # Four axes are there for the general traversal, which narrow kernels test as well as wide ones.
    if choice.get("ndim") == 4 and mode not in (None, "nearest", "linear"):
        return False
    return common.allows_inputs(choice, mode)


def _rule(choice: Choice, per_axis: tuple[str, ...] = _PER_AXIS) -> dict[str, Any]:
    padding = per_axis[: choice["ndim"]] if choice["padding"] == "per_axis" else choice["padding"]
    return {
        "mode": choice["mode"],
        "padding": padding,
        **common.keywords(choice, PREFILTER, INDEXING, CHANNELS_LAST),
    }


def _positions(choice: Choice, scene: Scene, owners: np.ndarray | None, jumps: bool = False) -> Positions:
    return Positions("coords", scene.size, reverse=choice["indexing"] == "xy", owners=owners, jumps=jumps)


def _build_sample(choice: Choice, scene: Scene, rng: np.random.Generator, gradient: bool = False) -> Call:
    compute, kernel = common.compute_dtype(choice), (choice["mode"], choice["prefilter"])
    result = common.result_dtype(choice, exact=choice["mode"] == "nearest" and not gradient)
    kwargs = _rule(choice)
    if choice["mask"]:
        # A divisor within rounding of 0 would have no bounded error.
        scene = in_eighths(scene)
        scene, kwargs["mask"] = _masked(choice, scene, rng)
    pixels, points, owners = common.arrange(scene, choice["layout"], choice["channels_last"])
    if choice["fill"] == "scalar":
        kwargs["fill"] = 1.0 if choice["dtype"] == "bool" else 3.0
    elif choice["fill"] == "channels":
        fill_dtype = compute if result in FLOATS else result
        kwargs["fill"] = common.as_pixels(rng.uniform(-1, 1, scene.pixels.shape[1:2]), fill_dtype)

    jumps = gradient or choice["mode"] == "nearest"
    positions = _positions(choice, scene, owners[..., None] if gradient else owners, jumps)
    image = common.as_pixels(pixels, choice["dtype"])
    values = {"image": image, "fill": kwargs.get("fill", 0.0)}
    accuracy = common.sampling_accuracy(
        scene, positions, compute, kernel, values, choice["padding"] == "extrapolate"
    )
    if gradient:
        accuracy = replace(
            accuracy, magnitude=accuracy.floor(image, ("coords",)), gains=_by_slope(accuracy.gains)
        )
    elements = (
        owners.size * pixels.size // prod(scene.size) // (len(points) if choice["layout"] == "batch" else 1)
    )
    # Beside a NaN pixel the slope is not finite, so it has no gradient of its own to be right about.
    among_nans = common.AMONG_NANS | {"gradient"} if gradient else common.AMONG_NANS
    wrt = ("image", "coords", "fill") if choice["fill"] == "channels" else ("image", "coords")
    return Call(
        {"image": image, "coords": common.encode(positions, points, compute)},
        kwargs,
        wrt,
        accuracy,
        (result,),
        positions,
        choice["strides"],
        common.affords_dense(
            scene, elements * (len(scene.size) if gradient else 1), kernel, choice["padding"] not in PERIODIC
        ),
        gradient,
        among_nans if choice["inputs"] == "nan_pixels" and not choice["mask"] else frozenset(),
    )


def _by_slope(gains: Any) -> dict[str, float]:
    """A kernel's curvature is up to twice its slope again."""
    return {**gains, "coords": 2 * gains["coords"]}


def _masked(choice: Choice, scene: Scene, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
    """The scene with NaN under a mask, and the mask: weights for some types of image, bools for others."""
    per_item = choice["layout"] in ("batch", "shared_grid")
    shape = (len(scene.pixels), *scene.size) if per_item else scene.size
    mask = rng.random(shape) > 0.3
    hidden = np.broadcast_to(~mask, (len(scene.pixels), *scene.size))[:, None]
    pixels = np.nan_to_num(scene.pixels)
    scene = replace(scene, pixels=np.where(hidden, np.nan, pixels) if choice["dtype"] in FLOATS else pixels)
    if choice["dtype"] in ("float64", "float16", "uint8"):
        return scene, (mask * rng.integers(2, 9, shape) / 4).astype(common.compute_dtype(choice))
    return scene, mask


def _build_taps(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    compute, kernel = common.compute_dtype(choice), (choice["mode"], False)
    points = scene.points[0] if scene.whole else scene.points
    owners = np.arange(prod(points.shape[:-1])).reshape(*points.shape[:-1], 1)
    positions = _positions(choice, scene, owners)
    extrapolates = choice["padding"] == "extrapolate"
    return Call(
        {
            "size": scene.size,
            "coords": common.off_kinks(positions, common.encode(positions, points, compute)),
        },
        _rule(choice),
        # Under `extrapolate` the order of the taps is not specified, so their derivatives cannot be paired.
        () if extrapolates else ("coords",),
        common.sampling_accuracy(scene, positions, compute, kernel, {"weights": 1.0}, extrapolates),
        (None, compute),
        positions,
        choice["strides"],
        common.affords_dense(scene, owners.size * common.WIDTHS[choice["mode"]] ** len(scene.size), kernel),
    )


def _build_splat(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    compute, kernel = common.compute_dtype(choice), (choice["mode"], True)
    pixels, points, _ = common.arrange(scene, choice["layout"], choice["channels_last"])
    batch, channels = scene.pixels.shape[:2]
    lead = {"plain": (), "channels": (channels,)}.get(choice["layout"], (batch, channels))
    each = points.shape[1:-1] if choice["layout"] in ("batch", "shared_grid") else points.shape[:-1]
    shape = (*lead[:-1], *each, *lead[-1:]) if choice["channels_last"] else (*lead, *each)
    values = common.as_pixels(pixels if pixels.shape == shape else rng.uniform(-1, 1, shape), choice["dtype"])
    positions = _positions(choice, scene, None)
    extrapolates = choice["padding"] == "extrapolate"
    accuracy = common.sampling_accuracy(scene, positions, compute, kernel, {"values": values}, extrapolates)
    return Call(
        {
            "values": values,
            "coords": common.off_kinks(positions, common.encode(positions, points, compute)),
            "shape": pixels.shape,
        },
        _rule(choice),
        ("values", "coords"),
        replace(accuracy, terms=accuracy.terms + prod(each)),
        (common.result_dtype(choice),),
        positions,
        choice["strides"],
        common.affords_dense(scene, pixels.size, kernel, choice["padding"] not in PERIODIC),
    )


def _build_filter(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    image = common.as_pixels(
        common.arrange(scene, choice["layout"], choice["channels_last"])[0], choice["dtype"]
    )
    kernel, compute = (choice["mode"], True), "float64" if choice["dtype"] == "float64" else "float32"
    accuracy = common.sampling_accuracy(scene, Positions("", scene.size), compute, kernel, {"image": image})
    return Call(
        {"image": image, "ndim": len(scene.size)},
        _rule(choice, ("wrap", "reflect", "mirror", "reflect")),
        ("image",),
        replace(accuracy, reach=0.0),
        (choice["dtype"] if choice["dtype"] in FLOATS else compute,),
        strides=choice["strides"],
        dense=common.affords_dense(scene, image.size, ("nearest", False)),
    )


def _convention(choice: Choice) -> dict:
    return {
        "mode": choice["mode"],
        "padding": _rule(choice)["padding"],
        "indexing": choice["indexing"],
        "units": "pixel",
    }


SAMPLE = Operation(
    "sample",
    (
        MODE,
        PADDING,
        NDIM,
        DTYPE,
        PREFILTER,
        FILL,
        LAYOUT,
        common.BATCH_SHAPE,
        MASK,
        INDEXING,
        CHANNELS_LAST,
        STRIDES,
        common.INPUTS,
    ),
    common.staging(),
    _build_sample,
    _allows,
    identities=jacobians.IDENTITIES,
    on_pictures=_ON_PICTURES,
    every_picture=True,
    convention=_convention,
    in_tensorflow=_NO_SPLINES,
)
SPATIAL_GRADIENT = Operation(
    "spatial_gradient",
    SAMPLE.options,
    common.staging(),
    lambda choice, scene, rng: _build_sample(choice, scene, rng, gradient=True),
    _allows,
    follows=True,
    on_pictures=_ON_PICTURES,
    every_picture=True,
    jacobian_by="coords",
    in_tensorflow=_NO_SPLINES,
)
TAPS = Operation(
    "taps",
    (MODE, PADDING, NDIM, common.WIDE_DTYPE, SHAPE, INDEXING, STRIDES, common.POINT_INPUTS),
    common.staging(),
    _build_taps,
    _allows,
    has_kernels=False,
    follows=True,
    align=jacobians.align_taps,
    on_pictures=_ON_PICTURES,
    every_picture=True,
    jacobian_by="image",
    in_tensorflow=_NO_SPLINES,
)
SPLAT = Operation(
    "splat",
    (MODE, PADDING, NDIM, DTYPE, LAYOUT, SHAPE, INDEXING, CHANNELS_LAST, STRIDES, common.POINT_INPUTS),
    common.staging(),
    _build_splat,
    _allows,
    follows=True,
    on_pictures=_ON_PICTURES[2:],
    in_tensorflow=_NO_SPLINES,
)
SPLINE_FILTER = Operation(
    "spline_filter",
    (
        MODE.restricted(SPLINES),
        Option("padding", (*PERIODIC, "per_axis"), core=len(PERIODIC), primary=True),
        common.NDIM_TO_3,
        DTYPE,
        LAYOUT.restricted(LAYOUT.values[:3]),
        SHAPE,
        CHANNELS_LAST,
        STRIDES,
    ),
    common.staging(),
    _build_filter,
    _allows,
)
