"""The calls that every route carries, and the oracle's answers to them.

A program is made from inputs of one set of shapes and run on another, so a frozen length shows.
"""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ref_jax
from gridtruth import options


class Inputs(NamedTuple):
    image: np.ndarray  # (N, C, H, W)
    points: np.ndarray  # (N, h, w, 2), in pixels
    flow: np.ndarray  # (N, H, W, 2)
    matrix: np.ndarray  # (N, 3, 3)
    boxes: np.ndarray  # (N, K, 4)
    volume: np.ndarray  # (N, C, D, H, W)
    labels: np.ndarray  # (N, C, H, W), beyond the whole numbers of float32


AXES = Inputs("N.HW", "Nhw.", "NHW.", "N..", "NK.", "N.DHW", "N.HW")  # a dot is a fixed length
TRACED = {"N": 2, "H": 6, "W": 5, "h": 7, "w": 4, "K": 8, "D": 9}
RUN = {"N": 3, "H": 7, "W": 10, "h": 5, "w": 6, "K": 2, "D": 4}
SMALLEST = dict.fromkeys(RUN, 1)


def inputs(lengths, seed=0):
    rng = np.random.default_rng(seed)
    N, H, W, h, w, K, D = (lengths[name] for name in "NHWhwKD")
    matrix = np.eye(3) + rng.normal(size=(N, 3, 3)) * [[0.2, 0.2, 1], [0.2, 0.2, 1], [0.01, 0.01, 0]]
    points = rng.uniform(-1, 2, (N, h, w, 2)) * [H, W]
    points[:, 0] = rng.integers(-24, 24, (N, w, 2)) / 2  # ties and kinks
    points[:, -1] = rng.uniform(0, 1, (N, w, 2)) * [H - 1, W - 1]
    floats = [
        rng.normal(size=(N, 3, H, W)),
        points,
        2 * rng.normal(size=(N, H, W, 2)),
        matrix,
        rng.uniform(-2, 9, (N, K, 4)),
        rng.normal(size=(N, 3, D, H, W)),
    ]
    return Inputs(*map(np.float32, floats), rng.integers(2**24, 2**25, (N, 3, H, W), np.int32))


def _new_axis(array, axis):
    """TFLite cannot index with None where several lengths are unknown."""
    if hasattr(array, "__tf_tensor__"):
        return sys.modules["tensorflow"].expand_dims(array, axis)
    return array[..., None] if axis == -1 else array[(*[slice(None)] * axis, None)]


def _grid(x):
    """Normalized positions, none of them near a tie."""
    return x.flow * 0.75


def _solid(x):
    """Positions in three axes."""
    return _new_axis(x.volume[:, 0], -1) * x.matrix[0, 0]


def _sample(**keywords):
    return lambda lib, x, shape: lib.sample(x.image, x.points, **keywords)


def _grid_sample(*arguments):
    return lambda lib, x, shape: lib.grid_sample(x.image, _grid(x), *arguments)


def _map_coordinates(order, mode):
    return lambda lib, x, shape: lib.map_coordinates(
        x.image[0, 0], [x.points[..., 0], x.points[..., 1]], order, mode, 1.5
    )


def _interpolate(**keywords):
    return lambda lib, x, shape: lib.interpolate(x.image, shape(x.points)[1:3], **keywords)


def _splat(**keywords):
    return lambda lib, x, shape: lib.splat(
        _new_axis(x.points[..., 0], 1), x.points, shape(x.image[:, :1]), **keywords
    )


# Each takes a library, the inputs, and the framework's way to ask for a shape.
DROP_INS = {
    **{
        f"grid_sample-{mode}-{padding}-{corners}": _grid_sample(mode, padding, corners)
        for mode in options.GRID_SAMPLE_MODES
        for padding in options.GRID_SAMPLE_PADDINGS
        for corners in (False, True)
    },
    **{
        f"grid_sample-3d-{mode}": lambda lib, x, shape, mode=mode: lib.grid_sample(
            x.volume, _solid(x), mode, "reflection"
        )
        for mode in options.GRID_SAMPLE_MODES
    },
    "grid_sample-labels": lambda lib, x, shape: lib.grid_sample(x.labels, _grid(x), "nearest"),
    "grid_sample-one-grid": lambda lib, x, shape: lib.grid_sample(x.image, _grid(x)[:1]),
    "grid_sample-one-image": lambda lib, x, shape: lib.grid_sample(x.image[:1], _grid(x)),
    "grid_sample-last": lambda lib, x, shape: lib.grid_sample(x.flow, x.points / 9, channels_last=True),
    "affine_grid": lambda lib, x, shape: lib.affine_grid(x.matrix[:, :2], shape(x.image)),
    "affine_grid-corners": lambda lib, x, shape: lib.affine_grid(x.matrix[:, :2], shape(x.image), True),
    "affine_grid-3d": lambda lib, x, shape: lib.affine_grid(
        x.matrix[:, 0][..., None] * x.boxes[:, :1] / 9, shape(x.volume)
    ),
    **{
        f"map_coordinates-{order}-{mode}": _map_coordinates(order, mode)
        for order in (0, 1)
        for mode in options.MAP_COORDINATES_MODES
    },
}
EVERYWHERE = {
    **DROP_INS,
    **{
        f"sample-{mode}-{padding}": _sample(mode=mode, padding=padding)
        for mode in ("nearest", "linear", "cubic", "catmull_rom")
        for padding in options.PADDINGS
        if padding != "extrapolate" or mode == "linear"
    },
    "sample-fill": _sample(padding=("zeros", "mirror"), fill=(1, 2, 3), indexing="xy"),
    "sample-last": lambda lib, x, shape: lib.sample(x.flow, x.points[:1], mode="cubic", channels_last=True),
    "sample-labels": lambda lib, x, shape: lib.sample(x.labels, x.points, mode="nearest", fill=7),
    "sample-1d": lambda lib, x, shape: lib.sample(x.image[0, 0, 0], x.points[..., :1], padding="wrap"),
    "sample-3d": lambda lib, x, shape: lib.sample(x.volume, 2 + _solid(x)),
    "sample-mask": lambda lib, x, shape: lib.sample(x.image, x.points, mask=x.flow[..., 0] > 0, fill=2),
    "sample-mask-nearest": lambda lib, x, shape: lib.sample(
        x.image, x.points, mode="nearest", mask=x.flow[..., 0] > 0
    ),
    "spatial_gradient": lambda lib, x, shape: lib.spatial_gradient(x.image, x.points, fill=1),
    "spatial_gradient-cubic": lambda lib, x, shape: lib.spatial_gradient(
        x.image, x.points, mode="cubic", padding=("border", "reflect")
    ),
    "taps-weights": lambda lib, x, shape: lib.taps(shape(x.image)[2:], x.points).weights,
    "taps-indices": lambda lib, x, shape: lib.taps(shape(x.image)[2:], x.points, padding="mirror").indices,
    "splat": _splat(),
    "splat-cubic": _splat(mode="cubic", padding=("wrap", "border")),
    "transform": lambda lib, x, shape: lib.transform(x.image, x.matrix[:, :2], padding="reflect"),
    "transform-projective": lambda lib, x, shape: lib.transform(
        x.image, x.matrix, shape(x.points)[1:3], indexing="xy"
    ),
    "warp": lambda lib, x, shape: lib.warp(x.image, x.flow, indexing="xy", padding="border"),
    "warp-shared": lambda lib, x, shape: lib.warp(x.image, x.flow[0], indexing="ij"),
    "crop": lambda lib, x, shape: lib.crop(x.image, x.boxes, (3, 4)),
    "crop-samples": lambda lib, x, shape: lib.crop(x.image[0], x.boxes[0], shape(x.points)[1:3], samples=2),
    "resize": lambda lib, x, shape: lib.resize(x.image, shape(x.points)[1:3], padding=("wrap", "zeros")),
    "resize-antialias": lambda lib, x, shape: lib.resize(
        x.flow, (3, 4), mode="lanczos3", antialias=True, padding=("mirror", "renormalize"), channels_last=True
    ),
    "resize-area": lambda lib, x, shape: lib.resize(
        x.volume, (2, 9, 3), mode="area", align="corners", padding="reflect"
    ),
    "resize-enlarging": lambda lib, x, shape: lib.resize(
        x.volume, (9, 15, 23), mode="cubic", padding=("wrap", "reflect", "mirror")
    ),
    "resize-labels": lambda lib, x, shape: lib.resize(x.labels, (9, 4), mode="nearest", scale=(1.3, 0.4)),
    **{
        f"interpolate-{mode}{suffix}": _interpolate(mode=mode, **keywords)
        for suffix, keywords, modes in [
            ("", {}, ("nearest", "nearest-exact", "bilinear", "bicubic", "area")),
            ("-corners", {"align_corners": True}, ("bilinear", "bicubic")),
            ("-antialias", {"antialias": True}, ("bilinear", "bicubic", "lanczos")),
        ]
        for mode in modes
    },
    "interpolate-twice": lambda lib, x, shape: lib.interpolate(x.image, scale_factor=2),
    "interpolate-1d": lambda lib, x, shape: lib.interpolate(x.image[:, 0], scale_factor=2.5, mode="linear"),
    "interpolate-3d": lambda lib, x, shape: lib.interpolate(x.volume, (3, 9, 4), mode="trilinear"),
    "inside": lambda lib, x, shape: lib.inside(x.points, shape(x.image)[2:]),
    "pixel_grid": lambda lib, x, shape: lib.pixel_grid(shape(x.image)[2:], indexing="xy"),
    "to_pixels": lambda lib, x, shape: lib.to_pixels(x.flow, shape(x.image)[2:], False),
    "to_normalized": lambda lib, x, shape: lib.to_normalized(x.points, shape(x.image)[2:], True),
}
NOT_IN_TENSORFLOW = {
    "sample-spline3": _sample(mode="spline3", padding=("zeros", "border"), fill=1),
    "sample-spline4": _sample(mode="spline4", padding=("mirror", "wrap")),
    "map_coordinates-3-constant": _map_coordinates(3, "constant"),
    "map_coordinates-2-nearest": _map_coordinates(2, "nearest"),
    "map_coordinates-5-grid-constant": _map_coordinates(5, "grid-constant"),
    "splat-spline3": _splat(mode="spline3", padding=("mirror", "border")),
    "spline_filter": lambda lib, x, shape: lib.spline_filter(x.image, 2, mode="spline3", padding="reflect"),
    "resize-spline3": lambda lib, x, shape: lib.resize(x.image, (9, 4), mode="spline3"),
    "paste": lambda lib, x, shape: lib.paste(x.image, x.volume[..., 0], x.matrix[:, :2, 2], alpha=0.5),
    "assign": lambda lib, x, shape: lib.assign(x.image, x.points, _new_axis(x.points[..., 0], 1)),
    "forward_warp": lambda lib, x, shape: lib.forward_warp(x.image, x.flow, indexing="xy", fill=1),
    "forward_warp-softmax": lambda lib, x, shape: lib.forward_warp(
        x.image, x.flow, indexing="xy", reduce="softmax", importance=x.image[:, 0]
    ),
}
CALLS = EVERYWHERE | NOT_IN_TENSORFLOW


def in_groups(names, quick, size=8):
    """Returns pytest's parameters: the `quick` calls as one model, and the others as several slow ones."""

    others = [name for name in names if name not in quick]
    groups = [others[start : start + size] for start in range(0, len(others), size)]
    slow = [pytest.param(group, id=f"from-{group[0]}", marks=pytest.mark.slow) for group in groups]
    return [pytest.param(quick, id="quick"), *slow]


def run_calls(names, lib, arrays, shape=lambda array: array.shape):
    return tuple(CALLS[name](lib, Inputs(*arrays), shape) for name in names)


def assert_as_the_oracle(names, results, arrays):
    """Positions reach about 30 pixels, so float32 moves them, and values of slope 1, by a few 1e-6."""
    for name, result, expected in zip(names, results, run_calls(names, ref_jax, arrays), strict=True):
        result, expected = np.asarray(result), np.asarray(expected)
        assert result.shape == expected.shape and result.dtype.kind == expected.dtype.kind, name
        if expected.dtype.kind == "f":
            assert_allclose(result, expected, rtol=2e-5, atol=2e-5, err_msg=name)
        else:
            assert (result == expected).all(), name
