"""Both of PyTorch's ONNX exporters, with no set-up, and their models in ONNX Runtime."""

import io

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import ref_jax
import torch_impl
from tests.export.calls import CALLS, RUN, SMALLEST, TRACED, Inputs, assert_as_the_oracle, in_groups, inputs
from tests.export.models import (
    DYNAMIC_AXES,
    ENDS,
    B,
    Model,
    dynamic_shapes,
    in_onnx_runtime,
    model_of,
    tensors,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
slow = pytest.mark.slow
each_exporter = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
slowly_with_dynamo = pytest.mark.parametrize("dynamo", [pytest.param(True, marks=slow), False])


def convert(model, arrays, dynamo, dynamic=None):
    """Returns the ONNX model, and a function that runs it. `dynamic` lists each input's dynamic axes."""
    names = list(Inputs._fields[: len(arrays)])
    if dynamo:
        shapes = dynamic and dynamic_shapes(dynamic)
        program = torch.onnx.export(
            model, tensors(arrays), input_names=names, dynamic_shapes=shapes, verbose=False
        )
        proto = program.model_proto
    else:
        file, axes = io.BytesIO(), dynamic and dict(zip(names, dynamic, strict=True))
        torch.onnx.export(model, tensors(arrays), file, dynamo=False, input_names=names, dynamic_axes=axes)
        proto = onnx.load_from_string(file.getvalue())
    assert {node.domain for node in proto.graph.node} == {""}
    return proto, in_onnx_runtime(proto, names)


def check(names, dynamo):
    _, run = convert(model_of(names), inputs(TRACED), dynamo, dynamic=DYNAMIC_AXES)
    # torch.export takes every dynamic length to be 2 or more.
    for arrays in [inputs(RUN)] if dynamo else [inputs(RUN), inputs(SMALLEST)]:
        assert_as_the_oracle(names, run(*arrays), arrays)


@pytest.mark.parametrize("names", in_groups(CALLS, ["sample-nearest-mirror"], size=4))
def test_the_default_exporter_serves_other_shapes(names):
    check(names, dynamo=True)


@pytest.mark.parametrize("names", in_groups(CALLS, ["affine_grid", "crop", "splat", "warp"]))
def test_the_torchscript_exporter_serves_other_shapes(names):
    check(names, dynamo=False)


@each_exporter
def test_grid_sample_is_one_node(dynamo):
    proto, run = convert(Model(torch_impl.grid_sample), (B, ENDS), dynamo)
    assert [node.op_type for node in proto.graph.node] == ["GridSample"]
    assert run(B, ENDS)[0].ravel().tolist() == [2, 13]


@slowly_with_dynamo
@pytest.mark.parametrize("padding", ["zeros", "border", "wrap"])
def test_sample_keeps_the_rules_for_what_is_not_finite(dynamo, padding):
    row = np.float32([2, np.nan, 7, np.inf, 13])
    points = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 0, 2, 4, 0.5, 2.5, 4.5])[:, None]
    model = Model(lambda *both: torch_impl.sample(*both, padding=padding, fill=5))
    _, run = convert(model, (np.ones_like(row), np.ones_like(points)), dynamo)
    assert_array_equal(run(row, points)[0], ref_jax.sample(row, points, padding=padding, fill=5))


@slowly_with_dynamo
@pytest.mark.parametrize(
    ("dtype", "mode"), [("float16", "linear"), ("uint8", "nearest"), ("bool", "nearest")]
)
def test_other_types(dynamo, dtype, mode):
    x = inputs(RUN)
    image = (x.image > 0).astype(dtype)
    _, run = convert(Model(lambda *both: torch_impl.sample(*both, mode=mode)), (image, x.points), dynamo)
    (found,), expected = run(image, x.points), ref_jax.sample(image, x.points, mode=mode)
    assert found.dtype == dtype
    assert_allclose(found.astype(float), expected.astype(float), atol=1e-3)


@slowly_with_dynamo
def test_float64_is_not_narrowed(dynamo):
    row, points = np.float64([2, 3, 7, 13]), np.float64([[1 + 1e-10], [2 + 1 / 3]])
    _, run = convert(Model(torch_impl.sample), (row, points), dynamo)
    assert_allclose(run(row, points)[0], [3 + 4e-10, 9], rtol=1e-14)


def test_a_stored_program_with_our_operators_converts():
    program = torch.export.export(Model(torch_impl.grid_sample), tensors((B, ENDS)))
    assert "gridtruth" in str(program.graph)
    proto = torch.onnx.export(program, input_names=["image", "grid"], verbose=False).model_proto
    assert in_onnx_runtime(proto, ["image", "grid"])(B, ENDS)[0].ravel().tolist() == [2, 13]


class Scripted(torch.nn.Module):
    def forward(self, image, grid):
        return torch_impl.grid_sample(image, grid, padding_mode="border")


def test_a_scripted_model_converts():
    proto, run = convert(torch.jit.script(Scripted()), (B, ENDS), dynamo=False)
    assert "GridSample" in str(proto.graph) and run(B, 3 * ENDS)[0].ravel().tolist() == [2, 13]


@slowly_with_dynamo
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("torch_impl.draw", lambda x: torch_impl.draw.rectangles(x.flatten()[None, :4], (4, 4))),
        ("torch_impl.soft_rasterize", lambda x: torch_impl.soft_rasterize(x, x[:, :, :1], image_size=4).rgba),
    ],
)
def test_what_cannot_be_exported_names_itself(dynamo, name, function):
    with pytest.raises(Exception, match=f"{name} cannot be exported"):
        convert(Model(function), (np.ones((1, 1, 3, 3), np.float32),), dynamo)
