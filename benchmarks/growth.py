"""Grows each dimension of each operation tenfold by itself, and flags time or memory that grows faster.

Run it as `python -m benchmarks.growth [OPERATION ...]`. It exits with 1 if anything is flagged.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_impl
from benchmarks.timing import cpu_name, peak_memory
from torch_impl import draw

# Linear growth is 10 and quadratic 100. Data that leave a cache cost up to three times as much per element.
TIME_LIMIT = 35.0
MEMORY_LIMIT = 15.0
_LEAST_MEMORY = 4e6  # the resident set cannot resolve less
_MOST_ELEMENTS = 2**23  # of the inputs, beyond which a dimension is not grown again

Call = Callable[[], Any]


class Operation(NamedTuple):
    """`prepare` takes the dimensions by name, and returns a function with its differentiable arguments."""

    prepare: Callable[..., tuple[Any, ...]]
    smallest: Mapping[str, int]


class Growth(NamedTuple):
    """The cost of one call at a length of one dimension, and at ten times that length."""

    length: int
    seconds: tuple[float, float]
    memory: tuple[int, int]

    @property
    def time_ratio(self) -> float:
        return self.seconds[1] / self.seconds[0]

    @property
    def memory_ratio(self) -> float:
        return self.memory[1] / max(self.memory[0], _LEAST_MEMORY)

    @property
    def flagged(self) -> bool:
        return self.time_ratio > TIME_LIMIT or self.memory_ratio > MEMORY_LIMIT


def _images(batch: int, channels: int, rows: int, cols: int) -> Tensor:
    return torch.rand(batch, channels, rows, cols)


def _points(image: Tensor, count: int) -> Tensor:
    return torch.rand(len(image), count, 2) * torch.tensor(image.shape[2:])


def _at_points(function: Callable[..., Any], points: int, **image: int) -> tuple[Any, ...]:
    images = _images(**image)
    return function, images, _points(images, points)


def _grid_sample(points: int, **image: int) -> tuple[Any, ...]:
    return torch_impl.grid_sample, _images(**image), torch.rand(image["batch"], 1, points, 2) * 2 - 1


def _map_coordinates(rows: int, cols: int, points: int) -> tuple[Any, ...]:
    return torch_impl.map_coordinates, torch.rand(rows, cols), _points(_images(1, 0, rows, cols), points)[0].T


def _to_points(function: Callable[..., Any], points: int, **image: int) -> tuple[Any, ...]:
    images = _images(**image)
    return function, images, _points(images, points), torch.rand(*images.shape[:2], points)


def _along_flow(function: Callable[..., Any], **image: int) -> tuple[Any, ...]:
    images = _images(**image)
    return partial(function, indexing="ij"), images, torch.randn(len(images), *images.shape[2:], 2)


def _by_matrix(function: Callable[..., Any], **image: int) -> tuple[Any, ...]:
    return function, _images(**image), torch.eye(2, 3) + torch.rand(image["batch"], 2, 3) / 100


def _crop(boxes: int, cells: int, **image: int) -> tuple[Any, ...]:
    images = _images(**image)
    return partial(torch_impl.crop, size=(cells, 4)), images, _points(images, 2 * boxes).view(-1, boxes, 4)


def _paste(patch_rows: int, **image: int) -> tuple[Any, ...]:
    images = _images(**image)
    return torch_impl.paste, images, torch.rand(*images.shape[:2], patch_rows, 4), _points(images, 1)[:, 0]


def _drawing(
    function: Callable[..., Any], batch: int, shapes: int, rows: int, cols: int, vertices: int = 4
) -> tuple[Any, ...]:
    """Each shape has its vertices on an ellipse that spans a third of the canvas."""
    turn = torch.arange(vertices) * (2 * math.pi / vertices) + 0.4
    outline = torch.stack([turn.cos(), turn.sin()], dim=-1) / 6 + torch.rand(batch, shapes, 1, 2)
    size = rows, cols
    return (
        lambda points, colors: function(points, size, colors=colors),
        outline * torch.tensor(size),
        torch.rand(batch, shapes, 4),
    )


def _area_chart(samples: int) -> tuple[Any, ...]:
    """The chart has one vertex per column, so its edges and its width grow together."""
    x = torch.arange(samples, dtype=torch.float32)
    top = torch.stack([16 + 8 * x.sin(), x], dim=-1)
    base = torch.tensor([[32.0, samples], [32.0, 0.0]])
    return partial(draw.polygons, size=(32, samples)), torch.cat([top, base])[None]


def _mesh(batch: int, faces: int, pixels: int, texels: int) -> tuple[Any, ...]:
    """Images and textures are square, so their sides grow by the root of ten."""
    corners = torch.rand(batch, faces, 1, 3) * 2 - 1 + torch.rand(batch, faces, 3, 3) / 8
    corners[..., 2] += 4
    return (
        lambda *inputs: torch_impl.soft_rasterize(inputs[0], inputs[1], math.isqrt(pixels)).rgba,
        corners,
        torch.rand(batch, faces, math.isqrt(texels) ** 2, 3),
    )


def _operations() -> dict[str, Operation]:
    ours = torch_impl
    image = {"batch": 2, "channels": 2, "rows": 8, "cols": 8}
    canvas = {"batch": 1, "shapes": 2, "rows": 32, "cols": 32}
    reading: dict[str, Callable[..., Any]] = {
        "sample": ours.sample,
        "sample.spline3": partial(ours.sample, mode="spline3"),
        "sample.mask": lambda image, p: ours.sample(image, p, mask=image[:, 0] > 0.2),
        "spatial_gradient": ours.spatial_gradient,
        "taps": lambda image, p: ours.taps(image.shape[2:], p).weights,
    }
    writing: dict[str, Callable[..., Any]] = {
        "splat": lambda image, p, values: ours.splat(values, p, image.shape),
        "assign": ours.assign,
    }
    flows: dict[str, Callable[..., Any]] = {
        "warp": ours.warp,
        "forward_warp": ours.forward_warp,
        "forward_warp.softmax": lambda image, flow, indexing: ours.forward_warp(
            image, flow, indexing=indexing, reduce="softmax", importance=image[:, 0]
        ),
    }
    whole: dict[str, Callable[..., Any]] = {
        "transform": ours.transform,
        "affine_grid": lambda image, theta: ours.affine_grid(theta, image.shape),
        "spline_filter": lambda image, _: ours.spline_filter(image, 2, mode="spline3", padding="mirror"),
        "match_loss": lambda image, _: draw.match_loss(image, image.flip(-1)),
    }
    simple: dict[str, Callable[..., Any]] = {
        "rectangles": lambda p, size, colors: draw.rectangles(
            p[..., ::2, :].flatten(-2), size, colors=colors
        ),
        "ellipses": lambda p, size, colors: draw.ellipses(
            p.mean(-2), (p[..., 0, :] - p.mean(-2)).abs(), size, colors=colors
        ),
        "beziers": draw.beziers,
    }
    outlines: dict[str, Callable[..., Any]] = {"polygons": draw.polygons, "lines": draw.lines}
    families: list[tuple[Callable[..., Any], dict[str, Callable[..., Any]], dict[str, int]]] = [
        (_at_points, reading, {**image, "points": 8}),
        (_to_points, writing, {**image, "points": 8}),
        (_along_flow, flows, image),
        (_by_matrix, whole, image),
        (_drawing, simple, canvas),
        (_drawing, outlines, {**canvas, "vertices": 4}),
    ]
    return {
        **{
            name: Operation(partial(prepare, function), smallest)
            for prepare, functions, smallest in families
            for name, function in functions.items()
        },
        "polygons.chart": Operation(_area_chart, {"samples": 40}),
        "grid_sample": Operation(_grid_sample, {**image, "points": 8}),
        "map_coordinates": Operation(_map_coordinates, {"rows": 8, "cols": 8, "points": 8}),
        "crop": Operation(_crop, {**image, "boxes": 2, "cells": 4}),
        "paste": Operation(_paste, {**image, "patch_rows": 4}),
        "soft_rasterize": Operation(_mesh, {"batch": 1, "faces": 8, "pixels": 1024, "texels": 1}),
    }


OPERATIONS = _operations()


def _with_backward(operation: Operation, **lengths: int) -> tuple[Call, int]:
    """Returns a call of the operation and of all its gradients, and how many elements its inputs hold."""
    torch.manual_seed(0)
    function, *inputs = operation.prepare(**{**operation.smallest, **lengths})
    inputs = [tensor.requires_grad_() for tensor in inputs]

    def call() -> Any:
        result = function(*inputs)
        return torch.autograd.grad(result, inputs, result.detach(), allow_unused=True)

    return call, sum(tensor.numel() for tensor in inputs)


def _cpu_seconds(call: Call) -> float:
    start = time.process_time()
    call()
    return max(time.process_time() - start, 1e-6)


def grow(operation: Operation, dimension: str, seconds: float) -> Growth:
    """Multiplies a dimension by ten until a call takes `seconds`, and measures that last step.

    It goes on for longer while fixed costs rule the step's start, as they would hide a quadratic term.
    """
    length = operation.smallest[dimension]
    small, _ = _with_backward(operation, **{dimension: length})
    fixed = spent = min(_cpu_seconds(small), _cpu_seconds(small))
    while True:
        large, elements = _with_backward(operation, **{dimension: 10 * length})
        enough = seconds if spent >= 2 * fixed else 10 * seconds
        if (spent := _cpu_seconds(large)) >= enough or 10 * elements > _MOST_ELEMENTS:
            break
        small, length = large, 10 * length
    before, after = zip(*[(_cpu_seconds(small), _cpu_seconds(large)) for _ in range(3)], strict=True)
    return Growth(length, (min(before), min(after)), (peak_memory(small) or 0, peak_memory(large) or 0))


def measure(names: list[str], seconds: float) -> Iterator[tuple[str, str, Growth]]:
    for name in names:
        for dimension in OPERATIONS[name].smallest:
            yield name, dimension, grow(OPERATIONS[name], dimension, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("operations", nargs="*", help=f"of {', '.join(OPERATIONS)}; all by default")
    parser.add_argument("--seconds", type=float, default=0.03, help="grow until one call takes this long")
    options = parser.parse_args()
    if unknown := set(options.operations) - set(OPERATIONS):
        parser.error(f"operations must be of {', '.join(OPERATIONS)}; got {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    print(f"{cpu_name()}, torch {torch.__version__}, float32, one thread, CPU time with backward\n")
    flagged = []
    for name, dimension, growth in measure(options.operations or list(OPERATIONS), options.seconds):
        print(
            f"{name:21}{dimension:11}{10 * growth.length:>10,}{1e3 * growth.seconds[1]:7.0f} ms"
            f"{growth.time_ratio:6.1f}x{growth.memory[1] / 1e6:6.0f} MB{growth.memory_ratio:6.1f}x"
            + "  <- faster than the job"
            * growth.flagged
        )
        flagged += [f"{name} by {dimension}"] * growth.flagged
    if flagged:
        raise SystemExit(f"\nThese grow faster than the job: {', '.join(flagged)}")


if __name__ == "__main__":
    main()
