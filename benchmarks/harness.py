"""The harness's CPU time, as a share of the first release's: `python -m benchmarks.harness`."""

import argparse
import os
import resource
import site
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import cpu_name

RELEASE = "a0e3353"
ROOT = Path(__file__).parent.parent
COMMANDS = {
    "check": "check torch.nn.functional:grid_sample --like grid_sample --framework torch --only ndim=2",
    "run": "run",
}


class Seconds(NamedTuple):
    released: float
    empty_cache: float
    again: float


def install_release(folder: Path) -> Path:
    """The release, with its own kernels, from this clone's history. It is built once."""
    target = folder / "site"
    if not (target / "crosscheck").is_dir():
        found = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
        if found.returncode:
            sys.exit(f"this benchmark needs a git clone whose history has commit {RELEASE}")
        print(f"Building {RELEASE} in {folder}: a few minutes, the first time.", file=sys.stderr)
        (folder / "source").mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder / "source"], input=found.stdout, check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-build-isolation", "--no-deps"]
        subprocess.run([*pip, "--target", str(target), str(folder / "source")], check=True)
    return target


def cpu_seconds(packages: Path, arguments: list[str], cache: str) -> float:
    """Of a new interpreter and of all the processes that it starts."""
    path = os.pathsep.join([str(packages), *site.getsitepackages()])
    environment = {**os.environ, "PYTHONPATH": path, "CROSSCHECK_CACHE": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # `-S` skips an editable install's import hook, which would find the checkout for both.
    finished = subprocess.run(
        [sys.executable, "-S", *arguments], cwd=packages, env=environment, capture_output=True, text=True
    )
    if finished.returncode:
        sys.exit(f"{' '.join(arguments)} failed in {packages}:\n{finished.stdout}{finished.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(command: str, released: Path, rounds: int) -> Seconds:
    """The medians over `rounds`, in each of which the three take turns."""
    arguments, times = ["-m", "crosscheck", *command.split(), "--quiet"], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            times.append([cpu_seconds(packages, arguments, cache) for packages in (released, ROOT, ROOT)])
    return Seconds(*map(statistics.median, zip(*times, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.harness", description=__doc__)
    parser.add_argument("--command", choices=list(COMMANDS), help="only this one")
    parser.add_argument("--rounds", type=int, help="by default 3 of check, and 1 of run")
    options = parser.parse_args()
    released = install_release(ROOT / "build" / "released")
    for packages in (released, ROOT):
        # This leaves the bytecode of all that they import, as any second use would find it.
        cpu_seconds(packages, ["-m", "crosscheck", "run", "--case", "sample"], "off")
    print(f"{cpu_name()}: CPU seconds, and their share of {RELEASE}'s\n")
    print(f"{'':8}{RELEASE:>10}{'empty cache':>18}{'again':>18}")
    for name in [options.command] if options.command else COMMANDS:
        before, *now = measure(COMMANDS[name], released, options.rounds or (3 if name == "check" else 1))
        print(
            f"{name:8}{before:10.1f}"
            + "".join(f"{seconds:11.1f} ({seconds / before:.2f})" for seconds in now)
        )


if __name__ == "__main__":
    main()
