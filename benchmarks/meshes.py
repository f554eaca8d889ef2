"""Times `soft_rasterize` against the jitted oracle, and on large meshes: `python -m benchmarks.meshes`."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torch_impl
from benchmarks.timing import cpu_name, peak_memory, race
from torch_impl import mesh

Call = Callable[[], Any]


def sphere(frequency: int) -> Tensor:
    """The faces `(20 * frequency ** 2, 3, 3)` of a unit geodesic sphere."""
    golden = (1 + 5**0.5) / 2
    points = np.array([np.roll((0, a, b * golden), k) for k in range(3) for a in (-1, 1) for b in (-1, 1)])
    near = np.isclose(np.linalg.norm(points[:, None] - points, axis=-1), 2)
    triples = np.argwhere(np.triu(near)[:, :, None] & np.triu(near)[None] & near[:, None])
    steps = [
        [(i + di, j + dj) for di, dj in corners]
        for spare, corners in enumerate([((0, 0), (1, 0), (0, 1)), ((1, 0), (1, 1), (0, 1))])
        for i in range(frequency - spare)
        for j in range(frequency - spare - i)
    ]
    weights = np.concatenate([steps, frequency - np.sum(steps, axis=-1, keepdims=True)], axis=-1)
    corners = np.einsum("skw,twc->tskc", weights, points[triples]).reshape(-1, 3, 3)
    return torch.tensor(corners / np.linalg.norm(corners, axis=-1, keepdims=True), dtype=torch.float32)


def scene(frequency: int, size: int, device: str = "cpu") -> tuple[Tensor, Tensor, Tensor]:
    """A sphere that spans 80% of the image, its faces' colours, and a gradient with respect to RGBA."""
    seen = mesh.perspective(mesh.look_at(sphere(frequency).flatten(0, 1), (0.9, 1.2, 3.6)), fov=37.0)
    generator, faces = torch.Generator().manual_seed(0), seen.view(1, -1, 3, 3)
    colors = torch.rand(1, faces.shape[1], 1, 3, generator=generator)
    return faces.to(device), colors.to(device), torch.rand(1, 4, size, size, generator=generator).to(device)


def port_calls(faces: Tensor, colors: Tensor, weights: Tensor, backend: str) -> tuple[Call, Call]:
    """Forward, and with the gradients with respect to vertices and colours."""

    def forward(*inputs: Tensor) -> Any:
        with torch_impl.use_backend(backend):
            return torch_impl.soft_rasterize(inputs[0], inputs[1], weights.shape[-1])

    def both() -> tuple[Tensor, ...]:
        inputs = faces.detach().requires_grad_(), colors.detach().requires_grad_()
        rgba = forward(*inputs).rgba
        return rgba.detach(), *torch.autograd.grad(rgba, inputs, weights)

    return partial(forward, faces, colors), both


def oracle_calls(faces: Tensor, colors: Tensor, weights: Tensor) -> tuple[Call, Call]:
    import jax

    import ref_jax

    render = partial(ref_jax.soft_rasterize, image_size=weights.shape[-1])

    def both(faces: jax.Array, colors: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        rgba, pull_back = jax.vjp(lambda *inputs: render(*inputs).rgba, faces, colors)
        return rgba, *pull_back(weights)

    arrays = [jax.device_put(part.numpy(), jax.devices("cpu")[0]) for part in (faces, colors, weights)]
    forward, backward = jax.jit(render), jax.jit(both)
    return lambda: jax.block_until_ready(forward(*arrays[:2])), lambda: jax.block_until_ready(
        backward(*arrays)
    )


def check(name: str, results: Sequence[Any], expected: Sequence[Any]) -> None:
    """In float32 a few fragments fall on the other side of a cut-off, so this goes by the mean error."""
    for part, *pair in zip(("RGBA", "vertex gradient", "colour gradient"), results, expected, strict=True):
        result, truth = (np.asarray(array.cpu() if isinstance(array, Tensor) else array) for array in pair)
        error = np.abs(result - truth).mean() / np.abs(truth).mean()
        if not error < 1e-2:
            raise SystemExit(f"{name} is wrong: its {part} is off by {error:.2g} of the mean")


def against_oracle(frequency: int = 8, size: int = 128, rounds: int = 7) -> None:
    inputs = scene(frequency, size)
    calls = {
        "oracle": oracle_calls(*inputs),
        **{name: port_calls(*inputs, name) for name in ("cpu", "portable")},
    }
    expected = calls["oracle"][1]()
    for name in ("cpu", "portable"):
        check(name, calls[name][1](), expected)
    print(f"\n{inputs[0].shape[1]:,} faces at {size}x{size}")
    for index, title in enumerate(("forward", "with backward")):
        times = race({name: pair[index] for name, pair in calls.items()}, 0, rounds)
        cells = [
            f"{name} {1e3 * time:.1f} ms ({times['oracle'] / time:.0f}x)" for name, time in times.items()
        ]
        print(f"  {title}: {', '.join(cells)}")


def scaling(frequencies: Sequence[int] = (22, 71), size: int = 512, rounds: int = 7) -> None:
    scenes = [scene(frequency, size) for frequency in frequencies]
    calls = {f"{inputs[0].shape[1]:,} faces": port_calls(*inputs, "cpu")[1] for inputs in scenes}
    times = race(calls, 0, rounds)
    print(f"\nForward and backward at {size}x{size}, cpu")
    for name, call in calls.items():
        memory = peak_memory(call)
        used = "" if memory is None else f", {memory / 1e6:.0f} MB"
        print(
            f"  {name}: {1e3 * times[name]:.0f} ms{used}, {times[name] / min(times.values()):.1f}x the first"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.meshes", description=__doc__)
    parser.parse_args()
    if "cpu" not in torch_impl.backends():
        parser.error("the cpu backend is not built, so there is nothing to measure")
    torch.set_num_threads(1)
    threads = "PyTorch on one thread, JAX on all"
    if hasattr(os, "sched_setaffinity"):  # the one sure way to hold XLA to a thread
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        threads = "one thread"
    print(f"{cpu_name()}, {torch_impl.instruction_sets()[-1]}, torch {torch.__version__}, float32, {threads}")
    against_oracle()
    scaling()


if __name__ == "__main__":
    main()
