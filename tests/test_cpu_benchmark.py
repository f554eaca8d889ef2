"""The benchmark's code runs, on small images, and refuses wrong results. No time is judged."""

import cv2
import numpy as np
import pytest
import torch

from benchmarks import cpu, jax_sampler
from benchmarks.__main__ import by_group, chart, table
from benchmarks.workloads import Workload


def test_every_section_measures_something(tmp_path):
    workloads = Workload((1, 1, 24, 30), "rotation"), Workload((2, 3, 6, 7, 8), "flow", channels_last=True)
    threads, rows = (torch.get_num_threads(), cv2.getNumThreads()), []
    models = (Workload((30, 1, 5, 7), "window", points=(3, 3)),)
    for section in cpu.sections(0, workloads, Workload((1, 3, 20, 30), "flow"), models).values():
        measured = list(section())
        assert measured
        rows += measured
    torch.set_num_threads(threads[0])
    cv2.setNumThreads(threads[1])
    assert sum(table(*group).row_count for group in by_group(rows).items()) == len(rows)
    chart(rows, "a machine", tmp_path / "chart.png")
    assert (tmp_path / "chart.png").stat().st_size > 0


@pytest.mark.parametrize("wrong", [[1, 2.1], [1, np.nan], [[1, 2]]])
def test_wrong_results_stop_it(wrong):
    with pytest.raises(SystemExit):
        cpu.check("case", wrong, [1, 2])


@pytest.mark.slow
def test_jax_is_compared_with_every_peer():
    workload = Workload((2, 3, 12, 10), "flow", channels_last=True)
    measured = dict(jax_sampler.measure(workload, jax_sampler.PEERS, 0))
    assert tuple(measured) == jax_sampler.PASSES
    assert all(figures[peer] > 0 for figures in measured.values() for peer in jax_sampler.PEERS)
