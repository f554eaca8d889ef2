"""Puts a user's function through cases, and through more of them where it declines some."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from crosscheck._cases.case import Case
from crosscheck._core.process import Progress
from crosscheck._engine import oracle
from crosscheck._engine.oracle import Question
from crosscheck._engine.pipeline import Label, assess, conclude
from crosscheck._engine.user_function import UserFunction
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import CRASH, OTHER_SIDE, TIMEOUT, Findings
from crosscheck._judge.judge import Judge
from crosscheck._judge.observation import Observation
from crosscheck._operations.scene import Scene
from crosscheck._report.outcome import Outcome

_AT_ONCE = 12  # cases whose right answers are computed side by side
# The seconds that may go into such cases before the rest are left out. The check has failed by then.
_PATIENCE = {TIMEOUT: 20.0, CRASH: 120.0}
_NO_DIFFERENCES = "finite differences are not taken in stress cases"
_ONLY_AT_KINKS = '. It differs only at ties or kinks, which kinks="either" (--kinks either) keeps clear of'


class Examined(NamedTuple):
    outcome: Outcome
    expectation: Expectation | None = None  # None if the function gave no result
    seen: Observation | None = None


class Checking:
    """One pass over cases, which gives up on a function that hangs or crashes again and again."""

    def __init__(self, user: UserFunction) -> None:
        self._user = user
        self._accepted: dict[str, bool] = {}
        self._confirmed: set[str] = set()  # causes of wrong numbers
        self._lost: Counter[str] = Counter()  # cases, by cause
        self._seconds = dict.fromkeys(_PATIENCE, 0.0)

    def everything(self, progress: Progress) -> list[Outcome]:
        """The outcomes of the plan's cases, and of those that take the place of declined ones."""
        cases, outcomes = list(self._user.plan.cases), list[Outcome]()
        for outcome in self.outcomes(cases):
            outcomes.append(outcome)
            progress(len(outcomes), len(cases), outcome.case)
        declined = [
            c for c, o in zip(cases, outcomes, strict=True) if o.unsupported and o.status == "unsupported"
        ]
        further = self.further_cases(declined) if declined and not self.has_given_up else []
        for outcome in self.outcomes(further):
            outcomes.append(outcome)
            progress(len(outcomes), len(cases) + len(further), outcome.case)
        return outcomes

    def accepts(self, case: Case) -> bool:
        """False if the function declines the case. Any other trouble is for the case itself to show."""
        if case.id not in self._accepted and not self.has_given_up:
            started = time.monotonic()
            found = self._user.attempt(case)
            self._count_losses(found, started)
            self._accepted[case.id] = not found.unsupported
        return self._accepted.get(case.id, True)

    def further_cases(self, declined: Sequence[Case]) -> list[Case]:
        if self._user.plan.named:
            return []
        accepts = self.accepts
        plan = self._user.plan.fitted(accepts)
        further = plan.replanned(accepts)
        declined = [*declined, *(case for case in further if plan.taken_apart(case) and not accepts(case))]
        further += [one for case in declined if accepts(plan.plain(case)) for one in plan.taken_apart(case)]
        planned = {case.id for case in self._user.plan.cases}
        return list({case.id: case for case in further if case.id not in planned}.values())

    def outcomes(self, cases: Sequence[Case]) -> Iterator[Outcome]:
        """The function goes first, so that a case which it declines costs the oracle nothing."""
        user = self._user
        for start in range(0, len(cases), _AT_ONCE):
            batch = cases[start : start + _AT_ONCE]
            questions = [_question(user, case, None, user.order) for case in batch]
            observations = list(map(self._observe, questions))
            answers = oracle.answer_all(
                [q for q, seen in zip(questions, observations, strict=True) if seen.outputs]
            )
            for case, question, seen in zip(batch, questions, observations, strict=True):
                examined = _judged(user, case, next(answers) if seen.outputs else None, seen)
                examined = self._confirm(case, question, examined)
                yield _with_regard_to_kinks(user, case, None, user.order, examined).outcome

    @property
    def has_given_up(self) -> bool:
        return any(self._lost[cause] > 1 and self._seconds[cause] > most for cause, most in _PATIENCE.items())

    def _observe(self, question: Question) -> Observation:
        if self.has_given_up:
            return Observation(findings=Findings(omitted=["the cases after too many timeouts or crashes"]))
        started = time.monotonic()
        seen = self._user.observe(question.call, question.request)
        self._count_losses(seen.findings, started)
        return seen

    def _confirm(self, case: Case, question: Question, examined: Examined) -> Examined:
        """Compiling quickly can spoil a right function. That takes time to rule out, so once per cause."""
        user, causes = self._user, examined.outcome.causes_of_wrong_numbers
        if not user.framework.compiles or causes <= self._confirmed:
            return examined

        def again(*, as_usual: bool) -> Examined:
            seen = user.observe(question.call, question.request, as_usual=as_usual)
            return _judged(user, case, examined.expectation if seen.outputs else None, seen)

        usual = again(as_usual=True)
        if examined.outcome.is_excused_by(usual.outcome, lambda: again(as_usual=False).outcome):
            examined = usual
        self._confirmed |= examined.outcome.causes_of_wrong_numbers
        return examined

    def _count_losses(self, findings: Findings, started: float) -> None:
        for cause in _PATIENCE.keys() & {mismatch.cause for mismatch in findings.mismatches}:
            self._user.start()  # Starting again is part of what the case costs.
            self._lost[cause] += 1
            self._seconds[cause] += time.monotonic() - started


def examine(user: UserFunction, case: Case, scene: Scene | None, order: int) -> tuple[Question, Examined]:
    """One case, on its own scene or on another."""
    question = _question(user, case, scene, order)
    return question, _with_regard_to_kinks(user, case, scene, order, _examined(user, case, question))


def _question(
    user: UserFunction, case: Case, scene: Scene | None, order: int, either: bool | None = None
) -> Question:
    order = 0 if case.is_stress and not user.has_gradients else order
    return oracle.ask(case, user.call(case, scene, either=either), order)


def _examined(user: UserFunction, case: Case, question: Question) -> Examined:
    seen = user.observe(question.call, question.request)
    return _judged(user, case, oracle.answer(*question) if seen.outputs else None, seen)


def _judged(user: UserFunction, case: Case, expectation: Expectation | None, seen: Observation) -> Examined:
    if expectation is None:
        return Examined(conclude(Label.of(case), user, seen.findings))
    if user.order and case.is_stress and not user.has_gradients:
        seen.findings += Findings(omitted=[_NO_DIFFERENCES])
    judge = Judge(tolerance=user.tolerance, align=case.operation.align, widens=user.framework.widens)
    return Examined(assess(Label.of(case), user, expectation, seen, judge), expectation, seen)


def _with_regard_to_kinks(
    user: UserFunction, case: Case, scene: Scene | None, order: int, examined: Examined
) -> Examined:
    """Where a result mixes its points, each cannot have its side, so `either` moves them off the kinks."""
    mismatches = examined.outcome.mismatches
    if case.operation.avoid_kinks is None or examined.expectation is None:
        return examined

    def again(order: int, *, either: bool) -> Examined:
        return _examined(user, case, _question(user, case, scene, order, either))

    is_continuous = case.options.get("mode") != "nearest"
    if user.kinks == "either":
        # On a kink the value itself has only one side.
        on_kinks = again(0, either=False) if is_continuous and not mismatches else examined
        return on_kinks if on_kinks.outcome.mismatches else examined
    may_be_a_side = all(
        m.index is not None and not (is_continuous and m.kind == "output") for m in mismatches
    )
    if mismatches and may_be_a_side and again(order, either=True).outcome.status == "passed":
        sides = [
            m if m.cause == OTHER_SIDE else replace(m, cause=OTHER_SIDE, message=m.message + _ONLY_AT_KINKS)
            for m in mismatches
        ]
        return examined._replace(outcome=replace(examined.outcome, mismatches=sides))
    return examined
