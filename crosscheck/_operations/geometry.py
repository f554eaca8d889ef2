"""Making coordinates, testing them and converting their units."""

from dataclasses import replace

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import largest
from crosscheck._core.positions import Positions
from crosscheck._operations import common, estimates, sizes
from crosscheck._operations.common import (
    ALIGN_CORNERS,
    CALLS,
    INDEXING,
    NDIM,
    POINTS,
    SHAPE,
    STRIDES,
    WIDE_DTYPE,
)
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice
from crosscheck._operations.scene import Scene


def _coords_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    positions = Positions("coords", scene.size, reverse=choice["indexing"] == "xy")
    return {"coords": common.encode(positions, scene.points, choice["dtype"]), **_others(choice, scene)}


def _grid_arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    positions = Positions("grid", scene.size, align_corners=choice["align_corners"], reverse=True)
    return {"grid": common.encode(positions, scene.points, choice["dtype"]), **_others(choice, scene)}


def _others(choice: Choice, scene: Scene) -> Arguments:
    corners = {"align_corners": choice["align_corners"]} if "align_corners" in choice else {}
    return {"size": scene.size, **corners, **common.keywords(choice, INDEXING)}


def _positions(call: Call, *, per_component: bool) -> Positions:
    """Nothing here chooses a branch by rounding, so every point is judged strictly."""
    ((name, array),) = call.arrays.items()
    owners = np.arange(array[..., 0].size).reshape(array.shape[:-1])
    return Positions(
        name,
        call.args["size"],
        align_corners=bool(call.args["align_corners"]) if name == "grid" else None,
        reverse=name == "grid" or call.kwargs.get("indexing") == "xy",
        owners=owners[..., None] if per_component else owners,
        exact=True,
    )


def _describe_inside(call: Call) -> Call:
    accuracy = Accuracy(compute=call.args["coords"].dtype.name)
    return replace(
        call, accuracy=accuracy, result_dtypes=("bool",), positions=_positions(call, per_component=False)
    )


def _describe_conversion(call: Call) -> Call:
    positions = _positions(call, per_component=True)
    array = call.args[positions.argument]
    farthest = largest(positions.pixels(array))
    magnitude = farthest + max(positions.size) if positions.argument == "grid" else 2 * farthest + 1
    return replace(
        call,
        wrt=(positions.argument,),
        accuracy=Accuracy(compute=array.dtype.name, magnitude=magnitude),
        result_dtypes=(array.dtype.name,),
        positions=positions,
        dense=array.size <= estimates.MOST_DENSE_ROWS,
    )


_PLAIN = RunPolicy(has_kernels=False, in_tensorflow={})
INSIDE = Operation(
    name="inside",
    positional=("coords", "size"),
    options=(NDIM, WIDE_DTYPE, SHAPE, INDEXING, STRIDES, common.POINT_INPUTS, POINTS, CALLS),
    allows=common.allows_stress,
    scene=common.sampling_scenes(saturates=lambda choice: True),
    arguments=_coords_arguments,
    describe=_describe_inside,
    run=_PLAIN,
)
PIXEL_GRID = Operation(
    name="pixel_grid",
    positional=("size",),
    options=(NDIM, common.shapes(without=sizes.POINT_COUNTS), INDEXING, CALLS),
    allows=common.allows_stress,
    scene=common.sampling_scenes(),
    arguments=lambda choice, scene, rng: _others(choice, scene),
    describe=lambda call: replace(call, accuracy=Accuracy(compute="float32", terms=0, magnitude=0.0)),
    run=_PLAIN,
)
TO_PIXELS = Operation(
    name="to_pixels",
    positional=("grid", "size", "align_corners"),
    options=(ALIGN_CORNERS, NDIM, WIDE_DTYPE, SHAPE, INDEXING, STRIDES, POINTS, CALLS),
    allows=common.allows_stress,
    scene=common.sampling_scenes(),
    arguments=_grid_arguments,
    describe=_describe_conversion,
    run=_PLAIN,
)
TO_NORMALIZED = replace(
    TO_PIXELS,
    name="to_normalized",
    positional=("coords", "size", "align_corners"),
    arguments=_coords_arguments,
)
