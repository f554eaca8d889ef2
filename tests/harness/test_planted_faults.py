"""The harness, proved: it catches every planted fault, and raises no false alarm."""

import pytest
import torch.nn.functional as F
from scipy import ndimage

import crosscheck
import torch_impl
from crosscheck._cases.selection import plan_cases
from tests.harness.faults import FAULTS, plain

# One process takes these, so that the oracle is compiled once.
pytestmark = pytest.mark.xdist_group("planted_faults")

OPTIONS = {"like": "grid_sample", "framework": "torch"}
CORE_2D = [case.id for case in plan_cases("grid_sample", only={"ndim": [2]}).cases if not case.is_stress]
SEEDS = range(20)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, no_investigation):
    function, cause = FAULTS[name]
    # A fault in the values shows without the backward passes of the Jacobians.
    order = int("gradient" in cause or "slope" in name)
    for case in CORE_2D:
        report = crosscheck.check(function, **OPTIONS, cases=[case], order=order, isolate=False)
        causes = {failure.mismatch.cause for failure in report.failures}
        assert cause == "wrong output" or "wrong output" not in causes
        if cause in causes:
            assert not report.passed
            return
    pytest.fail(f"no core case gave {cause!r}")


def test_the_function_that_faults_are_planted_in_is_right():
    crosscheck.assert_matches(plain, **OPTIONS, cases=CORE_2D)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_alarm_on_pytorch(seed):
    """Each seed takes every fifth case. The slow test below takes them all."""
    report = crosscheck.assert_matches(F.grid_sample, **OPTIONS, cases=CORE_2D[seed % 5 :: 5], seed=seed)
    assert not report.unsupported and report.totals["points_near_kinks"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("function", "like", "framework"),
    [
        (F.grid_sample, "grid_sample", "torch"),
        (F.affine_grid, "affine_grid", "torch"),
        (ndimage.map_coordinates, "map_coordinates", "numpy"),
    ],
    ids=["grid_sample", "affine_grid", "map_coordinates"],
)
def test_no_false_alarm_on_the_originals(function, like, framework, seed):
    crosscheck.assert_matches(function, like=like, framework=framework, seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_alarm_on_our_port(seed):
    crosscheck.run(
        backends=[name for name in torch_impl.backends() if name != "triton"], seed=seed
    ).raise_if_failed()


def test_a_gradient_over_thousands_of_equal_channels_is_no_false_alarm():
    case = (
        "grid_sample-bilinear-border-align_corners-2d-float64-random-expanded_channels-edge_points-search61"
    )
    crosscheck.assert_matches(F.grid_sample, **OPTIONS, cases=[case], seed=1)
