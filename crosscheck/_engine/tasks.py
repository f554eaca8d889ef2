"""Runs one case of `crosscheck run` on each implementation that faces it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crosscheck._core.call import Call
from crosscheck._core.pictures import Picture
from crosscheck._core.probe import Request
from crosscheck._engine import oracle
from crosscheck._engine.implementations import Implementation
from crosscheck._engine.pipeline import Label, examine
from crosscheck._engine.schedule import Task, takers
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Mismatch
from crosscheck._judge.judge import Judge
from crosscheck._judge.observation import Observation
from crosscheck._operations import OPERATIONS
from crosscheck._operations.operation import Identity
from crosscheck._report.outcome import Outcome


@dataclass(frozen=True)
class _OurFunction:
    implementation: Implementation
    name: str

    @property
    def title(self) -> str:
        return self.implementation.title

    @property
    def device(self) -> str:
        return self.implementation.device

    def observe(self, call: Call, request: Request) -> Observation:
        return self.implementation.observe(self.name, call, request)


@dataclass(frozen=True)
class _AsDerivative(_OurFunction):
    """Another operation, whose result stands in for a derivative of the call."""

    identity: Identity
    own_call: Call
    shape: tuple[int, ...]

    def observe(self, call: Call, request: Request) -> Observation:
        seen = super().observe(self.own_call, request)
        as_derivative = Observation(errors=seen.errors, findings=seen.findings, kernels=seen.kernels)
        try:
            if seen.outputs:
                view = self.identity.view(call, seen.outputs)
                as_derivative.values[self.identity.probe] = view.reshape(self.shape)
        except Exception as error:
            as_derivative.errors["output"] = error
        return as_derivative


def perform(task: Task, pictures: Sequence[Picture], order: int) -> list[Outcome]:
    case, label = task.case, Label.of(task.case)
    expectation = oracle.expect(case, case.call(case.scene(pictures)), 0 if label.whole_jacobian else order)
    outcomes, judge = list[Outcome](), Judge(align=case.operation.align)
    for implementation in task.implementations:
        subject = _OurFunction(replace(implementation, on_complex=case.is_complex), case.name)
        own = [examine(label, subject, expectation, judge)]
        # Where functions are compiled, each further one costs as much as a case of its own.
        is_small = not case.picture and expectation.call.window is None
        if own[0].compared and is_small and not case.is_complex and not implementation.framework.compiles:
            own += _identities(task, implementation, expectation)
        outcomes += own if implementation.may_decline(case) else map(_without_excuse, own)
    return outcomes


def _without_excuse(outcome: Outcome) -> Outcome:
    declined = [
        Mismatch("declined", f"it declined what it must take: {reason}") for reason in outcome.unsupported
    ]
    return replace(outcome, mismatches=[*outcome.mismatches, *declined], unsupported=[])


def _identities(task: Task, implementation: Implementation, expectation: Expectation) -> list[Outcome]:
    """Compares other operations' results with the derivatives that the oracle has just taken of this one."""
    outcomes = []
    for identity in task.case.operation.run.identities:
        call, expected = identity.derive(expectation.call, expectation.request), expectation.answers.values
        offered = implementation in takers(OPERATIONS[identity.operation], task.implementations)
        if offered and call is not None and identity.probe in expected:
            subject = _AsDerivative(
                implementation, identity.operation, identity, call, expected[identity.probe].shape
            )
            label = Label.of(task.case)._replace(operation=identity.operation)
            outcomes.append(replace(examine(label, subject, expectation, Judge()), near_kinks=0))
    return [
        outcome for outcome in outcomes if outcome.measurements or outcome.mismatches or outcome.unsupported
    ]
