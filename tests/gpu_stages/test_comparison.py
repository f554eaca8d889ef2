"""The GPU benchmark's own logic, on the CPU."""

from unittest import mock

import pytest

import torch_impl
from benchmarks.gpu import comparison
from benchmarks.gpu.comparison import CONTENDERS, TINY, TINY_MODEL_CALLS, Result, targets
from benchmarks.workloads import Workload


def test_dry_run_takes_every_step_and_judges_no_target(capsys):
    comparison.main(["--dry-run"])
    text = capsys.readouterr().out
    names = *CONTENDERS, *(workload.name for workload in (*TINY_MODEL_CALLS, *TINY)), "soft_rasterize"
    assert all(name in text for name in names), text
    assert text.count("not judged") == 3 and "MET" not in text, text


def test_wrong_results_are_not_timed(capsys):
    sample = torch_impl.grid_sample
    with (
        mock.patch.object(torch_impl, "grid_sample", lambda image, grid, **_: sample(image, grid)),
        pytest.raises(SystemExit, match="some workloads failed"),
    ):
        comparison.main(["--dry-run", "--headlines"])
    text = capsys.readouterr().out
    assert text.count("FAILED: ours differs from") == len(TINY) and "Geometric mean" not in text, text


def test_targets_follow_from_the_times():
    def result(shape, warp, forward, both):
        rivals = {"torch": 4.0, "torch, no cuDNN": 6.0, "JAX": 0.1}
        workload, points = Workload(shape, warp), shape[2] * shape[3]
        return Result(workload, points, 1000, {"ours": forward, **rivals}, {"ours": both, **rivals}, {})

    large, small = (1, 1, 1024, 1024), (1, 1, 8, 8)
    results = [result(large, "flow", 1.25, 1), result(large, "noise", 5, 1), result(small, "flow", 99, 8)]
    figures = [(target.figure, target.met) for target in targets(results, copy_rate=1000)]
    assert figures == [(0.8, True), (pytest.approx(2), True), (0.8, False)], figures
