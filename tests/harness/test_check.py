import json
import os
import shlex
import signal
import sys
from functools import partial, wraps
from operator import attrgetter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

import crosscheck
import ref_jax
import torch_impl
from crosscheck._operations import OPERATIONS
from tests.harness.faults import FAULTS, around, with_backward
from tests.harness.helpers import NO_STRESS, ONE, ONE_AS_ARGUMENTS

LINEAR = {"order": [1], "ndim": [2], **NO_STRESS}
CASE = "grid_sample-bilinear-zeros-no_align_corners-2d-float64"
check = partial(crosscheck.check, like="grid_sample", framework="torch", only=ONE)


def test_a_passing_report():
    report = check(F.grid_sample)
    assert report and report.passed and not report.failures and not report.unsupported
    report.raise_if_failed()
    assert "cpu" in report.verdict
    assert report.totals["dense_jacobians"] == 2 * report.totals["cases"]
    assert {case["options"]["dtype"] for case in json.loads(report.to_json())["cases"]} == {
        "float32",
        "float64",
    }


@pytest.mark.parametrize(
    "name",
    [
        "half a pixel",
        "gradient with respect to grid halved",
        "no gradient with respect to input",
        "strides ignored",
        "backward raises",
        "always returns float64",
    ],
)
def test_a_snippet_fails_on_the_fault_and_passes_on_the_fix(name):
    function = FAULTS[name].function
    (failure,) = check(function).failures
    with pytest.raises(AssertionError):
        exec(failure.snippet, dict.fromkeys(["faulty", "partial"], function))
    exec(failure.snippet, dict.fromkeys(["faulty", "partial"], F.grid_sample))


def test_a_snippet_keeps_the_functions_name_and_the_users_limit():
    def port(input, grid, **options):
        return FAULTS["backward raises"].function(input, grid, **options)

    failure = check(port, cases=[CASE], wrt=[1], rtol=1e-9, atol=1e-9).failures[0]
    assert "wrt=[1], rtol=1e-09, atol=1e-09" in failure.snippet
    with pytest.raises(AssertionError, match="gradient: raised IndexError"):
        exec(failure.snippet, {"port": port})
    exec(failure.snippet, {"port": torch_impl.grid_sample})


def test_a_failure_is_shrunk_to_one_pixel_and_one_point(unhurried):
    report = check(FAULTS["half a pixel"].function)
    namespace = {"partial": F.grid_sample}
    exec(report.failures[0].snippet, namespace)
    assert namespace["input"].shape == (1, 1, 1, 1) and namespace["grid"].shape == (1, 1, 1, 2)
    with pytest.raises(AssertionError, match="half a pixel"):
        report.raise_if_failed()


def test_shrinking_keeps_what_the_fault_needs(unhurried):
    namespace = {"faulty": F.grid_sample}
    exec(check(FAULTS["first image for the whole batch"].function).failures[0].snippet, namespace)
    assert namespace["input"].shape == (2, 1, 1, 1)


@pytest.mark.usefixtures("no_investigation")
def test_two_causes_are_two_groups():
    def two_faults(input, grid, mode, padding_mode, align_corners):
        result = F.grid_sample(input, grid, mode, padding_mode, align_corners)
        return result + (mode == "nearest") + 2 * (padding_mode == "border")

    failures = check(
        two_faults, only={"ndim": [2], "align_corners": [False], "shape": ["regular"]}, order=0
    ).failures
    assert len(failures) == 2
    assert any(f.conditions in ({"mode": ["nearest"]}, {"padding_mode": ["border"]}) for f in failures)


@pytest.mark.parametrize(
    ("name", "only", "mistake"),
    [
        ("mirror for reflect", {"padding_mode": ["reflection"]}, "reflect and mirror exchanged"),
        ("x and y exchanged", {}, "(x, y) and (row, col) exchanged"),
        ("align_corners ignored", {"align_corners": [True]}, "corner-aligned grid with align_corners=False"),
    ],
)
def test_a_failed_check_includes_the_diagnosis(name, only, mistake):
    report = check(FAULTS[name].function, only={**ONE, **only}, order=0)
    assert report.diagnosis.mistakes == [mistake]
    assert report.diagnosis.notes[0] in str(report)


def test_a_diagnosis_that_finds_nothing_says_so():
    report = check(FAULTS["first image for the whole batch"].function, cases=[CASE], order=0)
    assert "the fault is a narrow one" in report.diagnosis.notes[0]


def test_conditions_that_explain_little_are_not_given():
    def declining(input, grid, mode, padding_mode, align_corners):
        if (mode == "nearest") != (input.dtype == torch.float32) and padding_mode == "zeros":
            raise NotImplementedError
        return F.grid_sample(input, grid, mode, padding_mode, align_corners)

    cases = [
        f"grid_sample-{mode}-{dtype}" for mode in ("bilinear", "nearest") for dtype in ("float32", "float64")
    ]
    report = check(declining, cases=[*cases, "grid_sample-nearest-border"], order=0)
    assert report.unsupported[0].conditions == {}


def test_an_exception_is_a_result_and_not_implemented_is_unsupported():
    def partly(input, grid, mode, padding_mode, align_corners):
        if mode == "bicubic":
            raise NotImplementedError("no bicubic yet")
        if mode == "nearest":
            raise KeyError("oops")
        return F.grid_sample(input, grid, mode, padding_mode, align_corners)

    report = check(partly, only={**ONE, "mode": ["bilinear", "nearest", "bicubic"]})
    (failure,), (unsupported,) = report.failures, report.unsupported
    assert "KeyError: 'oops'" in failure.message and failure.conditions == {"mode": ["nearest"]}
    assert "no bicubic yet" in unsupported.reason and unsupported.conditions == {"mode": ["bicubic"]}
    assert check(partly, only={**ONE, "mode": ["bilinear", "bicubic"]}).passed

    nothing = check(partly, only={**ONE, "mode": ["bicubic"]})
    assert not nothing.passed and not nothing.failures
    with pytest.raises(AssertionError, match="nothing was compared"):
        nothing.raise_if_failed()


@pytest.mark.usefixtures("no_investigation")
def test_an_exception_names_the_users_line():
    def asserting(input, grid, **options):
        assert not options

    line = asserting.__code__.co_firstlineno + 1
    assert check(asserting).failures[0].message.endswith(f"(at test_check.py:{line})")


@pytest.mark.usefixtures("no_investigation")
def test_a_function_that_exits_is_a_result():
    assert "called sys.exit(0)" in check(lambda *args, **options: sys.exit(0)).failures[0].message


class Consuming(torch.autograd.Function):
    """Doubles, with a backward that is right, but only once for each forward."""

    @staticmethod
    def forward(context, x, consume):
        context.factor, context.consume = [torch.full_like(x, 2)], consume
        return 2 * x

    @staticmethod
    def backward(context, gradient):
        return context.consume(context.factor, gradient), None


@pytest.mark.parametrize(
    "consume",
    [lambda saved, gradient: saved.pop() * gradient, lambda saved, gradient: saved[0].mul_(gradient).clone()],
    ids=["frees", "overwrites"],
)
def test_a_backward_that_uses_up_what_was_saved_is_no_false_alarm(consume):
    report = check(around(result=lambda r: Consuming.apply(r / 2, consume)), cases=[CASE])
    assert report.passed and report.totals["dense_jacobians"] == 2


def test_the_verdict_tells_of_unsupported_derivatives():
    def no_backward(gradient):
        raise NotImplementedError

    report = check(around(result=partial(with_backward, change=no_backward)), cases=[CASE])
    assert report.passed and report.verdict.endswith("(1 with unsupported derivatives)")


def test_a_result_of_the_wrong_shape_or_kind_says_so():
    (failure,) = check(FAULTS["channels last by mistake"].function).failures
    assert "has shape (2, 4, 6, 3); expected shape (2, 3, 4, 6)" in failure.message
    assert "returned a numpy.ndarray" in check(around(result=lambda r: r.numpy())).failures[0].message


def test_a_function_with_another_signature_says_so():
    with pytest.raises(
        TypeError, match=r"\(image, coords\) does not have the signature of grid_sample\(input"
    ):
        check(lambda image, coords: image, only=None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"like": "gridsample"}, "Did you mean 'grid_sample'"),
        ({"framework": "pytorch"}, "Use 'torch'"),
        ({"level": "all"}, "'core' or 'strict'"),
        ({"only": {"padding": ["zeros"]}}, "it has mode, padding_mode"),
        ({"only": {"mode": ["linear"]}}, "'bilinear'"),
        ({"only": ["ndim=2"]}, "only must map"),
        ({"cases": [CASE], "level": "all"}, "'core' or 'strict'"),
        ({"only": {"mode": []}}, "'bilinear'"),
        ({"dtypes": ["float8"]}, "'bfloat16'"),
        ({"wrt": ["theta"]}, "wrt must be among"),
        ({"rtol": -1}, "rtol"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_a_wrong_option_says_what_is_accepted(options, words):
    with pytest.raises(ValueError, match=words):
        check(F.grid_sample, **options)


def test_options_narrow_what_is_checked():
    no_slope, narrow = around(grid=torch.detach), FAULTS["float64 computed in float32"].function
    assert check(no_slope, wrt=["input"]).passed and check(no_slope, wrt=[0]).passed
    assert check(no_slope, order=0).passed
    assert check(narrow, dtypes=[torch.float32]).passed
    assert check(narrow, rtol=1e-4, atol=1e-4).passed
    assert not check(F.grid_sample, rtol=0, atol=0, order=0).passed


def test_channels_last():
    def channels_last(input, grid, **options):
        return F.grid_sample(input.movedim(-1, 1), grid, **options).movedim(1, -1)

    assert check(channels_last, channels_last=True).passed
    assert check(torch_impl.grid_sample, channels_last=True).passed
    assert check(partial(torch_impl.grid_sample), channels_last=True).passed
    # This one has our function's attributes, but not its keyword.
    assert check(wraps(torch_impl.grid_sample)(channels_last), channels_last=True).passed


def test_second_order_and_forward_mode():
    report = check(torch_impl.grid_sample, order=2)
    assert report.passed and report.totals["forward_derivatives"] and report.totals["second_derivatives"]
    assert "forward-mode" in check(F.grid_sample, order=2).unsupported[0].reason
    doubled = partial(with_backward, change=lambda g: g.detach() + 2 * (g - g.detach()))
    faulty = lambda input, grid, **options: torch_impl.grid_sample(input, doubled(grid), **options)  # noqa: E731
    assert check(faulty).passed
    assert "wrong second derivative with respect to input" in [
        f.mismatch.cause for f in check(faulty, order=2).failures
    ]


@pytest.mark.usefixtures("no_investigation")
def test_strict_adds_what_the_original_does_not_promise():
    strict = partial(check, level="strict", only={**ONE, "layout": ["batch"]}, order=1)
    assert strict(torch_impl.grid_sample).passed
    assert any("wild_points" in case for failure in strict(F.grid_sample).failures for case in failure.cases)


def test_a_keyword_that_the_function_lacks_is_unsupported():
    def basic(image, coords, mode, padding):
        return torch_impl.sample(image, coords, mode=mode, padding=padding)

    only = {
        "mode": ["linear"],
        "padding": ["zeros"],
        "ndim": [1],
        "shape": ["regular"],
        "mask": [False, True],
    }
    report = check(basic, like="sample", only=only)
    assert report.passed and "'mask'" in report.unsupported[0].reason


def test_scipy_passes_by_finite_differences():
    only = {**LINEAR, "mode": ["constant", "grid-wrap"]}
    report = crosscheck.assert_matches(
        ndimage.map_coordinates, like="map_coordinates", framework="numpy", only=only
    )
    assert (
        report.totals["finite_differences"] == 4 * report.totals["cases"] and not report.totals["gradients"]
    )
    assert report.rows[0].worst("relative") < 1e-5  # though `constant` jumps at the edge


def test_finite_differences_excuse_slopes_below_their_own_rounding():
    case = "map_coordinates-order3-reflect-1d-float64"  # far coefficients weigh some 1e-11
    assert check(ndimage.map_coordinates, like="map_coordinates", framework="numpy", cases=[case]).passed


def test_an_integer_result_is_a_wrong_type_not_an_error_in_the_harness():
    case = "map_coordinates-order1-constant-1d-uint8"
    report = check(ndimage.map_coordinates, like="map_coordinates", framework="numpy", cases=[case])
    assert {failure.mismatch.cause for failure in report.failures} == {"wrong dtype", "wrong output"}


def test_jax_means_something_else_by_wrap():
    only = {**LINEAR, "mode": ["mirror", "wrap", "grid-wrap"], "points": ["hard", "inside", "edge"]}
    report = check(
        jax.scipy.ndimage.map_coordinates, like="map_coordinates", framework="jax", only=only, order=0
    )
    assert [failure.conditions for failure in report.failures] == [{"mode": ["wrap"]}]
    assert report.unsupported[0].conditions == {"mode": ["grid-wrap"]}
    assert not jax.config.jax_enable_x64


def test_a_diagnosis_says_what_jax_means_by_constant():
    case = "map_coordinates-order1-constant-2d-float32"
    report = check(
        jax.scipy.ndimage.map_coordinates, like="map_coordinates", framework="jax", cases=[case], order=0
    )
    assert report.diagnosis.notes == ["That is what SciPy calls grid-constant, where constant is expected."]


def test_a_sampler_in_pixels_is_not_told_of_align_corners():
    def in_pixels(input, grid, **options):
        return torch_impl.sample(input, grid, indexing="xy")

    notes = check(in_pixels, only={**ONE, "align_corners": [True]}, order=0).diagnosis.notes
    assert notes == ["Its units are pixel, where normalized is expected."]


def test_a_jax_function_that_cannot_be_jitted():
    def branching(input, grid, **options):
        return ref_jax.grid_sample(input, grid, **options) if jnp.isfinite(grid).all() else None

    assert check(
        branching, framework="jax", only={**ONE, "strides": ["contiguous"]}, dtypes=["float32"]
    ).passed


def test_the_oracle_keeps_indices_whole():
    case = "mesh.face_vertices-float32"
    assert check(torch_impl.mesh.face_vertices, like="mesh.face_vertices", cases=[case]).passed


def test_the_oracle_is_compiled_once_for_every_seed_and_shape(monkeypatch):
    monkeypatch.setenv("CROSSCHECK_CACHE", "off")
    check(F.grid_sample)
    monkeypatch.setattr("jax.stages.Lowered.compile", None)
    assert check(F.grid_sample, seed=5, only={**ONE, "shape": ["thin", "large", "deep"]}).passed


def test_a_report_cannot_be_changed():
    report = check(FAULTS["half a pixel"].function, cases=[CASE], order=0)
    for value, field in [(report, "title"), (report.failures[0], "snippet"), (report.diagnosis, "matches")]:
        with pytest.raises(AttributeError):
            setattr(value, field, None)


PORT = """
import torch.nn.functional as F
from shift import SHIFT

def grid_sample(input, grid, mode, padding_mode, align_corners):
    return F.grid_sample(input, grid + SHIFT, mode, padding_mode, align_corners)

def two(image, coords, flow): ...
number = 3
"""
ARGUMENTS = ["--like", "grid_sample", "--framework", "torch", *ONE_AS_ARGUMENTS]


@pytest.fixture
def port(command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my code").mkdir()
    Path("my code/port.py").write_text(PORT)
    Path("my code/shift.py").write_text("SHIFT = 0")
    Path("broken.py").write_text("import not_installed")
    yield "my code/port.py"
    sys.modules.pop("shift", None)


def test_the_command_passes_fails_and_replays(command, port):
    assert command("check", f"{port}:grid_sample", *ARGUMENTS).code == 0
    assert command("check", "torch.nn.functional:grid_sample", *ARGUMENTS).code == 0
    sys.modules["shift"].SHIFT = 0.25
    assert command("check", f"{port}:grid_sample", *ARGUMENTS, "--order", 0, "--json", "a.json").code == 1
    (failure,) = json.loads(Path("a.json").read_text())["failures"]
    assert failure["message"] in command(*shlex.split(failure["replay"])[1:]).out
    with pytest.raises(AssertionError):
        exec(failure["snippet"], {})


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("my code/port.py", "FILE.py:NAME"),
        ("missing.py:f", "there is no file missing.py"),
        ("no.such.module:f", "No module named 'no'"),
        ("broken.py:f", "No module named 'not_installed'"),
        ("my code/port.py:gridsample", "Did you mean 'grid_sample'"),
        ("my code/port.py:number", "not a function"),
        ("my code/port.py:two", "does not have the signature"),
        ("results.json", "--cases"),
    ],
)
def test_a_wrong_target_gets_one_line(refused, port, target, words):
    assert words in refused("check", target, *ARGUMENTS)


def test_a_function_that_spoils_its_input_fails_for_that_alone():
    def spoiling(input, coordinates, order, mode, cval=0.0):
        result = ndimage.map_coordinates(input, coordinates, order=order, mode=mode, cval=cval)
        input[...] = np.nan
        return result

    report = check(spoiling, like="map_coordinates", framework="numpy", only={**LINEAR, "mode": ["constant"]})
    (failure,) = report.failures
    assert failure.message.endswith("it changes its argument input in place")


@pytest.mark.parametrize("like", ["affine_grid", "taps", "crop", "draw.rectangles"])
def test_a_failure_of_any_operation_comes_with_a_snippet(like):
    def faulty(*args, **kwargs):
        result = right(*args, **kwargs)
        return (result[0], result[1] + 1) if like == "taps" else result + 1

    right, operation = attrgetter(like)(torch_impl), OPERATIONS[like]
    only = {option.name: option.values[:1] for option in operation.options}
    (failure,) = check(faulty, like=like, only=only, order=0).failures
    exec(failure.snippet, {"faulty": right})
    with pytest.raises(AssertionError):
        exec(failure.snippet, {"faulty": faulty})


@pytest.mark.skipif(sys.platform != "linux", reason="cases are isolated on Linux alone")
def test_a_crash_on_wild_points_is_a_result():
    def fragile(input, grid, **options):
        if grid.isnan().any():
            os.kill(os.getpid(), signal.SIGSEGV)
        return torch_impl.grid_sample(input, grid, **options)

    only = {**ONE, "inputs": ["finite", "wild_points"], "strides": ["contiguous"]}
    report = check(fragile, only=only, dtypes=["float64"], order=0)
    (failure,) = report.failures
    assert "died of SIGSEGV" in failure.message and failure.conditions == {"inputs": ["wild_points"]}
    assert 'float("nan")' in failure.snippet and report.totals["passed"] == 1
