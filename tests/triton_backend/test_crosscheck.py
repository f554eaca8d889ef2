"""The interpreted kernels, compared with the oracle by the harness."""

import os
import subprocess
import sys

import pytest

# The stress cases are left to the slow run.
USUAL = ("--only=shape=regular,thin,single,deep,inexact", "--only=pixels=unit", "--only=points=hard")
USUAL += ("--only=calls=usual", "--only=strides=contiguous,transposed,sliced")


@pytest.mark.parametrize(
    "selection",
    [
        ("--op", "grid_sample", "--dtype", "float32", "--only", "ndim=2", *USUAL),
        pytest.param((), marks=pytest.mark.slow),
    ],
    ids=["grid_sample", "all"],
)
def test_the_harness_passes_and_says_interpreted(selection):
    command = [
        sys.executable,
        "-m",
        "crosscheck",
        "run",
        "--backend",
        "triton",
        "--device",
        "cpu",
        *selection,
    ]
    environment = {**os.environ, "TRITON_INTERPRET": "1", "COLUMNS": "200"}
    run = subprocess.run([*command, "--jobs", "1"], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "triton/interpreted" in run.stdout and "triton/cuda" not in run.stdout, run.stdout
