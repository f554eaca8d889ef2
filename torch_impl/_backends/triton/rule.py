"""A `Spec` in the form that kernels are specialised on."""

from dataclasses import dataclass

import torch
import triton.language as tl

from gridtruth.options import PERIODIC
from torch_impl import kernels
from torch_impl.spec import Spec

# Beyond this many taps, the rows of a stencil are a loop: unrolled, they would take long to compile.
_UNROLLED_TAPS = 16


@dataclass(frozen=True)
class Axis:
    padding: str
    units: str
    fold: str
    order: int
    component: int
    margin: int
    width: int
    periodic: bool
    allows_infinity: bool
    # The tables themselves, and not the mode's name, so that Triton's cache on disk notices a change.
    weights: kernels.Table
    slopes: kernels.Table

    def coefficient(self, tap: int, power: int, slope: bool) -> float:
        return float((self.slopes if slope else self.weights)[tap][power])

    def degree(self, slope: bool) -> int:
        return max(self.width - 1 - self.order - slope, 0)


@dataclass(frozen=True)
class Rule:
    axes: tuple[Axis, ...]
    double: bool  # whether arithmetic is in float64
    tangent: bool

    @classmethod
    def of(cls, spec: Spec, compute: torch.dtype) -> "Rule":
        axes = [
            Axis(
                padding,
                spec.units,
                spec.fold,
                order,
                spec.component(axis),
                spec.margin(axis),
                spec.width,
                padding in PERIODIC,
                spec.allows_infinity(axis),
                kernels.derivative(spec.mode, order),
                kernels.derivative(spec.mode, order + 1),
            )
            for axis, (padding, order) in enumerate(zip(spec.padding, spec.order, strict=True))
        ]
        return cls(tuple(axes), compute is torch.float64, spec.tangent)

    def axis(self, axis: int) -> Axis:
        return self.axes[axis]

    @property
    def dtype(self) -> tl.dtype:
        return tl.float64 if self.double else tl.float32

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def width(self) -> int:
        return self.axes[0].width

    @property
    def taps(self) -> int:
        return self.width**self.ndim

    @property
    def rows(self) -> int:
        """A row is the taps that differ only along the last axis."""
        return self.taps // self.width

    def rows_per_tap(self, axis: int) -> int:
        return self.width ** (self.ndim - 2 - axis)

    @property
    def unrolled_rows(self) -> int:
        return self.rows if self.taps <= _UNROLLED_TAPS else 1

    @property
    def is_value(self) -> bool:
        return not any(axis.order for axis in self.axes)
