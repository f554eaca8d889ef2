"""Groups failures that have one cause, and says which options set them apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosscheck._core.text import one_line
from crosscheck._judge.findings import OTHER_SIDE, Mismatch
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.outcome import Outcome

Conditions = dict[str, list[Any]]


@dataclass(frozen=True)
class Failure:
    """The cases in which one implementation goes wrong in one way."""

    operation: str
    subject: str
    device: str
    conditions: Conditions  # the values of those options that set the failing cases apart
    cases: list[str]
    example: Outcome
    mismatch: Mismatch  # the example's
    replay: str = ""  # a command that runs the example again
    shrunk: str = ""  # the mismatch on the smallest input that shows it
    snippet: str = ""  # Python that reproduces it
    diagnosis: Diagnosis | None = None

    @property
    def title(self) -> str:
        extent = _extent(self.cases, self.conditions)
        return one_line(
            f"{self.operation} ({self.subject}, {self.device}): {self.mismatch.cause} in {extent}"
        )

    @property
    def message(self) -> str:
        return one_line(f"{self.example.case}: {self.mismatch.message}")

    @property
    def sections(self) -> dict[str, str]:
        sections = {
            "case": self.message,
            "shrunk": one_line(self.shrunk),
            "diagnosis": str(self.diagnosis or ""),
            "replay": one_line(self.replay),
        }
        return {name: text for name, text in sections.items() if text}

    def __str__(self) -> str:
        lines = [f"  {name}: " + text.replace("\n", "\n    ") for name, text in self.sections.items()]
        # The snippet is not indented, so that it can be pasted as it is.
        return "\n".join(
            [self.title, *lines, *(["  to reproduce it:", "", self.snippet] if self.snippet else [])]
        )


@dataclass(frozen=True)
class Unsupported:
    """The cases that one implementation declines for one reason."""

    operations: list[str]
    subject: str
    reason: str
    conditions: Conditions
    cases: list[str]

    def __str__(self) -> str:
        extent = _extent(self.cases, self.conditions)
        return f"{', '.join(self.operations)} ({self.subject}): {self.reason} [{extent}]"


def _extent(cases: Sequence[str], conditions: Conditions) -> str:
    where = " and ".join(f"{name} is {' or '.join(map(str, values))}" for name, values in conditions.items())
    return counted(len(cases), "case") + (f", where {where}" if where else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class RowKey(NamedTuple):
    operation: str
    subject: str
    device: str


def by_row(outcomes: Sequence[Outcome]) -> dict[RowKey, list[Outcome]]:
    rows = defaultdict(list)
    for outcome in outcomes:
        rows[RowKey(outcome.operation, outcome.subject, outcome.device)].append(outcome)
    return rows


def group_failures(outcomes: Sequence[Outcome]) -> list[Failure]:
    failures = []
    for key, row in by_row(outcomes).items():
        passing = [outcome for outcome in row if outcome.status == "passed"]
        for cause in dict.fromkeys(mismatch.cause for outcome in row for mismatch in outcome.mismatches):
            failing = [outcome for outcome in row if any(m.cause == cause for m in outcome.mismatches)]
            for group, conditions in (_one_group if cause == OTHER_SIDE else _groups)(failing, passing):
                mismatch = next(m for m in group[0].mismatches if m.cause == cause)
                cases = [outcome.case for outcome in group]
                failures.append(
                    Failure(
                        **key._asdict(),
                        conditions=conditions,
                        cases=cases,
                        example=group[0],
                        mismatch=mismatch,
                    )
                )
    return sorted(failures, key=lambda failure: -len(failure.cases))


def group_unsupported(outcomes: Sequence[Outcome]) -> list[Unsupported]:
    found = []
    for subject, reason in dict.fromkeys((o.subject, reason) for o in outcomes for reason in o.unsupported):
        group = [o for o in outcomes if o.subject == subject and reason in o.unsupported]
        operations = list(dict.fromkeys(outcome.operation for outcome in group))
        others = [
            o
            for o in outcomes
            if o.subject == subject and o.operation in operations and reason not in o.unsupported
        ]
        found.append(
            Unsupported(operations, subject, reason, _conditions(group, others), [o.case for o in group])
        )
    return found


def _span(group: Sequence[Outcome]) -> Conditions:
    shared = [name for name in group[0].options if all(name in outcome.options for outcome in group)]
    return {name: list(dict.fromkeys(outcome.options[name] for outcome in group)) for name in shared}


def _within(outcomes: Sequence[Outcome], conditions: Conditions) -> list[Outcome]:
    return [
        o
        for o in outcomes
        if all(o.options.get(name, values[0]) in values for name, values in conditions.items())
    ]


def _one_group(failing: list[Outcome], passing: Sequence[Outcome]) -> list[tuple[list[Outcome], Conditions]]:
    """Another side is one cause, wherever it shows. If plain cases fail, they set the conditions."""
    plain = [outcome for outcome in failing if not outcome.is_stress]
    witnesses = [outcome for outcome in passing if not (plain and outcome.is_stress)]
    conditions = _conditions(plain or failing, witnesses)
    return [(failing, conditions if len(_within(failing, conditions)) == len(failing) else {})]


def _groups(failing: list[Outcome], passing: Sequence[Outcome]) -> list[tuple[list[Outcome], Conditions]]:
    """A stress case may pass for lack of points where the fault is, so the others set the conditions."""
    plain, stressed = (
        [outcome for outcome in failing if outcome.is_stress == kind] for kind in (False, True)
    )
    groups, witnesses = [], [outcome for outcome in passing if not outcome.is_stress]
    for group in _split(plain, witnesses) if plain else ():
        conditions = _conditions(group, witnesses)
        alike = _within(stressed, conditions)
        stressed = [outcome for outcome in stressed if not any(outcome is one for one in alike)]
        groups.append((group + alike, conditions))
    return groups + [
        (group, _conditions(group, passing)) for group in (_split(stressed, passing) if stressed else ())
    ]


def _split(failing: list[Outcome], passing: Sequence[Outcome]) -> list[list[Outcome]]:
    """One group if few passing cases lie among the failing ones. If many do, there may be two causes."""

    def solid(group: list[Outcome]) -> bool:
        return 10 * len(_within(passing, _span(group))) <= len(group)

    if solid(failing):
        return [failing]
    slices = [
        _within(failing, {name: [value]}) for name, values in _span(failing).items() for value in values
    ]
    largest = max((group for group in slices if len(group) > 2 and solid(group)), key=len, default=None)
    if largest is None:
        return [failing]
    taken = set(map(id, largest))
    return [largest, *_split([outcome for outcome in failing if id(outcome) not in taken], passing)]


def _conditions(group: Sequence[Outcome], others: Sequence[Outcome]) -> Conditions:
    """The fewest options, chosen greedily, whose values in `group` rule out the `others`.

    None if they rule out less than half, which would only mislead.
    """
    span, chosen, count = _span(group), {}, len(others)
    while others and span:
        name = min(span, key=lambda name: len(_within(others, {name: span[name]})))
        left = _within(others, {name: span[name]})
        if len(left) == len(others):
            break
        chosen[name], others = span.pop(name), left
    return chosen if 2 * len(others) <= count else {}
