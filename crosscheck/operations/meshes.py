"""`soft_rasterize` and the mesh helpers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import log, sqrt
from typing import Any

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option
from crosscheck.cases.scene import BATCH, CHANNELS, Scene
from crosscheck.operations import common
from crosscheck.operations.common import FLOAT_DTYPE, STRIDES
from crosscheck.operations.operation import Operation
from crosscheck.pictures import Picture
from crosscheck.tolerance import Accuracy
from gridtruth.meshes import ALPHA_RULES, DISTANCES, RGB_RULES

DIST_FUNC = Option("dist_func", DISTANCES, label="{}_edges", primary=True)
RGB = Option("aggr_func_rgb", RGB_RULES, label="{}_rgb", primary=True)
ALPHA = Option("aggr_func_alpha", ALPHA_RULES, label="{}_alpha", primary=True)
TEXTURE = Option("texture", ("vertex", "texels", "plain"), primary=True)
FILL_BACK = Option("fill_back", (True, False))
# `wild` has a face with a repeated vertex, one with a NaN, and one far off screen.
FACES = Option("faces", ("regular", "wild"), core=1, free=True)

_SIZE, _COUNT = 6, 5
_TEXELS = {"vertex": 3, "texels": 9, "plain": 1}
# Soft enough that pixels of so small an image lie on the ramps, and some depths are out of range.
_NEAR, _FAR, _SIGMA, _GAMMA, _DIST_EPS = 1.5, 3.5, 0.01, 0.1, 0.01
_CUTOFF = _SIGMA * log(1 / _DIST_EPS - 1)
_CLEARANCE = 5e-5  # from every jump and kink: hundreds of float32's roundings
_LEAST_AREA = 0.25  # doubled. A thinner face amplifies rounding.


def _stage(
    choice: Choice,
    rng: np.random.Generator,
    pictures: Sequence[Picture],
    whole: Picture | None,
    size: tuple[int, ...] | None,
) -> Scene:
    """Meshes are made in `build`, and take only their batch and their image's size from here."""
    return Scene(np.zeros((BATCH, CHANNELS, *(size or (_SIZE, _SIZE)))), np.zeros((BATCH, 1, 2)))


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def _place(face: np.ndarray, size: int, rivals: list[np.ndarray]) -> np.ndarray | None:
    """The face's depth where it covers a pixel, and NaN elsewhere; None if rounding could flip a choice."""
    centres = (2 * np.arange(size) + 1 - size) / size
    pixels = np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 1, 2)
    corners, edges = face[:, :2] - pixels, np.roll(face[:, :2], -1, axis=0) - face[:, :2]
    area = _cross(edges[0], edges[1])
    if abs(area) < _LEAST_AREA:
        return None
    w = _cross(np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)) / area
    along = np.clip(-(corners * edges).sum(-1) / (edges**2).sum(-1), 0, 1)
    distances = np.sort(np.linalg.norm(corners + along[..., None] * edges, axis=-1), axis=1)
    c, inside, reach = (
        np.clip(w, 0, 1) / np.clip(w, 0, 1).sum(1, keepdims=True),
        (w > 0).all(1),
        sqrt(_CUTOFF),
    )
    depth = 1 / (c / face[:, 2]).sum(1)
    texels = 3 * c[(c > 0) & (c < 1)]
    gaps = [
        *(w, w - 1, w.min(1) + reach, np.diff(np.sort(w), axis=1), np.abs(corners) - reach),
        *(distances[:, 0] - reach, (distances[:, 1] - distances[:, 0])[inside], distances[:, 0] / 10),
        *(depth - _NEAR, depth - _FAR, texels - np.round(texels), *(depth - rival for rival in rivals)),
    ]
    return None if any((np.abs(gap) < _CLEARANCE).any() for gap in gaps) else np.where(inside, depth, np.nan)


def _mesh(dtype: str, size: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping faces of both facings, some overhanging, drawn again until clear of every choice."""
    faces: list[np.ndarray] = []
    depths: list[np.ndarray] = []
    while len(faces) < _COUNT:
        face = common.as_pixels(rng.uniform((-1.3, -1.3, 1), (1.3, 1.3, 4), (3, 3)), dtype)
        if (depth := _place(face.astype(np.float64), size, depths)) is not None:
            faces.append(face)
            depths.append(depth)
    return np.stack(faces)


def _build(choice: Choice, scene: Scene, rng: np.random.Generator) -> Call:
    dtype, size = choice["dtype"], scene.size[0]
    faces = np.stack([_mesh(dtype, size, rng) for _ in scene.pixels])
    if choice["faces"] == "wild":
        faces[0, 0, 2], faces[0, 2, 1, 0], faces[-1, 1, :, 1] = faces[0, 0, 1], np.nan, (300, 500, 900)
    textures = common.as_pixels(rng.uniform(-1, 1, (*faces.shape[:2], _TEXELS[choice["texture"]], 3)), dtype)
    kwargs = {
        "background_color": (0.25, -0.5, 0.75),
        "near": _NEAR,
        "far": _FAR,
        "eps": 0.125,
        "sigma_val": _SIGMA,
        "dist_eps": _DIST_EPS,
        "gamma_val": _GAMMA,
        "texture_type": "vertex" if choice["texture"] == "vertex" else "surface",
        **{option.name: choice[option.name] for option in (DIST_FUNC, RGB, ALPHA, FILL_BACK)},
    }
    # A rounding of a position moves a pixel by the slope of an edge, and one of a depth by that of the blend.
    slope = 1 / sqrt(_SIGMA)
    reach = slope + _FAR / ((_FAR - _NEAR) * _GAMMA)
    accuracy = Accuracy(common.compute_dtype(choice), _COUNT, reach, 1.0, {"face_vertices": slope})
    args = {"face_vertices": faces, "textures": textures, "image_size": size}
    return Call(
        args, kwargs, ("face_vertices", "textures"), accuracy, (dtype,) * 3, strides=choice["strides"]
    )


def _build_helper(
    arguments: Callable[[np.random.Generator], dict[str, Any]],
    choice: Choice,
    scene: Scene,
    rng: np.random.Generator,
) -> Call:
    args = {
        name: common.as_pixels(value, choice["dtype"]) if value.dtype.kind == "f" else value
        for name, value in arguments(rng).items()
    }
    accuracy = Accuracy(common.compute_dtype(choice), 3, 4.0, 1.0)
    call = Call(args, {}, (), accuracy, (choice["dtype"],), strides=choice["strides"])
    return replace(call, wrt=tuple(name for name in args if name != "faces"))


def _helper(name: str, arguments: Callable[[np.random.Generator], dict[str, Any]]) -> Operation:
    build = partial(_build_helper, arguments)
    return Operation(f"mesh.{name}", (FLOAT_DTYPE, STRIDES), _stage, build, has_kernels=False, glance={})


def _about(rng: np.random.Generator, middle: Any, *leading: int) -> np.ndarray:
    return middle + rng.uniform(-0.3, 0.3, (*leading, *np.shape(middle)))


OPERATIONS = (
    Operation(
        "soft_rasterize",
        (DIST_FUNC, RGB, ALPHA, TEXTURE, FILL_BACK, FLOAT_DTYPE, FACES, STRIDES),
        _stage,
        _build,
        glance={option.name: option.values for option in (DIST_FUNC, RGB, ALPHA, TEXTURE, FILL_BACK)},
    ),
    _helper(
        "face_vertices",
        lambda rng: {
            "vertices": _about(rng, np.zeros(3), BATCH, 5),
            "faces": rng.integers(0, 5, (4, 3), np.int32),
        },
    ),
    _helper("face_normals", lambda rng: {"face_vertices": _about(rng, np.diag([1, -2, 1.5]), BATCH, 4)}),
    _helper(
        "look_at",
        lambda rng: {
            "vertices": _about(rng, np.zeros(3), 5),
            "eye": _about(rng, (1, 0.5, -2), BATCH),
            "at": _about(rng, np.zeros(3)),
            "up": _about(rng, (0, 1, 0)),
        },
    ),
    _helper(
        "perspective", lambda rng: {"vertices": _about(rng, (0, 0, 2), 5), "fov": rng.uniform(40, 90, BATCH)}
    ),
)
