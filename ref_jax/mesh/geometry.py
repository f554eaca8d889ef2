"""Gathering, normals and a camera. Leading axes broadcast, and all is differentiable."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, meshes
from ref_jax.arguments import as_array, widen
from ref_jax.division import exact_quotient
from ref_jax.operands import operand_like

Vector = ArrayLike | Sequence[float]


def face_vertices(vertices: ArrayLike, faces: ArrayLike) -> Array:
    """Gathers the positions or colours at the corners of each face of a mesh.

    An index out of range is an error, or gives NaN where `faces` is traced.

    Args:
        vertices: `(..., V, C)` floats: `C` numbers for each of `V` vertices.
        faces: `(..., F, 3)` integers from 0 to `V - 1`. The leading axes of the two broadcast.

    Returns:
        `(..., F, 3, C)`, in the type of `vertices`.

    Example:
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> vertices = jnp.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
        >>> ref_jax.mesh.face_vertices(vertices, jnp.array([[2, 1, 0]])).tolist()
        [[[0.0, 1.0], [1.0, 0.0], [0.0, 0.0]]]
    """
    values, indices = as_array("vertices", vertices, dtypes.FLOATS), as_array("faces", faces, dtypes.PIXELS)
    meshes.check_mesh(values.shape, indices.shape, indices.dtype.name)
    if indices.size and not isinstance(faces, jax.core.Tracer):
        known = jax.device_get(faces)
        meshes.check_indices(int(known.min()), int(known.max()), values.shape[-2])

    def gather(values: Array, indices: Array) -> Array:
        return values.at[indices].get(mode="fill", wrap_negative_indices=False)

    return jnp.vectorize(gather, signature="(v,c),(f,k)->(f,k,c)")(values, indices)


def face_normals(face_vertices: ArrayLike) -> Array:
    """Returns each triangle's unit normal, along `(v1 - v0) x (v2 - v0)`.

    Args:
        face_vertices: `(..., 3, 3)` floats: x, y and z of the vertices `v0`, `v1` and `v2`.

    Returns:
        `(..., 3)`, in the same type. It is 0 for a face that has no area or is not finite.
    """
    given = as_array("face_vertices", face_vertices, dtypes.FLOATS)
    meshes.check_triangles(given.shape)
    v = widen(given)
    v = jnp.where((abs(v) <= meshes.FARTHEST).all((-2, -1), keepdims=True), v, 0)
    first, second = v[..., 1, :] - v[..., 0, :], v[..., 2, :] - v[..., 0, :]
    # Under `jit`, a fused multiply-add leaves the cross product of equal edges a rounding away from 0.
    repeated = (first == second).all(-1, keepdims=True)
    return _unit(jnp.where(repeated, 0, jnp.cross(first, second))).astype(given.dtype)


def look_at(vertices: ArrayLike, eye: Vector, at: Vector = (0, 0, 0), up: Vector = (0, 1, 0)) -> Array:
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
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> ref_jax.mesh.look_at(jnp.array([[1.0, 2.0, 0.0]]), eye=(0, 0, 4)).tolist()
        [[1.0, 2.0, 4.0]]
    """
    given = as_array("vertices", vertices, dtypes.FLOATS)
    points = widen(given)
    camera = {
        name: operand_like(name, value, points) for name, value in {"eye": eye, "at": at, "up": up}.items()
    }
    meshes.check_camera(points.shape, [(name, value.shape) for name, value in camera.items()], (3,))
    meshes.check_line_of_sight(eye, at)
    ahead = _unit(camera["at"] - camera["eye"])
    side = jnp.cross(ahead, _unit(camera["up"]))
    # Looking along `up`, any upright will do.
    other = jnp.cross(ahead, jax.nn.one_hot(abs(ahead).argmin(-1), 3, dtype=ahead.dtype))
    right = _unit(jnp.where(abs(side).max(-1, keepdims=True) < meshes.LEAST_TILT, other, side))
    finite = jnp.isfinite(points).all(-1, keepdims=True)  # others must not reach the camera's gradient
    offsets = jnp.where(finite, points, 0) - camera["eye"][..., None, :]
    parts = [(offsets * axis[..., None, :]).sum(-1) for axis in (right, jnp.cross(right, ahead), ahead)]
    return jnp.where(finite, jnp.stack(jnp.broadcast_arrays(*parts), axis=-1), jnp.nan).astype(given.dtype)


def perspective(vertices: ArrayLike, fov: ArrayLike = 60.0) -> Array:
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
        >>> import jax.numpy as jnp
        >>> import ref_jax
        >>> projected = ref_jax.mesh.perspective(jnp.array([[1.0, 2.0, 4.0]]), fov=90)
        >>> [round(x, 3) for x in projected[0].tolist()]
        [0.25, 0.5, 4.0]
    """
    given = as_array("vertices", vertices, dtypes.FLOATS)
    meshes.check_field_of_view(fov)
    points = widen(given)
    degrees = operand_like("fov", fov, points)
    meshes.check_camera(points.shape, [("fov", degrees.shape)], ())
    z = points[..., 2:]
    ahead = (z >= meshes.LEAST_DEPTH) & jnp.isfinite(points).all(-1, keepdims=True)
    half_width = jnp.tan(jnp.radians(degrees) / 2)[..., None, None] * jnp.where(ahead, z, 1)
    xy = jnp.where(ahead, exact_quotient(jnp.where(ahead, points[..., :2], 0), half_width), jnp.nan)
    return jnp.concatenate([xy, jnp.broadcast_to(z, (*xy.shape[:-1], 1))], axis=-1).astype(given.dtype)


def _unit(vectors: Array) -> Array:
    """0 stays 0. Scaling first keeps the squares from overflowing or vanishing."""
    scale = jax.lax.stop_gradient(abs(vectors).max(-1, keepdims=True))
    empty = scale < meshes.LEAST_LENGTH
    scaled = jnp.where(empty, 1, exact_quotient(vectors, jnp.where(empty, 1, scale)))
    return jnp.where(empty, 0, scaled / jnp.linalg.norm(scaled, axis=-1, keepdims=True))
