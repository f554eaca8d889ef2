"""The functions that stand in for PyTorch's and SciPy's."""

from dataclasses import replace
from math import prod

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import largest
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates, sizes
from crosscheck._operations.common import (
    ALIGN_CORNERS,
    BATCH_SHAPE,
    CALLS,
    CHANNELS_LAST,
    DTYPE,
    GRID_NDIM,
    PIXELS,
    POINTS,
    PREFILTER,
    STRIDES,
)
from crosscheck._operations.estimates import Interpolant
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import Scene
from gridtruth import shapes
from gridtruth.options import (
    GRID_SAMPLE_KERNELS,
    GRID_SAMPLE_MODES,
    GRID_SAMPLE_PADDINGS,
    MAP_COORDINATES_KERNELS,
    MAP_COORDINATES_MODES,
    grid_sample_padding,
)
from gridtruth.shapes import Layout

# SciPy's `constant` and `wrap` are no padding of ours: they cut and overlap the image.
SCIPY_PADDINGS = {
    "grid-constant": "zeros",
    "nearest": "border",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "grid-wrap": "wrap",
}
_LONG_FOR_SCIPY = 21


def _grid_size(choice: Choice) -> tuple[int, ...]:
    if choice["shape"] != "regular":
        return common.SIZES["regular" if choice["shape"] == "inexact" else choice["shape"]][choice["ndim"]]
    # An extent that is a power of two converts exactly, so that ties and kinks are judged strictly.
    extents = (4, 8) if choice["ndim"] == 2 else (4, 2, 8)
    return tuple(extent + choice["align_corners"] for extent in extents)


def _allows_grid(choice: Choice) -> bool:
    # Only exact conversions say for certain which weights are 0.
    if choice.get("inputs") == "nan_pixels" and choice.get("shape", "regular") != "regular":
        return False
    mode = GRID_SAMPLE_KERNELS.get(choice.get("mode", ""))
    return common.allows_inputs(choice, mode) and common.allows_stress(choice, mode)


def _grid_sample_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    pixels, points = common.arrange(scene, choice["layout"], choice["channels_last"])
    positions = Positions("grid", scene.size, align_corners=choice["align_corners"], reverse=True)
    return {
        "input": common.as_pixels(pixels, choice["dtype"]),
        "grid": common.encode(positions, points, common.compute_dtype(choice)),
        **{name: choice[name] for name in ("mode", "padding_mode", "align_corners")},
        **common.keywords(choice, CHANNELS_LAST),
    }


def _describe_sampler(call: Call, layout: Layout, positions: Positions, interpolant: Interpolant) -> Call:
    (image, coords), fill = call.args.values(), call.kwargs.get("cval", 0)
    values, compute = {"input": image, "cval": fill}, estimates.compute_type(image, coords)
    accuracy = estimates.sampling_accuracy(positions, coords, interpolant, values, compute)
    return replace(
        call,
        wrt=tuple(call.args),
        accuracy=estimates.with_gradient_sums(accuracy, layout, *call.args),
        result_dtypes=(estimates.result_type(image, coords, copies=interpolant.mode == "nearest"),),
        positions=replace(positions, owners=estimates.point_owners(layout, len(coords))),
        dense=estimates.affords_dense(layout, prod(layout.result_shape), interpolant),
        unspecified=estimates.unspecified_beside(image),
    )


def _describe_grid_sample(call: Call) -> Call:
    (image, grid), mode = call.args.values(), GRID_SAMPLE_KERNELS[call.kwargs["mode"]]
    layout = shapes.grid_sample_layout(image.shape, grid.shape, call.kwargs.get("channels_last", False))
    corners = bool(call.kwargs["align_corners"])
    positions = Positions("grid", layout.size, align_corners=corners, reverse=True, jumps=mode == "nearest")
    return _describe_sampler(call, layout, positions, Interpolant(mode))


def _grid_convention(choice: Choice) -> dict:
    return {
        "mode": GRID_SAMPLE_KERNELS[choice["mode"]],
        "padding": grid_sample_padding(choice["padding_mode"], choice["align_corners"]),
        "indexing": "xy",
        "units": "normalized",
        "align_corners": choice["align_corners"],
    }


GRID_SAMPLE = Operation(
    name="grid_sample",
    positional=("input", "grid"),
    options=(
        Option("mode", GRID_SAMPLE_MODES, primary=True),
        Option("padding_mode", GRID_SAMPLE_PADDINGS, primary=True),
        *(ALIGN_CORNERS, GRID_NDIM, DTYPE),
        replace(BATCH_SHAPE, values=(*BATCH_SHAPE.values, "inexact"), core=len(BATCH_SHAPE.values)),
        Option("layout", ("batch", "shared_grid", "shared_image"), core=1),
        *common.BATCH_SAMPLER_OPTIONS,
    ),
    allows=_allows_grid,
    promised=lambda choice: not (choice.get("mode") == "bicubic" and choice.get("ndim") == 3),
    scene=common.sampling_scenes(
        size_of=_grid_size,
        mode_of=lambda choice: GRID_SAMPLE_KERNELS[choice["mode"]],
        saturates=lambda choice: choice["padding_mode"] != "reflection",
    ),
    arguments=_grid_sample_arguments,
    describe=_describe_grid_sample,
    convention=_grid_convention,
    omissible={"mode": "bilinear", "padding_mode": "zeros", "align_corners": False},
    run=RunPolicy(
        stressed=True,
        takes_complex=True,
        on_pictures=(
            {"mode": "bilinear", "padding_mode": "reflection", "dtype": "float32"},
            {"mode": "bicubic", "padding_mode": "border", "align_corners": True, "dtype": "float32"},
            {"mode": "nearest", "padding_mode": "zeros", "dtype": "float32"},
        ),
        in_tensorflow={},
    ),
)


_ROUNDED_LENGTHS = (6, 14, 41)  # along these, other formulas for the grid round to other bits


def _theta(choice: Choice, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    if choice["theta"] == "powers_of_two":
        # Every product is exact, so the grid shows the bits of its base.
        theta = np.eye(shape[1], shape[2]) * 2.0 ** rng.integers(-2, 3, shape)
        theta[0] = np.eye(shape[1], shape[2])
        return common.as_pixels(theta, choice["dtype"])
    if choice["pixels"] == "special":
        # The identity, a shift, and entries that are 0: what shortcuts look for.
        theta = np.eye(shape[1], shape[2]) + rng.integers(-2, 3, shape) / 4
        theta[0], theta[-1, :, :-1] = np.eye(shape[1], shape[2]), np.eye(shape[1])
        return common.as_pixels(theta, choice["dtype"])
    if choice["pixels"] != "unit":
        return common.noise(choice, shape, rng)
    return common.as_pixels(rng.uniform(-1.5, 1.5, shape), choice["dtype"])


def _affine_grid_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    ndim, (batch, channels) = len(scene.size), scene.pixels.shape[:2]
    size = _ROUNDED_LENGTHS[-ndim:] if choice["theta"] == "powers_of_two" else scene.size
    return {
        "theta": _theta(choice, (batch, ndim, ndim + 1), rng),
        "size": (batch, *size, channels) if choice["channels_last"] else (batch, channels, *size),
        "align_corners": choice["align_corners"],
        **common.keywords(choice, CHANNELS_LAST),
    }


def _describe_affine_grid(call: Call) -> Call:
    theta, size = call.args.values()
    spatial = shapes.affine_grid_size(theta.shape, size, call.kwargs.get("channels_last", False))
    ndim = len(spatial)
    return replace(
        call,
        wrt=("theta",),
        accuracy=Accuracy(
            compute=estimates.compute_type(theta),
            terms=ndim + 1 + prod(spatial),  # The gradient sums over the grid.
            magnitude=ndim * max(largest(theta), 1),
        ),
        result_dtypes=(theta.dtype.name,),
        dense=len(theta) * prod(spatial) * ndim <= estimates.MOST_DENSE_ROWS,
    )


def _allows_affine(choice: Choice) -> bool:
    plain = choice.get("dtype") not in ("float16", "bfloat16") and choice.get("pixels", "unit") == "unit"
    return common.allows_stress(choice) and (choice.get("theta") != "powers_of_two" or plain)


AFFINE_GRID = Operation(
    name="affine_grid",
    positional=("theta", "size"),
    options=(
        *(ALIGN_CORNERS, GRID_NDIM, common.FLOAT_DTYPE),
        common.shapes("channels6", "batch1027", without=[*sizes.POINT_COUNTS, "same_size"]),
        *(CHANNELS_LAST, STRIDES, replace(PIXELS, stress=("special", "negative", "large")), CALLS),
        Option("theta", ("any",), free=True, stress=("powers_of_two",)),
    ),
    allows=_allows_affine,
    promised=lambda choice: choice.get("theta") != "powers_of_two",  # PyTorch promises no last bit
    exact=lambda choice: choice["theta"] == "powers_of_two",
    omissible={"align_corners": False},
    scene=common.sampling_scenes(),
    arguments=_affine_grid_arguments,
    describe=_describe_affine_grid,
    run=RunPolicy(has_kernels=False, stressed=True, in_tensorflow={}),
)


def _inexact_in_scipy(choice: Choice) -> bool:
    """Whether SciPy's own prefilter is off on short axes."""
    reflects = choice.get("mode") in ("reflect", "grid-mirror")
    return reflects and choice.get("order", 0) > 1 and choice.get("prefilter", True)


def _map_size(choice: Choice) -> tuple[int, ...]:
    if _inexact_in_scipy(choice) and choice["shape"] == "regular" and choice["ndim"] < 3:
        return (_LONG_FOR_SCIPY, _LONG_FOR_SCIPY + 2)[-choice["ndim"] :]
    return common.SIZES[choice["shape"]][choice["ndim"]]


def _map_sizes(choice: Choice, chosen: sizes.Sizes) -> sizes.Sizes:
    """One plane, whose axes are long enough for SciPy's prefilter."""
    growth = max(_LONG_FOR_SCIPY - min(chosen.image), 0) * (
        _inexact_in_scipy(choice) and len(chosen.image) < 3
    )
    return chosen._replace(batch=1, channels=1, image=tuple(n + growth for n in chosen.image))


def _allows_map(choice: Choice) -> bool:
    order, mode = choice.get("order"), choice.get("mode")
    if choice.get("prefilter") is False and order in (0, 1):
        return False
    if choice.get("cval", "zero") != "zero" and mode not in (None, "constant", "grid-constant"):
        return False
    kernel = None if order is None else MAP_COORDINATES_KERNELS[order]
    return common.allows_inputs(choice, kernel) and common.allows_stress(choice, kernel)


def _map_coordinates_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    # The one plane mixes them all, since a single window of a picture can be too flat to tell much.
    plane = scene.pixels.sum(axis=(0, 1)) / np.sqrt(np.prod(scene.pixels.shape[:2]))
    plane = plane.clip(-1, 1) if choice["pixels"] == "unit" else scene.pixels[-1, 0]
    positions = Positions("coordinates", scene.size, components_first=True)
    points = common.arrange(scene, "plain").points
    arguments = {
        "input": common.as_pixels(plane, choice["dtype"]),
        "coordinates": common.encode(positions, points, common.compute_dtype(choice)),
        "order": choice["order"],
        "mode": choice["mode"],
        **common.keywords(choice, PREFILTER),
    }
    if choice["cval"] == "scalar":
        arguments["cval"] = 1.0 if choice["dtype"] == "bool" else 3.0
    return arguments


def _describe_map_coordinates(call: Call) -> Call:
    (image, coordinates), order, mode = call.args.values(), call.kwargs["order"], call.kwargs["mode"]
    layout = shapes.map_coordinates_layout(image.shape, coordinates.shape)
    jumps = order == 0 or mode not in SCIPY_PADDINGS
    positions = Positions("coordinates", layout.size, components_first=True, jumps=jumps)
    padding, prefilter = SCIPY_PADDINGS.get(mode, "mirror"), call.kwargs.get("prefilter", True)
    return _describe_sampler(
        call, layout, positions, Interpolant(MAP_COORDINATES_KERNELS[order], prefilter, padding)
    )


def _map_convention(choice: Choice) -> dict:
    padding = SCIPY_PADDINGS.get(choice["mode"])
    return {
        "mode": MAP_COORDINATES_KERNELS[choice["order"]],
        "padding": padding,
        "scipy_mode": None if padding else choice["mode"],
        "indexing": "ij",
        "units": "pixel",
    }


MAP_COORDINATES = Operation(
    name="map_coordinates",
    positional=("input", "coordinates"),
    options=(
        Option("order", (1, 0, 2, 3, 4, 5), label="order{}", primary=True),
        Option("mode", MAP_COORDINATES_MODES, primary=True),
        *(common.NDIM_TO_3, DTYPE, PREFILTER),
        common.shapes(
            *sizes.LISTS, *sizes.FILTERED, *sizes.LONG_POINTS, *sizes.SPARSE, without=["huge_batch"]
        ),
        Option("cval", ("zero", "scalar"), label="cval_{}"),
        *(STRIDES, common.INPUTS, PIXELS, POINTS, CALLS),
    ),
    allows=_allows_map,
    promised=lambda c: not (_inexact_in_scipy(c) and (c.get("shape") == "thin" or c.get("ndim", 1) > 2)),
    scene=common.sampling_scenes(
        size_of=_map_size,
        mode_of=lambda choice: MAP_COORDINATES_KERNELS[choice["order"]],
        saturates=lambda choice: choice["mode"] in ("constant", "grid-constant", "nearest"),
        adjust=_map_sizes,
    ),
    arguments=_map_coordinates_arguments,
    describe=_describe_map_coordinates,
    convention=_map_convention,
    omissible={"order": 3, "mode": "constant"},
    run=RunPolicy(
        stressed=True,
        takes_complex=True,
        on_pictures=({"order": 3, "mode": "mirror", "dtype": "float32"}, {"order": 1, "mode": "constant"}),
        in_tensorflow={"order": (0, 1)},
    ),
)
