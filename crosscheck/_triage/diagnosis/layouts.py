"""The ways in which people arrange an image, points or a result in an array."""

from typing import NamedTuple

import numpy as np


class Layout(NamedTuple):
    """Where the batch and the channels, or the components of a point, stand around the other axes."""

    batched: bool
    channels: int | None  # 0 if they come first, -1 if last, and None if there is no such axis

    @property
    def extra_axes(self) -> int:
        return self.batched + (self.channels is not None)

    def name(self, channels: str | int, axes: str) -> str:
        """As in `(N, C, H, W)`, for the channels `"C"` and the axes `"HW"`."""
        before, after = [channels] * (self.channels == 0), [channels] * (self.channels == -1)
        return f"({', '.join(map(str, [*'N' * self.batched, *before, *axes, *after]))})"

    def arrange(self, planes: np.ndarray) -> np.ndarray:
        """`(C, *S)` in this layout. Without an axis for channels, that is the first one."""
        array = planes[0] if self.channels is None else np.moveaxis(planes, 0, self.channels)
        return array[None] if self.batched else array

    def planes(self, array: np.ndarray) -> np.ndarray:
        """A view `(N, C, *S)` of an array in this layout."""
        array = array if self.batched else array[None]
        return array[:, None] if self.channels is None else np.moveaxis(array, self.channels or 1, 1)


PLAIN = Layout(False, None)
BATCH_FIRST, BATCH_LAST = Layout(True, 0), Layout(True, -1)
FIRST, LAST = Layout(False, 0), Layout(False, -1)
IMAGES = (PLAIN, BATCH_FIRST, BATCH_LAST, FIRST, LAST)


class Arguments(NamedTuple):
    """The layouts of a sampler's two arguments."""

    ndim: int
    image: Layout
    points: Layout
    point_axes: int  # 1 for a flat list

    def image_name(self, channels: str = "C") -> str:
        return self.image.name(channels, "DHW"[-self.ndim :])

    def points_name(self, *, like_image: bool = False) -> str:
        axes = axes_name(self.point_axes)
        return self.points.name(self.ndim, axes.upper() if like_image else axes)


def axes_name(count: int) -> str:
    """A letter for each axis along which points are laid out."""
    return {0: "", 1: "P", 2: "hw", 3: "dhw"}.get(count, "…")
