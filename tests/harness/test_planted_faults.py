"""The harness, proved: it catches every planted fault, and raises no false alarm."""

import pytest
import torch.nn.functional as F
from scipy import ndimage

import crosscheck
import torch_impl
from tests.harness.faults import FAULTS, plain

TWO_D = {"like": "grid_sample", "framework": "torch", "only": {"ndim": [2]}}
SEEDS = range(20)


@pytest.fixture
def no_investigation(monkeypatch):
    """Shrinking and diagnosing have their own tests, and take most of a failing check's time."""
    monkeypatch.setattr("crosscheck.checking.investigate", lambda *args, **kwargs: None)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, no_investigation):
    # A fault in the values shows without the 6,000 backward passes of the Jacobians.
    options = {"dtypes": ["float64"]} if "gradient" in FAULTS[name].cause else {"order": 0}
    report = crosscheck.check(FAULTS[name].function, **TWO_D, **options)
    causes = {failure.mismatch.cause for failure in report.failures}
    assert not report.passed and FAULTS[name].cause in causes
    assert FAULTS[name].cause == "wrong output" or "wrong output" not in causes


def test_the_function_that_faults_are_planted_in_is_right():
    crosscheck.assert_matches(plain, **TWO_D)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_false_alarm_on_pytorch(seed):
    report = crosscheck.assert_matches(F.grid_sample, **TWO_D, seed=seed)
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
