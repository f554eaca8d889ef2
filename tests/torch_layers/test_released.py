"""Code, pickles and exported programs that were written against version 0.1.0 still work."""

import json
import pickle
import zipfile
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import torch_impl
from tests.torch_layers.release import Program, public_objects, results_and_gradients, schema, signature

RELEASED = Path(__file__).parent / "released"
INTERFACE = json.loads((RELEASED / "interface.json").read_text())
ADDED_KEYWORDS = {"torch_impl.soft_rasterize": "differentiable_maps=False"}

loads_the_program = pytest.mark.skipif(
    torch.__version__ < INTERFACE["torch"], reason="PyTorch need not load what a later version exported"
)


@pytest.fixture(scope="module")
def recorded():
    """The program's inputs, and the release's results and gradients."""
    return torch.load(RELEASED / "results.pt", weights_only=False)


def test_public_names_keep_their_signatures_and_modules():
    objects, expected = public_objects(), dict(INTERFACE["signatures"])
    for name, keywords in ADDED_KEYWORDS.items():
        expected[name] = f"{expected[name].removesuffix(')')}, {keywords})"
    assert {name: signature(objects[name]) for name in expected} == expected
    assert {name: objects[name].__module__ for name in INTERFACE["modules"]} == INTERFACE["modules"]


def test_operators_keep_their_schemas():
    assert {operator: schema(operator) for operator in INTERFACE["schemas"]} == INTERFACE["schemas"]


def test_pickled_functions_and_classes_load():
    loaded = pickle.loads((RELEASED / "objects.pickle").read_bytes())
    assert loaded == {name: public_objects()[name] for name in INTERFACE["signatures"]}


def test_pickled_results_load_and_equal_todays(recorded):
    inputs, (results, gradients) = recorded
    assert [type(result) for result in results[-2:]] == [torch_impl.Taps, torch_impl.Rendering]
    assert_close(results_and_gradients(Program(), inputs), (results, gradients), rtol=1e-11, atol=1e-11)


@loads_the_program
def test_an_exported_program_runs_and_differentiates(recorded):
    inputs, expected = recorded
    results, gradients = results_and_gradients(torch.export.load(RELEASED / "program.pt2").module(), inputs)
    assert [type(result) for result in results[-2:]] == [torch_impl.Taps, torch_impl.Rendering]
    assert_close((results, gradients), expected, rtol=1e-11, atol=1e-11)


def _operator_calls(program):
    """Each call of one of our operators, with its arguments other than tensors."""
    return [
        (node.target, [argument for argument in node.args if not isinstance(argument, torch.fx.Node)])
        for node in program.graph.nodes
        if getattr(node.target, "namespace", None) == "gridtruth"
    ]


@loads_the_program
def test_an_export_stores_the_same_spec_texts_and_tuple_names(recorded, tmp_path):
    inputs, _ = recorded
    torch.export.save(torch.export.export(Program(), inputs), tmp_path / "program.pt2")
    ours, released = (torch.export.load(folder / "program.pt2") for folder in (tmp_path, RELEASED))
    assert _operator_calls(ours) == _operator_calls(released) != []
    with zipfile.ZipFile(tmp_path / "program.pt2") as archive:
        stored = b"".join(archive.read(name) for name in archive.namelist())
    assert b"torch_impl.Taps" in stored and b"torch_impl.Rendering" in stored
