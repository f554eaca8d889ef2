"""Drawing against every shape at every pixel, and how often `match_loss` finds a rectangle.

python -m benchmarks.drawing [beziers] [rectangles] [recovery] [several] [accuracy]
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.timing import cpu_name, peak_memory, race
from gridtruth.drawing import ANTIALIASES
from torch_impl import draw

Size = tuple[int, int]
Loss = Callable[[Tensor, Tensor], Tensor]
LOSSES: dict[str, Loss] = {
    "match": draw.match_loss,
    "l2": lambda image, target: (image - target).square().sum((-2, -1)),
}
PALETTES = {
    "red, green and blue": [[1.0, 0, 0], [0, 1, 0], [0, 0, 1]],
    "three mixed colours": [[1.0, 0.5, 0], [0, 0.4, 1], [0.2, 1, 0.1]],
    "two white": [[1.0, 1, 1]] * 2,
}
WIDTH, SEGMENTS, STEPS = 2.0, 16, 200


def _painted(alphas: Iterable[Tensor], colors: Iterable[Tensor]) -> Tensor:
    image = torch.zeros(())
    for alpha, color in zip(alphas, colors, strict=True):
        image = torch.lerp(image, color[..., None, None], alpha.unsqueeze(-3))
    return image


def dense_rectangles(boxes: Tensor, size: Size, colors: Tensor) -> Tensor:
    """The usual way: one outer product and one blend over the whole canvas per rectangle."""
    down, across = (
        (boxes[..., axis + 2, None] - torch.arange(n)).clamp(0, 1)
        - (boxes[..., axis, None] - torch.arange(n)).clamp(0, 1)
        for axis, n in enumerate(size)
    )
    pairs = zip(down.unbind(-2), across.unbind(-2), strict=True)
    return _painted((rows[..., None] * cols[..., None, :] for rows, cols in pairs), colors.unbind(-2))


def dense_beziers(controls: Tensor, size: Size, colors: Tensor) -> Tensor:
    """Every chord at every pixel. As in the port, only the nearest one's distance is differentiated."""
    t = torch.linspace(0, 1, SEGMENTS + 1)[:, None]
    curves = torch.cat([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], dim=1) @ controls
    rows, cols = torch.arange(size[0])[:, None] + 0.5, torch.arange(size[1]) + 0.5

    def squared_distance(y0: Tensor, x0: Tensor, y1: Tensor, x1: Tensor) -> Tensor:
        down, right, rise, run = rows - y0, cols - x0, y1 - y0, x1 - x0
        along = ((down * rise + right * run) / (rise**2 + run**2)).clamp(0, 1)
        return (down - along * rise) ** 2 + (right - along * run) ** 2

    def coverage(points: Tensor) -> Tensor:
        chords = torch.cat([points[:-1], points[1:]], dim=1)
        best, nearest = torch.full(size, torch.inf), torch.zeros(size, dtype=torch.int64)
        for index, chord in enumerate(chords.detach()):
            squares = squared_distance(*chord)
            nearest.masked_fill_(squares < best, index)
            torch.minimum(best, squares, out=best)
        ends = (column.index_select(0, nearest.flatten()).view(size) for column in chords.T)
        distance = squared_distance(*ends).clamp(min=1e-12).sqrt()
        return (WIDTH / 2 + 0.5 - distance).clamp(0, 1) - (0.5 - WIDTH / 2 - distance).clamp(0, 1)

    return _painted(map(coverage, curves), colors)


def _step(render: Callable[..., Tensor], shapes: Tensor, size: Size, colors: Tensor) -> Callable[[], Tensor]:
    """Forward and backward, by the shapes and their colours."""
    shapes, colors = shapes.clone().requires_grad_(), colors.clone().requires_grad_()

    def step() -> Tensor:
        image = render(shapes, size, colors=colors)
        torch.autograd.grad(image, (shapes, colors), image.detach())
        return image.detach()

    return step


def _megabytes(step: Callable[[], Tensor]) -> str:
    peak = peak_memory(step)
    return "unknown" if peak is None else f"{peak / 1e6:.0f} MB"


def beziers(count: int = 2048, size: Size = (1024, 1024), few: int = 4) -> None:
    rng = torch.Generator().manual_seed(0)
    controls = (
        torch.rand(count, 1, 2, generator=rng) * size[0] + 40 * torch.rand(count, 4, 2, generator=rng) - 20
    )
    colors, render = (
        torch.rand(count, 3, generator=rng),
        partial(draw.beziers, width=WIDTH, segments=SEGMENTS),
    )
    ours, dense = (
        _step(render, controls, size, colors),
        _step(dense_beziers, controls[:few], size, colors[:few]),
    )
    torch.testing.assert_close(render(controls[:few], size, colors=colors[:few]), dense(), atol=1e-3, rtol=0)
    by_area = _step(partial(render, antialias="area"), controls, size, colors)
    times = race({"ours": ours, "by area": by_area, "dense": dense}, rounds=3)
    baseline = times["dense"] * count / few
    print(
        f"{count} Béziers on {size[0]}x{size[1]}: {times['ours']:.3f} s, peak {_megabytes(ours)}; dense "
        f"{baseline:.0f} s, extrapolated from {few} curves; {baseline / times['ours']:.0f}x; with "
        f"antialias='area' {times['by area']:.3f} s, peak {_megabytes(by_area)}"
    )


def random_box(rng: np.random.Generator, size: Size, sides: tuple[float, float]) -> np.ndarray:
    extent = rng.uniform(*sides, 2)
    low = rng.uniform(0, size - extent)
    return np.concatenate([low, low + extent]).astype(np.float32)


def rectangles(batch: int = 32, count: int = 10, size: Size = (300, 600)) -> None:
    rng = np.random.default_rng(0)
    boxes = torch.tensor(np.array([random_box(rng, size, (20, 200)) for _ in range(batch * count)]))
    scene = boxes.view(batch, count, 4), size, torch.tensor(rng.random((batch, count, 3), np.float32))
    ours, dense = _step(draw.rectangles, *scene), _step(dense_rectangles, *scene)
    torch.testing.assert_close(ours(), dense(), atol=1e-4, rtol=0)
    times = race({"ours": ours, "dense": dense}, rounds=3)
    print(
        f"{batch} canvases of {size[0]}x{size[1]}, {count} rectangles each: {times['ours']:.3f} s, peak "
        f"{_megabytes(ours)}; dense {times['dense']:.3f} s, peak {_megabytes(dense)}; "
        f"{times['dense'] / times['ours']:.1f}x"
    )


def _fit(
    boxes: Tensor, size: Size, loss: Callable[[Tensor], Tensor], rate: float, clamped: bool, rigid_steps: int
) -> Tensor:
    """Adam treats each number alone, so the starts in a batch do not help each other."""
    boxes = boxes.clone().requires_grad_()
    optimiser = torch.optim.Adam([boxes], betas=(0.7, 0.9))
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = rate * 1e-3 ** (step / STEPS) ** 2
        (gradient,) = torch.autograd.grad(loss(boxes).sum(), boxes)
        boxes.grad = gradient + gradient.roll(2, -1) if step < rigid_steps else gradient
        optimiser.step()
        if clamped:  # an edge beyond the canvas, or on its far border, moves no pixel
            boxes.detach().clamp_(torch.zeros(4), torch.tensor(size * 2) - 0.01)
    return boxes.detach()


def _problems(seeds: Iterable[int], count: int, size: Size, sides: tuple[float, float]) -> Sequence[Tensor]:
    """The true boxes and the starts, `(N, count, 4)` each."""
    boxes = [
        [random_box(rng, size, sides) for _ in range(2 * count)] for rng in map(np.random.default_rng, seeds)
    ]
    return torch.tensor(np.array(boxes)).split(count, dim=1)


def recovery_errors(
    seeds: Iterable[int],
    size: Size = (300, 600),
    sides: tuple[float, float] = (20, 200),
    loss: Loss = draw.match_loss,
    clamped: bool = True,
) -> Tensor:
    """Per seed, the worst corner's error in pixels after fitting one random box to another's picture."""
    truth, start = _problems(seeds, 1, size, sides)
    target = draw.rectangles(truth, size)
    found = _fit(
        start, size, lambda boxes: loss(draw.rectangles(boxes, size), target), size[1] / 60, clamped, 0
    )
    return (found.view(-1, 2, 2).sort(dim=1).values - truth.view(-1, 2, 2)).abs().amax((1, 2))


def recovery(seeds: range, loss: str, clamped: bool, batch: int = 2) -> None:
    groups = (seeds[start : start + batch] for start in range(0, len(seeds), batch))
    errors = torch.cat([recovery_errors(group, loss=LOSSES[loss], clamped=clamped) for group in groups])
    print(
        f"{loss} loss, {'clamped' if clamped else 'unclamped'}, seeds {seeds[0]} to {seeds[-1]}: "
        f"{int((errors < 0.1).sum())} of {len(seeds)} within 0.1 pixel; worst error {errors.max():.3f}"
    )


def scenes_recovered(
    seeds: Iterable[int], palette: str, loss: Loss = draw.match_loss, rigid_steps: int = 40
) -> int:
    """How many scenes of several boxes come out within 0.1 at every pixel. The boxes first move rigidly."""
    size, colors = (32, 48), torch.tensor(PALETTES[palette])
    truth, start = _problems(seeds, len(colors), size, (4, 14))
    render = partial(draw.rectangles, size=size, colors=colors)
    target = render(truth)
    found = _fit(start, size, lambda boxes: loss(render(boxes), target), 2.0, True, rigid_steps)
    return int(((render(found) - target).abs().amax((1, 2, 3)) < 0.1).sum())


def several(seeds: range, loss: str) -> None:
    for palette in PALETTES:
        free, rigid = (scenes_recovered(seeds, palette, LOSSES[loss], steps) for steps in (0, 40))
        print(f"{loss} loss, {palette}: {free} of {len(seeds)}, and {rigid} if the boxes first move rigidly")


def _report_accuracy(label: str, images: Tensor, outlines: Iterable[Any]) -> None:
    import shapely

    rows, cols = np.indices(images.shape[1:])
    pixels, errors = shapely.box(rows, cols, rows + 1, cols + 1), []
    for image, outline in zip(images.numpy(), outlines, strict=True):
        exact, met = np.zeros(image.shape), shapely.intersects(outline, pixels)
        exact[met] = shapely.area(shapely.intersection(pixels[met], outline))
        errors.append(
            (np.abs(image - exact)[(image > 0) | (exact > 0)].mean(), abs(image.sum() / exact.sum() - 1))
        )
    (error, ink), (worst, worst_ink) = np.mean(errors, axis=0), np.max(errors, axis=0)
    print(f"{label}: error {error:.3f}, at worst {worst:.3f}; ink off by {ink:.1%}, at worst {worst_ink:.1%}")


def accuracy() -> None:
    """Against Shapely's areas, at every whole degree: mean error over touched pixels, and total ink."""
    import shapely

    rng, angles, size = np.random.default_rng(0), np.radians(np.arange(90)), (40, 40)
    middles, along = 20 + rng.random((90, 1, 2)), np.stack([np.cos(angles), np.sin(angles)], -1)[:, None]
    points = middles + along * [[-15], [15]]
    for antialias, width in product(ANTIALIASES, (0.1, 0.5, 1.0, 1.5, 4.0)):
        images = draw.lines(torch.tensor(points[:, None]), size, width=width, antialias=antialias)
        outlines = shapely.buffer(shapely.linestrings(points), width / 2)
        _report_accuracy(f"strokes of width {width} by {antialias}", images, outlines)
    turn = np.linspace(0, 2 * np.pi, 200)[:, None]
    for a, b in ((2, 2), (16, 2), (12, 8)):
        images = draw.ellipses(torch.tensor(middles), (a, b), size, angles=torch.tensor(angles[:, None]))
        edges = middles + a * np.cos(turn) * along + b * np.sin(turn) * along[..., ::-1] * [-1, 1]
        _report_accuracy(f"ellipses of radii {a} and {b}", images, shapely.polygons(edges))


def main() -> None:
    parts = ("beziers", "rectangles", "recovery", "several", "accuracy")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drawing", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 100), metavar=("FIRST", "STOP"))
    parser.add_argument("--loss", choices=LOSSES, default="match")
    parser.add_argument("--unclamped", action="store_true", help="let corners leave the canvas")
    options = parser.parse_args()
    chosen, seeds = options.parts or parts, range(*options.seeds)
    if not set(chosen) <= set(parts):
        parser.error(f"PART must be one of {', '.join(parts)}; got {' '.join(chosen)}")
    if not seeds or seeds[0] < 0:
        parser.error(f"--seeds needs 0 <= FIRST < STOP; got {seeds.start} {seeds.stop}")
    print(f"{cpu_name()}, {torch.get_num_threads()} thread(s), torch {torch.__version__}, float32")
    if "beziers" in chosen:
        beziers()
    if "rectangles" in chosen:
        rectangles()
    if "recovery" in chosen:
        recovery(seeds, options.loss, not options.unclamped)
    if "several" in chosen:
        several(seeds, options.loss)
    if "accuracy" in chosen:
        accuracy()


if __name__ == "__main__":
    main()
