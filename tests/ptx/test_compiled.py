"""The compiled kernels give the right results in the emulator, which catches each planted fault."""

import pytest
import torch

import torch_impl
from tests.ptx.cases import FAULTS, all_cases
from tests.ptx.comparison import catches, judge
from tests.ptx.emulation import emulated

# Between them these reach every kernel, each kind of tile, the barriers and the branches within a thread.
QUICK = (
    "grid_sample 2D linear zeros",
    "grid_sample 34,571 points",
    "sample 1D, 70 channels",
    "sample spline3 prefiltered",
    "deterministic backward",
    "soft_rasterize float32 texels",
)


def test_the_quick_cases_exist():
    assert {*QUICK} >= {fault.case for fault in FAULTS.values()} and {*QUICK} <= {*all_cases()}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in all_cases()]
)
def test_emulated_results(name):
    holds, details = judge(all_cases()[name])
    assert holds, details


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    caught, details = catches(FAULTS[name])
    assert caught, details


def test_emulated_runs_never_pass_for_cuda():
    with emulated(), torch_impl.use_backend("triton"), torch_impl.record_kernels() as ran:
        assert torch_impl.sample(torch.tensor([2.0, 4]), torch.tensor([[0.25]])) == 2.5
    assert ran == {"triton/emulated"}
