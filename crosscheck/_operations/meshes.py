"""`soft_rasterize` and the mesh helpers."""

from collections.abc import Callable
from dataclasses import replace
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._operations import common, estimates
from crosscheck._operations.common import CALLS, FLOAT_DTYPE, STRIDES
from crosscheck._operations.operation import Arguments, Operation, RunPolicy
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.scene import BATCH, Scene, SceneRequest
from gridtruth.meshes import ALPHA_RULES, DISTANCES, RGB_RULES, Size

DIST_FUNC = Option("dist_func", DISTANCES, label="{}_edges", primary=True)
RGB = Option("aggr_func_rgb", RGB_RULES, label="{}_rgb", primary=True)
ALPHA = Option("aggr_func_alpha", ALPHA_RULES, label="{}_alpha", primary=True)
TEXTURE = Option("texture", ("vertex", "texels", "plain"), primary=True)
FILL_BACK = Option("fill_back", (True, False))
# `wild` has a face with a repeated vertex, one with a NaN, and one far off screen.
FACES = Option("faces", ("regular", "wild"), core=1, free=True)


class _Features(NamedTuple):
    """What a case asks for beyond the original's square RGB picture."""

    growth: tuple[int, int] = (0, 0)  # of the picture's height and width, in pixels
    channels: int = 3
    differentiable_maps: bool = False
    given_normals: bool = False


_FEATURES = {
    "original": _Features(),
    "wide": _Features(growth=(0, 3)),
    "one_channel": _Features(channels=1),
    "differentiable_maps": _Features(differentiable_maps=True),
    "given_normals": _Features(differentiable_maps=True, given_normals=True),
    "combined": _Features(growth=(3, 0), channels=5, differentiable_maps=True),
}
# Each comes once by itself, so that a port which lacks one is still checked on the others.
FEATURES = Option("features", tuple(_FEATURES), core=1, once=tuple(_FEATURES)[1:-1], exclusive=("combined",))

_COUNT = 5
_BACKGROUND = (0.25, -0.5, 0.75, 1.0, -0.125)
_SIZES = {"regular": (BATCH, 6), "batch5": (5, 5), "past_tile": (1, 17)}  # the batch, and the image's side
SHAPE = Option("shape", ("regular",), stress=tuple(_SIZES)[1:])
_TEXELS = {"vertex": 3, "texels": 9, "plain": 1}
# Soft enough that pixels of so small an image lie on the ramps, and some depths are out of range.
_NEAR, _FAR, _SIGMA, _GAMMA, _DIST_EPS = 1.5, 3.5, 0.01, 0.1, 0.01
_CUTOFF = _SIGMA * log(1 / _DIST_EPS - 1)
_CLEARANCE = 5e-5  # from every jump and kink: hundreds of float32's roundings
_LEAST_AREA = 0.25  # doubled. A thinner face amplifies rounding.


def _scene(request: SceneRequest) -> Scene:
    """Meshes are made with the arguments, and take only the shape of their picture from here."""
    batch, side = _SIZES[request.choice.get("shape", "regular")]
    features = _FEATURES[request.choice.get("features", "original")]
    size = request.size or tuple(side + more for more in features.growth)
    return Scene(np.zeros((batch, features.channels, *size)), np.zeros((batch, 1, 2)))


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def _place(face: np.ndarray, size: Size, rivals: list[np.ndarray]) -> np.ndarray | None:
    """The face's depth where it covers a pixel, and NaN elsewhere; None if rounding could flip a choice."""
    ys, xs = ((2 * np.arange(n) + 1 - n) / min(size) for n in size)
    pixels = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 1, 2)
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


def _mesh(dtype: str, size: Size, rng: np.random.Generator) -> np.ndarray:
    """Overlapping faces of both facings, some overhanging, drawn again until clear of every choice."""
    faces: list[np.ndarray] = []
    depths: list[np.ndarray] = []
    y, x = (1.3 * (n / min(size)) for n in size)
    while len(faces) < _COUNT:
        face = common.as_pixels(rng.uniform((-x, -y, 1), (x, y, 4), (3, 3)), dtype)
        if (depth := _place(face.astype(np.float64), size, depths)) is not None:
            faces.append(face)
            depths.append(depth)
    return np.stack(faces)


def _arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
    dtype, features = choice["dtype"], _FEATURES[choice["features"]]
    is_square = not any(features.growth)
    size = scene.size[0], scene.size[0 if is_square else 1]
    faces = np.stack([_mesh(dtype, size, rng) for _ in scene.pixels])
    if choice["faces"] == "wild":
        faces[0, 0, 2], faces[0, 2, 1, 0], faces[-1, 1, :, 1] = faces[0, 0, 1], np.nan, (300, 500, 900)

    def for_each_face(*shape: int) -> np.ndarray:
        return common.as_pixels(rng.uniform(-1, 1, (*faces.shape[:2], *shape)), dtype)

    return {
        "face_vertices": faces,
        "textures": for_each_face(_TEXELS[choice["texture"]], features.channels),
        "image_size": size[0] if is_square else size,
        "background_color": _BACKGROUND[: features.channels],
        "near": _NEAR,
        "far": _FAR,
        "eps": 0.125,
        "sigma_val": _SIGMA,
        "dist_eps": _DIST_EPS,
        "gamma_val": _GAMMA,
        "texture_type": "vertex" if choice["texture"] == "vertex" else "surface",
        **{option.name: choice[option.name] for option in (DIST_FUNC, RGB, ALPHA, FILL_BACK)},
        **({"differentiable_maps": True} if features.differentiable_maps else {}),
        **({"face_normals": for_each_face(3)} if features.given_normals else {}),
    }


def _describe(call: Call) -> Call:
    faces, near, far = call.args["face_vertices"], call.kwargs["near"], call.kwargs["far"]
    # A rounding of a position moves a pixel by the slope of an edge, and one of a depth by that of the blend.
    slope = 1 / sqrt(call.kwargs["sigma_val"])
    accuracy = Accuracy(
        compute=estimates.compute_type(faces),
        terms=faces.shape[1],
        reach=slope + far / ((far - near) * call.kwargs["gamma_val"]),
        magnitude=1.0,
        gains={"face_vertices": slope},
    )
    return replace(call, wrt=tuple(call.arrays), accuracy=accuracy, result_dtypes=(faces.dtype.name,) * 3)


def _describe_helper(call: Call) -> Call:
    first, indices = next(iter(call.args.values())), ("faces",)
    return replace(
        call,
        wrt=tuple(name for name in call.args if name not in indices),
        indices=indices,
        accuracy=Accuracy(compute=estimates.compute_type(first), terms=3, reach=4.0, magnitude=1.0),
        result_dtypes=(first.dtype.name,),
    )


def _helper(name: str, **makers: Callable[[np.random.Generator], np.ndarray]) -> Operation:
    def arguments(choice: Choice, scene: Scene, rng: np.random.Generator) -> Arguments:
        made = {name: make(rng) for name, make in makers.items()}
        return {
            name: common.as_pixels(a, choice["dtype"]) if a.dtype.kind == "f" else a
            for name, a in made.items()
        }

    return Operation(
        name=f"mesh.{name}",
        positional=tuple(makers),
        options=(FLOAT_DTYPE, STRIDES, CALLS),
        scene=_scene,
        arguments=arguments,
        describe=_describe_helper,
        run=RunPolicy(has_kernels=False, quick_options={}),
    )


def _about(middle: Any, *leading: int) -> Callable[[np.random.Generator], np.ndarray]:
    return lambda rng: middle + rng.uniform(-0.3, 0.3, (*leading, *np.shape(middle)))


_MODES = (DIST_FUNC, RGB, ALPHA, TEXTURE, FILL_BACK)
_ORIGIN = np.zeros(3)
OPERATIONS = (
    Operation(
        name="soft_rasterize",
        positional=("face_vertices", "textures", "image_size"),
        options=(*_MODES, FLOAT_DTYPE, FEATURES, FACES, STRIDES, SHAPE, CALLS),
        scene=_scene,
        arguments=_arguments,
        describe=_describe,
        run=RunPolicy(
            quick_options={o.name: o.values for o in _MODES} | {"features": ("original", "combined")}
        ),
    ),
    _helper(
        "face_vertices",
        vertices=_about(_ORIGIN, BATCH, 5),
        faces=lambda rng: rng.integers(0, 5, (4, 3), np.int32),
    ),
    _helper("face_normals", face_vertices=_about(np.diag([1, -2, 1.5]), BATCH, 4)),
    _helper(
        "look_at",
        vertices=_about(_ORIGIN, 5),
        eye=_about((1, 0.5, -2), BATCH),
        at=_about(_ORIGIN),
        up=_about((0, 1, 0)),
    ),
    _helper("perspective", vertices=_about((0, 0, 2), 5), fov=lambda rng: rng.uniform(40, 90, BATCH)),
)
