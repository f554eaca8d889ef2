"""The oracle as users compile it. conftest.py turns XLA's optimisations off for the other tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import QUICK_XLA


@pytest.mark.skipif(
    os.environ.get("XLA_FLAGS") != QUICK_XLA, reason="this run has XLA's own settings already"
)
def test_exact_and_non_finite_values_survive_optimisation():
    cheap = "jax and not (spline2 or spline4 or spline5 or catmull_rom or second_order)"
    selection = ["tests/sampling/test_field_cases.py", "-k", cheap, "-m", "not slow"]
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *selection],
        env={**os.environ, "XLA_FLAGS": ""},
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
