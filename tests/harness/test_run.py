import json
import shlex
from itertools import product
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import crosscheck
import torch_impl
from crosscheck._engine.implementations import TorchImpl
from crosscheck._engine.schedule import schedule, select_operations
from crosscheck._operations import OPERATIONS
from tests.harness.helpers import python
from tests.sampling.test_complex import CALLS as COMPLEX_CALLS
from torch_impl._ops import small_calls

CASE = "sample-linear-zeros-2d-float32"
PORT = {name: attrgetter(name)(torch_impl) for name in OPERATIONS}


def plant(monkeypatch, name, fault):
    monkeypatch.setattr(f"torch_impl.{name}", lambda *args, **kwargs: fault(PORT[name], *args, **kwargs))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda f, image, coords, **k: f(image, coords + 0.5, **k), "wrong output"),
        (lambda f, image, coords, **k: f(image, coords.flip(-1), **k), "wrong output"),
        (
            lambda f, image, coords, **k: f(image, coords.detach(), **k),
            "wrong gradient with respect to coords",
        ),
        (
            lambda f, image, coords, **k: f(image.detach(), coords, **k),
            "wrong gradient with respect to image",
        ),
    ],
    ids=[
        "half a pixel",
        "swapped axes",
        "no gradient with respect to coords",
        "no gradient with respect to image",
    ],
)
def test_a_fault_planted_in_the_port_is_caught(monkeypatch, fault, cause):
    plant(monkeypatch, "sample", fault)
    report = crosscheck.run(cases=[CASE], backends=["portable"])
    assert not report.passed
    assert [(failure.operation, failure.mismatch.cause) for failure in report.failures] == [("sample", cause)]


@pytest.mark.parametrize(
    ("fault", "causes"),
    [
        (lambda f, z, coords, **k: f(z, coords, **k), []),
        (lambda f, z, coords, **k: f(z, coords, **k).conj(), ["wrong output"]),
        (lambda f, z, coords, fill, **k: f(z, coords, fill=fill.real, **k), ["wrong output"]),
        (
            lambda f, z, coords, **k: f(z.detach() + (z - z.detach()).conj_physical(), coords, **k),
            ["wrong gradient with respect to image"],
        ),
    ],
    ids=["none", "a conjugate", "a real fill", "a conjugate gradient"],
)
def test_a_fault_in_a_complex_image_is_caught(monkeypatch, fault, causes):
    plant(monkeypatch, "sample", fault)
    case = "sample-linear-zeros-2d-complex64-fill_scalar"
    report = crosscheck.run(cases=[case], backends=["portable"])
    assert [outcome.case for outcome in report.outcomes] == [case]
    assert [failure.mismatch.cause for failure in report.failures] == causes


def test_a_default_run_has_complex_cases_of_every_function_that_takes_them():
    tasks = schedule(select_operations([], {}), [TorchImpl("cpu")], [], full=False, search=0, seed=0)
    found = {(task.case.name, task.case.shown_options["dtype"]) for task in tasks if task.case.is_complex}
    assert found == set(product(COMPLEX_CALLS, ["complex64", "complex128"]))


def _spoiled(result):
    if isinstance(result, tuple):
        return result[0], result[1] * 1.001
    return ~result if result.dtype == torch.bool else result * 1.001


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_row_passes_and_can_fail(monkeypatch, name):
    operation = OPERATIONS[name]
    case = "-".join([name, *(o.token(o.values[0]) for o in operation.options if o.primary)])
    assert crosscheck.run(cases=[case], backends=["portable"]).passed
    plant(monkeypatch, name, lambda f, *args, **kwargs: _spoiled(f(*args, **kwargs)))
    report = crosscheck.run(cases=[case], backends=["portable"])
    assert [failure.operation for failure in report.failures] == [name]


@pytest.mark.parametrize("name", ["spatial_gradient", "taps", "splat"])
def test_sparse_jacobians_are_compared_with_the_dense_ones(monkeypatch, name):
    plant(monkeypatch, name, lambda f, *args, **kwargs: f(*args, **{**kwargs, "padding": "border"}))
    report = crosscheck.run(cases=[CASE], backends=["portable"])
    assert [failure.operation for failure in report.failures] == [name]


def test_a_whole_image_jacobian_shows_one_wrong_tap(monkeypatch):
    def fault(f, size, coords, **options):
        indices, weights = f(size, coords, **options)
        indices = indices.clone()
        indices[200, 300, 0, 1] -= 1
        return indices, weights

    case = "taps-linear-zeros-2d-float32@coins"
    assert crosscheck.run(cases=[case], backends=["portable"]).totals["whole_image_jacobians"] == 1
    plant(monkeypatch, "taps", fault)
    (failure,) = crosscheck.run(cases=[case], backends=["portable"]).failures
    assert failure.mismatch.index[:2] == (200, 300)


def test_a_mismatch_names_the_point_and_its_replay_reproduces_it(command, monkeypatch):
    def fault(f, image, coords, **options):
        return f(image, coords, **options) + (coords == -1).any(-1)[:, None] * 0.25

    plant(monkeypatch, "sample", fault)
    first = command("run", "--case", CASE, "--backend", "portable", "--seed", 3, "--json", "out.json")
    assert first.code == 1
    (failure,) = json.loads(Path("out.json").read_text())["failures"]
    assert failure["case"] == CASE and -1 in failure["coordinate"]
    assert failure["actual"] - failure["expected"] == pytest.approx(0.25, abs=1e-6)
    assert all(str(failure[key]) in first.out for key in ("case", "expected", "actual", "replay"))
    again = command(*shlex.split(failure["replay"])[1:])
    assert again.code == 1 and failure["message"] in again.out


def test_a_kernel_other_than_the_one_asked_for_is_a_failure(monkeypatch):
    if "cpu" not in torch_impl.backends():
        pytest.skip("the C++ extension is not built")

    def fault(f, *args, **kwargs):
        with torch_impl.use_backend("portable"):
            return f(*args, **kwargs)

    plant(monkeypatch, "sample", fault)
    assert {f.mismatch.cause for f in crosscheck.run(cases=[CASE], backends=["cpu"]).failures} == {
        "wrong kernel"
    }


def test_the_ports_cache_of_small_calls_is_checked(monkeypatch):
    if "cpu" not in torch_impl.backends():
        pytest.skip("the C++ extension is not built")
    replay = small_calls.replay
    monkeypatch.setattr(small_calls, "_cache", {})
    monkeypatch.setattr(small_calls, "replay", lambda *arguments: replay(*arguments).flip(-1))
    causes = {failure.mismatch.cause for failure in crosscheck.run(cases=[CASE], backends=["cpu"]).failures}
    assert "repeated call differs" in causes


def test_the_default_report_fits_one_screen_and_verbose_has_every_row(command):
    names = ["sample", "to_pixels", "inside"]
    cases = [f"--case={name}" for name in names]
    brief, verbose = (command("run", *cases, *more).out for more in ([], ["--verbose"]))
    assert len(brief.splitlines()) <= 24 and "spatial_gradient" not in brief
    assert all(name in verbose for name in [*names, "spatial_gradient"])
    assert brief.splitlines()[-1] == verbose.splitlines()[-1]


def test_a_users_image_end_to_end(command):
    Image.fromarray(data.chelsea()[100:140, 150:210]).save("my cat.PNG")
    only = [
        "--only",
        "mode=bilinear",
        "--only",
        "padding-mode=border",
        "--only",
        "ndim=2",
        "--only",
        "layout=batch",
    ]
    only += ["--only", "align_corners=true", "--only", "channels_last=false", "--only", "shape=regular"]
    only += [
        "--only",
        "pixels=unit",
        "--only",
        "points=hard",
        "--only",
        "calls=usual",
        "--only",
        "strides=contiguous",
    ]
    finished = command(
        "run", "my cat.PNG", *only, "--dtype", "float32", "--device", "cpu", "--json", "a.json"
    )
    assert finished.code == 0 and "my cat.PNG: 40x60, 3 channels" in finished.out
    assert "100% done" in finished.err
    document = json.loads(Path("a.json").read_text())
    assert (document["format"], document["version"], document["passed"]) == ("gridtruth-report", 1, True)
    kernels = {kernel for row in document["rows"] for kernel in row["kernels"]}
    assert kernels >= {"XLA", "portable", *(f"cpu/{name}" for name in torch_impl.instruction_sets())}
    assert any(case["case"].endswith("@my cat.PNG") for case in document["cases"])
    assert document["totals"]["dense_jacobians"] and document["totals"]["points_near_kinks"]


@pytest.mark.parametrize("shape", [(1, 1), (2,), (5, 1, 6)])
def test_tiny_images(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.int16))
    cases = [CASE, f"sample-linear-zeros-{len(shape)}d-float32@{tmp_path / 'a.npy'}"]
    assert crosscheck.run([tmp_path / "a.npy"], cases=cases, backends=["portable"]).passed


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_without_cuda(command, refused):
    assert "CUDA: no device" in command("run", "--case", "pixel_grid-2d").out
    assert (
        "--device cuda" in (line := refused("run", "--device", "cuda"))
        and "PyTorch" in line
        and "JAX" in line
    )


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_is_found():
    report = crosscheck.run(cases=[CASE])
    assert report.passed
    assert ["triton/cuda"] in [row.kernels for row in report.rows if row.device == "cuda"]


def test_interpreted_kernels_are_never_called_cuda(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert TorchImpl("cpu", "triton").title == "torch triton/interpreted"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.png"], "cannot read missing.png: no such file"),
        (["notes.png"], "cannot read notes.png: it is not a PNG"),
        (["."], "is a directory"),
        (["--op", "gridsample"], "Did you mean 'grid_sample'"),
        (["--backend", "gpu"], "portable"),
        (["--backend", "cpu/mmx"], "usable here"),
        (["--only", "mode=sinc"], "'catmull_rom'"),
        (["--only", "colour=red"], "no option 'colour'"),
        (["--only", "mode"], "NAME=VALUE"),
        (["--only", "mode=cubic", "--only", "padding=extrapolate"], "no case"),
        (["--case", "sample-sinc"], "no option 'sinc'"),
        (["--case", f"{CASE}@cat.png"], "needs the image cat.png"),
        (["--seed", "-1"], "seed"),
        (["--order", "3"], "order"),
        (["--json", "nowhere/out.json"], "no folder nowhere"),
        (["notes.png", "--json", "notes.png"], "also an input"),
    ],
)
def test_bad_input_gets_one_line(refused, arguments, words):
    Path("notes.png").write_text("not a picture")
    assert words in refused("run", *arguments)


def test_help_and_version_load_no_framework():
    script = """
import sys, crosscheck.cli
for arguments in ["--version"], ["--help"], ["run", "--help"]:
    try:
        crosscheck.cli.main(arguments)
    except SystemExit as stop:
        assert not stop.code
assert not {"numpy", "jax", "torch", "tensorflow"} & set(sys.modules)
import crosscheck._api.run
assert not {"jax", "torch", "tensorflow"} & set(sys.modules)
"""
    finished = python("-c", script)
    assert finished.returncode == 0 and "gridtruth" in finished.stdout, finished.stderr


def test_several_processes_give_the_same_report(command, tmp_path):
    arguments = ["run", "--op", "pixel_grid", "--backend", "portable", "--only", "shape=thin"]
    finished = python("-m", "crosscheck", *arguments, "--jobs", "2")
    assert (finished.returncode, finished.stdout) == (0, command(*arguments).out), finished.stderr


def test_an_integer_image_has_no_tangent_in_the_oracle_either():
    report = crosscheck.run(cases=["sample-linear-zeros-2d-uint8"], backends=["portable"], order=2)
    assert report.passed


def test_a_forced_backend_must_run_a_kernel_unless_there_is_nothing_to_compute(monkeypatch):
    trivial = ["spatial_gradient-nearest-wild_points", "spline_filter-spline2-reflect-1d-int32-plain-thin"]
    cases = [*trivial, f"{CASE}-expanded-varied_calls"]
    assert crosscheck.run(cases=cases, backends=["portable"]).passed
    monkeypatch.setattr("torch_impl._backends.record", lambda *arguments: None)
    assert "no kernel" in {
        f.mismatch.cause for f in crosscheck.run(cases=[CASE], backends=["portable"]).failures
    }
