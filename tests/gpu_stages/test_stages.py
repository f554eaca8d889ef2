"""The stages of `make gpu` keep their time limits, write as they go, and suit the machine."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.gpu import stages
from benchmarks.gpu.jobs import CUT_OFF, FAILED, NOT_STARTED, PASSED, Job, run_jobs
from benchmarks.gpu.stages import STAGES, Machine, Stage

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Triton runs only on Linux")


def _job(name, script, cores=1):
    return Job(name, ["sh", "-c", script], cores)


def _machine(out=Path("out"), **changes):
    return Machine(cores=16, jax_has_gpu=True, dry=False, out=out)._replace(**changes)


def test_a_failed_job_stops_no_other():
    lines = []
    endings = run_jobs([_job("bad", "echo one; exit 3"), _job("good", "echo two", 2)], 2, 60, lines.append)
    assert endings == {"bad": FAILED, "good": PASSED} and lines == ["[bad] one", "two"]


def test_the_limit_cuts_off_a_job_that_ignores_interrupts_and_keeps_its_lines():
    lines, start = [], time.monotonic()
    jobs = [_job("stuck", "trap '' INT; echo found; sleep 600"), _job("late", "true")]
    assert run_jobs(jobs, 1, 2, lines.append) == {"stuck": CUT_OFF, "late": NOT_STARTED}
    assert lines == ["found"] and time.monotonic() - start < 60


def test_a_line_is_in_the_file_before_its_job_ends(tmp_path, monkeypatch):
    waits = _job("waits", f"echo early; until grep -q early '{tmp_path}/smoke.txt'; do sleep 0.05; done")
    monkeypatch.setitem(STAGES, "smoke", Stage(lambda machine: [waits], 60))
    passed, verdict = stages.run_stage("smoke", _machine(tmp_path), "a machine", time.monotonic(), 60)
    assert passed and (tmp_path / "smoke.txt").read_text().splitlines()[-1] == verdict


def test_a_failed_stage_fails_the_run_and_stops_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(stages.signal, "signal", lambda *_: None)
    monkeypatch.setattr(stages, "_probe", lambda *_: ("a machine", True))
    monkeypatch.setitem(STAGES, "smoke", Stage(lambda machine: [_job("first", "false")], 60))
    monkeypatch.setitem(STAGES, "sweep", Stage(lambda machine: [_job("second", "true")], 60))
    with pytest.raises(SystemExit) as ending:
        stages.main(["smoke", "sweep", "--out", str(tmp_path)])
    _, smoke, sweep = (tmp_path / "gpu.txt").read_text().splitlines()
    assert ending.value.code and "FAILED (first FAILED)" in smoke and sweep.startswith("gpu-sweep: passed")


def test_the_stages_fit_a_short_visit():
    commands = [job.command for stage in STAGES.values() for job in stage.jobs(_machine())]
    reports = {word for command in commands for word in command if Path(word).parent == Path("out")}
    assert reports and len(reports) + len(STAGES) + 1 <= 8  # with each stage's log and the verdicts
    assert STAGES["smoke"].seconds <= 120 and max(stage.seconds for stage in STAGES.values()) <= 360


def test_the_cores_are_counted_whatever_openmp_is_told(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)))
    assert stages.count_cores() == 12


@pytest.mark.parametrize("jax_has_gpu", [False, True])
def test_jax_is_checked_on_the_gpu_only_if_it_has_one(jax_has_gpu):
    commands = [job.command for job in stages.tests(_machine(jax_has_gpu=jax_has_gpu))]
    chosen = {name for c in commands if "--backend" in c for name in c[c.index("--backend") + 1].split(",")}
    assert chosen == {"triton", "portable", *["jax"] * jax_has_gpu}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("smoke", "Headlines"),
        ("tests", "triton/interpreted"),
        ("benchmark", "Models"),
        ("sweep", "BACKWARD ="),
    ],
)
def test_dry_run(stage, words, tmp_path):
    pytest.importorskip("triton")
    out = tmp_path / "a folder"
    command = ["make", f"gpu-{stage}", "DRY_RUN=1", f"OUT={out}", f"GPU_PYTHON={sys.executable}"]
    run = subprocess.run([*command, "GPU_SECONDS=900"], cwd=Path(__file__).parents[2], capture_output=True)
    assert run.returncode == 0, run.stdout + run.stderr
    text = (out / f"{stage}.txt").read_text()
    assert words in text and f"gpu-{stage}: dry run passed" in text, text
