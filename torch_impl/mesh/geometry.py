"""Gathering, normals and a camera. Leading axes broadcast, and all is differentiable."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth import dtypes, meshes
from torch_impl._frontend.arguments import check_device, check_tensor, widen
from torch_impl._frontend.operands import operand_like
from torch_impl._frontend.vectors import cross, unit, unit_normals
from torch_impl._ops import is_plain
from torch_impl._tensors.division import divide

Vector = Tensor | Sequence[float]


def face_vertices(vertices: Tensor, faces: Tensor) -> Tensor:
    """Gathers the positions or colours at the corners of each face of a mesh.

    Args:
        vertices: `(..., V, C)` floats: `C` numbers for each of `V` vertices.
        faces: `(..., F, 3)` integers from 0 to `V - 1`. The leading axes of the two broadcast.

    Returns:
        `(..., F, 3, C)`, in the type of `vertices`.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> vertices = torch.tensor([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
        >>> torch_impl.mesh.face_vertices(vertices, torch.tensor([[2, 1, 0]])).tolist()
        [[[0.0, 1.0], [1.0, 0.0], [0.0, 0.0]]]
    """
    check_tensor("vertices", vertices, dtypes.FLOATS)
    faces_dtype = check_tensor("faces", faces, dtypes.PIXELS)
    meshes.check_mesh(tuple(vertices.shape), tuple(faces.shape), faces_dtype)
    check_device("faces", faces, "vertices", vertices)
    indices = faces.long().flatten(-2).unsqueeze(-1)
    if is_plain(indices) and indices.is_cpu and indices.numel():
        meshes.check_indices(int(indices.min()), int(indices.max()), vertices.shape[-2])
    leading = torch.broadcast_shapes(vertices.shape[:-2], faces.shape[:-2])
    corners = vertices.expand(*leading, -1, -1).gather(-2, indices.expand(*leading, -1, vertices.shape[-1]))
    return corners.unflatten(-2, faces.shape[-2:])


def face_normals(face_vertices: Tensor) -> Tensor:
    """Returns each triangle's unit normal, along `(v1 - v0) x (v2 - v0)`.

    Args:
        face_vertices: `(..., 3, 3)` floats: x, y and z of the vertices `v0`, `v1` and `v2`.

    Returns:
        `(..., 3)`, in the same type. It is 0 for a face that has no area or is not finite.
    """
    check_tensor("face_vertices", face_vertices, dtypes.FLOATS)
    meshes.check_triangles(tuple(face_vertices.shape))
    corners = widen(face_vertices)
    usable = (corners.abs() <= meshes.FARTHEST).flatten(-2).all(-1)
    normals = unit_normals(torch.where(usable[..., None, None], corners, 0))
    return normals.movedim(0, -1).contiguous().to(face_vertices.dtype)


def look_at(vertices: Tensor, eye: Vector, at: Vector = (0, 0, 0), up: Vector = (0, 1, 0)) -> Tensor:
    """Moves points from a right-handed world into a camera's space: x to the right, y up and z ahead.

    The result is differentiable with respect to the camera too. Leading axes broadcast, so eyes `(N, 3)` give
    `N` views.

    Args:
        vertices: `(..., V, 3)` floats.
        eye: Where the camera is: `(..., 3)` floats, or three numbers.
        at: The point that it looks at, likewise.
        up: The direction that it shows as up, likewise.

    Returns:
        `(..., V, 3)`, in the type of `vertices`. A vertex that is not finite comes out as NaN.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> torch_impl.mesh.look_at(torch.tensor([[1.0, 2.0, 0.0]]), eye=(0, 0, 4)).tolist()
        [[1.0, 2.0, 4.0]]
    """
    check_tensor("vertices", vertices, dtypes.FLOATS)
    points = widen(vertices)
    given = {"eye": eye, "at": at, "up": up}
    camera = {name: operand_like(name, value, "vertices", points) for name, value in given.items()}
    meshes.check_camera(tuple(points.shape), [(name, tuple(v.shape)) for name, v in camera.items()], (3,))
    meshes.check_line_of_sight(eye, at)
    ahead = unit(camera["at"] - camera["eye"])
    side = cross(ahead, unit(camera["up"]))
    # Looking along `up`, any upright will do.
    upright = torch.arange(3, device=points.device) == ahead.abs().argmin(-1, keepdim=True)
    aligned = side.abs().amax(-1, keepdim=True) < meshes.LEAST_TILT
    right = unit(torch.where(aligned, cross(ahead, upright.to(ahead.dtype)), side))
    axes = torch.stack(torch.broadcast_tensors(right, cross(right, ahead), ahead), dim=-2)
    finite = points.isfinite().all(-1, keepdim=True)  # others must not reach the camera's gradient
    offsets = torch.where(finite, points, 0) - camera["eye"].unsqueeze(-2)
    # Autocast and TF32 would narrow a matrix product.
    seen = (offsets.unsqueeze(-2) * axes.unsqueeze(-3)).sum(-1)
    return torch.where(finite, seen, torch.nan).to(vertices.dtype)


def perspective(vertices: Tensor, fov: Tensor | float = 60.0) -> Tensor:
    """Projects points in a camera's space onto the image, whose shorter side spans -1 to 1.

    Pixels are square, so one projection serves images of every shape.

    Args:
        vertices: `(..., V, 3)` floats, as `look_at` returns them.
        fov: The whole angle that the image's shorter side spans, in degrees: a number or `(...)`, between 0
            and 180. For an image that is wider than tall, it is the vertical field of view.

    Returns:
        `(..., V, 3)`, in the type of `vertices`, with z as it was. At or behind the camera, x and y are NaN,
        so that `soft_rasterize` leaves those faces out.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> projected = torch_impl.mesh.perspective(torch.tensor([[1.0, 2.0, 4.0]]), fov=90)
        >>> [round(x, 3) for x in projected[0].tolist()]
        [0.25, 0.5, 4.0]
    """
    check_tensor("vertices", vertices, dtypes.FLOATS)
    meshes.check_field_of_view(fov)
    points = widen(vertices)
    degrees = operand_like("fov", fov, "vertices", points)
    meshes.check_camera(tuple(points.shape), [("fov", tuple(degrees.shape))], ())
    xy, z = points.split([2, 1], dim=-1)
    seen = (z >= meshes.LEAST_DEPTH) & points.isfinite().all(-1, keepdim=True)
    focal = (degrees * (math.pi / 360)).tan().reciprocal()[..., None, None]
    xy = torch.where(seen, focal * divide(torch.where(seen, xy, 0), torch.where(seen, z, 1)), torch.nan)
    return torch.cat([xy, z.expand(*xy.shape[:-1], 1)], dim=-1).to(vertices.dtype)
