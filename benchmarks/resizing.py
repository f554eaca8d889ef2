"""Times `interpolate` against PyTorch's and other resizers: `python -m benchmarks.resizing`."""

import argparse
import ctypes
import os
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from types import ModuleType
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

import jax_impl
import ref_jax
import torch_impl
from benchmarks.timing import cpu_name, race


class Workload(NamedTuple):
    shape: tuple[int, ...]
    size: tuple[int, ...]
    mode: str
    antialias: bool = False
    channels_last: bool = False
    dtype: torch.dtype = torch.float32

    @property
    def name(self) -> str:
        words = [self.mode, "antialias" * self.antialias, "channels last" * self.channels_last]
        words.append("uint8" * (self.dtype is torch.uint8))
        shape, size = ("×".join(map(str, lengths)) for lengths in (self.shape, self.size))  # noqa: RUF001
        return f"{shape} to {size}, {', '.join(filter(None, words))}"


ORACLE = "ref_jax over jax_impl"
# The mean is over these: linear and cubic, enlarging, and shrinking with antialias.
MAIN = [
    Workload((1, 3, 256, 256), (512, 512), "bilinear"),
    Workload((1, 3, 256, 256), (512, 512), "bicubic"),
    Workload((4, 64, 32, 32), (64, 64), "bilinear"),
    Workload((2, 21, 65, 65), (513, 513), "bilinear"),
    Workload((1, 768, 14, 14), (37, 37), "bicubic"),
    Workload((1, 8, 32, 32, 32), (64, 64, 64), "trilinear"),
    Workload((1, 1, 40, 96, 96), (100, 144, 144), "trilinear"),
    Workload((1, 3, 1080, 1920), (224, 398), "bilinear", antialias=True),
    Workload((1, 3, 1080, 1920), (224, 398), "bicubic", antialias=True),
    Workload((8, 3, 256, 256), (224, 224), "bicubic", antialias=True),
]
OTHERS = [
    Workload((4, 64, 32, 32), (64, 64), "nearest"),
    Workload((1, 3, 1080, 1920), (224, 398), "nearest"),
    Workload((1, 8, 32, 32, 32), (64, 64, 64), "nearest"),
    Workload((4, 64, 32, 32), (64, 64), "nearest", channels_last=True),
    Workload((4, 64, 32, 32), (64, 64), "bilinear", channels_last=True),
    Workload((4, 64, 64, 64), (16, 16), "bilinear", channels_last=True),
    Workload((8, 48, 128, 128), (256, 256), "nearest", channels_last=True),
    Workload((2, 256, 128, 128), (256, 256), "bilinear", channels_last=True),
    Workload((1, 3, 256, 256), (512, 512), "bilinear", channels_last=True),
    Workload((1, 3, 1080, 1920), (224, 398), "bilinear", antialias=True, channels_last=True),
    Workload((1, 16, 24, 24, 24), (48, 48, 48), "trilinear", channels_last=True),
    Workload((1, 3, 1080, 1920), (224, 398), "bilinear"),
    Workload((1, 3, 1080, 1920), (224, 398), "area"),
    Workload((1, 3, 1080, 1920), (224, 398), "lanczos", antialias=True),
    Workload((1, 3, 2000, 2000), (20, 20), "bilinear", antialias=True),
    Workload((1, 3, 2000, 2000), (20, 20), "bilinear"),
    Workload((1, 3, 10, 10), (1000, 1000), "bicubic"),
    Workload((8, 512, 7, 7), (14, 14), "nearest"),
    Workload((8, 32, 4000), (16000,), "linear"),
    Workload((1, 3, 16, 16), (32, 32), "bilinear"),
    Workload((1, 3, 1080, 1920), (224, 398), "bilinear", antialias=True, dtype=torch.uint8),
]


def _in_jax(library: ModuleType, work: Workload, image: Tensor) -> Callable[[], object]:
    array = jax.numpy.asarray((image.movedim(1, -1) if work.channels_last else image).numpy())
    options = {"mode": work.mode, "antialias": work.antialias, "channels_last": work.channels_last}
    compiled = jax.jit(partial(library.interpolate, size=work.size, **options))
    return lambda: compiled(array).block_until_ready()


def _peers(work: Workload, image: Tensor) -> dict[str, Callable[[], object]]:
    """Each gets the layout that suits it. OpenCV's one antialiasing kernel is `INTER_AREA`."""
    method = "cubic" if work.mode == "bicubic" else "linear"
    array, shape = jax.numpy.asarray(image.numpy()), (*work.shape[:2], *work.size)
    compiled = jax.jit(lambda array: jax.image.resize(array, shape, method, work.antialias))
    peers: dict[str, Callable[[], object]] = {"JAX": lambda: compiled(array).block_until_ready()}
    peers["jax_impl"] = _in_jax(jax_impl, work, image)
    if len(work.size) == 2:
        planes, size = list(image.flatten(0, 1).numpy()), (work.size[1], work.size[0])
        flag = cv2.INTER_AREA if work.antialias else getattr(cv2, f"INTER_{method.upper()}")
        pictures, kernel = [Image.fromarray(plane) for plane in planes], Image.Resampling[work.mode.upper()]
        peers["OpenCV"] = lambda: [cv2.resize(plane, size, interpolation=flag) for plane in planes]
        peers["Pillow"] = lambda: [picture.resize(size, kernel) for picture in pictures]
    return peers


def measure(work: Workload, seconds: float, with_peers: bool) -> dict[str, float]:
    """Our forward time in seconds, and each other's time over ours."""
    image = (255 * torch.rand(work.shape)).to(work.dtype)
    if work.channels_last:
        image = image.movedim(1, -1).contiguous().movedim(-1, 1)
    options: dict[str, Any] = {"size": work.size, "mode": work.mode, "antialias": work.antialias}
    functions = {
        "ours": partial(torch_impl.interpolate, **options),
        "Forward": partial(functional.interpolate, **options),
    }
    result, expected = (function(image) for function in functions.values())
    # PyTorch's positions are float32, so its error grows with the lengths.
    limit = 255 * 4 * max(work.shape[2:]) * float(np.finfo(np.float32).eps)
    torch.testing.assert_close(result, expected, rtol=0, atol=limit)

    contenders: dict[str, Callable[[], object]] = {name: partial(f, image) for name, f in functions.items()}
    times = race(contenders, seconds)
    found = {"ours": times["ours"], "Forward": times["Forward"] / times["ours"]}
    if with_peers:
        times = race({"ours": contenders["ours"], **_peers(work, image)}, seconds)
        found |= {name: time / times["ours"] for name, time in times.items() if name != "ours"}
    if image.is_floating_point():
        times = race({each.__name__: _in_jax(each, work, image) for each in (jax_impl, ref_jax)}, seconds)
        found[ORACLE] = times["ref_jax"] / times["jax_impl"]
        leaf = image.detach().requires_grad_()

        def step(function: Callable[[Tensor], Tensor]) -> object:
            return torch.autograd.grad(function(leaf), leaf, expected)

        times = race({name: partial(step, function) for name, function in functions.items()}, seconds)
        found["With backward"] = times["Forward"] / times["ours"]
    return found


def _keep_freed_memory() -> None:
    """Otherwise glibc returns large results to the system, and one contender pays to get them back."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, most_mappings = -1, -4
        mallopt(trim_threshold, 2**30)
        mallopt(most_mappings, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each comparison")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true", help="leave out OpenCV, Pillow and JAX's own")
    arguments = parser.parse_args()
    _keep_freed_memory()
    if hasattr(os, "sched_setaffinity"):  # XLA has no setting for its threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    torch.manual_seed(0)
    torch.set_num_threads(arguments.threads)
    cv2.setNumThreads(arguments.threads)
    print(f"{cpu_name()}, {arguments.threads} thread(s), torch {torch.__version__}")
    for workloads in (MAIN, OTHERS):
        with_peers = workloads is MAIN and not arguments.no_peers
        columns = [
            "Forward",
            "With backward",
            *(["OpenCV", "Pillow", "JAX", "jax_impl"] if with_peers else []),
            ORACLE,
        ]
        print(f"\n| | Ours, ms | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
        rows = []
        for work in workloads:
            rows.append(row := measure(work, arguments.seconds, with_peers))
            cells = [f"{row[name]:.1f}" if name in row else "" for name in columns]
            print(f"| {work.name} | {1e3 * row['ours']:.2f} | {' | '.join(cells)} |", flush=True)
        if workloads is MAIN:
            means = [
                f"**{geometric_mean(row[name] for row in rows if name in row):.1f}**" for name in columns
            ]
            print(f"| **Geometric mean** | | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
