"""The GPU benchmark's own logic, on the CPU."""

import io
from contextlib import redirect_stdout
from unittest import mock

import pytest

import torch_impl
from benchmarks import gpu
from benchmarks.workloads import Workload


def test_dry_run_takes_every_step_and_judges_no_target():
    with redirect_stdout(io.StringIO()) as output:
        gpu.main(["--dry-run"])
    text = output.getvalue()
    assert all(name in text for name in (*gpu.CONTENDERS, *[workload.name for workload in gpu.TINY])), text
    assert text.count("not judged") == 3 and "MET" not in text, text


def test_wrong_results_are_not_timed():
    sample = torch_impl.grid_sample
    with (
        mock.patch.object(torch_impl, "grid_sample", lambda image, grid, **_: sample(image, grid)),
        pytest.raises(SystemExit, match="differs from"),
    ):
        gpu.main(["--dry-run"])


def test_targets_follow_from_the_times():
    def result(shape, warp, forward, both):
        rivals = {"torch": 4.0, "torch, no cuDNN": 6.0, "JAX": 0.1}
        workload, points = Workload(shape, warp), shape[2] * shape[3]
        return gpu.Result(workload, points, 1000, {"ours": forward, **rivals}, {"ours": both, **rivals}, {})

    large, small = (1, 1, 1024, 1024), (1, 1, 8, 8)
    results = [result(large, "flow", 1.25, 1), result(large, "noise", 5, 1), result(small, "flow", 99, 8)]
    figures = [(target.figure, target.met) for target in gpu.targets(results, copy_rate=1000)]
    assert figures == [(0.8, True), (pytest.approx(2), True), (0.8, False)], figures
