"""Times the sampler's kernels under many a `Tuning`, and prints the best: `python -m benchmarks.gpu.sweep`.

Compiling would take most of the time, so `--compile K N` first fills Triton's cache from several processes.
"""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from benchmarks.gpu import contenders
from benchmarks.gpu.comparison import HEADLINES, choose_device, print_header, print_row
from benchmarks.gpu.contenders import RIVALS, Inputs, Sampler, Truth
from benchmarks.gpu.timer import Call, Timer
from benchmarks.workloads import MODEL_CALLS, Workload
from torch_impl._backends import forcing
from torch_impl._backends.triton import launch
from torch_impl._backends.triton.backend import Triton
from torch_impl._backends.triton.tuning import BACKWARD, FORWARD, Tuning

CURRENT = {"FORWARD": FORWARD, "BACKWARD": BACKWARD}
WORKLOADS = (
    *HEADLINES,
    Workload((4, 64, 128, 128), "rotation", channels_last=True),
    Workload((1, 3, 1024, 1024), "rotation"),
    *(call for call in MODEL_CALLS if call.model in ("deformable attention", "tri-plane")),
)
TINY = (Workload((1, 3, 9, 12), "rotation"),)

# These shape a tile together, so every combination is tried. The others are changed one at a time.
_JOINT = {"warps": (2, 4, 8), "points_per_thread": (1, 2, 4), "row": (8, 16, 32)}
_ALONE = {
    "warps": (16,),
    "row": (128,),
    "channels_per_step": (2, 4),
    "lane_bytes": (4, 64, 128),
    "busy_threads": (2**16, 2**20),
    "few_points": (2**12,),
}

Speedups = dict[Tuning, list[float]]  # over PyTorch, on each workload


def candidates(dry: bool) -> list[Tuning]:
    if dry:
        return list(dict.fromkeys([*CURRENT.values(), FORWARD._replace(warps=2, few_points=0)]))
    joint = [dict(zip(_JOINT, values, strict=True)) for values in product(*_JOINT.values())]
    alone = [{name: value} for name, values in _ALONE.items() for value in values]
    changed = [FORWARD._replace(**change) for change in (*joint, *alone)]
    return list(dict.fromkeys([*CURRENT.values(), *changed]))


def _tuned(tuning: Tuning) -> Sampler:
    backend = Triton(forward=tuning, backward=tuning)

    def sample(image: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        with forcing(backend):
            return contenders.ours(image, grid)

    return sample


def compile_share(
    workloads: Sequence[Workload], tunings: Sequence[Tuning], share: slice, target: Any
) -> None:
    """Compiles a share of the kernels that the sweep will start. CPU tensors stand in, and nothing runs."""
    with (
        mock.patch.object(launch.Launch, "__call__", autospec=True) as started,
        mock.patch.object(Triton, "refusal", return_value=None),
    ):
        sources: dict[launch.Source, None] = {}
        for workload in workloads:
            inputs = Inputs.of(workload, "cpu")
            for tuning in tunings:
                contenders.with_gradients(_tuned(tuning), inputs)
                sources |= dict.fromkeys(call.args[0].source for call in started.call_args_list)
                started.reset_mock()
    own = list(sources)[share]
    for source in own:
        launch.build(source, target)
    print(f"compiled {len(own)} of {len(sources)} kernels")


def _passes(sample: Sampler, inputs: Inputs) -> Iterator[Call]:
    """Yields the forward call, and then a call of the backward pass alone."""
    yield partial(sample, inputs.image, inputs.grid)
    leaves = inputs.image.detach().requires_grad_(), inputs.grid.detach().requires_grad_()
    yield partial(torch.autograd.grad, sample(*leaves), leaves, inputs.cotangent, retain_graph=True)


def measure(workload: Workload, tunings: Sequence[Tuning], timer: Timer) -> dict[str, dict[Tuning, float]]:
    """Checks each tuning's results, and returns its speed-up over PyTorch in each direction."""
    inputs = Inputs.of(workload, timer.device)
    truth, samplers = Truth(inputs), {tuning: _tuned(tuning) for tuning in tunings}
    for tuning, sample in samplers.items():
        truth.check(f"{tuning} on {workload.name}", contenders.with_gradients(sample, inputs))
    passes: dict[Tuning | str, Iterator[Call]] = {
        name: _passes(each, inputs) for name, each in RIVALS.items()
    }
    passes |= {tuning: _passes(sample, inputs) for tuning, sample in samplers.items()}
    speedups = {}
    for direction in CURRENT:
        times = timer.race({name: next(calls) for name, calls in passes.items()})
        speedups[direction] = {
            tuning: min(times[name] for name in RIVALS) / times[tuning] for tuning in tunings
        }
    return speedups


def describe(tuning: Tuning) -> str:
    changed = [
        f"{name}={value}" for name, value in tuning._asdict().items() if value != Tuning._field_defaults[name]
    ]
    return f"Tuning({', '.join(changed)})"


def ranked(speedups: Speedups) -> list[tuple[Tuning, float]]:
    """Returns the tunings with their geometric means, the fastest first."""
    means = {tuning: statistics.geometric_mean(ratios) for tuning, ratios in speedups.items()}
    return sorted(means.items(), key=lambda item: -item[1])


def combined(speedups: Speedups) -> Tuning:
    """Returns the best tuning, with each other setting that beat `FORWARD` when it was changed alone."""
    ranking = ranked(speedups)
    means, best = dict(ranking), ranking[0][0]
    for name in [name for name in _ALONE if name not in _JOINT]:
        trials = [FORWARD, *(FORWARD._replace(**{name: value}) for value in _ALONE[name])]
        winner = max(trials, key=lambda trial: means.get(trial, 0))
        best = best._replace(**{name: getattr(winner, name)})
    return best


def sweep(
    title: str, workloads: Sequence[Workload], tunings: Sequence[Tuning], timer: Timer
) -> dict[str, Speedups]:
    print_header(f"{title}: speed-ups over PyTorch", ["workload", "kernel", "now", "best", "with"])
    speedups: dict[str, Speedups] = {direction: {tuning: [] for tuning in tunings} for direction in CURRENT}
    for workload in workloads:
        for direction, ratios in measure(workload, tunings, timer).items():
            best, now = max(ratios, key=ratios.__getitem__), ratios[CURRENT[direction]]
            print_row([workload.name, direction.lower(), f"{now:.2f}", f"{ratios[best]:.2f}", describe(best)])
            for tuning, ratio in ratios.items():
                speedups[direction][tuning].append(ratio)
    for direction in CURRENT:
        print_header(f"{title}: {direction.lower()}", ["tuning", "geometric mean", "on each workload"])
        for tuning, mean in ranked(speedups[direction]):
            each = " ".join(f"{ratio:.2f}" for ratio in speedups[direction][tuning])
            print_row([describe(tuning), f"{mean:.2f}", each])
    return speedups


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.sweep", description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="take every step on tiny inputs on the CPU")
    parser.add_argument(
        "--compile", nargs=2, type=int, metavar=("K", "N"), help="only compile the K-th of N shares"
    )
    options = parser.parse_args(arguments)
    dry = options.dry_run
    workloads, tunings = TINY if dry else WORKLOADS, candidates(dry)
    if (dry and not options.compile) != launch.INTERPRETED:
        parser.error("TRITON_INTERPRET=1 must be set to time a dry run, and only then")
    if options.compile:
        index, count = options.compile
        target = GPUTarget("cuda", 90, 32) if dry else triton.runtime.driver.active.get_current_target()
        compile_share(workloads, tunings, slice(index - 1, None, count), target)
        return
    timer = Timer(choose_device(parser, dry), rounds=10)
    first = sweep("All candidates", workloads, tunings, timer)
    # The winners are timed afresh, since the best of many noisy figures flatters itself.
    finalists = [
        *CURRENT.values(),
        *(ranked(each)[0][0] for each in first.values()),
        *map(combined, first.values()),
    ]
    final = sweep("Finalists", workloads, list(dict.fromkeys(finalists)), timer)
    print("\n## The best settings, for torch_impl/_backends/triton/tuning.py\n")
    for direction, now in CURRENT.items():
        ranking = ranked(final[direction])
        (best, mean), before = ranking[0], dict(ranking)[now]
        note = "dry run: not to be used" if dry else f"{mean:.2f} times PyTorch's speed, from {before:.2f}"
        print(f"{direction} = {describe(best)}  # {note}")


if __name__ == "__main__":
    main()
