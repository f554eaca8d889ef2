"""The functions that stand in for PyTorch's and SciPy's."""

from dataclasses import replace
from math import prod

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import largest
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates
from crosscheck._operations.common import (
    ALIGN_CORNERS,
    BATCH_SHAPE,
    CHANNELS_LAST,
    DTYPE,
    GRID_NDIM,
    PREFILTER,
    SHAPE,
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
_SCIPY_PADDINGS = {
    "grid-constant": "zeros",
    "nearest": "border",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "grid-wrap": "wrap",
}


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
    return common.allows_inputs(choice, GRID_SAMPLE_KERNELS.get(choice.get("mode", "")))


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
    return replace(
        call,
        wrt=tuple(call.args),
        accuracy=estimates.sampling_accuracy(positions, coords, interpolant, values, compute),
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
        *(CHANNELS_LAST, STRIDES, common.INPUTS),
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
    run=RunPolicy(
        on_pictures=(
            {"mode": "bilinear", "padding_mode": "reflection", "dtype": "float32"},
            {"mode": "bicubic", "padding_mode": "border", "align_corners": True, "dtype": "float32"},
            {"mode": "nearest", "padding_mode": "zeros", "dtype": "float32"},
        ),
        in_tensorflow={},
    ),
)


def _affine_grid_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    ndim, (batch, channels) = len(scene.size), scene.pixels.shape[:2]
    return {
        "theta": common.as_pixels(rng.uniform(-1.5, 1.5, (batch, ndim, ndim + 1)), choice["dtype"]),
        "size": (batch, *scene.size, channels) if choice["channels_last"] else (batch, channels, *scene.size),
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


AFFINE_GRID = Operation(
    name="affine_grid",
    positional=("theta", "size"),
    options=(ALIGN_CORNERS, GRID_NDIM, common.FLOAT_DTYPE, SHAPE, CHANNELS_LAST, STRIDES),
    scene=common.sampling_scenes(),
    arguments=_affine_grid_arguments,
    describe=_describe_affine_grid,
    run=RunPolicy(has_kernels=False, in_tensorflow={}),
)


def _inexact_in_scipy(choice: Choice) -> bool:
    """Whether SciPy's own prefilter is off on short axes."""
    reflects = choice.get("mode") in ("reflect", "grid-mirror")
    return reflects and choice.get("order", 0) > 1 and choice.get("prefilter", True)


def _map_size(choice: Choice) -> tuple[int, ...]:
    if _inexact_in_scipy(choice) and choice["shape"] == "regular" and choice["ndim"] < 3:
        return (21, 23)[-choice["ndim"] :]
    return common.SIZES[choice["shape"]][choice["ndim"]]


def _allows_map(choice: Choice) -> bool:
    order, mode = choice.get("order"), choice.get("mode")
    if choice.get("prefilter") is False and order in (0, 1):
        return False
    if choice.get("cval", "zero") != "zero" and mode not in (None, "constant", "grid-constant"):
        return False
    return common.allows_inputs(choice, None if order is None else MAP_COORDINATES_KERNELS[order])


def _map_coordinates_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    # The one plane mixes them all, since a single window of a picture can be too flat to tell much.
    plane = scene.pixels.sum(axis=(0, 1)) / np.sqrt(np.prod(scene.pixels.shape[:2]))
    positions = Positions("coordinates", scene.size, components_first=True)
    points = common.arrange(scene, "plain").points
    arguments = {
        "input": common.as_pixels(plane.clip(-1, 1), choice["dtype"]),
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
    jumps = order == 0 or mode not in _SCIPY_PADDINGS
    positions = Positions("coordinates", layout.size, components_first=True, jumps=jumps)
    padding, prefilter = _SCIPY_PADDINGS.get(mode, "mirror"), call.kwargs.get("prefilter", True)
    return _describe_sampler(
        call, layout, positions, Interpolant(MAP_COORDINATES_KERNELS[order], prefilter, padding)
    )


def _map_convention(choice: Choice) -> dict:
    padding = _SCIPY_PADDINGS.get(choice["mode"])
    return {
        "mode": MAP_COORDINATES_KERNELS[choice["order"]],
        "padding": padding,
        "indexing": "ij",
        "units": "pixel",
    }


MAP_COORDINATES = Operation(
    name="map_coordinates",
    positional=("input", "coordinates"),
    options=(
        Option("order", (1, 0, 2, 3, 4, 5), label="order{}", primary=True),
        Option("mode", MAP_COORDINATES_MODES, primary=True),
        *(common.NDIM_TO_3, DTYPE, PREFILTER, SHAPE),
        Option("cval", ("zero", "scalar"), label="cval_{}"),
        *(STRIDES, common.INPUTS),
    ),
    allows=_allows_map,
    promised=lambda c: not (_inexact_in_scipy(c) and (c.get("shape") == "thin" or c.get("ndim", 1) > 2)),
    scene=common.sampling_scenes(
        size_of=_map_size,
        mode_of=lambda choice: MAP_COORDINATES_KERNELS[choice["order"]],
        saturates=lambda choice: choice["mode"] in ("constant", "grid-constant", "nearest"),
    ),
    arguments=_map_coordinates_arguments,
    describe=_describe_map_coordinates,
    convention=_map_convention,
    run=RunPolicy(
        on_pictures=({"order": 3, "mode": "mirror", "dtype": "float32"}, {"order": 1, "mode": "constant"}),
        in_tensorflow={"order": (0, 1)},
    ),
)
