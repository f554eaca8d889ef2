"""The functions that stand in for PyTorch's and SciPy's."""

from dataclasses import replace

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import Scene
from crosscheck.dtypes import largest
from crosscheck.operations import common
from crosscheck.operations.common import (
    ALIGN_CORNERS,
    BATCH_SHAPE,
    CHANNELS_LAST,
    DTYPE,
    GRID_NDIM,
    PREFILTER,
    SHAPE,
    STRIDES,
)
from crosscheck.operations.operation import Operation
from crosscheck.positions import Positions
from crosscheck.tolerance import Accuracy
from gridtruth.options import GRID_SAMPLE_MODES, GRID_SAMPLE_PADDINGS, MAP_COORDINATES_MODES, SPLINES

_GRID_KERNELS = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
_ORDER_KERNELS = ("nearest", "linear", *SPLINES)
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
    return common.allows_inputs(choice, _GRID_KERNELS.get(choice.get("mode", "")))


def _build_grid_sample(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    compute, kernel = common.compute_dtype(choice), (_GRID_KERNELS[choice["mode"]], False)
    pixels, points, owners = common.arrange(scene, choice["layout"], choice["channels_last"])
    nearest = choice["mode"] == "nearest"
    positions = Positions("grid", scene.size, choice["align_corners"], True, owners=owners, jumps=nearest)
    image = common.as_pixels(pixels, choice["dtype"])
    elements = max(len(pixels), len(points)) * scene.pixels.shape[1] * owners[0].size
    names = ("mode", "padding_mode", "align_corners")
    return Call(
        {"input": image, "grid": common.encode(positions, points, compute)},
        {**{name: choice[name] for name in names}, **common.keywords(choice, CHANNELS_LAST)},
        ("input", "grid"),
        common.sampling_accuracy(scene, positions, compute, kernel, {"input": image}),
        (common.result_dtype(choice, exact=nearest),),
        positions,
        choice["strides"],
        common.affords_dense(scene, elements, kernel),
        unspecified=common.AMONG_NANS if choice["inputs"] == "nan_pixels" else frozenset(),
    )


def _grid_convention(choice: Choice) -> dict:
    reflection = "mirror" if choice["align_corners"] else "reflect"
    return {
        "mode": _GRID_KERNELS[choice["mode"]],
        "padding": reflection if choice["padding_mode"] == "reflection" else choice["padding_mode"],
        "indexing": "xy",
        "units": "normalized",
        "align_corners": choice["align_corners"],
    }


GRID_SAMPLE = Operation(
    "grid_sample",
    (
        Option("mode", GRID_SAMPLE_MODES, primary=True),
        Option("padding_mode", GRID_SAMPLE_PADDINGS, primary=True),
        ALIGN_CORNERS,
        GRID_NDIM,
        DTYPE,
        replace(BATCH_SHAPE, values=(*BATCH_SHAPE.values, "inexact"), core=len(BATCH_SHAPE.values)),
        Option("layout", ("batch", "shared_grid", "shared_image"), core=1),
        CHANNELS_LAST,
        STRIDES,
        common.INPUTS,
    ),
    common.staging(
        _grid_size, lambda c: _GRID_KERNELS[c["mode"]], lambda c: c["padding_mode"] != "reflection"
    ),
    _build_grid_sample,
    _allows_grid,
    promised=lambda choice: not (choice.get("mode") == "bicubic" and choice.get("ndim") == 3),
    on_pictures=(
        {"mode": "bilinear", "padding_mode": "reflection", "dtype": "float32"},
        {"mode": "bicubic", "padding_mode": "border", "align_corners": True, "dtype": "float32"},
        {"mode": "nearest", "padding_mode": "zeros", "dtype": "float32"},
    ),
    convention=_grid_convention,
    in_tensorflow={},
)


def _build_affine_grid(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    ndim, (batch, channels) = len(scene.size), scene.pixels.shape[:2]
    theta = common.as_pixels(rng.uniform(-1.5, 1.5, (batch, ndim, ndim + 1)), choice["dtype"])
    size = (batch, *scene.size, channels) if choice["channels_last"] else (batch, channels, *scene.size)
    terms = ndim + 1 + int(np.prod(scene.size))  # the gradient sums over the grid
    return Call(
        {"theta": theta, "size": size},
        {"align_corners": choice["align_corners"], **common.keywords(choice, CHANNELS_LAST)},
        ("theta",),
        Accuracy(common.compute_dtype(choice), terms, magnitude=ndim * max(largest(theta), 1)),
        (choice["dtype"],),
        strides=choice["strides"],
        dense=choice["shape"] != "large",
    )


AFFINE_GRID = Operation(
    "affine_grid",
    (ALIGN_CORNERS, GRID_NDIM, common.FLOAT_DTYPE, SHAPE, CHANNELS_LAST, STRIDES),
    common.staging(),
    _build_affine_grid,
    has_kernels=False,
    in_tensorflow={},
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
    return common.allows_inputs(choice, None if order is None else _ORDER_KERNELS[order])


def _build_map_coordinates(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    compute, kernel = common.compute_dtype(choice), (_ORDER_KERNELS[choice["order"]], choice["prefilter"])
    # One plane that mixes them all: a single window of a picture can be too flat to tell much.
    plane = scene.pixels.sum(axis=(0, 1))[None, None] / np.sqrt(np.prod(scene.pixels.shape[:2]))
    scene = replace(scene, pixels=plane.clip(-1, 1))
    pixels, points, owners = common.arrange(scene, "plain", False)
    jumps = choice["order"] == 0 or choice["mode"] not in _SCIPY_PADDINGS
    positions = Positions("coordinates", scene.size, components_first=True, owners=owners, jumps=jumps)
    image = common.as_pixels(pixels, choice["dtype"])
    kwargs = {"order": choice["order"], "mode": choice["mode"], **common.keywords(choice, PREFILTER)}
    if choice["cval"] == "scalar":
        kwargs["cval"] = 1.0 if choice["dtype"] == "bool" else 3.0
    return Call(
        {"input": image, "coordinates": common.encode(positions, points, compute)},
        kwargs,
        ("input", "coordinates"),
        common.sampling_accuracy(
            scene, positions, compute, kernel, {"input": image, "cval": kwargs.get("cval", 0)}
        ),
        (common.result_dtype(choice, exact=choice["order"] == 0),),
        positions,
        choice["strides"],
        common.affords_dense(scene, owners.size, kernel, choice["mode"] in ("grid-constant", "nearest")),
        unspecified=common.AMONG_NANS if choice["inputs"] == "nan_pixels" else frozenset(),
    )


def _map_convention(choice: Choice) -> dict:
    padding = _SCIPY_PADDINGS.get(choice["mode"])
    return {"mode": _ORDER_KERNELS[choice["order"]], "padding": padding, "indexing": "ij", "units": "pixel"}


MAP_COORDINATES = Operation(
    "map_coordinates",
    (
        Option("order", (1, 0, 2, 3, 4, 5), label="order{}", primary=True),
        Option("mode", MAP_COORDINATES_MODES, primary=True),
        common.NDIM_TO_3,
        DTYPE,
        PREFILTER,
        SHAPE,
        Option("cval", ("zero", "scalar"), label="cval_{}"),
        STRIDES,
        common.INPUTS,
    ),
    common.staging(
        _map_size,
        lambda c: _ORDER_KERNELS[c["order"]],
        lambda c: c["mode"] in ("constant", "grid-constant", "nearest"),
    ),
    _build_map_coordinates,
    _allows_map,
    promised=lambda c: not (_inexact_in_scipy(c) and (c.get("shape") == "thin" or c.get("ndim", 1) > 2)),
    on_pictures=({"order": 3, "mode": "mirror", "dtype": "float32"}, {"order": 1, "mode": "constant"}),
    convention=_map_convention,
    in_tensorflow={"order": (0, 1)},
)
