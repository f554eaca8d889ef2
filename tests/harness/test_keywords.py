"""`kinks`, `backward` and `search`, and what a function may leave out."""

import json
import shlex
from functools import partial
from inspect import signature
from operator import attrgetter
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch._decomp import decompositions

import crosscheck
import ref_jax
import torch_impl
from crosscheck._cases.selection import plan_cases
from crosscheck._operations import OPERATIONS
from tests.harness.faults import around
from tests.harness.helpers import ONE, ONE_AS_ARGUMENTS

CASE = "grid_sample-bilinear-zeros-no_align_corners-2d-float64"
SMALL = {**ONE, "strides": ["contiguous"], "calls": ["usual", "varied"]}
check = partial(crosscheck.check, like="grid_sample", framework="torch", only=SMALL)


def left_handed(input, grid, **options):
    """The mirror image of a right sampler takes the other side of every tie and kink."""
    return F.grid_sample(input.flip(2, 3), -grid, **options)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_another_side_is_called_just_that_and_either_accepts_it(mode):
    only = {**SMALL, "mode": [mode], "calls": ["usual"]}
    report = check(left_handed, only=only)
    assert {failure.mismatch.cause for failure in report.failures} == {"another side at ties or kinks"}
    assert 'only at ties or kinks: kinks="either"' in report.verdict and report.diagnosis is None
    assert check(left_handed, only=only, kinks="either").passed


def test_either_accepts_a_slope_between_the_two_sides():
    def central(*args, **options):
        return (left_handed(*args, **options) + F.grid_sample(*args, **options)) / 2

    assert not check(central, cases=[CASE]).passed and check(central, cases=[CASE], kinks="either").passed


@pytest.mark.usefixtures("no_investigation")
def test_either_refuses_a_slope_beyond_both_sides():
    def decomposed(input, grid):
        return decompositions.grid_sampler_2d(input, grid, 0, 1, True)

    only = {**SMALL, "padding_mode": ["border"], "align_corners": [True]}
    (failure,) = check(decomposed, only=only, kinks="either").failures
    assert (
        failure.mismatch.cause == "wrong gradient with respect to grid"
        and "no choice of side" in failure.message
    )


@pytest.mark.usefixtures("no_investigation")
def test_where_points_mix_either_keeps_clear_of_kinks_but_not_of_wrong_values():
    def mirrored(image, flow, **options):
        return torch_impl.warp(image.flip(2, 3), -flow.flip(1, 2), **options).flip(2, 3)

    def blank_on_pixels(image, flow, **options):
        return torch_impl.warp(image, flow, **options) * (flow % 1 != 0).any(-1)[:, None]

    warp = partial(check, like="warp", cases=["warp-linear-zeros-2d-float64"], only=None)
    assert "only at ties or kinks" in warp(mirrored).verdict and warp(mirrored, kinks="either").passed
    assert (
        "only at ties" not in warp(blank_on_pixels).verdict
        and not warp(blank_on_pixels, kinks="either").passed
    )


def test_an_export_keeps_its_choice_of_kinks(tmp_path):
    for kinks in ("exact", "either"):
        only = {**SMALL, "mode": ["nearest"], "dtype": ["float64"]}
        crosscheck.export(tmp_path / "cases.json", like="grid_sample", only=only, order=0, kinks=kinks)
        entries = []
        for case in json.loads((tmp_path / "cases.json").read_text())["cases"]:
            arguments = {
                name: torch.tensor(a["data"], dtype=torch.float64).reshape(a["shape"])
                if isinstance(a, dict)
                else a
                for name, a in case["arguments"].items()
            }
            result = left_handed(**arguments)
            value = {"shape": list(result.shape), "data": result.flatten().tolist()}
            entries.append({"id": case["id"], "outputs": [{"value": value}]})
        (tmp_path / "results.json").write_text(
            json.dumps({"format": "gridtruth-results", "version": 1, "cases": entries})
        )
        assert crosscheck.check_results(tmp_path / "results.json", tmp_path / "cases.json").passed == (
            kinks == "either"
        )


def numpy_forward(input, grid):
    return F.grid_sample(torch.tensor(input.copy()), torch.tensor(grid.copy()), align_corners=False).numpy()


def numpy_backward(cotangent, input, grid):
    tensors = (torch.tensor(array.copy()) for array in (cotangent, input, grid))
    return [g.numpy() for g in torch.ops.aten.grid_sampler_2d_backward(*tensors, 0, 0, False, [True, True])]


def halved_backward(cotangent, input, grid):
    by_input, by_grid = numpy_backward(cotangent, input, grid)
    return by_input, by_grid / 2


def test_a_backward_written_by_hand_is_checked():
    report = check(numpy_forward, framework="numpy", backward=numpy_backward)
    assert report.passed and report.totals["dense_jacobians"] and not report.totals["finite_differences"]
    (failure,) = check(numpy_forward, framework="numpy", backward=halved_backward).failures
    assert failure.mismatch.cause == "wrong gradient with respect to grid"
    with pytest.raises(AssertionError, match="wrong gradient with respect to grid"):
        exec(failure.snippet, {})


@pytest.mark.usefixtures("no_investigation")
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda found: (found[0], None), "no gradient flows to grid"),
        (lambda found: found[0], "a gradient or None for each of input, grid; got 1"),
        (lambda found: found[::-1], "gradient with respect to input has shape"),
    ],
)
def test_a_backward_of_the_wrong_form_says_so(change, words):
    def backward(*arrays):
        return change(numpy_backward(*arrays))

    assert words in str(check(numpy_forward, framework="numpy", backward=backward, cases=[CASE]))


def test_a_backward_with_another_signature_is_refused():
    with pytest.raises(TypeError, match=r"does not have the signature backward\(cotangent, input, grid"):
        check(numpy_forward, framework="numpy", backward=lambda cotangent: None)


@pytest.mark.usefixtures("no_investigation")
def test_a_kernel_without_a_backward_and_one_with_channels_last_get_their_flags():
    assert "--order 0" in str(check(around(result=torch.detach), cases=[CASE]))

    def channels_last(input, grid, **options):
        return F.grid_sample(input.movedim(-1, 1), grid, **options).movedim(1, -1)

    assert "--channels-last" in str(check(channels_last, cases=[CASE]))


def test_a_function_needs_no_parameter_for_a_fixed_option():
    def bilinear(input, grid, padding_mode):
        return F.grid_sample(input, grid, "bilinear", padding_mode, False)

    assert check(bilinear, only={**SMALL, "padding_mode": ["zeros", "border"]}).passed
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'mode'.*only= \(--only\) fixes"):
        check(bilinear, only={**SMALL, "mode": ["bilinear", "nearest"]})


def bilinear(input, grid):
    return F.grid_sample(input, grid, align_corners=False)


class Bilinear(torch.nn.Module):
    def forward(self, input, grid, padding_mode):
        return bilinear(input, grid)


class Kernel(torch.autograd.Function):
    forward = staticmethod(lambda context, input, grid: bilinear(input, grid))


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize(
    "make",
    [
        Bilinear,
        lambda: Kernel.apply,
        lambda: torch.jit.script(bilinear),
        lambda: torch.enable_grad()(bilinear),
    ],
)
def test_nor_does_one_whose_signature_is_hidden(make):
    assert check(make(), cases=[CASE], order=0).passed


def test_a_replay_keeps_the_keywords(command):
    place = "tests.harness.test_keywords"
    options = [
        "--like",
        "grid_sample",
        "--framework",
        "numpy",
        *ONE_AS_ARGUMENTS,
        "--only",
        "strides=contiguous",
    ]
    options += ["--kinks", "either", "--timeout", "inf"]
    arguments = ["check", f"{place}:numpy_forward", *options, "--backward", f"{place}:halved_backward"]
    assert command(*arguments, "--json", "a.json").code == 1
    (failure,) = json.loads(Path("a.json").read_text())["failures"]
    assert all(flag in failure["replay"] for flag in ("--kinks either", "--backward", "--timeout inf"))
    assert failure["message"] in command(*shlex.split(failure["replay"])[1:]).out


@pytest.mark.parametrize("operation", [o for o in OPERATIONS.values() if o.omissible], ids=lambda o: o.name)
def test_only_the_originals_defaults_are_left_out(operation):
    parameters = signature(attrgetter(operation.name)(ref_jax)).parameters
    assert {name: parameters[name].default or False for name in operation.omissible} == operation.omissible


def searched(count, seed=0):
    return [case for case in plan_cases("grid_sample", search=count, seed=seed).cases if case.draw]


def test_a_search_follows_from_its_seed():
    assert searched(5) == searched(40)[:5] and len(searched(40)) == 40
    shapes = [[case.call().shape for case in searched(20, seed)] for seed in (0, 0, 1)]
    assert shapes[0] == shapes[1] != shapes[2] and len(set(shapes[0])) > 15


def test_a_search_finds_what_no_fixed_case_has_and_shrinks_it(unhurried):
    def odd(input, grid, **options):
        return F.grid_sample(input, grid, **options) + (input.shape[1] == 7)

    only = {name: ONE[name] for name in ("mode", "padding_mode", "align_corners", "ndim")}
    cases = [case.id for case in plan_cases("grid_sample", only=only).cases if case.call().shape[1] == 7]
    assert not cases
    (failure, *_) = check(odd, only=only, cases=[CASE], search=60, order=0).failures
    assert "-search" in failure.example.case and check(odd, cases=[failure.example.case]).failures
    namespace = {"odd": F.grid_sample}
    exec(failure.snippet, namespace)
    assert namespace["input"].shape == (1, 7, 1, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kinks": "any"}, "'exact' or 'either'"),
        ({"search": -1}, "whole number"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_a_wrong_keyword_says_what_is_accepted(options, words):
    with pytest.raises(ValueError, match=words):
        check(F.grid_sample, **options)


def test_precision_is_the_users_and_the_report_says_so():
    def watching(input, grid, **options):
        return ref_jax.grid_sample(input, grid, **options) + (
            jax.config.jax_default_matmul_precision != "bfloat16"
        )

    with jax.default_matmul_precision("bfloat16"):
        report = check(watching, framework="jax", cases=[CASE], order=0)
    assert report.passed and "jax_default_matmul_precision is bfloat16" in str(report)
    matmul = torch.backends.mkldnn.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        assert "matrix products in bf16" in str(check(F.grid_sample, cases=[CASE], order=0))
    finally:
        matmul.fp32_precision = before


def test_shrinking_does_not_trade_a_wrong_sign_for_a_division_by_zero(unhurried):
    def backwards(image, flow, **options):
        size = torch.tensor(image.shape[2:])
        grid = 2 * (torch_impl.pixel_grid(image.shape[2:], dtype=flow.dtype) - flow) / (size - 1) - 1
        return F.grid_sample(image, grid.flip(-1), align_corners=True)

    failure = check(
        backwards, like="warp", only=None, cases=["warp-linear-zeros-2d-float64"], order=0
    ).failures[0]
    namespace = {"backwards": torch_impl.warp}
    exec(failure.snippet, namespace)
    assert namespace["image"].shape[2:] == (2, 2) and np.isfinite(failure.mismatch.actual)
