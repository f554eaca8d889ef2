"""How a call's arrays lie in memory, in frameworks that have strides."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

COTANGENT = -1
# The layouts with strides of 0, and the axes along which each repeats a cotangent: as `sum()` sends it, a sum
# over the channels, and pooling.
REPEATING = {"expanded": slice(None), "expanded_channels": slice(1, 2), "pooled": slice(2, None)}


def repeated(array: np.ndarray, axes: slice) -> np.ndarray:
    """The array's last slice along those axes, in its whole shape."""
    last = tuple(slice(-1 if axis in range(array.ndim)[axes] else None, None) for axis in range(array.ndim))
    return np.broadcast_to(array[last], array.shape).copy()


class Placement(NamedTuple):
    """A view of a flat buffer, in elements."""

    length: int  # of the buffer
    strides: tuple[int, ...]
    offset: int

    def store(self, array: np.ndarray) -> np.ndarray:
        """The buffer. Its gaps hold a value that shows if it is read."""
        buffer = np.full(self.length, 1 if array.dtype.kind in "biu" else np.nan, array.dtype)
        self.view(buffer, array.shape)[...] = array
        return buffer

    def view(self, buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        bits = buffer.view(f"u{buffer.itemsize}")[self.offset :]
        return as_strided(bits, shape, [stride * buffer.itemsize for stride in self.strides]).view(
            buffer.dtype
        )


@dataclass(frozen=True)
class Memory:
    layout: str = "contiguous"  # a value of the option `strides`
    seed: int = 0
    only: int | None = None  # the position of the one array that has the layout, if the rest are contiguous

    def place(self, array: np.ndarray, position: int) -> Placement | None:
        """For the call's array at `position`, or the `COTANGENT`, which lies as the image does. None means
        contiguous."""
        if self.only not in (None, position):
            return None
        position = max(position, 0)
        rank, layout = array.ndim, self.layout
        order, steps, gaps, offset = list(range(rank)), [1] * rank, [0] * rank, 0
        if layout == "contiguous" or not rank or not array.size:
            return None
        if layout == "transposed":
            order.reverse()
        elif layout == "sliced":
            steps[-1], gaps[-1], offset = 2, 3, 1
        elif layout in ("channels_last_memory", "some_channels") and position == 0 and rank > 2:
            order.append(order.pop(1))
            gaps[1] = offset = int(layout == "some_channels")  # This is how the RGB of ARGB lies.
        elif layout == "some_channels":
            gaps[-1] = 1  # So do the first components of homogeneous points.
        elif layout == "planar_points" and position > 0 and rank > 1:
            order.insert(int(rank > 2), order.pop())  # This is how a flow lies after `permute`.
        elif layout == "last_axes_swapped":
            order[-2:] = order[-2:][::-1]
        elif layout == "first_axes_swapped":
            order[:2] = order[:2][::-1]
        elif layout == "rolled":
            order.insert(0, order.pop())
        elif layout == "offset":
            offset = 2 * position + 5
        elif layout == "cropped":
            # A window of a larger image. The components of a point stay together.
            gaps, offset = [2] * (rank - 1) + [3 * (position == 0)], 4
        elif layout in REPEATING:
            steps = [int(not (array == array.take([0], axis)).all()) for axis in range(rank)]
        elif layout == "random_strides":
            rng = np.random.default_rng([self.seed, position])
            order = rng.permutation(rank).tolist() if rng.random() < 0.5 else order
            steps[rng.integers(rank)], gaps[rng.integers(rank)], offset = rng.integers([1, 0, 0], 4).tolist()
        else:
            return None
        extents = [max(n * step, 1) + gap for n, step, gap in zip(array.shape, steps, gaps, strict=True)]
        strides = [
            step * prod(extents[a] for a in order[order.index(axis) + 1 :]) for axis, step in enumerate(steps)
        ]
        # A kernel that takes an expanded array for a whole one reads gaps, and not memory that is not ours.
        return Placement(max(prod(extents), array.size) + offset, tuple(strides), offset)
