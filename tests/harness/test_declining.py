"""What a function declines does not thin out the rest, and the verdict says what was exercised."""

import json
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import crosscheck
from crosscheck._cases.selection import plan_cases
from crosscheck._frameworks import TORCH
from tests.harness.helpers import ONE

pytestmark = pytest.mark.usefixtures("no_investigation")

CHEAP = {"ndim": [2], "shape": ["regular", "portrait", "past_tile"], "pixels": ["unit"], "points": ["hard"]}
check = partial(crosscheck.check, like="grid_sample", framework="torch", only=CHEAP, order=0)


def narrow(input, grid, mode, padding_mode, align_corners):
    if (mode, padding_mode, align_corners, input.dtype) != ("bilinear", "border", True, torch.float32):
        raise NotImplementedError("one kernel so far")
    return F.grid_sample(input, grid, mode, padding_mode, align_corners)


def test_a_declining_function_faces_all_that_only_would_give_it():
    taken = {"mode": ["bilinear"], "padding_mode": ["border"], "align_corners": [True], "dtype": ["float32"]}
    wanted = [
        case.options for case in plan_cases("grid_sample", only={**CHEAP, **taken}, framework=TORCH).cases
    ]
    passed = [outcome.options for outcome in check(narrow).outcomes if outcome.status == "passed"]
    assert {item for options in wanted for item in options.items()} == {
        i for options in passed for i in options.items()
    }


def test_the_verdict_has_one_denominator_and_the_report_says_what_was_exercised():
    report = check(narrow)
    passed, cases, declined = (report.totals[key] for key in ("passed", "cases", "unsupported"))
    extent = "on inputs up to 2x1x33x65"
    assert 0 < passed < cases == passed + declined
    assert (
        report.verdict == f"PASSED: {passed} of {cases} cases agree on cpu, {extent} ({declined} unsupported)"
    )
    assert "Exercised: mode bilinear; padding_mode border;" in str(report)
    assert "Not exercised: mode nearest, bicubic; padding_mode zeros, reflection;" in str(report)
    assert json.loads(report.to_json())["coverage"]["exercised"]["dtype"] == ["float32"]


@pytest.mark.parametrize(
    "takes",
    [
        lambda input: len(input) == 1,
        lambda input: input.shape[1] % 8 == 0,
        lambda input: input.shape[2] == input.shape[3],
    ],
    ids=["one image", "channels in eights", "squares"],
)
def test_declining_the_usual_shape_hides_no_other_kind_of_fault(takes):
    def clipping(input, grid, **options):
        if not takes(input):
            raise NotImplementedError
        return F.grid_sample(input.clamp(-1, 1), grid, **options)

    only = {**{name: ONE[name] for name in ONE if name != "shape"}, "dtype": ["float64"], "points": ["hard"]}
    assert check(clipping, only={**only, "pixels": ["unit", "byte"], "strides": ["contiguous"]}).failures


def test_what_the_framework_does_not_implement_is_a_failure():
    def masking(input, grid, **options):
        return F.grid_sample(input, grid, **options) * (grid[..., 0] & grid[..., 1])[:, None]

    (failure,) = check(masking, only=ONE).failures
    assert "NotImplementedError" in failure.message and "The framework raised it" in failure.message
