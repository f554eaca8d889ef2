"""Makes a failing case as small and as plain as it can be while it still fails in the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._engine import oracle
from crosscheck._engine.user_function import UserFunction
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Mismatch
from crosscheck._operations.scene import Scene

_LENGTHS = (1, 2, 3, 4)
_MOST_SINGLE_POINTS = 64


@dataclass(frozen=True)
class Failing:
    scene: Scene
    expectation: Expectation
    mismatch: Mismatch


def shrink(user: UserFunction, case: Case, mismatch: Mismatch) -> Failing | None:
    """None if the failure does not come again."""
    # A fault in the values shows without derivatives, which take most of the time.
    about_values = mismatch.kind == "output"

    def attempt(scene: Scene) -> Failing | None:
        expectation = oracle.expect(case, user.call(case, scene), 0 if about_values else user.order)
        same = [m for m in user.examine(case, expectation).mismatches if m.cause == mismatch.cause]
        return Failing(scene, expectation, same[0]) if same else None

    def first(scenes: Iterable[Scene]) -> Failing | None:
        return next(filter(None, map(attempt, scenes)), None)

    def resized(best: Failing, sizes: Iterable[tuple[int, ...]]) -> Failing:
        planes = best.scene.pixels.shape[:2]
        return first(_cut(case.scene(size=size), *planes) for size in sizes) or best

    whole = case.scene()
    batch, channels = whole.pixels.shape[:2]
    counts = [*(n for n in (1, 2, 3, 5, 9, 17) if n < channels), channels]
    best = first(_cut(whole, *planes) for planes in sorted(product({1, batch}, counts), key=sum))
    if best is None:
        return None
    size = best.scene.size
    best = resized(
        best, dict.fromkeys(tuple(min(n, most) for n in size) for most in _LENGTHS if most < max(size))
    )
    for axis in range(len(size)):
        size = best.scene.size
        best = resized(best, [(*size[:axis], n, *size[axis + 1 :]) for n in _LENGTHS if n < size[axis]])
    best = first(_fewer_points(best)) or best
    best = (
        first(replace(best.scene, points=np.round(best.scene.points * k) / k) for k in (1, 2, 4, 8, 64))
        or best
    )
    return first(replace(best.scene, pixels=pixels) for pixels in _plain_pixels(best.scene.pixels)) or best


def _cut(scene: Scene, batch: int, channels: int) -> Scene:
    """The scene's first planes. A single batch item takes over all the points."""
    points = scene.points.reshape(batch, -1, *scene.points.shape[2:])
    return Scene(scene.pixels[:batch, :channels], points)


def _fewer_points(failing: Failing) -> Iterator[Scene]:
    """One point per batch item, the nearest to the image first; then two that collide; then ever more."""
    scene = failing.scene
    rows = scene.points.reshape(len(scene.points), -1, len(scene.size))
    wrong = failing.mismatch.points
    candidates = np.arange(rows.shape[1]) if wrong is None else np.unique(wrong % rows.shape[1])
    distances = np.abs(rows[0, candidates] - (np.array(scene.size) - 1) / 2).sum(axis=-1)
    order = candidates[np.argsort(distances)][:_MOST_SINGLE_POINTS]
    choices = [*([index] for index in order), *([index, index] for index in order[:8])]
    choices += [list(range(2**k)) for k in range(1, rows.shape[1].bit_length())]
    for choice in choices:
        shape = (len(rows), *(1,) * (scene.points.ndim - 3), len(choice), len(scene.size))
        yield replace(scene, points=rows[:, choice].reshape(shape))


def _plain_pixels(pixels: np.ndarray) -> list[np.ndarray]:
    counting = np.arange(1, pixels.size + 1).reshape(pixels.shape) / 2 ** (pixels.size - 1).bit_length()
    return [np.where(np.isnan(pixels), np.nan, counting), np.round(pixels * 8) / 8]
