import numpy as np
import pytest

from tests.indexing import transforms
from tests.indexing.libraries import each_device, normal

IMAGE, FLOW = normal(2, 2, 4, 5), normal(2, 4, 5, 2)
CALLS = {
    "crop": (
        lambda lib, image, boxes, fill: lib.crop(image, boxes, (2, 3), samples=2, fill=fill),
        [IMAGE, 2 + 2 * normal(2, 2, 4), normal(2)],
    ),
    "paste": (
        lambda lib, canvas, patch, position, alpha: lib.paste(canvas, patch, position, alpha=alpha),
        [IMAGE, normal(2, 2, 3), np.array([[0.3, 1.6], [2.4, -0.7]]), normal(2, 3)],
    ),
    "assign": (
        lambda lib, canvas, coords, values: lib.assign(canvas, coords, values),
        [IMAGE, 2 + normal(2, 9, 2), normal(2, 2, 9)],
    ),
    "warp": (lambda lib, image, flow: lib.warp(image, flow, indexing="xy"), [IMAGE, FLOW]),
    "transform": (
        lambda lib, image, matrix: lib.transform(image, matrix, (3, 4)),
        [IMAGE, np.eye(2, 3) + normal(2, 2, 3) / 4],
    ),
    "projective": (
        lambda lib, image, matrix: lib.transform(image, matrix, indexing="xy"),
        [IMAGE, np.eye(3) + normal(3, 3) / 16],
    ),
    "forward_warp": (
        lambda lib, image, flow, fill: lib.forward_warp(image, flow, indexing="ij", fill=fill),
        [IMAGE, FLOW, normal(2)],
    ),
    "softmax": (
        lambda lib, image, flow, importance: lib.forward_warp(
            image, flow, indexing="xy", reduce="softmax", importance=importance
        ),
        [IMAGE, FLOW, normal(4, 5)],
    ),
}
pytestmark = [
    pytest.mark.parametrize(("call", "arrays"), CALLS.values(), ids=CALLS),
    pytest.mark.filterwarnings("error:There is a performance drop"),
]


@each_device
def test_jacobians_match_the_oracle(call, arrays, device):
    transforms.check_jacobians_against_the_oracle(call, arrays, device)


@each_device
def test_two_orders_match_finite_differences(call, arrays, device):
    transforms.check_against_finite_differences(call, arrays, device)


@each_device
def test_vmap(call, arrays, device):
    transforms.check_vmap(call, arrays, device)


def test_off_the_cpu(call, arrays):
    transforms.check_off_the_cpu(call, arrays)


def test_jax_vmap_and_jit(call, arrays):
    transforms.check_jax_vmap(call, arrays)


@each_device
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile(call, arrays, device, backend):
    transforms.check_compile(call, arrays, device, backend)
