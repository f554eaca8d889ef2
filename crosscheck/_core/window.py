"""A huge image that is 0 but for a few slices along each axis, so that it costs little to make and judge."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Window:
    size: tuple[int, ...]  # of the whole image
    kept: tuple[np.ndarray, ...]  # per axis, in order, the indices of the slices that the points can reach
    trailing: int = 0  # axes after the spatial ones

    @property
    def index(self) -> tuple:
        return (..., *np.ix_(*self.kept), *[slice(None)] * self.trailing)

    def whole_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        end = len(shape) - self.trailing
        return (*shape[: end - len(self.size)], *self.size, *shape[end:])

    def embed(self, slices: np.ndarray) -> np.ndarray:
        """The whole image. Memory that is never written takes no time."""
        whole = np.zeros(self.whole_shape(slices.shape), slices.dtype)
        whole[self.index] = slices
        return whole

    def locate(self, index: tuple[int, ...]) -> tuple[int, ...]:
        """An index into the slices as one into the whole image."""
        start = len(index) - self.trailing - len(self.size)
        spatial = (int(kept[i]) for kept, i in zip(self.kept, index[start:], strict=False))
        return (*index[:start], *spatial, *index[start + len(self.size) :])
