"""Makes a failing case as small and as plain as it can be while it still fails in the same way."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.probe import Request
from crosscheck._engine.checking import examine
from crosscheck._engine.user_function import UserFunction
from crosscheck._judge.findings import TIMEOUT, Mismatch
from crosscheck._operations.scene import Scene

_LENGTHS = (1, 2, 3, 4)
_MOST_SINGLE_POINTS = 64
_MOST_PIXELS = 2**18  # of an image that is tried in place of a huge one


@dataclass(frozen=True)
class Failing:
    case: Case
    scene: Scene
    call: Call
    request: Request
    mismatch: Mismatch
    is_blank: bool  # whether the result holds nothing but 0 and what is not finite


def shrink(user: UserFunction, case: Case, mismatch: Mismatch, deadline: float) -> Failing | None:
    """The smallest that is found by the `deadline`. None if the failure does not come again."""
    if mismatch.cause == TIMEOUT:
        return None  # Each attempt would take as long again.
    shrinker = _Shrinker(user, mismatch, deadline)
    best = shrinker.attempt(case, case.scene())
    if best is None:
        return None
    for step in (shrinker.options, shrinker.planes, shrinker.lengths, shrinker.points, shrinker.numbers):
        best = step(best)
    return best


@dataclass(frozen=True)
class _Shrinker:
    user: UserFunction
    mismatch: Mismatch
    deadline: float

    def attempt(self, case: Case, scene: Scene) -> Failing | None:
        # A fault in the values shows without derivatives, which take most of the time.
        about_values = self.mismatch.kind == "output" and not self.mismatch.way
        question, (outcome, expectation, seen) = examine(
            self.user, case, scene, 0 if about_values else self.user.order
        )
        same = next((m for m in outcome.mismatches if m.cause == self.mismatch.cause), None)
        if same is None:
            return None
        asked = expectation or question
        is_blank = seen is not None and not any(
            (np.isfinite(part) & (part != 0)).any() for part in seen.outputs
        )
        return Failing(case, scene, asked.call, asked.request, same, is_blank)

    def each(self, case: Case, scenes: Iterable[Scene]) -> Iterator[Failing]:
        for scene in scenes:
            if time.monotonic() > self.deadline:
                return
            if found := self.attempt(case, scene):
                yield found

    def first(self, best: Failing, scenes: Iterable[Scene]) -> Failing:
        return next(self.each(best.case, scenes), best)

    def options(self, best: Failing) -> Failing:
        """Puts back each unusual option that the failure does not need."""
        for name, usual in self.user.plan.plain(best.case).options.items():
            case = replace(best.case, options={**best.case.options, name: usual})
            if case.options != best.case.options and self.user.plan.allows(case):
                best = next(self.each(case, [case.scene()]), best)
        return best

    def planes(self, best: Failing) -> Failing:
        whole, (batch, channels) = best.scene, best.scene.pixels.shape[:2]
        best = self.first(best, (_cut(whole, batch, count) for count in _fewer(channels)))
        channels = best.scene.pixels.shape[1]
        return self.first(best, (_cut(whole, count, channels) for count in _fewer(batch)))

    def lengths(self, best: Failing) -> Failing:
        size = best.scene.size
        best = self._resized(
            best, dict.fromkeys(tuple(min(n, most) for n in size) for most in _LENGTHS if most < max(size))
        )
        for axis in range(len(size)):
            size = best.scene.size
            best = self._resized(best, [(*size[:axis], n, *size[axis + 1 :]) for n in _fewer(size[axis])])
        return best

    def _resized(self, best: Failing, sizes: Iterable[tuple[int, ...]]) -> Failing:
        planes = best.scene.pixels.shape[:2]
        scenes = (_cut(best.case.scene(size=size), *planes) for size in sizes if prod(size) <= _MOST_PIXELS)
        # On an axis of one pixel, many a function divides by 0, which is another fault.
        return next((one for one in self.each(best.case, scenes) if best.is_blank or not one.is_blank), best)

    def points(self, best: Failing) -> Failing:
        return self.first(best, _fewer_points(best)) if best.scene.points.size else best

    def numbers(self, best: Failing) -> Failing:
        scene = best.scene
        best = self.first(
            best, (replace(scene, points=np.round(scene.points * k) / k + 0.0) for k in (1, 2, 4, 8, 64))
        )
        return self.first(
            best, (replace(best.scene, pixels=pixels) for pixels in _plain_pixels(scene.pixels))
        )


def _fewer(count: int) -> list[int]:
    """The smallest numbers, then those just past each power of two."""
    return [n for n in (*_LENGTHS, *(2**k + 1 for k in range(2, count.bit_length()))) if n < count]


def _cut(scene: Scene, batch: int, channels: int) -> Scene:
    """The scene's first planes. A single batch item takes over all the points."""
    count, rows, *rest = scene.points.shape
    points = scene.points.reshape(1, count * rows, *rest) if batch == 1 else scene.points[:batch]
    return replace(scene, pixels=scene.pixels[:batch, :channels], points=points)


def _fewer_points(failing: Failing) -> Iterator[Scene]:
    """One point per batch item, the nearest to the image first; then two that collide; then ever more."""
    scene = failing.scene
    rows = scene.points.reshape(len(scene.points), -1, len(scene.size))
    wrong = failing.mismatch.points
    candidates = np.arange(rows.shape[1]) if wrong is None else np.unique(wrong % rows.shape[1])
    distances = np.abs(rows[0, candidates] - (np.array(scene.size) - 1) / 2).sum(axis=-1)
    order = candidates[np.argsort(distances)][:_MOST_SINGLE_POINTS]
    choices = [*([index] for index in order), *([index, index] for index in order[:8])]
    choices += [list(range(count)) for count in _fewer(rows.shape[1])[1:]]
    for choice in choices:
        shape = (len(rows), *(1,) * (scene.points.ndim - 3), len(choice), len(scene.size))
        yield replace(scene, points=rows[:, choice].reshape(shape))


def _plain_pixels(pixels: np.ndarray) -> list[np.ndarray]:
    counting = np.arange(1, pixels.size + 1).reshape(pixels.shape) / 2 ** (pixels.size - 1).bit_length()
    return [np.where(np.isnan(pixels), np.nan, counting), np.round(pixels * 8) / 8]
