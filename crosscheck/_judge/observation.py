"""Takes the probes of a request from one function."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._core.probe import Probe, Request
from crosscheck._frameworks.base import Adapter, Pullback, Unaffordable
from crosscheck._judge.findings import Findings, Mismatch


@dataclass(kw_only=True)
class Observation:
    outputs: list[np.ndarray] = field(default_factory=list)
    values: dict[Probe, np.ndarray] = field(default_factory=dict)
    # The gradients of the cotangent's absolute value, which say how large a gradient's terms are.
    magnitudes: dict[Probe, np.ndarray] = field(default_factory=dict)
    uncertainty: dict[Probe, np.ndarray] = field(default_factory=dict)
    connected: dict[int, bool] = field(default_factory=dict)  # per part, whether any gradient flows
    errors: dict[str, Exception] = field(default_factory=dict)  # by the kind of probe that raised
    findings: Findings = field(default_factory=Findings)  # what is known without any expected value
    kernels: tuple[str, ...] = ()  # that really ran
    disconnected: frozenset[str] = frozenset()  # the arguments that autodiff found no path to
    # The same probes, taken in other ways of calling, by words such as "with gradients on".
    variants: dict[str, "Observation"] = field(default_factory=dict)

    @classmethod
    def of_outputs(cls, outputs: list[np.ndarray]) -> "Observation":
        return cls(
            outputs=outputs, values={Probe("output", part=part): array for part, array in enumerate(outputs)}
        )


def observe(adapter: Adapter, function: Callable, call: Call, request: Request) -> Observation:
    """Answers `request`. What the function raises is recorded, not raised."""
    seen = _observe(adapter, function, call, request)
    seen.findings += Findings(omitted=list(adapter.omitted))
    adapter.omitted.clear()
    return seen


def _observe(adapter: Adapter, function: Callable, call: Call, request: Request) -> Observation:
    seen = Observation()
    derivatives = request.order > 0 and bool(call.differentiable)

    def attempt(kind: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except Unaffordable as reason:
            seen.findings += Findings(omitted=[str(reason)])
        except Exception as error:
            seen.errors[kind] = error
        return kind not in seen.errors

    def run() -> None:
        seen.outputs = adapter.run(function, call)

    def pull() -> None:
        result = adapter.pullback(function, call, _rows(request))
        if seen.outputs:
            seen.variants["with gradients on"] = Observation.of_outputs(result.outputs)
        _record(seen, _within_window(seen, result, call), request)

    def push() -> None:
        slopes = adapter.pushforward(function, call, tangents)
        seen.values.update({Probe("forward", part=part): slopes[part] for part in request.floating})

    def twice() -> None:
        off_kinks = True if request.off_kinks is None else request.off_kinks
        cotangents = [c if c is None else c * off_kinks for c in request.cotangents]
        products = adapter.second(function, call, cotangents, tangents)
        seen.values.update({Probe("second", name): product for name, product in products.items()})

    if derivatives and adapter.compiles:
        attempt("gradient", pull)
    if not seen.outputs and not attempt("output", run):
        return Observation(errors={"output": seen.errors["output"]})
    seen.values.update({Probe("output", part=part): array for part, array in enumerate(seen.outputs)})
    if not derivatives or [array.shape for array in seen.outputs] != request.shapes:
        return seen
    if not all(is_float(seen.outputs[part]) for part in request.floating):
        seen.findings += Findings(
            omitted=["derivatives of a result that should be floating-point, and is not"]
        )
        return seen
    if not adapter.compiles:
        attempt("gradient", pull)
    if request.order > 1:
        tangents = {name: request.tangents[name] for name in call.differentiable}
        attempt("forward", push)
        attempt("second", twice)
    return seen


def _within_window(seen: Observation, result: Pullback, call: Call) -> Pullback:
    """Of a huge image's gradient, the slices that the points can reach. The rest must be 0."""
    if call.window is None or call.image not in result.gradients:
        return result
    whole = result.gradients[call.image]
    slices = whole[call.window.index]
    if stray := np.count_nonzero(whole[0] != 0) - np.count_nonzero(slices[0]):
        probe = Probe("gradient", call.image)
        message = f"{probe.describe()}: {stray} pixels that are far from every point have one"
        seen.findings += Findings(mismatches=[Mismatch(f"wrong {probe.describe()}", message, probe)])
    return replace(result, gradients={**result.gradients, call.image: slices})


def _rows(request: Request) -> list[np.ndarray | None]:
    """Cotangents with a leading axis of rows. Each floating part has a block of rows to itself."""
    if request.joint:
        return [
            c if c is None else np.array([c, np.abs(c)][: 1 + request.magnitudes]) for c in request.cotangents
        ]
    blocks = {part: _block(request, part) for part in request.floating}
    stacks: list[np.ndarray | None] = [None] * len(request.shapes)
    for part in blocks:
        own = [
            b if other == part else np.zeros((len(b), blocks[part].shape[1])) for other, b in blocks.items()
        ]
        stacks[part] = np.concatenate(own).reshape(sum(map(len, own)), *request.shapes[part])
    return stacks


def _block(request: Request, part: int) -> np.ndarray:
    """The cotangent, its magnitude if asked for, NaN if there are several parts, then the identity."""
    cotangent = np.ravel(request.cotangents[part])  # type: ignore[arg-type]
    rows = [cotangent, np.abs(cotangent)][: 1 + request.magnitudes]
    if len(request.floating) > 1:
        # NaN comes back wherever a part is connected to an argument, even by a derivative of 0.
        rows.append(np.full_like(cotangent, np.nan))
    return np.concatenate([rows, np.eye(cotangent.size)]) if request.dense else np.array(rows)


def _record(seen: Observation, result: Pullback, request: Request) -> None:
    seen.outputs, seen.disconnected = seen.outputs or result.outputs, result.disconnected
    parts = request.floating[: 1 if request.joint else None]
    start, several = 0, len(parts) > 1
    for part in parts:
        first = start + 1 + request.magnitudes + several
        end = first + (int(np.prod(request.shapes[part])) if request.dense else 0)
        for found, stacks in ((seen.values, result.gradients), (seen.uncertainty, result.uncertainty)):
            for name, stack in stacks.items():
                found[Probe("gradient", name, part)] = np.asarray(stack[start])
                if request.dense:
                    shape = (*request.shapes[part], *stack.shape[1:])
                    found[Probe("jacobian", name, part)] = stack[first:end].reshape(shape)
        for name, stack in result.gradients.items() if request.magnitudes else ():
            seen.magnitudes[Probe("gradient", name, part)] = np.asarray(stack[start + 1])
        if several and not result.uncertainty:
            seen.connected[part] = any(
                np.isnan(stack[first - 1]).any() for stack in result.gradients.values()
            )
        start = end
