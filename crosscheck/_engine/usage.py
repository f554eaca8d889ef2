"""Which pictures reached a case that was compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.pictures import Picture
from crosscheck._operations.scene import Scene


@dataclass(frozen=True, kw_only=True)
class _Altered(Picture):
    """Gives other pixels in the same windows, and notes that it was asked."""

    original: Picture
    asked: set[str]

    def window(self, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        self.asked.add(self.name)
        pixels = self.original.window(size, rng)
        return np.random.default_rng(0).uniform(-1, 1, pixels.shape)


def unused_pictures(cases: Iterable[Case], pictures: Sequence[Picture]) -> list[str]:
    """The names of those that are in no case's arguments.

    Some cases draw windows and then drop the pixels, so each is made again with other pixels and compared.
    """
    cases, asked = list(cases), set[str]()
    unused = {picture.name for picture in pictures} - {case.picture for case in cases}
    altered = [_Altered(one.name, one.pixels, original=one, asked=asked) for one in pictures]
    for case in cases:
        if not unused:
            break
        if case.picture is None:
            asked.clear()
            scene = case.scene(altered)
            if asked & unused and _bytes(case, scene) != _bytes(case, case.scene(pictures)):
                unused -= asked
    return [picture.name for picture in pictures if picture.name in unused]


def _bytes(case: Case, scene: Scene) -> list[bytes]:
    return [array.tobytes() for array in case.call(scene).arrays.values()]
