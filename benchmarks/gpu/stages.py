"""Runs the stages of `make gpu`, which write into a folder as they go. See docs/cuda.md."""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.jobs import PASSED, Job, run_jobs

_NEEDED = ("torch", "triton", "jax", "chex", "pytest", "scipy", "skimage", "typer", "rich")
_MOST_CORES = 16  # since each process holds some of the GPU's memory

# Another process asks, so that this one holds none of it.
_PROBE = """
import json, sys, jax, torch
from importlib.metadata import version
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "triton", "jax"))
print(json.dumps({"gpu": gpu, "jax_has_gpu": jax.default_backend() == "gpu", "versions": versions}))
"""


class Machine(NamedTuple):
    cores: int
    jax_has_gpu: bool
    dry: bool
    out: Path

    @property
    def half(self) -> int:
        return max(self.cores // 2, 1)

    def job(self, name: str, arguments: Sequence[str], cores: int, **environment: str) -> Job:
        """Returns a job that runs a Python module. A dry run's kernels are interpreted."""
        threads = cores if cores == self.cores else 1
        defaults = {"OMP_NUM_THREADS": str(threads), "TRITON_INTERPRET": str(int(self.dry))}
        return Job(name, [sys.executable, "-m", *arguments], cores, defaults | environment)

    def timed(self, name: str, arguments: Sequence[str]) -> Job:
        return self.job(name, [*arguments, *["--dry-run"] * self.dry], self.cores)

    def tests(self, selection: Sequence[str], shards: int) -> list[Job]:
        """A dry run collects the tests, which fails if the selection holds none."""
        options = ["pytest", "-p", "no:cacheprovider", "-m", "cuda and not slow", *selection]
        options += ["--collect-only", "-qq"] if self.dry else ["-v", "--no-header", "--tb=short", "-rfEs"]
        shards = 1 if self.dry else shards
        return [
            self.job(f"tests {k}", options, 1, GRIDTRUTH_SHARD=f"{k}/{shards}", TRITON_INTERPRET="0")
            for k in range(1, shards + 1)
        ]

    def crosscheck(self, backends: Sequence[str], file: str) -> Job:
        options = ["--backend", ",".join(backends), "--json", str(self.out / file)]
        if self.dry:
            options += ["--device", "cpu", "--case", "sample-linear-zeros-1d-float32", "--order", "0"]
        else:
            options += ["--device", "cuda", "--jobs", str(self.half)]
        oracle_only = {} if "jax" in backends else {"JAX_PLATFORMS": "cpu"}
        return self.job(
            f"crosscheck {', '.join(backends)}", ["crosscheck", "run", *options], self.half, **oracle_only
        )


def smoke(machine: Machine) -> list[Job]:
    files = [f"tests/triton_backend/test_{name}.py" for name in ("cuda", "rules")]
    words = "test_grid_sample or by_default or equal_pytorch or current_stream or graph_replays or the_host"
    headlines = machine.timed("headlines", ["benchmarks.gpu", "--headlines"])
    return [headlines, *machine.tests([*files, "-k", words], min(machine.cores, 8))]


def tests(machine: Machine) -> list[Job]:
    # The package goes into a folder of its own, which leaves the environment as it was.
    install = ["pip", "install", "--no-index", "--no-build-isolation", "--no-deps", "--upgrade", "--quiet"]
    install += ["--target", "build/gpu", *["--dry-run"] * machine.dry, "."]
    return [
        machine.crosscheck(["triton"], "crosscheck.json"),
        *machine.tests(["tests/triton_backend"], machine.half),
        machine.crosscheck(["portable", *["jax"] * machine.jax_has_gpu], "crosscheck-others.json"),
        machine.job("install", install, 1),
    ]


def benchmark(machine: Machine) -> list[Job]:
    return [machine.timed("benchmark", ["benchmarks.gpu"])]


def sweep(machine: Machine) -> list[Job]:
    shares = ["4", "--dry-run"] if machine.dry else [str(machine.cores)]
    compiling = [
        machine.job(
            f"compile {k}", ["benchmarks.gpu.sweep", "--compile", str(k), *shares], 1, TRITON_INTERPRET="0"
        )
        for k in range(1, 2 if machine.dry else machine.cores + 1)
    ]
    return [*compiling, machine.timed("sweep", ["benchmarks.gpu.sweep"])]


class Stage(NamedTuple):
    jobs: Callable[[Machine], list[Job]]
    seconds: int


STAGES = {
    "smoke": Stage(smoke, 120),
    "tests": Stage(tests, 360),
    "benchmark": Stage(benchmark, 360),
    "sweep": Stage(sweep, 360),
}


def count_cores() -> int:
    """Unlike `nproc`, this ignores `OMP_NUM_THREADS`."""
    return min(len(os.sched_getaffinity(0)), _MOST_CORES)


def run_stage(name: str, machine: Machine, heading: str, start: float, seconds: float) -> tuple[bool, str]:
    """Returns whether the stage passed, and its verdict. It ends within `seconds` of `start`."""
    lock = threading.Lock()
    with (machine.out / f"{name}.txt").open("w", buffering=1) as log:

        def write(line: str) -> None:
            with lock:
                print(line, file=log)
                print(line, flush=True)

        write(f"gpu-{name}: {heading}")
        endings = run_jobs(
            STAGES[name].jobs(machine), machine.cores, start + seconds - time.monotonic(), write
        )
        faults = "; ".join(f"{job} {ending}" for job, ending in endings.items() if ending != PASSED)
        result = f"FAILED ({faults})" if faults else "dry run passed" if machine.dry else "passed"
        verdict = f"gpu-{name}: {result} in {time.monotonic() - start:.0f} s"
        write(verdict)
    return not faults, verdict


def _probe(parser: argparse.ArgumentParser, dry: bool) -> tuple[str, bool]:
    """Returns a description of the machine, and whether JAX can use the GPU."""
    if missing := [name for name in _NEEDED if find_spec(name) is None]:
        parser.error(f"{sys.executable} lacks {', '.join(missing)}; `make test` installs all into .venv")
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if probe.returncode:
        parser.error(f"PyTorch or JAX does not start:\n{probe.stderr}")
    found = json.loads(probe.stdout.splitlines()[-1])
    if not dry and not found["gpu"]:
        parser.error("it needs a CUDA device, and PyTorch sees none; DRY_RUN=1 tries the stages on the CPU")
    device = "a dry run on the CPU" if dry else found["gpu"]
    note = "" if found["jax_has_gpu"] else ". JAX has no GPU here, so it serves only as the oracle"
    return f"{device}, {found['versions']}{note}", found["jax_has_gpu"]


def main(arguments: Sequence[str] | None = None) -> None:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="make gpu", description=__doc__)
    parser.add_argument("stages", nargs="+", choices=STAGES)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder of the results")
    parser.add_argument("--jobs", type=int, help="processes for the tests, and as many for the cross-check")
    parser.add_argument("--seconds", type=float, help="another time limit for each stage")
    parser.add_argument("--dry-run", action="store_true", help="take every step on tiny inputs on the CPU")
    options = parser.parse_args(arguments)
    for name in ("jobs", "seconds"):
        if (value := getattr(options, name)) is not None and not value > 0:
            parser.error(f"GPU_{name.upper()} must be positive; got {value}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are stopped too
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or each JAX would take most of the memory
    heading, jax_has_gpu = _probe(parser, options.dry_run)
    cores = 2 * options.jobs if options.jobs else count_cores()
    machine = Machine(cores=cores, jax_has_gpu=jax_has_gpu, dry=options.dry_run, out=options.out)
    machine.out.mkdir(parents=True, exist_ok=True)

    verdicts: list[str] = []
    failed = False
    for name in options.stages:
        seconds = options.seconds or STAGES[name].seconds
        passed, verdict = run_stage(name, machine, f"{heading}; {cores} cores", start, seconds)
        start, failed = time.monotonic(), failed or not passed
        verdicts.append(verdict)
        (machine.out / "gpu.txt").write_text("\n".join([heading, *verdicts, ""]))
    if len(verdicts) > 1:
        print("", *verdicts, sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
