"""The compiled kernels agree with the oracle on the cases that the harness schedules."""

import re
from functools import partial

import pytest

import crosscheck
from crosscheck._operations import OPERATIONS
from tests.ptx.cases import FAULTS
from tests.ptx.harness import emulated_harness

WITH_KERNELS = [name for name, operation in OPERATIONS.items() if operation.run.has_kernels]


def _run(edit=str, **selection):
    with emulated_harness(edit):
        return crosscheck.run(**selection)


@pytest.mark.slow
@pytest.mark.parametrize("operation", WITH_KERNELS)
def test_the_scheduled_cases(operation):
    report = _run(operations=[operation])
    assert report.passed and "triton/emulated" in str(report), str(report)


def test_the_harness_sees_a_fault_in_the_compiled_code():
    case, fault = {"cases": ["sample-linear-zeros-2d-float32"], "order": 0}, FAULTS["floor made truncation"]
    sound = _run(**case)
    assert sound.passed and "torch triton/emulated" in str(sound), str(sound)
    assert not _run(partial(re.sub, fault.pattern, fault.replacement), **case).passed
