"""Runs the harness's own cases in the emulator: `python -m tests.ptx.harness [OPTION ...]`.

The options are those of `crosscheck run`, and the cases are the ones that it would give the kernels on a GPU.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from crosscheck import cli
from crosscheck._engine.discovery import Discovery
from crosscheck._engine.implementations import TorchImpl
from tests.ptx.emulation import LABEL, Edit, emulated


class _Emulated(TorchImpl):
    @property
    def title(self) -> str:
        return f"torch {LABEL}"


@contextmanager
def emulated_harness(edit: Edit = str) -> Iterator[None]:
    """Within this, the harness finds only the emulated kernels. It must keep to one process."""
    found = Discovery([_Emulated("cpu", backend="triton", takes_pairs=True)], {})
    with emulated(edit), mock.patch("crosscheck._api.run.discover", return_value=found):
        yield


if __name__ == "__main__":
    with emulated_harness():
        cli.main(["run", *sys.argv[1:], "--jobs", "1"])
