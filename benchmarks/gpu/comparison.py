"""Times linear `grid_sample` on a GPU beside PyTorch's, JAX's and a device copy: `python -m benchmarks.gpu`.

Each result is checked first, and each row is printed as soon as it is measured. The "eager" column and JAX,
whose streams PyTorch's events do not see, are timed back to back by the host's clock.
"""

import argparse
import math
import os
import statistics
import traceback
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

import torch_impl
from benchmarks import meshes
from benchmarks.gpu import contenders
from benchmarks.gpu.contenders import RIVALS, Inputs, Truth, WrongResult
from benchmarks.gpu.timer import Timer
from benchmarks.workloads import MODEL_CALLS, WORKLOADS, Workload

OURS, JAX = "ours", "JAX"
CONTENDERS = (OURS, *RIVALS, JAX)
MEGAPIXEL = 10**6

HEADLINES = (
    Workload((1, 3, 1080, 1920), "flow"),
    Workload((4, 64, 128, 128), "flow"),
    Workload((1, 1, 128, 128, 128), "rotation"),
    MODEL_CALLS[0],
)
# The shared workloads last only tens of microseconds on a large GPU.
LARGE = (Workload((4, 3, 2160, 3840), "flow"), Workload((1, 1, 256, 256, 256), "rotation"))
TINY = (Workload((2, 3, 9, 12), "rotation", True), Workload((1, 1, 4, 5, 6), "flow"))
TINY_MODEL_CALLS = (Workload((3, 1, 1, 20), "window", points=(1, 5), model="stereo lookup"),)

MESHES, TINY_MESHES = ((8, 128), (22, 512), (71, 512)), ((1, 32),)  # a sphere's frequency, and pixels a side

Times = dict[str, float]  # seconds, by contender


class Result(NamedTuple):
    workload: Workload
    points: int
    traffic: int  # bytes of the image, the grid and the output
    forward: Times
    both: Times  # forward and backward
    eager: Times  # the same by the host's clock


class Target(NamedTuple):
    name: str
    figure: float
    goal: float

    @property
    def met(self) -> bool:
        return self.figure >= self.goal


def measure(workload: Workload, timer: Timer, jax_device: Any) -> Result:
    """Without a `jax_device`, JAX is left out."""
    inputs, samplers = Inputs.of(workload, timer.device), {OURS: contenders.ours, **RIVALS}
    forward = {name: partial(sample, inputs.image, inputs.grid) for name, sample in samplers.items()}
    both = {name: partial(contenders.with_gradients, sample, inputs) for name, sample in samplers.items()}
    truth = Truth(inputs)
    with torch_impl.record_kernels() as ran:
        for name, call in both.items():
            truth.check(name, call())
    if timer.on_gpu and ran != {"triton/cuda"}:
        raise WrongResult(f"the Triton kernels should have run on the GPU; these ran: {sorted(ran)}")
    result = Result(
        workload,
        points=math.prod(inputs.grid.shape[:-1]),
        traffic=sum(tensor.nbytes for tensor in inputs),
        forward=timer.race(forward),
        both=timer.race(both),
        eager={name: timer.back_to_back(call) for name, call in both.items()},
    )
    if jax_device is not None:
        import jax

        jax_forward, jax_both = contenders.jax_calls(inputs, jax_device)
        truth.check(JAX, jax_both())
        result.forward[JAX] = timer.back_to_back(jax_forward, jax.block_until_ready)
        result.both[JAX] = timer.back_to_back(jax_both, jax.block_until_ready)
    return result


def speedup(times: Times) -> float:
    """Returns the speed-up over the faster of PyTorch's two kernels."""
    return min(times[name] for name in RIVALS) / times[OURS]


def bandwidth_share(result: Result, copy_rate: float) -> float:
    return result.traffic / result.forward[OURS] / copy_rate


def targets(results: Sequence[Result], copy_rate: float, large: int = MEGAPIXEL) -> list[Target]:
    big = [result for result in results if result.points >= large]
    shares = [bandwidth_share(result, copy_rate) for result in big if result.workload.warp != "noise"]
    mean = statistics.geometric_mean(speedup(result.both) for result in results)
    least = min(speedup(times) for result in big for times in (result.forward, result.both))
    return [
        Target("Forward on large smooth warps, least share of a copy's bandwidth", min(shares), 0.7),
        Target("Forward and backward, geometric mean of the speed-ups over PyTorch", mean, 1.5),
        Target("Least speed-up over PyTorch from 1 megapixel up", least, 1.0),
    ]


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def _cells(times: Times) -> list[str]:
    micros = [f"{1e6 * times[name]:.1f}" if name in times else "-" for name in CONTENDERS]
    return [*micros, f"{speedup(times):.2f}"]


def table(
    title: str, workloads: Sequence[Workload], timer: Timer, copy_rate: float, jax_device: Any
) -> list[Result]:
    """Prints and returns the workloads' results. One that fails is reported, and the others still run."""
    forward, both = (
        [f"{prefix}: {OURS}", *CONTENDERS[1:], "speed-up"] for prefix in ("forward", "with backward")
    )
    print_header(f"{title}, in microseconds", ["workload", *forward, "of a copy", *both, "eager"])
    results = []
    for workload in workloads:
        try:
            result = measure(workload, timer, jax_device)
        except Exception as error:
            if not isinstance(error, WrongResult):
                traceback.print_exc()
            print_row([workload.name, f"FAILED: {error}"])
            continue
        share, eager = f"{bandwidth_share(result, copy_rate):.0%}", f"{speedup(result.eager):.2f}"
        print_row([workload.name, *_cells(result.forward), share, *_cells(result.both), eager])
        results.append(result)
    if results:
        means = [
            statistics.geometric_mean(speedup(getattr(r, f)) for r in results) for f in ("forward", "both")
        ]
        print(f"\nGeometric mean of the speed-ups: {means[0]:.2f} forward, {means[1]:.2f} with backward.")
    return results


def mesh_table(shapes: Sequence[tuple[int, int]], timer: Timer) -> None:
    """Times `soft_rasterize` beside its `portable` backend, by the clock, as binning waits for the device."""
    print_header(
        "soft_rasterize, in microseconds", ["mesh", "forward", "portable", "with backward", "portable"]
    )
    fastest = "triton" if timer.on_gpu else "cpu" if "cpu" in torch_impl.backends() else "portable"
    for frequency, size in shapes:
        inputs = meshes.scene(frequency, size, timer.device)
        ours, plain = (meshes.port_calls(*inputs, backend) for backend in (fastest, "portable"))
        meshes.check(fastest, ours[1](), plain[1]())
        times = [timer.back_to_back(call) for pair in zip(ours, plain, strict=True) for call in pair]
        print_row(
            [f"{inputs[0].shape[1]:,} faces at {size}x{size}", *(f"{1e6 * time:.0f}" for time in times)]
        )


def choose_device(parser: argparse.ArgumentParser, dry: bool) -> str:
    """Returns the device to time on, and prints the heading that names it."""
    if not dry and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --dry-run tries the code on the CPU")
    print("# Dry run on the CPU: these times mean nothing" if dry else f"# {torch.cuda.get_device_name()}")
    return "cpu" if dry else "cuda"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="take every step on tiny inputs on the CPU")
    parser.add_argument("--headlines", action="store_true", help="time four workloads, beside PyTorch alone")
    options = parser.parse_args(arguments)
    dry = options.dry_run
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the memory
    timer = Timer(choose_device(parser, dry))
    copy_rate = timer.copy_rate()
    print(f"\ntorch {torch.__version__}. A device copy moves {copy_rate / 1e9:.0f} GB/s.")
    jax_device = None if options.headlines else contenders.jax_device(timer.device)
    if jax_device is None and not options.headlines:
        print("JAX is left out, as it has no CUDA device.")

    def complete(title: str, workloads: Sequence[Workload]) -> list[Result]:
        """Returns the results, or none at all if one is missing."""
        results = table(title, workloads, timer, copy_rate, jax_device)
        return results if len(results) == len(workloads) else []

    if options.headlines:
        passed = bool(complete("Headlines", TINY if dry else HEADLINES))
    else:
        models = complete("Models' calls", TINY_MODEL_CALLS if dry else MODEL_CALLS)
        warps = complete("Warps", TINY if dry else (*WORKLOADS, *LARGE))
        if warps:
            print("\n## Targets, set for an H100\n")
            for target in targets(warps, copy_rate, 0 if dry else MEGAPIXEL):
                verdict = "not judged" if dry else "MET" if target.met else "MISSED"
                print(f"- {target.name}: {target.figure:.2f}, against {target.goal:.2f}: {verdict}")
        mesh_table(TINY_MESHES if dry else MESHES, timer)
        passed = bool(models and warps)
    if not passed:
        raise SystemExit("some workloads failed, and were not timed")
