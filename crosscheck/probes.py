"""What is measured of a function: its results, and its derivatives along seeded directions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosscheck.call import Call
from crosscheck.dtypes import is_float
from crosscheck.errors import UsageError
from crosscheck.frameworks.base import Framework, Pullback, Unaffordable

_WORDS = {"jacobian": "Jacobian", "forward": "forward-mode derivative", "second": "second derivative"}


class Probe(NamedTuple):
    kind: str  # output, gradient, jacobian, forward or second
    argument: str = ""
    part: int = 0

    def describe(self, parts: int = 1) -> str:
        which = f" of part {self.part}" if parts > 1 and self.kind != "second" else ""
        return _WORDS.get(self.kind, self.kind) + which + (f" by {self.argument}" if self.argument else "")


@dataclass(frozen=True)
class Request:
    """The probes that both sides answer, and the directions that they take."""

    shapes: list[tuple[int, ...]]  # of the result's parts
    cotangents: list[np.ndarray | None]
    tangents: dict[str, np.ndarray]
    order: int
    dense: bool
    steady: np.ndarray | None = None  # false for elements that are within rounding of a kink

    @property
    def floating(self) -> list[int]:
        return [part for part, cotangent in enumerate(self.cotangents) if cotangent is not None]


@dataclass
class Observation:
    outputs: list[np.ndarray] = field(default_factory=list)
    values: dict[Probe, np.ndarray] = field(default_factory=dict)
    loads: dict[Probe, np.ndarray] = field(default_factory=dict)  # gradients of the cotangent's magnitude
    uncertainty: dict[Probe, np.ndarray] = field(default_factory=dict)
    connected: dict[int, bool] = field(default_factory=dict)  # per part, whether any gradient flows
    errors: dict[str, Exception] = field(default_factory=dict)  # by the kind of probe that raised
    omitted: list[str] = field(default_factory=list)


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
        # Exact in every floating type, and never 0.
        return np.asarray(rng.integers(8, 33, shape) * rng.choice([-1, 1], shape) / 32)

    cotangents = [direction(part.shape) if is_float(part) else None for part in outputs]
    # The oracle widens an integer image to floats, but must not move what the port cannot.
    tangents = {name: direction(call.arrays[name].shape) * (name in call.differentiable) for name in call.wrt}
    positions, steady = call.positions, None
    if positions is not None and positions.owners is not None:
        near = positions.near_kinks(call.arrays[positions.argument], call.accuracy.compute).any(axis=1)
        steady = ~np.take(near, positions.owners)
        if positions.jumps:
            # A sum over points has no "either side", so these points stay out of it. The Jacobian has them.
            cotangents = [c if c is None else c * steady for c in cotangents]
    floating = any(cotangent is not None for cotangent in cotangents)
    shapes = [part.shape for part in outputs]
    return Request(shapes, cotangents, tangents, order if floating else 0, call.dense, steady)


def observe(framework: Framework, function: Callable, call: Call, request: Request) -> Observation:
    """Answers `request`. What the function raises is recorded, not raised."""
    seen = Observation()
    derivatives = request.order > 0 and bool(call.differentiable)

    def attempt(kind: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except Unaffordable as reason:
            seen.omitted.append(str(reason))
        except Exception as error:
            seen.errors[kind] = error
        return kind not in seen.errors

    def run() -> None:
        seen.outputs = framework.run(function, call)

    def pull() -> None:
        _record(seen, framework.pullback(function, call, _rows(request)), request)

    def push() -> None:
        slopes = framework.pushforward(function, call, tangents)
        seen.values.update({Probe("forward", part=part): slopes[part] for part in request.floating})

    def twice() -> None:
        steady = True if request.steady is None else request.steady
        cotangents = [c if c is None else c * steady for c in request.cotangents]
        products = framework.second(function, call, cotangents, tangents)
        seen.values.update({Probe("second", name): product for name, product in products.items()})

    if derivatives and framework.compiles:
        attempt("gradient", pull)
    if not seen.outputs and not attempt("output", run):
        return Observation(errors={"output": seen.errors["output"]})
    seen.values.update({Probe("output", part=part): array for part, array in enumerate(seen.outputs)})
    if not derivatives or [array.shape for array in seen.outputs] != request.shapes:
        return seen
    if not all(is_float(seen.outputs[part]) for part in request.floating):
        seen.omitted.append("derivatives of a result that should be floating-point, and is not")
        return seen
    if not framework.compiles:
        attempt("gradient", pull)
    if request.order > 1:
        tangents = {name: request.tangents[name] for name in call.differentiable}
        attempt("forward", push)
        attempt("second", twice)
    return seen


def _rows(request: Request) -> list[np.ndarray | None]:
    """Cotangents with a leading axis of rows. Each floating part has a block of rows to itself."""
    blocks = {part: _block(request, part) for part in request.floating}
    stacks: list[np.ndarray | None] = [None] * len(request.shapes)
    for part in blocks:
        own = [
            b if other == part else np.zeros((len(b), blocks[part].shape[1])) for other, b in blocks.items()
        ]
        stacks[part] = np.concatenate(own).reshape(sum(map(len, own)), *request.shapes[part])
    return stacks


def _block(request: Request, part: int) -> np.ndarray:
    """The cotangent, its magnitude, NaN if there are several parts, then the identity."""
    cotangent = np.ravel(request.cotangents[part])  # type: ignore[arg-type]
    rows = [cotangent, np.abs(cotangent)]
    if len(request.floating) > 1:
        # NaN comes back wherever a part is connected to an argument, even by a derivative of 0.
        rows.append(np.full_like(cotangent, np.nan))
    return np.concatenate([rows, np.eye(cotangent.size)]) if request.dense else np.array(rows)


def _record(seen: Observation, result: Pullback, request: Request) -> None:
    seen.outputs = seen.outputs or result.outputs
    start, several = 0, len(request.floating) > 1
    for part in request.floating:
        first = start + 2 + several
        end = first + (int(np.prod(request.shapes[part])) if request.dense else 0)
        for found, stacks in ((seen.values, result.gradients), (seen.uncertainty, result.uncertainty)):
            for name, stack in stacks.items():
                found[Probe("gradient", name, part)] = np.asarray(stack[start])
                if request.dense:
                    shape = (*request.shapes[part], *stack.shape[1:])
                    found[Probe("jacobian", name, part)] = stack[first:end].reshape(shape)
        for name, stack in result.gradients.items():
            seen.loads[Probe("gradient", name, part)] = np.asarray(stack[start + 1])
        if several and not result.uncertainty:
            seen.connected[part] = any(
                np.isnan(stack[start + 2]).any() for stack in result.gradients.values()
            )
        start = end
