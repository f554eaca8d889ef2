from collections.abc import Callable
from typing import NamedTuple

import pytest

from crosscheck.cli import main


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch) -> Callable[..., Finished]:
    """Runs the command in this process, where the oracle's programs are kept, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crosscheck.cli.tune_process", lambda: None)

    def run(*arguments) -> Finished:
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def refused(command) -> Callable[..., str]:
    """Runs a command that must exit 2 with one line, and returns the line."""

    def run(*arguments) -> str:
        finished = command(*arguments)
        assert (finished.code, finished.out) == (2, ""), finished
        (line,) = finished.err.splitlines()
        return line

    return run


@pytest.fixture
def no_investigation(monkeypatch):
    """Shrinking and diagnosing have their own tests, and take most of a failing check's time."""
    monkeypatch.setattr("crosscheck._api.check.investigate", lambda user, failures, *args: failures)


@pytest.fixture
def unhurried(monkeypatch):
    """Shrinking has a deadline, which a busy machine must not reach before it is done."""
    monkeypatch.setattr("crosscheck._api.check.LEAST_SECONDS", 120.0)
