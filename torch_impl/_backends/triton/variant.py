"""A variant is a lowered `Spec` and a compute type: what the sampler's kernels are compiled for."""

from dataclasses import dataclass

import torch
import triton.language as tl

from gridtruth._kernels.lowering import AxisSpec, lower
from gridtruth._kernels.spec import Spec

# Beyond this many taps, the rows of a stencil are a loop: unrolled, they would take long to compile.
_UNROLLED_TAPS = 16
_FEW_WORDS = 8


@dataclass(frozen=True)
class SamplerVariant:
    axes: tuple[AxisSpec, ...]
    double: bool  # whether arithmetic is in float64
    tangent: bool

    @classmethod
    def of(cls, spec: Spec, compute: torch.dtype) -> "SamplerVariant":
        return cls(lower(spec), double=compute is torch.float64, tangent=spec.tangent)

    def axis(self, axis: int) -> AxisSpec:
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
    def has_spare_registers(self) -> bool:
        """Tells whether a thread can hold the taps of several points or channels."""
        return self.taps * (1 + self.double) <= _FEW_WORDS

    @property
    def extrapolates(self) -> bool:
        return any(axis.padding == "extrapolate" for axis in self.axes)

    @property
    def is_value(self) -> bool:
        return not any(axis.order for axis in self.axes)
