"""`sample`, its two Jacobians, its adjoint and its prefilter."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates, identities, sizes
from crosscheck._operations.common import (
    CALLS,
    CHANNELS_LAST,
    DTYPE,
    INDEXING,
    NDIM,
    PIXELS,
    POINTS,
    PREFILTER,
    SHAPE,
    STRIDES,
)
from crosscheck._operations.estimates import Interpolant
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import Scene, in_eighths
from gridtruth import shapes
from gridtruth.dtypes import FLOATS
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import MODES, PADDINGS, PERIODIC, SPLINES

MODE = Option("mode", ("linear", *[mode for mode in MODES if mode != "linear"]), primary=True)
PADDING = Option("padding", (*PADDINGS, "per_axis"), core=len(PADDINGS), primary=True)
LAYOUT = Option(
    "layout", ("batch", "plain", "channels", "shared_points", "shared_grid"), core=1, cheapest="plain"
)
FILL = Option("fill", ("zero", "scalar", "channels"), core=1, label="fill_{}")
MASK = Option("mask", (False, True), core=1, exclusive=(True,))

_NO_SPLINES = {"mode": tuple(mode for mode in MODES if mode not in SPLINES)}
_OMISSIBLE = {"mode": "linear", "padding": "zeros"}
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
    # Far out, an extrapolated value is past what float16 holds.
    if padding == "extrapolate" and choice.get("dtype") == "float16" and _is_stressed(choice):
        return False
    return common.allows_inputs(choice, mode) and common.allows_stress(choice, mode)


def _is_stressed(choice: Choice) -> bool:
    is_sized = choice.get("shape") in (*sizes.STRESS_SIZES, "random")
    return is_sized or any(choice.get(option.name) in option.stress for option in (PIXELS, POINTS))


def _keywords(choice: Choice, per_axis: tuple[str, ...] = _PER_AXIS) -> dict[str, Any]:
    padding = per_axis[: choice["ndim"]] if choice["padding"] == "per_axis" else choice["padding"]
    return {
        "mode": choice["mode"],
        "padding": padding,
        **common.keywords(choice, PREFILTER, INDEXING, CHANNELS_LAST),
    }


def _encoded(choice: Choice, scene: Scene, points: np.ndarray, *, off_kinks: bool = False) -> np.ndarray:
    positions = Positions("coords", scene.size, reverse=choice["indexing"] == "xy")
    coords = common.encode(positions, points, common.compute_dtype(choice))
    return common.off_kinks(positions, coords) if off_kinks else coords


def _between_kinks(arguments: Arguments) -> Arguments:
    """Those that were near a kink are on it, by `off_kinks`."""
    coords = arguments["coords"]
    with np.errstate(invalid="ignore"):
        return {
            **arguments,
            "coords": np.where(coords % 0.5 == 0, coords + coords.dtype.type(1 / 16), coords),
        }


def _positions(call: Call, size: tuple[int, ...], owners: np.ndarray | None = None) -> Positions:
    return Positions("coords", size, reverse=call.kwargs.get("indexing") == "xy", owners=owners)


def _interpolant(call: Call) -> Interpolant:
    return Interpolant(call.kwargs["mode"], call.kwargs.get("prefilter", True), call.kwargs["padding"])


def _sample_arguments(
    choice: Choice, scene: Scene, rng: np.random.Generator, gradient: bool = False
) -> Arguments:
    keywords = _keywords(choice)
    if choice["mask"]:
        # A divisor within rounding of 0 would have no bounded error.
        scene, keywords["mask"] = _masked(choice, in_eighths(scene), rng)
    pixels, points = common.arrange(scene, choice["layout"], choice["channels_last"])
    if choice["fill"] == "scalar":
        keywords["fill"] = 1.0 if choice["dtype"] == "bool" else 3.0
    elif choice["fill"] == "channels":
        copied = choice["mode"] == "nearest" and not gradient and choice["dtype"] not in FLOATS
        dtype = choice["dtype"] if copied else common.compute_dtype(choice)
        keywords["fill"] = common.as_pixels(rng.uniform(-1, 1, scene.pixels.shape[1:2]), dtype)
    return {
        "image": common.as_pixels(pixels, choice["dtype"]),
        "coords": _encoded(choice, scene, points),
        **keywords,
    }


def _describe_sample(call: Call, gradient: bool = False) -> Call:
    image, coords, interpolant = call.args["image"], call.args["coords"], _interpolant(call)
    layout = shapes.sample_layout(image.shape, coords.shape, call.kwargs.get("channels_last", False))
    owners, nearest = estimates.point_owners(layout, len(coords)), interpolant.mode == "nearest"
    positions = _positions(call, layout.size, owners[..., None] if gradient else owners)
    values = {"image": image, "fill": call.kwargs.get("fill", 0.0)}
    accuracy = estimates.sampling_accuracy(
        positions, coords, interpolant, values, estimates.compute_type(image, coords)
    )
    unspecified = frozenset() if "mask" in call.kwargs else estimates.unspecified_beside(image)
    elements = prod(layout.result_shape)
    if gradient:
        # A kernel's curvature is up to twice its slope again.
        gains = {**accuracy.gains, "coords": 2 * accuracy.gains["coords"]}
        accuracy = replace(accuracy, magnitude=accuracy.term_size(image, ("coords",)), gains=gains)
        # Beside a NaN pixel the slope is not finite, so it has no gradient of its own to be right about.
        unspecified, elements = unspecified and unspecified | {"gradient"}, elements * len(layout.size)
    return replace(
        call,
        wrt=tuple(name for name in ("image", "coords", "fill") if name in call.arrays),
        accuracy=estimates.with_gradient_sums(accuracy, layout, "image", "coords"),
        result_dtypes=(estimates.result_type(image, coords, copies=nearest and not gradient),),
        positions=replace(positions, jumps=gradient or nearest),
        dense=estimates.affords_dense(layout, elements, interpolant),
        is_derivative=gradient,
        unspecified=unspecified,
    )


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


def _taps_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    points = scene.points[0] if scene.whole else scene.points
    return {
        "size": scene.size,
        "coords": _encoded(choice, scene, points, off_kinks=True),
        **_keywords(choice),
    }


def _describe_taps(call: Call) -> Call:
    size, coords = call.args["size"], call.args["coords"]
    layout, compute = shapes.sample_layout(size, coords.shape, False), estimates.compute_type(coords)
    positions = _positions(call, size, estimates.point_owners(layout, len(coords))[..., None])
    interpolant = _interpolant(call)._replace(prefilter=False)
    weights = prod(layout.points) * WIDTHS[interpolant.mode] ** len(size)
    return replace(
        call,
        # Under `extrapolate` the order of the taps is not specified, so their derivatives cannot be paired.
        wrt=() if interpolant.padding == "extrapolate" else ("coords",),
        accuracy=estimates.sampling_accuracy(positions, coords, interpolant, {"weights": 1.0}, compute),
        result_dtypes=(None, compute),
        positions=positions,
        dense=estimates.affords_dense(layout, weights, interpolant),
    )


def _splat_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    pixels, points = common.arrange(scene, choice["layout"], choice["channels_last"])
    shape = shapes.sample_layout(pixels.shape, points.shape, choice["channels_last"]).result_shape
    return {
        "values": common.as_pixels(pixels, choice["dtype"])
        if pixels.shape == shape
        else common.noise(choice, shape, rng),
        "coords": _encoded(choice, scene, points, off_kinks=True),
        "shape": pixels.shape,
        **_keywords(choice),
    }


def _describe_splat(call: Call) -> Call:
    values, coords, shape = call.args.values()
    layout = shapes.sample_layout(shape, coords.shape, call.kwargs.get("channels_last", False))
    positions, interpolant = _positions(call, layout.size), _interpolant(call)
    compute = estimates.compute_type(values, coords)
    accuracy = estimates.sampling_accuracy(positions, coords, interpolant, {"values": values}, compute)
    return replace(
        call,
        wrt=("values", "coords"),
        accuracy=replace(
            accuracy,
            terms=accuracy.terms + prod(layout.points),
            gathered={"coords": layout.channels},
            spread=estimates.prefilter_spread(layout, interpolant),
        ),
        result_dtypes=(estimates.result_type(values, coords),),
        positions=positions,
        dense=estimates.affords_dense(layout, prod(shape), interpolant),
    )


def _filter_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    pixels = common.arrange(scene, choice["layout"], choice["channels_last"]).pixels
    keywords = _keywords(choice, per_axis=("wrap", "reflect", "mirror", "reflect"))
    return {"image": common.as_pixels(pixels, choice["dtype"]), "ndim": len(scene.size), **keywords}


def _describe_filter(call: Call) -> Call:
    image, ndim = call.args.values()
    layout = shapes.filter_layout(image.shape, ndim, call.kwargs.get("channels_last", False))
    positions, compute = Positions("", layout.size), estimates.compute_type(image)
    return replace(
        call,
        wrt=("image",),
        accuracy=estimates.sampling_accuracy(positions, None, _interpolant(call), {"image": image}, compute),
        result_dtypes=(estimates.result_type(image, image),),
        dense=estimates.affords_dense(layout, image.size, Interpolant("nearest")),
    )


def _convention(choice: Choice) -> dict:
    return {
        "mode": choice["mode"],
        "padding": _keywords(choice)["padding"],
        "indexing": choice["indexing"],
        "units": "pixel",
    }


SAMPLE = Operation(
    name="sample",
    positional=("image", "coords"),
    options=(
        *(
            MODE,
            PADDING,
            NDIM,
            DTYPE,
            PREFILTER,
            FILL,
            LAYOUT,
            common.shapes(*sizes.LISTS, *sizes.FILTERED, base=common.BATCH_SHAPE),
            MASK,
        ),
        INDEXING,
        *common.BATCH_SAMPLER_OPTIONS,
    ),
    allows=_allows,
    scene=common.sampling_scenes(),
    arguments=_sample_arguments,
    describe=_describe_sample,
    convention=_convention,
    omissible=_OMISSIBLE,
    run=RunPolicy(
        stressed=True,
        takes_complex=True,
        identities=identities.IDENTITIES,
        on_pictures=_ON_PICTURES,
        every_picture=True,
        in_tensorflow=_NO_SPLINES,
    ),
)
_JACOBIAN = replace(SAMPLE.run, identities=(), covered_by_identities=True, stressed=False)
SPATIAL_GRADIENT = replace(
    SAMPLE,
    name="spatial_gradient",
    arguments=partial(_sample_arguments, gradient=True),
    describe=partial(_describe_sample, gradient=True),
    convention=None,
    run=replace(_JACOBIAN, jacobian_wrt="coords"),
)
TAPS = Operation(
    name="taps",
    positional=("size", "coords"),
    options=(
        MODE,
        PADDING,
        NDIM,
        common.WIDE_DTYPE,
        SHAPE,
        INDEXING,
        STRIDES,
        common.POINT_INPUTS,
        POINTS,
        CALLS,
    ),
    omissible=_OMISSIBLE,
    allows=_allows,
    scene=common.sampling_scenes(),
    arguments=_taps_arguments,
    describe=_describe_taps,
    align=identities.align_taps,
    avoid_kinks=_between_kinks,
    run=replace(_JACOBIAN, jacobian_wrt="image", has_kernels=False, takes_complex=False),
)
SPLAT = Operation(
    name="splat",
    positional=("values", "coords", "shape"),
    options=(
        *(
            MODE,
            PADDING,
            NDIM,
            DTYPE,
            LAYOUT,
            common.shapes(*sizes.PLANES, *sizes.LISTS, *sizes.LONG_POINTS, without=["many_points"]),
        ),
        *(
            INDEXING,
            CHANNELS_LAST,
            STRIDES,
            common.POINT_INPUTS,
            PIXELS,
            POINTS,
            CALLS,
            common.BATCH,
            common.CHANNELS,
        ),
    ),
    omissible=_OMISSIBLE,
    allows=_allows,
    scene=common.sampling_scenes(),
    arguments=_splat_arguments,
    describe=_describe_splat,
    avoid_kinks=_between_kinks,
    run=RunPolicy(
        takes_complex=True,
        covered_by_identities=True,
        on_pictures=_ON_PICTURES[2:],
        in_tensorflow=_NO_SPLINES,
    ),
)
SPLINE_FILTER = Operation(
    name="spline_filter",
    positional=("image", "ndim"),
    options=(
        MODE.restricted(SPLINES),
        Option("padding", (*PERIODIC, "per_axis"), core=len(PERIODIC), primary=True),
        *(common.NDIM_TO_3, DTYPE, LAYOUT.restricted(LAYOUT.values[:3])),
        common.shapes(*sizes.PLANES, without=[*sizes.POINT_COUNTS, "same_size"]),
        *(CHANNELS_LAST, STRIDES, PIXELS, CALLS),
    ),
    allows=_allows,
    scene=common.sampling_scenes(),
    arguments=_filter_arguments,
    describe=_describe_filter,
    run=RunPolicy(takes_complex=True),
)
