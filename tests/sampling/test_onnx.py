"""ONNX's own GridSample and AffineGrid cases, with ONNX Runtime beside them."""

import importlib
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from onnx.backend.test.case import node

MODES = {"linear": "bilinear", "cubic": "bicubic"}


@cache
def cases():
    # Importing a module registers its cases. `collect_testcases` would import every operator's.
    for name in ("gridsample", "affinegrid"):
        importlib.import_module(f"{node.__name__}.{name}")
    single = [case for case in node._NodeTestCases if len(case.model.graph.node) == 1]
    return {
        case.name: case for case in single if case.model.graph.node[0].op_type in ("GridSample", "AffineGrid")
    }


def runtime(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(
        None, {entry.name: value for entry, value in zip(model.graph.input, inputs, strict=True)}
    )[0]


def test_both_operators_have_cases():
    assert sum("gridsample" in name for name in cases()) >= 18
    assert sum("affine_grid" in name for name in cases()) >= 4


@pytest.mark.parametrize("name", cases())
def test_node_case(lib, name):
    case = cases()[name]
    operator = case.model.graph.node[0]
    attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in operator.attribute}
    corners = bool(attributes.get("align_corners", 0))
    (first, second), (expected,) = case.data_sets[0]
    if operator.op_type == "AffineGrid":
        ours = lib.affine_grid(first, second.tolist(), corners)
    else:
        mode, padding = (
            attributes.get("mode", b"linear").decode(),
            attributes.get("padding_mode", b"zeros").decode(),
        )
        ours = lib.grid_sample(first, second, MODES.get(mode, mode), padding, corners)
    assert_allclose(ours, expected, rtol=case.rtol, atol=case.atol)
    assert_allclose(ours, runtime(case.model, first, second), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_where_onnx_runtime_and_pytorch_disagree(rng, mode, padding, corners):
    image = rng.normal(size=(1, 1, 5, 8)).astype(np.float32)
    grid = (rng.integers(-64, 64, (1, 40, 40, 2)) / 16).astype(np.float32)
    operator = onnx.helper.make_node(
        "GridSample", ["x", "g"], ["y"], mode=mode, padding_mode=padding, align_corners=corners
    )
    x, g, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xgy")
    graph = onnx.helper.make_graph([operator], "sample", [x, g], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=9)
    options = MODES.get(mode, mode), padding, bool(corners)
    pytorch = torch.nn.functional.grid_sample(
        torch.from_numpy(image), torch.from_numpy(grid), *options
    ).numpy()
    # The differences that docs/dropins.md lists, and no others.
    differs = (mode, padding) == ("nearest", "reflection") and not corners
    assert np.allclose(runtime(model, image, grid), pytorch, atol=1e-4) != differs
