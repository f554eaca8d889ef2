"""`jax_impl` against JAX's own sampler, the oracle and `torch_impl`: `python -m benchmarks.jax_sampler`."""

import argparse
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from jax.scipy import ndimage

import jax_impl
import ref_jax
import torch_impl
from benchmarks.cpu import check
from benchmarks.peers import pixel_coordinates
from benchmarks.timing import cpu_name, race
from benchmarks.workloads import MODEL_CALLS, WORKLOADS, Workload

PASSES = ("forward", "with backward")
PEERS = ("map_coordinates", "ref_jax", "torch_impl")
MEGAPIXEL = 10**6


def _map_coordinates(images: Array, rows: Array, *, channels_last: bool) -> Array:
    """It is given pixel coordinates with their components first, as it likes them."""
    axis = -1 if channels_last else 0
    in_item = jax.vmap(lambda plane, rows: ndimage.map_coordinates(plane, list(rows), 1), (axis, None), axis)
    return jax.vmap(in_item)(images, rows)


def _in_jax(function: Callable[..., Array], *arrays: Array) -> tuple[Callable[[], Any], float]:
    """Returns a compiled call, with its backward pass if a cotangent is given, and the seconds that took."""

    def step(image: Array, positions: Array, cotangent: Array | None = None) -> tuple[Array, ...]:
        if cotangent is None:
            return (function(image, positions),)
        result, pull_back = jax.vjp(function, image, positions)
        return result, *pull_back(cotangent)

    start = time.perf_counter()
    compiled = jax.jit(step).lower(*arrays).compile()
    return lambda: jax.block_until_ready(compiled(*arrays)), time.perf_counter() - start


def _in_torch(*arrays: Array, channels_last: bool) -> Callable[[], Any]:
    image, grid, *cotangent = (torch.tensor(np.asarray(array)) for array in arrays)
    inputs = image.requires_grad_(bool(cotangent)), grid.requires_grad_(bool(cotangent))

    def step() -> tuple[torch.Tensor, ...]:
        result = torch_impl.grid_sample(*inputs, channels_last=channels_last)
        return result.detach(), *(torch.autograd.grad(result, inputs, cotangent) if cotangent else ())

    return step


def _gain_from_cores(call: Callable[[], Any], seconds: float) -> float:
    """Confines all threads to one core, and to all of the process's, in turns."""
    cores = sorted(os.sched_getaffinity(0))

    def time_on(some: list[int]) -> float:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), some)
        return race({"ours": call}, seconds / 10)["ours"]

    return statistics.median(time_on(cores[:1]) / time_on(cores) for _ in range(5))


def measure(
    workload: Workload, peers: Sequence[str], seconds: float
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yields for each pass the peers' times over ours, to run and to compile, once their results agree."""
    planes, points = workload.build()
    last: dict[str, Any] = {"channels_last": workload.channels_last}
    image = jnp.asarray((planes.movedim(1, -1) if workload.channels_last else planes).numpy())
    grid, rows = jnp.asarray(points.numpy()), jnp.asarray(pixel_coordinates(planes, points))
    functions = {
        "ours": (partial(jax_impl.grid_sample, **last), grid),
        "map_coordinates": (partial(_map_coordinates, **last), rows),
        "ref_jax": (partial(ref_jax.grid_sample, **last), grid),
    }
    shape = jax.eval_shape(functions["ours"][0], image, grid).shape
    cotangent = jnp.asarray(np.random.default_rng(1).random(shape, np.float32))
    for name, extra in zip(PASSES, ((), (cotangent,)), strict=True):
        jax.clear_caches()
        contenders, compiling = {}, {}
        for key, (function, positions) in functions.items():
            if key == "ours" or key in peers:
                contenders[key], compiling[key] = _in_jax(function, image, positions, *extra)
        if "torch_impl" in peers:
            contenders["torch_impl"] = _in_torch(image, grid, *extra, **last)
        ours = contenders["ours"]()
        for peer in peers:
            # The gradient of `map_coordinates`'s positions is in other units.
            compared = ours[: 2 if peer == "map_coordinates" else 3]
            for our_part, their_part in zip(compared, contenders[peer](), strict=False):
                check(f"{workload.name}, {peer}", our_part, their_part, ties=1e-3)
        # The slow peers empty the caches and the allocator for whoever follows, so the fast one races alone.
        ratios: dict[str, float] = {}
        for group in ([peer for peer in peers if peer != "torch_impl"], {"torch_impl"} & set(peers)):
            if group:
                # The heap grows for some rounds, and the first contender pays for its fresh pages.
                times = race({key: contenders[key] for key in ("ours", *group)}, seconds, rounds=9)
                ratios |= {peer: times[peer] / times["ours"] for peer in group}
        if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) > 1:
            ratios["ourselves on one core"] = _gain_from_cores(contenders["ours"], seconds)
        if "ref_jax" in peers:
            ratios["ref_jax, to compile"] = compiling["ref_jax"] / compiling["ours"]
        yield name, {"our ms": 1000 * times["ours"], "our ms to compile": 1000 * compiling["ours"], **ratios}


def _pin(cores: int) -> None:
    """XLA sizes its pool by the cores that the process may use when JAX starts."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    else:
        print("This system cannot pin a process, so JAX uses every core.")
    torch.set_num_threads(cores)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jax_sampler", description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time spent on each comparison")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, help="default: all, but torch_impl only on one core"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="only workloads with this in their name")
    parser.add_argument("--section", choices=("workloads", "models"), help="only this one")
    options = parser.parse_args()
    # PyTorch's threads spin after their work, and so keep XLA's from the other cores.
    peers = options.peers or [peer for peer in PEERS if options.cores == 1 or peer != "torch_impl"]
    _pin(options.cores)
    jax.config.update("jax_platforms", "cpu")
    print(f"{cpu_name()}, JAX {jax.__version__}, float32, {options.cores} core(s). Ratios are over our time.")
    print("Means are geometric.")
    for section, workloads in {"workloads": WORKLOADS, "models": MODEL_CALLS}.items():
        found: dict[tuple[str, str], list[float]] = {}
        for workload in workloads if options.section in (None, section) else ():
            if options.only not in workload.name:
                continue
            for name, figures in measure(workload, peers, options.seconds):
                cells = "; ".join(f"{key} {value:.2f}" for key, value in figures.items())
                print(f"{workload.name}, {name}: {cells}", flush=True)
                if "torch_impl" in figures and math.prod(workload.shape) // workload.shape[1] >= MEGAPIXEL:
                    figures["torch_impl, from a megapixel up"] = figures["torch_impl"]
                for key, value in figures.items():
                    found.setdefault((name, key), []).append(value)
        for (name, key), values in found.items():
            mean = statistics.geometric_mean(values)
            print(f"{section}, {name}, {key}: mean {mean:.2f} ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
