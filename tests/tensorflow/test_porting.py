"""What docs/porting.md quotes is true. Its Python blocks are run by `tests/test_docs.py`."""

import difflib
import inspect
import re
import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import tf_sampler
from crosscheck.cli import main
from examples import three_frameworks
from examples.faulty_sampler import bilinear_sampler, fixed_sampler
from tests.harness.helpers import ROOT

PAGE = (ROOT / "docs" / "porting.md").read_text()


def quoted(start):
    """The arguments of the page's command that starts so, and the lines of output that it shows."""
    (block,) = re.findall(rf"^\$ {start} (.*?)^```", PAGE.replace("\\\n", ""), re.DOTALL | re.MULTILINE)
    command, *lines = block.splitlines()
    return shlex.split(command), [line for line in lines if line != "..."]


@pytest.mark.parametrize(
    ("name", "code"), [("diagnose", 1), pytest.param("check", 0, marks=pytest.mark.slow)]
)
def test_the_commands_print_what_the_page_shows(capsys, monkeypatch, name, code):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("crosscheck.cli.tune_process", lambda: None)
    arguments, lines = quoted(f"crosscheck {name}")
    with pytest.raises(SystemExit) as stop:
        main([name, *arguments])
    assert (stop.value.code or 0) == code
    assert capsys.readouterr().out.splitlines()[-len(lines) :] == lines


def test_the_page_shows_the_sampler_and_its_whole_fix():
    faulty, fixed = inspect.getsource(bilinear_sampler), inspect.getsource(fixed_sampler)
    assert faulty in PAGE
    changes = difflib.ndiff(faulty.splitlines()[2:], fixed.splitlines()[1:])
    (shown,) = re.findall(r"^```diff\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    assert sorted(line[0] + line[2:] for line in changes if line[0] in "+-") == sorted(
        line for line in shown.splitlines() if line[0] in "+-"
    )


def test_three_frameworks_learn_in_step(capsys):
    losses = three_frameworks.train(100)
    assert_allclose(losses, np.repeat(losses[:, :1], 3, axis=1), rtol=1e-5)
    three_frameworks.show(losses)
    printed = np.loadtxt(capsys.readouterr().out.splitlines()[1:-1])
    shown = np.loadtxt(quoted("python")[1][1:])
    assert_allclose(printed[[0, 1, -1]], shown, rtol=1e-3)
    assert shown[-1, 1] < shown[0, 1] / 5


def test_the_benchmark_runs():
    (speedup,) = tf_sampler.speedups("eager", "with backward", ((2, 6, 5, 3),), 0)
    assert speedup > 0
