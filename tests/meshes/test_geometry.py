"""The helpers between a mesh and a picture."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import ref_jax
import torch_impl
from tests.meshes.renderers import Torch


@pytest.fixture(params=["jax", "torch"])
def call(request):
    library, convert = (ref_jax, np.asarray) if request.param == "jax" else (torch_impl, torch.tensor)

    def run(name, *args):
        args = [arg.astype(np.float32) if getattr(arg, "dtype", None) == np.float64 else arg for arg in args]
        args = [convert(np.array(arg)) if isinstance(arg, np.ndarray) else arg for arg in args]
        return np.asarray(getattr(library.mesh, name)(*args))

    return run


def test_corners_and_normals_equal_trimeshs(call):
    torus = trimesh.creation.torus(1, 0.3, 7, 5)
    corners = call("face_vertices", np.stack([torus.vertices, -torus.vertices]), torus.faces)
    assert_allclose(corners, [torus.triangles, -torus.triangles], atol=1e-7)
    assert_allclose(call("face_normals", corners[0]), torus.face_normals, atol=1e-6)


def test_a_bad_face_has_a_normal_of_zero(call):
    face = np.array([[0.1, 0.2, 0.3], [0.7, -0.4, 0.9], [np.nan, 0, 0]])
    assert_array_equal(call("face_normals", face[np.array([[0, 0, 1], [0, 1, 1], [0, 1, 2]])]), 0)


def test_the_camera_does_not_mirror(call):
    """From +z, x is to the right; from +x, it is -z. Depth is the distance along the line of sight."""
    seen = call("look_at", np.array([[1.0, 2, 3]]), [(0, 0, 10), (10, 0, 0)])
    assert_allclose(seen[:, 0], [[1, 2, 7], [-3, 2, 9]], atol=1e-6)
    assert_allclose(
        call("look_at", np.array([[1.0, 2, 3]]), (1, 1, 0), (1, 1, 5), (1, 0, 0)), [[1, 0, 3]], atol=1e-6
    )


def test_a_camera_looking_along_up_still_sees(call):
    seen = call("look_at", np.eye(3), (0, 4, 0))
    assert_allclose(seen[1], [0, 0, 3], atol=1e-6)
    assert_allclose(np.linalg.norm(seen[[0, 2], :2], axis=1), 1, atol=1e-6)


def test_perspective_spans_the_field_of_view_and_drops_what_is_behind(call):
    points = np.array([[2.0, -1, 2], [1, 1, 0], [1, 1, -3]])
    expected = [[[scale, -scale / 2, 2], [np.nan, np.nan, 0], [np.nan, np.nan, -3]] for scale in (1, 3**0.5)]
    assert_allclose(call("perspective", points, np.array([90, 60])), expected, rtol=1e-6)


def test_a_mesh_through_the_camera_has_finite_gradients():
    box, eye = trimesh.creation.box((1, 1, 6)).subdivide(), torch.tensor([0.0, 0, 0], requires_grad=True)
    vertices, mesh = torch.tensor(box.vertices, requires_grad=True), torch_impl.mesh
    faces = mesh.face_vertices(
        mesh.perspective(mesh.look_at(vertices, eye, (0, 0, 1))), torch.tensor(box.faces)
    )
    rgba = torch_impl.soft_rasterize(faces[None], torch.ones(1, len(faces), 1, 3), 16, sigma_val=1e-2).rgba
    (rgba[0, 3, :8].sum() + mesh.face_normals(faces).sum()).backward()
    assert faces.isnan().any() and all(
        leaf.grad.isfinite().all() and leaf.grad.any() for leaf in (vertices, eye)
    )


def test_flipped_faces_of_a_file_are_front_faces(call):
    box = trimesh.creation.box()
    faces = call("face_vertices", call("look_at", box.vertices, (0, 0, 3)), box.faces[:, ::-1])[None]
    normals = call("face_normals", faces)
    result = Torch()(faces, np.ones((1, 12, 1, 3), np.float32), 1, fill_back=False, face_normals=normals)
    assert (result.depth.item(), result.normals.ravel().tolist()) == (2.5, [0, 0, -1])


def test_a_vertex_that_pads_a_batch_leaves_the_cameras_gradient_alone():
    def first_x(mesh, vertices, eye, fov):
        return (
            mesh.perspective(mesh.look_at(vertices, eye), fov)[0, 0] + mesh.perspective(vertices, fov)[0, 0]
        )

    vertices = np.float32([[0.5, 0.25, 2], [np.nan, 0, 2], [0, np.inf, 2]])
    camera = np.float32([0, 1, 4]), np.float32(50)
    expected = jax.grad(first_x, (2, 3))(ref_jax.mesh, vertices[:1], *camera)
    for library, grad, convert in (
        (ref_jax, jax.grad, np.asarray),
        (torch_impl, torch.func.grad, torch.tensor),
    ):
        by_vertices, *found = grad(partial(first_x, library.mesh), (0, 1, 2))(
            *map(convert, (vertices, *camera))
        )
        assert_array_equal(by_vertices[1:], 0)
        for gradient, same in zip(found, expected, strict=True):
            assert_allclose(gradient, same, rtol=1e-5, equal_nan=False)
