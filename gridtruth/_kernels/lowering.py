"""Lowers a `Spec` to what a compiled kernel needs along each axis."""

from dataclasses import dataclass

from gridtruth._kernels.spec import FOLDS, UNITS, Spec
from gridtruth._kernels.weights import Table, derivative
from gridtruth.options import PADDINGS, PERIODIC


@dataclass(frozen=True)
class AxisSpec:
    """Describes one axis of a `Spec`, with nothing left to look up.

    It holds the tables and not the mode's name, so that a compiler's cache on disk notices a changed table.
    """

    padding: str
    units: str
    fold: str
    order: int
    component: int
    margin: int
    width: int
    periodic: bool
    allows_infinity: bool
    weights: Table  # already differentiated `order` times
    slopes: Table  # differentiated once more

    def coefficient(self, tap: int, power: int, slope: bool) -> float:
        return float((self.slopes if slope else self.weights)[tap][power])

    def degree(self, slope: bool) -> int:
        return max(self.width - 1 - self.order - slope, 0)


def lower(spec: Spec) -> tuple[AxisSpec, ...]:
    return tuple(
        AxisSpec(
            padding=padding,
            units=spec.units,
            fold=spec.fold,
            order=order,
            component=spec.component(axis),
            margin=spec.margin(axis),
            width=spec.width,
            periodic=padding in PERIODIC,
            allows_infinity=spec.allows_infinity(axis),
            weights=derivative(spec.mode, order),
            slopes=derivative(spec.mode, order + 1),
        )
        for axis, (padding, order) in enumerate(zip(spec.padding, spec.order, strict=True))
    )


def encode(spec: Spec) -> list[float]:
    """Returns the numbers from which `decode_spec` in csrc/sampler.cpp builds the C++ kernels' spec."""
    positions = 2 if spec.matrix else int(spec.flow)  # as in csrc/call.h
    numbers: list[float] = [len(spec.padding), spec.width, UNITS.index(spec.units), FOLDS.index(spec.fold)]
    numbers += [positions, spec.xy, spec.tangent]
    for axis in lower(spec):
        numbers += [PADDINGS.index(axis.padding), axis.order, axis.margin, axis.allows_infinity]
        numbers += [number for row in (*axis.weights, *axis.slopes) for number in row]
    return [float(number) for number in numbers]
