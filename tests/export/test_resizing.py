"""What is particular to `interpolate` on the routes: ONNX's own node, scripts, and patched code."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import ref_jax
import torch_impl
from tests.export.calls import RUN, TRACED, assert_as_the_oracle, inputs
from tests.export.models import DYNAMIC_AXES, Model, model_of
from tests.export.test_onnx import check, convert, slowly_with_dynamo
from tests.export.test_patched import assert_rerouted

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
AS_NODES = [
    f"interpolate-{name}"
    for name in (
        "nearest",
        "nearest-exact",
        "bilinear",
        "bicubic-corners",
        "bilinear-antialias",
        "bicubic-antialias",
        "twice",
        "1d",
        "3d",
    )
]


@slowly_with_dynamo
def test_interpolate_is_one_node(dynamo):
    model, run = convert(model_of(AS_NODES), inputs(TRACED), dynamo, dynamic=DYNAMIC_AXES)
    assert [node.op_type for node in model.graph.node].count("Resize") == len(AS_NODES)
    assert_as_the_oracle(AS_NODES, run(*inputs(RUN)), inputs(RUN))


def test_positions_before_the_first_pixel_and_uint8_in_onnx():
    check(["resize-enlarging"], dynamo=False)
    image = np.uint8(inputs(RUN).labels % 256)
    _, run = convert(
        Model(lambda image: torch_impl.interpolate(image, (4, 19), mode="bicubic")), [image], False
    )
    assert (run(image)[0] == ref_jax.interpolate(image, (4, 19), mode="bicubic")).all()


def decoder(image):
    twice = torch_impl.interpolate(image, scale_factor=2, mode="bicubic")
    return torch_impl.interpolate(twice, image.shape[2:], mode="area") + torch_impl.interpolate(image, (1, 1))


@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
def test_scripts_and_symbolic_traces(convert):
    image = torch.tensor(inputs(RUN).image)
    assert_close(convert(decoder)(image), decoder(image))


def test_a_stored_operator_becomes_standard_ones():
    image = torch.tensor(inputs(RUN).image)
    program = torch.export.export(Model(decoder), (image,))
    assert "gridtruth.resize" in str(program.graph)
    with torch_impl.exporting():
        program = program.run_decompositions()
    assert "gridtruth" not in str(program.graph)
    assert_close(program.module()(image), decoder(image))


@pytest.mark.parametrize(
    "function", [torch.nn.Upsample(scale_factor=2.5, mode="bilinear"), lambda image: F.interpolate(image, 4)]
)
def test_patched_reaches_interpolate_and_upsample(function):
    assert_rerouted(function, torch.tensor(inputs(RUN).image, requires_grad=True))
