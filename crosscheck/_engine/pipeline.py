"""The one pipeline behind every entry point: expected answers and a subject in, an outcome out."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._core.probe import Request
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings
from crosscheck._judge.judge import Judge
from crosscheck._judge.observation import Observation
from crosscheck._report.outcome import Outcome


class Subject(Protocol):
    """What is under test: a user's function, one of ours, or a file of results."""

    @property
    def title(self) -> str: ...

    @property
    def device(self) -> str: ...

    def observe(self, call: Call, request: Request) -> Observation: ...


class Label(NamedTuple):
    """What an outcome is filed under."""

    case: str
    operation: str
    options: Mapping[str, Any]
    picture: str | None = None
    whole_jacobian: str | None = None
    is_stress: bool = False

    @classmethod
    def of(cls, case: Case) -> "Label":
        whole_jacobian = case.operation.run.jacobian_wrt if case.picture else None
        return cls(case.id, case.name, case.shown_options, case.picture, whole_jacobian, case.is_stress)


def examine(label: Label, subject: Subject, expectation: Expectation, judge: Judge) -> Outcome:
    return assess(label, subject, expectation, subject.observe(expectation.call, expectation.request), judge)


def assess(
    label: Label, subject: Subject, expectation: Expectation, seen: Observation, judge: Judge
) -> Outcome:
    call = expectation.call
    halves = any(is_float(array) and array.itemsize == 2 for array in call.arrays.values())
    return conclude(
        label,
        subject,
        judge.judge(expectation, seen),
        kernels=seen.kernels,
        shape=call.shape,
        precision="16-bit" if halves else call.accuracy.compute,
        near_kinks=expectation.near_kinks if seen.outputs else 0,
    )


def conclude(label: Label, subject: Subject, findings: Findings, **details: Any) -> Outcome:
    """The outcome of `findings`. By itself, it serves a case that ends before anything is compared."""
    return Outcome(
        subject=subject.title, device=subject.device, **label._asdict(), **vars(findings), **details
    )
