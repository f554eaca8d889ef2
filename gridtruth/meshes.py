"""The options, shapes and limits of `soft_rasterize` and the mesh helpers."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from gridtruth import dtypes, limits
from gridtruth.drawing import broadcast_leading
from gridtruth.options import check_choice, check_flag
from gridtruth.shapes import Shape

DISTANCES = ("euclidean", "barycentric", "hard")
RGB_RULES = ("softmax", "hard")
ALPHA_RULES = ("prod", "sum", "hard")
TEXTURE_TYPES = ("surface", "vertex")

# A face whose doubled area is under this is left out.
LEAST_AREA = 1e-10
# So is one with a coordinate beyond this, so that no product of two overflows in float32.
FARTHEST = 1e15
# A vertex with less depth than this lies in the camera's plane, where there is no perspective.
LEAST_DEPTH = 1e-10
# A length under this counts as this, where it is divided by.
LEAST_LENGTH = 1e-15
# Clamped barycentrics sum to 1 or more. Under this, rounding on a sliver has left them no meaning.
LEAST_SUM = 1e-3
# `sigma_val` and `gamma_val` are raised to this, which keeps gradients finite in float32.
LEAST_SOFTNESS = 1e-12
# The most that `s / sigma` is taken to be, and its value under `hard`: the probability is then exactly 1.
CERTAIN = 1e4
# A camera whose `up` is within about this angle of its line of sight takes another.
LEAST_TILT = 1e-5

_LARGEST_NUMBER = 1e30

Color = tuple[float, ...]
Size = tuple[int, int]  # of a picture: its height and width


class RenderModes(NamedTuple):
    """Holds the options of `soft_rasterize` that choose among formulas."""

    dist_func: str
    aggr_func_rgb: str
    aggr_func_alpha: str
    texture_type: str
    fill_back: bool


class Numbers(NamedTuple):
    near: float
    far: float
    eps: float
    sigma: float
    dist_eps: float
    gamma: float
    depth_background: float
    background: Color  # one number for each channel


def check_render_modes(
    dist_func: Any, rgb: Any, alpha: Any, texture_type: Any, fill_back: Any
) -> RenderModes:
    return RenderModes(
        check_choice("dist_func", dist_func, DISTANCES, {}),
        check_choice("aggr_func_rgb", rgb, RGB_RULES, {}),
        check_choice("aggr_func_alpha", alpha, ALPHA_RULES, {"product": "'prod'"}),
        check_choice("texture_type", texture_type, TEXTURE_TYPES, {"face": "'surface'"}),
        check_flag("fill_back", _plain("fill_back", fill_back)),
    )


def check_numbers(
    near: Any, far: Any, eps: Any, sigma: Any, dist_eps: Any, gamma: Any, depth: Any, background: Color
) -> Numbers:
    near, far, eps = _finite("near", near), _finite("far", far), _finite("eps", eps)
    if not far - near >= LEAST_DEPTH:
        raise ValueError(f"far must be greater than near, {near!r}, by 1e-10 or more; got {far!r}")
    dist_eps = _number("dist_eps", dist_eps)
    if not 0 < dist_eps < 0.5:
        raise ValueError(f"dist_eps must lie between 0 and 0.5, both excluded; got {dist_eps!r}")
    depth = far if depth is None else _number("depth_background", depth)
    sigma, gamma = _softness("sigma_val", sigma), _softness("gamma_val", gamma)
    return Numbers(near, far, eps, sigma, dist_eps, gamma, depth, background)


def check_background(color: Any, channels: int) -> Color:
    """Returns one number for each channel. Zeros fit any number of channels."""
    numbers = _plain("background_color", color)
    wanted = f"background_color must have one number for each channel of textures, which has {channels}"
    if not isinstance(numbers, (tuple, list)):
        raise TypeError(f"{wanted}; got {color!r}")
    background = tuple([_finite("background_color", number) for number in numbers])
    if len(background) == channels:
        return background
    if not background or any(number != 0 for number in background):
        raise ValueError(f"{wanted}, or be all zeros; got {len(background)}")
    return tuple([0.0 for _ in range(channels)])


def check_differentiable_maps(value: Any) -> bool:
    return check_flag("differentiable_maps", _plain("differentiable_maps", value))


def _plain(name: str, value: Any) -> Any:
    """Arrays as Python's numbers and lists, unless that would drop a derivative."""
    if type(value) in (bool, int, float, tuple, list):
        return value
    if getattr(value, "requires_grad", False) or type(value).__name__.endswith("Tracer"):
        raise TypeError(
            f"{name} must be constant, as it has no derivative; got a {type(value).__name__} that is traced "
            "or requires one. Pass plain numbers, and under jit make them static"
        )
    return value.tolist() if hasattr(value, "tolist") else value


def _number(name: str, value: Any) -> float:
    value = _plain(name, value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    return float(value)


def _finite(name: str, value: Any) -> float:
    number = _number(name, value)
    if not -_LARGEST_NUMBER <= number <= _LARGEST_NUMBER:
        raise ValueError(f"{name} must be finite, and at most 1e30 in size; got {number!r}")
    return number


def _softness(name: str, value: Any) -> float:
    number = _finite(name, value)
    if not number > 0:
        raise ValueError(f"{name} must be greater than 0; got {number!r}")
    return max(number, LEAST_SOFTNESS)


def check_triple(name: str, value: Any) -> Color:
    numbers = _plain(name, value)
    if not isinstance(numbers, (tuple, list)):
        raise TypeError(f"{name} must be three numbers; got {value!r}")
    if len(numbers) != 3:
        raise ValueError(f"{name} must be three numbers; got {len(numbers)}")
    return tuple([_number(name, number) for number in numbers])


def check_image_size(image_size: Any) -> Size:
    given = _plain("image_size", image_size)
    is_pair = isinstance(given, (tuple, list))
    sides = [_plain("image_size", side) for side in given] if is_pair else [given, given]
    if any(isinstance(side, bool) or not isinstance(side, Integral) for side in sides):
        raise TypeError(f"image_size must be one integer, or two as (H, W); got {given!r}")
    if len(sides) != 2:
        raise ValueError(f"image_size must be one integer, or two as (H, W); got {len(sides)}")
    height, width = int(sides[0]), int(sides[1])
    if not (1 <= height <= limits.PICTURE_SIDE and 1 <= width <= limits.PICTURE_SIDE):
        raise ValueError(f"image_size must be from 1 to {limits.PICTURE_SIDE} pixels a side; got {given!r}")
    return height, width


def check_scene(
    face_vertices: Shape, textures: Shape, face_normals: Shape | None, texture_type: str, size: Size
) -> int:
    """Returns the length of the batch. An argument whose own is 1 is shared."""
    if len(face_vertices) != 4 or face_vertices[2:] != (3, 3):
        hint = ""
        if len(face_vertices) == 3 and face_vertices[1:] == (3, 3):
            hint = ". For one mesh, pass face_vertices[None]"
        elif len(face_vertices) in (2, 3) and face_vertices[-1] == 3:
            hint = ". From vertices and faces, make it with mesh.face_vertices"
        raise ValueError(f"face_vertices must have shape (B, F, 3, 3); got {face_vertices}{hint}")
    faces = face_vertices[1]
    fits = len(textures) == 4 and textures[1] == faces
    if not fits or not (textures[2] == 3 if texture_type == "vertex" else _is_square(textures[2])):
        form = f"(B, {faces}, {'3' if texture_type == 'vertex' else 'R * R'}, C)"
        hint = ". For a colour per vertex, pass texture_type='vertex'" if fits and textures[2] == 3 else ""
        raise ValueError(
            f"textures must have shape {form} for texture_type {texture_type!r}; got {textures}{hint}"
        )
    if face_normals is not None and face_normals[1:] != (faces, 3):
        raise ValueError(f"face_normals must have shape (B, {faces}, 3); got {face_normals}")
    batch = face_vertices[0]
    for name, shape in (("textures", textures), ("face_normals", face_normals)):
        if shape is not None and shape[0] != 1:
            if batch != 1 and shape[0] != batch:
                raise ValueError(f"{name} must have a batch of 1 or {batch}; got shape {shape}")
            batch = shape[0]
    if limits.exceeds(textures[3], limits.TEXTURE_CHANNELS):
        raise limits.refusal("textures", limits.TEXTURE_CHANNELS, "channels", f"shape {textures}")
    limits.check_elements("image_size", size, (batch, textures[3] + 1, *size))
    return batch


def _is_square(texels: int) -> bool:
    """Counts up to the root, since `torch.compile` cannot take `isqrt` of a symbolic length."""
    side = 1
    while side * side < texels:
        side += 1
    return side * side == texels


def rendering_dtypes(face_vertices: str, textures: str) -> tuple[str, str]:
    """The types to compute in and to return."""
    compute = dtypes.compute_dtype(face_vertices, textures)
    return compute, face_vertices if face_vertices == textures else compute


def check_mesh(vertices: Shape, faces: Shape, faces_dtype: str) -> None:
    if faces_dtype not in dtypes.INTEGERS:
        raise TypeError(f"faces must hold integers; got {faces_dtype}")
    if len(vertices) < 2:
        raise ValueError(f"vertices must have shape (..., V, C); got {vertices}")
    if len(faces) < 2 or faces[-1] != 3:
        raise ValueError(f"faces must have shape (..., F, 3), as all are triangles; got {faces}")
    _check_leading("faces", faces, faces[:-2], vertices[:-2])


def check_indices(least: int, most: int, vertices: int) -> None:
    if least < 0 or most >= vertices:
        hint = ". They count from 0" if (least, most) == (1, vertices) else ""
        raise ValueError(f"faces must hold indices from 0 to {vertices - 1}; got {least} to {most}{hint}")


def check_triangles(face_vertices: Shape) -> None:
    if face_vertices[-2:] != (3, 3):
        raise ValueError(f"face_vertices must have shape (..., 3, 3); got {face_vertices}")


def check_camera(vertices: Shape, settings: Sequence[tuple[str, Shape]], axes: Shape) -> None:
    """`settings` holds the name and shape of each argument of the camera, which ends in `axes`."""
    if len(vertices) < 2 or vertices[-1] != 3:
        raise ValueError(f"vertices must have shape (..., V, 3); got {vertices}")
    others = vertices[:-2]
    for name, shape in settings:
        own = shape[: len(shape) - len(axes)]
        if shape[len(own) :] != axes:
            raise ValueError(f"{name} must have shape (..., 3); got {shape}")
        others = _check_leading(name, shape, own, others)


def check_line_of_sight(eye: Any, at: Any) -> None:
    """Only plain numbers can be checked: an array may be traced."""
    plain = [
        isinstance(point, (tuple, list)) and all(isinstance(n, Real) for n in point) for point in (eye, at)
    ]
    if all(plain) and list(eye) == list(at):
        raise ValueError(f"eye must differ from at, {at!r}, or the camera has no direction; got {eye!r}")


def check_field_of_view(fov: Any) -> None:
    for part in fov if isinstance(fov, (tuple, list)) else ():
        check_field_of_view(part)
    if isinstance(fov, Real) and not 0 < float(fov) < 180:
        raise ValueError(f"fov must lie between 0 and 180 degrees, both excluded; got {fov!r}")


def _check_leading(name: str, shape: Shape, own: Shape, others: Shape) -> Shape:
    return broadcast_leading(name, shape, own, others, "those of the other arguments")
