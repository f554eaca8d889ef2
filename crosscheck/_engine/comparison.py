"""One run of `compare`: any function as the source of expected answers, and any other as its port."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float
from crosscheck._core.errors import SignatureError
from crosscheck._core.loading import name_of
from crosscheck._core.probe import Probe, Request, make_request
from crosscheck._core.trees import Path, sorted_leaves, subscripts
from crosscheck._engine.arguments import Arguments, Bound, Passing
from crosscheck._engine.pipeline import Label, assess, conclude
from crosscheck._frameworks.base import Adapter
from crosscheck._judge.conditioning import shaken_limits, unknown_accuracy, with_measured_limits
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.experiments import Experiments
from crosscheck._judge.findings import Findings, Mismatch, mismatched, raised
from crosscheck._judge.judge import Judge
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation, observe
from crosscheck._judge.ways import observe_subject
from crosscheck._report.outcome import Outcome

_MOST_ROWS, _MOST_ENTRIES = 4096, 2**24  # of a dense Jacobian
_MOST_BLOCKS = 2**17  # its rows times the arrays, each of which costs a few calls of Python
_MOST_GRADIENTS = 2**12  # the parts of a result times the arrays
_NEAR_KINK = (
    "{}. The reference's own answer jumps as far when its arguments move by a few roundings, so a tie or a "
    "kink is near: try other arguments"
)
_SETTLED_IN_FLOAT64 = "what rounding decides at a tie or a kink in {}; the same numbers agree in float64"


class Side(NamedTuple):
    function: Callable
    framework: str
    device: str
    adapter: Adapter


class Compared(NamedTuple):
    outcome: Outcome
    observations: tuple[Observation, ...]  # the reference's, and the port's unless that one raised
    expectation: Expectation | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    sides: tuple[Side, Side]  # the reference and the port
    arguments: Arguments
    passing: Passing
    dtype: str | None
    order: int
    seed: int
    tolerance: Tolerance
    accuracy: Accuracy | None = None  # in place of that of the arguments' own type

    @property
    def title(self) -> str:
        return f"{name_of(self.sides[1].function)} in {self.sides[1].framework}"

    @property
    def device(self) -> str:
        return self.sides[1].device

    @cached_property
    def call(self) -> Call:
        call = self.arguments.call(self.dtype, self.passing)
        return replace(call, accuracy=self.accuracy or call.accuracy)

    @cached_property
    def functions(self) -> list[Bound]:
        return [Bound(side.function, self.arguments, self.passing, i) for i, side in enumerate(self.sides)]

    def outputs(self, side: int, call: Call) -> list[np.ndarray]:
        return self.sides[side].adapter.run(self.functions[side], call)

    def observe(self, call: Call, request: Request) -> Observation:
        return observe_subject(self.sides[1].adapter, self.functions[1], replace(call, varied=True), request)

    def run(self) -> Compared:
        try:
            outputs = self.outputs(0, self.call)
        except Exception as error:
            outcome = conclude(self._label, self, raised("output", error, "the reference "))
            return Compared(outcome, (Observation(errors={"output": error}),))
        call, request, omitted = self._request(outputs)
        ask = partial(observe, self.sides[0].adapter, self.functions[0])
        answers, seen = ask(call, request), self.observe(call, request)
        names = [_part_name(index, path) for index, (path, _) in enumerate(sorted_leaves(self._nesting))]
        if seen.outputs and (wrong := _wrong_form(self.functions, names, outputs, seen.outputs)):
            seen = Observation(findings=wrong)
        errors = (raised(kind, error, "the reference ") for kind, error in answers.errors.items())
        seen.findings = sum(errors, answers.findings) + Findings(omitted=omitted) + seen.findings

        expectation = Expectation(call, request, answers, part_names=tuple(names))
        experiments = Experiments(ask, call, request, answers, self.seed)
        if seen.outputs and self.tolerance.atol is None:
            call, measured = with_measured_limits(experiments, conditioning=self.tolerance.is_derived)
            expectation = replace(expectation, call=call, answers=measured)
        outcome = self._assess(expectation, seen)
        if self.tolerance.is_derived:
            outcome = self._second_look(outcome, experiments, expectation, seen)
        return Compared(self._without_nans(outcome, expectation), (answers, seen), expectation)

    def confirm(self, compared: Compared) -> Compared:
        """Compiling quickly can spoil a right function, so wrong numbers must show without that too."""
        reference, port = (side.adapter for side in self.sides)
        if not (compared.outcome.causes_of_wrong_numbers and (reference.compiles or port.compiles)):
            return compared
        with reference.compiling_as_usual(), port.compiling_as_usual():
            usual = self.run()
        is_excused = compared.outcome.is_excused_by(usual.outcome, lambda: self.run().outcome)
        return usual if is_excused else compared

    @property
    def _label(self) -> Label:
        compute = self.call.accuracy.compute
        return Label(compute, name_of(self.sides[0].function), {"dtype": compute})

    @property
    def _nesting(self) -> Any:
        return self.functions[0].result

    def _request(self, outputs: list[np.ndarray]) -> tuple[Call, Request, list[str]]:
        """What both functions are asked, and what is too large to ask."""
        call = self.call
        if any(part.dtype.kind == "c" for part in outputs):
            raise SignatureError("complex results are not supported; return their real and imaginary parts")
        floating = [part for part in outputs if is_float(part)]
        finest = min((part.dtype.name for part in floating), key=epsilon, default="float64")
        if epsilon(finest) > epsilon(call.accuracy.compute):
            # A reference that narrows its result rounds its derivatives as much.
            call = replace(call, accuracy=unknown_accuracy(finest, list(call.arrays.values())))
        rows, columns = sum(p.size for p in floating), sum(call.args[name].size for name in call.wrt)
        longest, arrays, parts = max(rows, columns), len(call.wrt), len(floating)
        joint = parts > 1 and (parts * arrays > _MOST_GRADIENTS or (parts - 1) * longest > _MOST_ENTRIES)
        dense = rows <= _MOST_ROWS and rows * longest <= _MOST_ENTRIES and rows * arrays <= _MOST_BLOCKS
        rng = np.random.default_rng(self.seed)
        request = replace(
            make_request(replace(call, dense=dense and not joint), outputs, self.order, rng), joint=joint
        )
        omitted = []
        if request.order and call.wrt and not request.dense:
            omitted.append(
                f"the dense Jacobian of {rows:,} outputs with respect to {columns:,} numbers, "
                "which is too large; pass smaller arguments, or fewer in wrt"
            )
        if request.order and call.wrt and joint:
            omitted.append(f"the gradient of each of the {parts:,} parts by itself; they were taken together")
        return call, request, omitted

    def _assess(self, expectation: Expectation, seen: Observation) -> Outcome:
        return assess(
            self._label, self, expectation, seen, Judge(tolerance=self.tolerance, infers_dtypes=True)
        )

    def _second_look(
        self, outcome: Outcome, experiments: Experiments, expectation: Expectation, seen: Observation
    ) -> Outcome:
        """Before numbers are called wrong, measures what rounding in many directions does."""
        first, smooth, taken = expectation, expectation, -1
        while (depth := _depth(outcome)) > taken:
            request = replace(first.request, order=first.request.order * bool(depth), dense=depth == 2)
            limits, taken = shaken_limits(experiments, request, first.answers), depth
            smooth, expectation = (replace(first, answers=answers) for answers in limits)
            outcome = self._assess(expectation, seen)
        # What is wrong beyond any kink is the fault. Beside it, what a kink explains would only mislead.
        if taken < 0 or outcome.mismatches or not (strict := self._assess(smooth, seen)).mismatches:
            return outcome
        compute = first.call.accuracy.compute
        if self.dtype != "float64" and any(a.itemsize < 8 for a in self.call.arrays.values() if is_float(a)):
            # Nothing then lies within rounding of a kink, unless it is on one.
            wide = replace(self, dtype="float64", accuracy=experiments.call.accuracy).run().outcome
            if wide.status == "passed" and set(wide.unsupported) <= set(outcome.unsupported):
                return replace(outcome, omitted=[*outcome.omitted, _SETTLED_IN_FLOAT64.format(compute)])
            if wide.mismatches and all(mismatch.wrong for mismatch in wide.mismatches):
                return replace(strict, mismatches=_reworded(wide, "in float64 too, {}"))
        return replace(strict, mismatches=_reworded(strict, _NEAR_KINK))

    def _without_nans(self, outcome: Outcome, expectation: Expectation) -> Outcome:
        """Two functions that give no finite number are not shown to agree, so nothing counts as compared."""
        blank = {
            probe: None
            for probe, value in expectation.answers.values.items()
            if is_float(value) and value.size and not np.isfinite(value).any()
        }
        if outcome.mismatches or not blank:
            return outcome
        parts = {probe.part for probe in blank if probe.kind == "output"}
        kept = [
            m
            for m in outcome.measurements
            if m.part not in parts and (m.kind, m.argument, m.part) not in blank
        ]
        arguments: dict[Probe, list[str]] = {}
        for probe in blank:
            if probe.kind == "output" or (probe.kind != "jacobian" and probe.part not in parts):
                arguments.setdefault(probe._replace(argument=""), []).append(probe.argument)
        probes = (p._replace(argument=self.arguments.listing(filter(None, n))) for p, n in arguments.items())
        omitted = [
            f"the {expectation.describe(probe)}, which is only NaN or infinite; try other arguments"
            for probe in probes
        ]
        return replace(outcome, measurements=kept, omitted=[*outcome.omitted, *omitted])


def _depth(outcome: Outcome) -> int:
    """The least that shows a wrong number: 0 for values, 1 for derivatives, 2 for Jacobians, else -1."""
    depths = {"output": 0, "jacobian": 2}
    return min((depths.get(m.kind, 1) for m in outcome.mismatches if m.limit > 0), default=-1)


def _reworded(outcome: Outcome, template: str) -> list[Mismatch]:
    return [replace(mismatch, message=template.format(mismatch.message)) for mismatch in outcome.mismatches]


def _part_name(index: int, path: Path) -> str:
    return f"result{subscripts(path)}" if any(not isinstance(key, int) for key in path) else f"part {index}"


def _wrong_form(
    functions: list[Bound], names: list[str], expected: list[np.ndarray], outputs: list[np.ndarray]
) -> Findings | None:
    wanted, got = (function.result for function in functions)
    if (keys := _keys(got)) and (right_keys := _keys(wanted)) and keys != right_keys:
        return mismatched("wrong keys", f"the result has the keys {keys}; expected {right_keys}")
    if len(outputs) != len(expected):
        return None  # The judge lists the shapes of both.
    if got != wanted:
        message = f"the result has the structure {_structure(got)}; expected {_structure(wanted)}"
        return mismatched("wrong structure", message)
    for name, actual, right in zip(names, outputs, expected, strict=True):
        if _kind(actual) != _kind(right):
            which = name if len(outputs) > 1 else "the result"
            return mismatched("wrong dtype", f"{which} has dtype {actual.dtype}; expected {right.dtype}")
    return None


def _keys(nesting: Any) -> list[Any]:
    if isinstance(nesting, Mapping):
        return [*nesting, *_keys(tuple(nesting.values()))]
    return [key for item in nesting for key in _keys(item)] if isinstance(nesting, tuple) else []


def _structure(nesting: Any) -> str:
    return repr(nesting).replace("Ellipsis", "array")


def _kind(array: np.ndarray) -> str:
    """Frameworks differ in the width and the sign of their integers, so those do not count."""
    return "f" if is_float(array) else array.dtype.kind.replace("u", "i")
