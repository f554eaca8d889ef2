"""Times linear `grid_sample` on a GPU beside PyTorch's, JAX's and a device copy: `python -m benchmarks.gpu`.

PyTorch calls are timed with CUDA events, in turns, after their results are checked. Before each, a write
larger than the L2 cache evicts the inputs and gives the host time to queue the call, so that the figure is
the device's time. The host's share shows in the "eager" column, which times calls back to back by the clock.
JAX has streams of its own, which these events do not see, so it too is timed back to back.
All take `align_corners=True`, since PyTorch calls cuDNN only then, and only in 2D.
"""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import torch_impl
from benchmarks import meshes
from benchmarks.workloads import WORKLOADS, Workload

OURS, RIVALS, JAX = "ours", ("torch", "torch, no cuDNN"), "JAX"
CONTENDERS = (OURS, *RIVALS, JAX)
MEGAPIXEL = 10**6

# The shared workloads last only tens of microseconds on a large GPU.
LARGE = (Workload((4, 3, 2160, 3840), "flow"), Workload((1, 1, 256, 256, 256), "rotation"))
TINY = (Workload((2, 3, 9, 12), "rotation", True), Workload((1, 1, 4, 5, 6), "flow"))

MESHES, TINY_MESHES = ((8, 128), (22, 512), (71, 512)), ((1, 32),)  # a sphere's frequency, and pixels a side

Call = Callable[[], Any]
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


class Timer:
    def __init__(self, device: str) -> None:
        self.on_gpu = device == "cuda"
        self.rounds = 30 if self.on_gpu else 1
        self.scratch = torch.empty(2**30 if self.on_gpu else 2**10, dtype=torch.uint8, device=device)

    def race(self, calls: Mapping[str, Call]) -> Times:
        """Each call's median time on the device. The first round only warms up."""
        rounds = [{name: self._once(call) for name, call in calls.items()} for _ in range(1 + self.rounds)]
        return {name: statistics.median(times[name] for times in rounds[1:]) for name in calls}

    def _once(self, call: Call) -> float:
        if not self.on_gpu:
            return self.back_to_back(call)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(4):
            self.scratch.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    def back_to_back(self, call: Call, wait: Callable[[Any], Any] | None = None) -> float:
        wait = wait or (lambda _: torch.cuda.synchronize() if self.on_gpu else None)
        wait(call())
        start = time.perf_counter()
        for _ in range(self.rounds):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / self.rounds

    def copy_rate(self) -> float:
        """Bytes read and written per second."""
        source = torch.rand(len(self.scratch) // 4, device=self.scratch.device)
        copy = partial(torch.empty_like(source).copy_, source)
        return 2 * source.nbytes / self.race({"copy": copy})["copy"]


def _torch_sample(cudnn: bool, image: Tensor, grid: Tensor) -> Tensor:
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, cudnn
    try:
        return F.grid_sample(image, grid, align_corners=True)
    finally:
        torch.backends.cudnn.enabled = before


def _with_gradients(sample: Callable[..., Tensor], image: Tensor, grid: Tensor, cotangent: Tensor) -> tuple:
    inputs = image.detach().requires_grad_(), grid.detach().requires_grad_()
    values = sample(*inputs)
    return values.detach(), *torch.autograd.grad(values, inputs, cotangent)


def _jax_calls(image: Tensor, grid: Tensor, cotangent: Tensor) -> tuple[Call, Call]:
    """JAX's own sampler, compiled: forward, and with the gradients."""
    import jax
    from jax.scipy.ndimage import map_coordinates

    def plane(pixels: jax.Array, grid: jax.Array) -> jax.Array:
        coords = [(grid[..., -1 - axis] + 1) * (n - 1) / 2 for axis, n in enumerate(pixels.shape)]
        return map_coordinates(pixels, coords, order=1, mode="constant")

    sample = jax.vmap(jax.vmap(plane, (0, None)))

    def both(image: jax.Array, grid: jax.Array, cotangent: jax.Array) -> tuple:
        values, pull_back = jax.vjp(sample, image, grid)
        return values, *pull_back(cotangent)

    device = jax.devices("gpu" if image.is_cuda else "cpu")[0]
    arrays = [jax.device_put(tensor.cpu().numpy(), device) for tensor in (image, grid, cotangent)]
    return partial(jax.jit(sample), *arrays[:2]), partial(jax.jit(both), *arrays)


def _check(
    name: str, results: Sequence[Any], expected: Sequence[Tensor], image: Tensor, grid: Tensor
) -> None:
    """Against PyTorch in float64. In float32, positions round by an amount that grows with the image."""
    rounding = 4 * torch.finfo(torch.float32).eps * max(image.shape[2:])
    p = (grid.double() + 1) * (grid.new_tensor(image.shape[:1:-1]) - 1) / 2
    smooth = ((p - p.round()).abs() > rounding).all(-1)  # at a kink, either slope is right
    parts = ("values", "image gradient", "grid gradient")
    for part, result, truth in zip(parts, results, expected, strict=False):
        result = result if isinstance(result, Tensor) else torch.from_numpy(np.array(result))
        errors = (result.to(truth.device) - truth).abs()
        error = (errors[smooth] if part == "grid gradient" else errors).max() / truth.abs().max()
        if not error <= 4 * rounding:
            raise SystemExit(f"{name} differs from PyTorch in float64: {part}, by {error:.2g} of the largest")


def measure(workload: Workload, device: str, timer: Timer) -> Result:
    import jax

    image, grid = workload.build(device)
    cotangent = torch.rand((*image.shape[:2], *grid.shape[1:-1]), device=device)
    samplers: dict[str, Callable[..., Tensor]] = {
        OURS: partial(torch_impl.grid_sample, align_corners=True),
        RIVALS[0]: partial(_torch_sample, True),
        RIVALS[1]: partial(_torch_sample, False),
    }
    forward: dict[str, Call] = {name: partial(sample, image, grid) for name, sample in samplers.items()}
    both: dict[str, Call] = {
        name: partial(_with_gradients, sample, image, grid, cotangent) for name, sample in samplers.items()
    }
    jax_forward, jax_both = _jax_calls(image, grid, cotangent)

    expected = _with_gradients(samplers[RIVALS[1]], image.double(), grid.double(), cotangent.double())
    with torch_impl.record_kernels() as ran:
        for name, call in {**both, JAX: jax_both}.items():
            _check(f"{name} on {workload.name}", call(), expected, image, grid)
    if timer.on_gpu and ran != {"triton/cuda"}:
        raise SystemExit(f"the Triton kernels should have run on the GPU; these ran: {sorted(ran)}")
    return Result(
        workload,
        math.prod(grid.shape[:-1]),
        image.nbytes + grid.nbytes + cotangent.nbytes,
        {**timer.race(forward), JAX: timer.back_to_back(jax_forward, jax.block_until_ready)},
        {**timer.race(both), JAX: timer.back_to_back(jax_both, jax.block_until_ready)},
        {name: timer.back_to_back(call) for name, call in both.items()},
    )


def speedup(times: Times) -> float:
    """Over the faster of PyTorch's two kernels."""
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


def _table(
    title: str, results: Sequence[Result], field: str, extra: str, cell: Callable[[Result], str]
) -> str:
    rows = [["workload", *CONTENDERS, "speed-up", extra], ["---"] * (len(CONTENDERS) + 3)]
    for result in results:
        times = getattr(result, field)
        micros = [f"{1e6 * times[name]:.1f}" for name in CONTENDERS]
        rows.append([result.workload.name, *micros, f"{speedup(times):.2f}", cell(result)])
    return f"\n## {title}, in microseconds\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def mesh_row(frequency: int, size: int, device: str, timer: Timer) -> str:
    """`soft_rasterize` beside its own `portable` backend, by the clock, as binning waits for the device."""
    inputs, fastest = (
        meshes.scene(frequency, size, device),
        "triton" if timer.on_gpu else torch_impl.backends()[-1],
    )
    ours, plain = (meshes.port_calls(*inputs, backend) for backend in (fastest, "portable"))
    meshes.check(fastest, ours[1](), plain[1]())
    micros = [
        f"{1e6 * timer.back_to_back(call):.0f}" for pair in zip(ours, plain, strict=True) for call in pair
    ]
    return f"| {inputs[0].shape[1]:,} faces at {size}x{size} | {' | '.join(micros)} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="take every step on tiny inputs on the CPU")
    dry = parser.parse_args(arguments).dry_run
    if not dry and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --dry-run tries the benchmark's code on the CPU")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the memory
    device = "cpu" if dry else "cuda"
    timer = Timer(device)
    copy_rate = timer.copy_rate()
    results = [measure(workload, device, timer) for workload in (TINY if dry else (*WORKLOADS, *LARGE))]

    print("# Dry run on the CPU: these times mean nothing" if dry else f"# {torch.cuda.get_device_name()}")
    print(f"\ntorch {torch.__version__}. A device copy moves {copy_rate / 1e9:.0f} GB/s.")
    print(
        _table("Forward", results, "forward", "of a copy", lambda r: f"{bandwidth_share(r, copy_rate):.0%}")
    )
    print(_table("Forward and backward", results, "both", "eager", lambda r: f"{speedup(r.eager):.2f}"))
    print("\n## soft_rasterize, in microseconds\n")
    print("| mesh | forward | portable | with backward | portable |\n| --- | --- | --- | --- | --- |")
    print("\n".join(mesh_row(*shape, device, timer) for shape in (TINY_MESHES if dry else MESHES)))
    print("\n## Targets, set for an H100\n")
    for target in targets(results, copy_rate, 0 if dry else MEGAPIXEL):
        verdict = "not judged" if dry else "MET" if target.met else "MISSED"
        print(f"- {target.name}: {target.figure:.2f}, against {target.goal:.2f}: {verdict}")


if __name__ == "__main__":
    main()
