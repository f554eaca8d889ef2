"""Making coordinates, testing them and converting their units."""

from dataclasses import replace

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice
from crosscheck.cases.scene import Scene
from crosscheck.dtypes import largest
from crosscheck.operations import common
from crosscheck.operations.common import ALIGN_CORNERS, INDEXING, NDIM, SHAPE, STRIDES, WIDE_DTYPE
from crosscheck.operations.operation import Operation
from crosscheck.positions import Positions
from crosscheck.tolerance import Accuracy


def _positions(argument: str, scene: Scene, reverse: bool, align_corners: bool | None = None) -> Positions:
    owners = np.arange(scene.points[..., 0].size).reshape(*scene.points.shape[:-1], 1)
    return Positions(argument, scene.size, align_corners, reverse, owners=owners)


def _build_inside(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    positions = _positions("coords", scene, choice["indexing"] == "xy")
    assert positions.owners is not None
    # Comparisons do not round, so there is no "either side" here.
    positions = replace(positions, owners=positions.owners[..., 0], exact=True)
    return Call(
        {"coords": common.encode(positions, scene.points, choice["dtype"]), "size": scene.size},
        common.keywords(choice, INDEXING),
        accuracy=Accuracy(choice["dtype"]),
        result_dtypes=("bool",),
        positions=positions,
        strides=choice["strides"],
    )


def _build_pixel_grid(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    accuracy = Accuracy("float32", terms=0, magnitude=0.0)
    return Call({"size": scene.size}, common.keywords(choice, INDEXING), accuracy=accuracy)


def _build_conversion(choice: Choice, scene: Scene, to_pixels: bool) -> Call:
    if to_pixels:
        positions = _positions("grid", scene, True, choice["align_corners"])
    else:
        positions = _positions("coords", scene, choice["indexing"] == "xy")
    argument = common.encode(positions, scene.points, choice["dtype"])
    magnitude = largest(scene.points) + max(scene.size) if to_pixels else 2 * largest(scene.points) + 1
    return Call(
        {positions.argument: argument, "size": scene.size, "align_corners": choice["align_corners"]},
        common.keywords(choice, INDEXING),
        (positions.argument,),
        Accuracy(choice["dtype"], magnitude=magnitude),
        (choice["dtype"],),
        replace(positions, exact=True),
        choice["strides"],
        dense=choice["shape"] != "large",
    )


INSIDE = Operation(
    "inside",
    (NDIM, WIDE_DTYPE, SHAPE, INDEXING, STRIDES, common.POINT_INPUTS),
    common.staging(saturates=lambda choice: True),
    _build_inside,
    has_kernels=False,
    in_tensorflow={},
)
PIXEL_GRID = Operation(
    "pixel_grid",
    (NDIM, SHAPE, INDEXING),
    common.staging(),
    _build_pixel_grid,
    has_kernels=False,
    in_tensorflow={},
)
TO_PIXELS = Operation(
    "to_pixels",
    (ALIGN_CORNERS, NDIM, WIDE_DTYPE, SHAPE, INDEXING, STRIDES),
    common.staging(),
    lambda choice, scene, rng: _build_conversion(choice, scene, to_pixels=True),
    has_kernels=False,
    in_tensorflow={},
)
TO_NORMALIZED = replace(
    TO_PIXELS,
    name="to_normalized",
    build=lambda choice, scene, rng: _build_conversion(choice, scene, to_pixels=False),
)
