"""What can be asked of a function: its results, and its derivatives along seeded directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._core.errors import UsageError
from crosscheck._core.memory import REPEATING, repeated

KINDS = ("output", "gradient", "jacobian", "forward", "second")
_WORDS = {"jacobian": "Jacobian", "forward": "forward-mode derivative", "second": "second derivative"}


class Probe(NamedTuple):
    kind: str  # one of `KINDS`
    argument: str = ""  # that a derivative is taken with respect to
    part: int = 0  # of a result that is a tuple

    def describe(self, parts: int = 1, part_name: str = "") -> str:
        which = f" of {part_name or f'part {self.part}'}" if parts > 1 and self.kind != "second" else ""
        wrt = f" with respect to {self.argument}" if self.argument else ""
        return _WORDS.get(self.kind, self.kind) + which + wrt


@dataclass(frozen=True, kw_only=True)
class Request:
    """The probes that both sides answer, and the directions that they take."""

    shapes: list[tuple[int, ...]]  # of the result's parts
    cotangents: list[np.ndarray | None]  # None for a part that is not floating-point
    tangents: dict[str, np.ndarray]
    order: int
    dense: bool  # whether full Jacobians are taken
    magnitudes: bool = True  # whether the size of each gradient's terms is taken, as limits need
    joint: bool = False  # whether one gradient is taken of all parts together, and filed under the first
    off_kinks: np.ndarray | None = None  # false for elements of the result within rounding of a kink

    @property
    def elements(self) -> int:
        return sum(map(prod, self.shapes))

    @property
    def floating(self) -> list[int]:
        return [part for part, cotangent in enumerate(self.cotangents) if cotangent is not None]


def check_order(order: int) -> int:
    if order not in (0, 1, 2):
        raise UsageError(
            f"order must be 0 (values), 1 (gradients and Jacobians too) or 2 (forward mode and second "
            f"derivatives too); got {order!r}"
        )
    return int(order)


def make_request(call: Call, outputs: Sequence[np.ndarray], order: int, rng: np.random.Generator) -> Request:
    """The request for a call whose result has the shapes and types of `outputs`."""

    def direction(shape: tuple[int, ...]) -> np.ndarray:
        # These numbers are exact in every floating type, and never 0.
        return np.asarray(rng.integers(8, 33, shape) * rng.choice([-1, 1], shape) / 32)

    cotangents = [direction(part.shape) if is_float(part) else None for part in outputs]
    if axes := REPEATING.get(call.memory.layout):
        cotangents = [c if c is None else repeated(c, axes) for c in cotangents]
    order = min(order, 1) if call.window else order
    # The oracle widens an integer image to floats, but must not move what the port cannot.
    moved, arrays, differentiable = call.wrt if order > 1 else (), call.arrays, call.differentiable
    tangents = {name: direction(arrays[name].shape) * (name in differentiable) for name in moved}
    positions, off_kinks = call.positions, None
    if positions is not None and positions.owners is not None:
        near = positions.near_kinks(call.arrays[positions.argument], call.accuracy.compute).any(axis=1)
        off_kinks = ~np.take(near, positions.owners)
        if positions.jumps:
            # A sum over points has no "either side", so these points stay out of it. The Jacobian has them.
            cotangents = [c if c is None else c * off_kinks for c in cotangents]
    return Request(
        shapes=[part.shape for part in outputs],
        cotangents=cotangents,
        tangents=tangents,
        order=order if any(cotangent is not None for cotangent in cotangents) else 0,
        dense=call.dense,
        off_kinks=off_kinks,
    )
