"""TorchScript, `torch.fx`, `torch.export` and AOTInductor, whose programs run without gridtruth."""

import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import Tensor

import ref_jax
import torch_impl
from tests.export.calls import (
    CALLS,
    DROP_INS,
    RUN,
    SMALLEST,
    TRACED,
    assert_as_the_oracle,
    in_groups,
    inputs,
    run_calls,
)
from tests.export.models import DYNAMIC_SHAPES, ENDS, B, Model, model_of, tensors
from torch_impl import affine_grid

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

WITHOUT_GRIDTRUTH = """
import pathlib, sys
sys.modules.update(dict.fromkeys(["gridtruth", "torch_impl", "_gridtruth_cpu"]))  # so that importing raises
import torch

def load(path):
    if path.stem == "inductor":
        return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1).run
    program = torch.export.load(path).module() if path.stem == "export" else torch.jit.load(path)
    return lambda inputs: program(*inputs)

inputs = list(torch.load("inputs"))
torch.save([load(path)(inputs) for path in map(pathlib.Path, sys.argv[1:])], "results")
"""


def run_elsewhere(folder, files, arrays):
    torch.save(tensors(arrays), folder / "inputs")
    done = subprocess.run([sys.executable, "-c", WITHOUT_GRIDTRUTH, *files], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return torch.load(folder / "results")


@pytest.mark.parametrize(
    "names", in_groups(CALLS, ["grid_sample-bicubic-border-True", "affine_grid"], size=16)
)
def test_traced_and_exported_programs_load_without_gridtruth(names, tmp_path):
    model, example, arrays = model_of(names), tensors(inputs(TRACED)), inputs(RUN)
    with torch_impl.exporting():
        torch.jit.trace(model, example, check_trace=False).save(tmp_path / "trace.pt")
        program = torch.export.export(model, example, dynamic_shapes=DYNAMIC_SHAPES)
    torch.export.save(program, tmp_path / "export.pt2")
    for results in run_elsewhere(tmp_path, ["trace.pt", "export.pt2"], arrays):
        assert_as_the_oracle(names, results, arrays)


@pytest.mark.slow
@pytest.mark.parametrize(
    "names",
    [["grid_sample-last"], ["affine_grid", "transform", "crop", "splat", "sample-spline3"]],
    ids=["one", "more"],
)
def test_an_inductor_package_loads_without_gridtruth(names, tmp_path):
    with torch_impl.exporting():
        program = torch.export.export(model_of(names), tensors(inputs(TRACED)), dynamic_shapes=DYNAMIC_SHAPES)
    # These options leave the program as it is. They spare most of the time that the C++ compiler takes.
    options = {"aot_inductor.precompile_headers": False, "cpp.simdlen": 1}
    options["aot_inductor.compile_wrapper_opt_level"] = "O0"
    torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "inductor.pt2"), inductor_configs=options
    )
    (results,) = run_elsewhere(tmp_path, ["inductor.pt2"], inputs(RUN))
    assert_as_the_oracle(names, results, inputs(RUN))


def test_outside_the_block_and_in_other_threads_our_operators_stay():
    def graph():
        return str(torch.jit.trace(Model(torch_impl.grid_sample), tensors((B, ENDS))).graph)

    elsewhere = []
    with pytest.raises(KeyError), torch_impl.exporting():
        with torch_impl.exporting():
            pass
        assert "gridtruth::" not in graph()
        thread = threading.Thread(target=lambda: elsewhere.append(graph()))
        thread.start()
        thread.join()
        raise KeyError
    assert "gridtruth::pull" in graph() and "gridtruth::pull" in elsewhere[0]


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_program_follows_the_block_and_a_stored_one_can_be_rewritten(strict):
    model, example = Model(torch_impl.grid_sample), tensors((B, ENDS))
    ours = torch.export.export(model, example, strict=strict)
    with torch_impl.exporting():
        programs = [
            torch.export.export(model, example, strict=strict),
            torch.export.export(ours.module(), example),
        ]
        programs.append(ours.run_decompositions())
    assert "gridtruth.pull" in str(ours.graph) and "gridtruth" not in str(programs[0].graph)
    assert "gridtruth" not in str(programs[-1].graph)
    assert all(program.module()(*example).flatten().tolist() == [2, 13] for program in programs)


def test_a_trace_with_our_operators_keeps_sizes_dynamic():
    names, arrays = ["affine_grid", "crop-samples", "transform-projective"], inputs(RUN)
    traced = torch.jit.trace(model_of(names), tensors(inputs(TRACED)), check_trace=False)
    assert_as_the_oracle(names, traced(*tensors(arrays)), arrays)


def test_a_trace_with_our_operators_takes_a_size_from_a_shape():
    def function(image, grid):
        drawn = torch_impl.draw.rectangles(grid.flatten()[None] + 1, image.shape[2:])
        return drawn + torch_impl.splat(torch_impl.sample(image, grid), grid, image.shape)

    traced, other = torch.jit.trace(function, tensors((B, ENDS))), tensors((-B, ENDS / 2))
    assert "gridtruth::push" in str(traced.graph) and torch.equal(traced(*other), function(*other))


@pytest.mark.parametrize("name", CALLS)
def test_the_standard_operators_have_the_values_and_gradients_of_ours(name):
    def values_and_gradients():
        leaves = [x.double().requires_grad_() if x.is_floating_point() else x for x in tensors(inputs(RUN))]
        (result,) = run_calls([name], torch_impl, leaves)
        if not result.requires_grad:
            return result.double(), *[torch.zeros_like(leaf) for leaf in leaves[:-1]]
        return result, *torch.autograd.grad(result.sin().sum(), leaves[:-1], materialize_grads=True)

    expected = values_and_gradients()
    with torch_impl.exporting(), torch_impl.record_kernels() as ran:
        torch.testing.assert_close(values_and_gradients(), expected, rtol=1e-10, atol=1e-10)
    assert not ran


def test_what_has_no_standard_form_names_itself_and_exports_outside_the_block():
    model, boxes = (
        Model(lambda boxes: torch_impl.draw.rectangles(boxes, (1, 2))),
        torch.tensor([[0, 0, 1, 0.5]]),
    )
    assert torch.export.export(model, (2 * boxes,)).module()(boxes).tolist() == [[0.5, 0]]
    with torch_impl.exporting(), pytest.raises(NotImplementedError, match=r"torch_impl\.draw cannot be"):
        torch_impl.draw.rectangles(torch.ones(1, 4), (4, 4))


class Transformer(torch.nn.Module):
    """Calls the drop-ins as models do: through the package and by an imported name, with keywords."""

    def __init__(self):
        super().__init__()
        self.mode = "bicubic"

    def forward(self, image: Tensor, theta: Tensor):
        grid = affine_grid(theta, image.size(), align_corners=True)
        warped = torch_impl.grid_sample(
            image, grid, mode=self.mode, padding_mode="border", align_corners=True
        )
        return torch_impl.map_coordinates(warped[0, 0], [grid[..., 0] + 2, grid[..., 1] + 2], order=1)


def transformer_in_the_oracle(image, theta):
    grid = ref_jax.affine_grid(theta, image.shape, True)
    warped = ref_jax.grid_sample(image, grid, "bicubic", "border", True)
    return ref_jax.map_coordinates(warped[0, 0], np.moveaxis(grid + 2, -1, 0), order=1)


def test_script_and_fx_take_the_drop_ins(tmp_path):
    x = inputs(RUN)
    arrays, graph = (x.image, x.matrix[:, :2].copy()), torch.fx.symbolic_trace(Transformer())
    targets = [node.target for node in graph.graph.nodes]
    assert {torch_impl.affine_grid, torch_impl.grid_sample, torch_impl.map_coordinates} <= set(targets)
    torch.jit.script(Transformer()).save(tmp_path / "script.pt")
    results = run_elsewhere(tmp_path, ["script.pt"], arrays)
    results += [
        model(*tensors(arrays)) for model in (pickle.loads(pickle.dumps(graph)), torch.jit.script(graph))
    ]
    for result in results:
        assert_allclose(result, transformer_in_the_oracle(*arrays), atol=1e-5)


class Scripts:
    def __getattr__(self, name):
        return torch.jit.script(getattr(torch_impl, name))


@pytest.mark.parametrize("lengths", [RUN, SMALLEST], ids=["plain", "smallest"])
def test_a_scripted_drop_in_takes_every_option(lengths):
    names = [*DROP_INS, *(name for name in CALLS if name.startswith("map_coordinates"))]
    arguments = tensors(inputs(lengths))
    with torch.jit.optimized_execution(False):
        found = run_calls(names, Scripts(), arguments)
    torch.testing.assert_close(found, run_calls(names, torch_impl, arguments), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("mode and padding_mode", lambda lib: lib.grid_sample(*tensors((B, ENDS)), "linear")),
        ("input and grid", lambda lib: lib.grid_sample(*tensors((B.astype(int), ENDS[0])))),
        ("theta must", lambda lib: lib.affine_grid(torch.ones(1, 2, 3), (2, 1, 4, 4))),
        ("order and mode", lambda lib: lib.map_coordinates(torch.ones(2), torch.ones(1, 1), 6)),
        ("one row per axis", lambda lib: lib.map_coordinates(torch.ones(2), torch.ones(2, 1))),
    ],
)
def test_a_script_refuses_bad_arguments(words, call):
    with pytest.raises(torch.jit.Error, match=words):
        call(Scripts())


def test_standard_operators_extrapolate_as_far_as_a_float_goes():
    image, points = torch.tensor([[2.0, 3], [2, 3]]), torch.tensor([[0.5, 3e38], [3e38, 0.5]])
    with torch_impl.exporting():
        values = torch_impl.sample(image, points, padding="extrapolate")
    assert torch.equal(values, torch.tensor([3e38, 2.5]))
