"""Everything that a primitive needs to know besides its tensors."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from gridtruth.options import PERIODIC, SPLINE_MARGIN
from torch_impl.kernels import KERNELS

UNITS = ("pixels", "corners", "centers")

# What a drop-in does to a position before the kernel sees it.
FOLDS = (
    "none",
    "clamp",  # PyTorch's: into [0, n - 1], with slope 0 on and beyond the edges
    "reflect",  # about -0.5 and n - 0.5, then clamp
    "mirror",  # about 0 and n - 1, then clamp
    "scipy_mirror",  # mirror, but a positive position stays put up to one pixel past the last
    "scipy_wrap",  # period n - 1
    "cut",  # the fill, unblended, outside [0, n - 1]
)


class Spec(NamedTuple):
    """Tuples are per axis, in array order."""

    mode: str
    padding: tuple[str, ...]
    order: tuple[int, ...]  # of the derivative by position
    units: str = "pixels"  # the normalized ones are named for what -1 and 1 mean, and round ties to even
    fold: str = "none"
    xy: bool = False  # coords hold the last axis first
    grown: bool = False  # the prefilter added a margin to each axis whose padding is not periodic
    gradient: bool = False  # `pull` takes one more derivative by each component, along a new last axis
    channels_last: bool = False  # how the result lies in memory; its axes are always (N, C, ...)
    tangent: bool = False  # a point with no defined position gives 0, not NaN

    @property
    def width(self) -> int:
        return len(KERNELS[self.mode])

    @property
    def vanishes(self) -> bool:
        """Whether the derivative is of higher order than the kernel's polynomials."""
        return max(self.order) >= self.width

    def margin(self, axis: int) -> int:
        return SPLINE_MARGIN if self.grown and self.padding[axis] not in PERIODIC else 0

    def component(self, axis: int) -> int:
        """Where coords hold an axis's position. It is its own inverse."""
        return len(self.padding) - 1 - axis if self.xy else axis

    def allows_infinity(self, axis: int) -> bool:
        return self.fold == "cut" or self.padding[axis] in ("zeros", "border")

    def derivative(self, component: int) -> "Spec":
        by = self.component(component)
        return self._replace(order=tuple(count + (axis == by) for axis, count in enumerate(self.order)))

    def parts(self) -> list["Spec"]:
        """The spec of each component of a `gradient`."""
        return [self._replace(gradient=False).derivative(component) for component in range(len(self.order))]

    def text(self) -> str:
        """The form that operators take, and so the one that exported programs store."""
        flags = [name for name, value in zip(_FLAGS, self[5:], strict=True) if value]
        order = ",".join([str(count) for count in self.order])
        return " ".join([self.mode, ",".join(self.padding), order, self.units, self.fold, *flags])


_FLAGS = Spec._fields[5:]


@cache
def parse(text: str) -> Spec:
    mode, padding, order, units, fold, *flags = text.split()
    counts = tuple(int(count) for count in order.split(","))
    return Spec(mode, tuple(padding.split(",")), counts, units, fold, **dict.fromkeys(flags, True))


def compute_dtype(first: Tensor, second: Tensor) -> torch.dtype:
    return torch.float64 if first.dtype is torch.float64 or second.dtype is torch.float64 else torch.float32
