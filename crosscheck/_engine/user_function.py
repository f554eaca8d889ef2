"""A user's function, set up to face one operation's cases."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.errors import SignatureError, UsageError, summarize
from crosscheck._core.loading import load, name_of, signature_of
from crosscheck._core.probe import Request, check_order
from crosscheck._engine import oracle
from crosscheck._engine.isolation import Isolation
from crosscheck._engine.pipeline import Label, conclude, examine
from crosscheck._frameworks import Framework, find_framework
from crosscheck._frameworks.base import Adapter
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings
from crosscheck._judge.judge import Judge
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation, observe
from crosscheck._operations.scene import Scene
from crosscheck._report.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class UserFunction:
    function: Callable
    framework: Framework
    device: str
    order: int
    wrt: Sequence[str | int] | str | int | None
    tolerance: Tolerance
    target: str | None = None  # how the command line named the function

    @classmethod
    def of(
        cls, fn: Callable | str, *, framework: str, device: Any, level: str, order: int | None, **others: Any
    ) -> "UserFunction":
        """From the arguments of `check`."""
        return cls(
            framework=find_framework(framework),
            order=(2 if level == "strict" else 1) if order is None else check_order(order),
            function=load(fn) if isinstance(fn, str) else fn,
            target=fn if isinstance(fn, str) else None,
            device=str(device),
            **others,
        )

    @property
    def title(self) -> str:
        return f"{name_of(self.function)} in {self.framework.name}"

    @cached_property
    def adapter(self) -> Adapter:
        return self.framework.adapter(self.device)

    @cached_property
    def signature(self) -> inspect.Signature | None:
        return signature_of(self.function)

    def verify(self, case: Case) -> None:
        """Raises unless the function can take the case's operation in its plainest form."""
        primary = {o.name: case.options[o.name] for o in case.operation.options if o.primary}
        plain = replace(case, options={**case.operation.defaults, **primary})
        call = self.as_passed(self.call(plain))
        if (reason := self._unbound(call)) is not None:
            wanted = ", ".join([*call.args, *(f"{name}=..." for name in call.kwargs)])
            raise SignatureError(
                f"{name_of(self.function)}{self.signature} does not have the signature of "
                f"{case.name}({wanted}): {reason}"
            )

    def call(self, case: Case, scene: Scene | None = None) -> Call:
        call = case.call(scene)
        if self.wrt is None:
            return call
        names = dict(enumerate(call.args)) | {name: name for name in (*call.args, *call.wrt, "fill")}
        wanted = [self.wrt] if isinstance(self.wrt, (str, int)) else list(self.wrt)
        if any(name not in names for name in wanted):
            raise UsageError(
                f"wrt must be among {call.wrt} for {case.name}, or their positions; got {self.wrt!r}"
            )
        return replace(call, wrt=tuple(name for name in call.wrt if name in [names[key] for key in wanted]))

    def as_passed(self, call: Call) -> Call:
        """The call without `channels_last`, unless the function has a parameter of that name."""
        if self.signature is not None and "channels_last" in self.signature.parameters:
            return call
        return replace(call, kwargs={name: v for name, v in call.kwargs.items() if name != "channels_last"})

    def observe(self, call: Call, request: Request) -> Observation:
        step = partial(observe, self.adapter, self.function, self.as_passed(call), request)
        return self._isolation.observe(step) if self._may_crash(call) else step()

    def examine(self, case: Case, expectation: Expectation) -> Outcome:
        judge = Judge(tolerance=self.tolerance, align=case.operation.align, widens=self.framework.widens)
        return examine(Label.of(case), self, expectation, judge)

    def outcomes(self, cases: Sequence[Case]) -> Iterator[Outcome]:
        """The function runs in this thread alone. A case that it declines costs the oracle nothing."""
        calls = [(case, self.call(case)) for case in cases]
        refusals = [self._refusal(call) for _, call in calls]
        taken = [pair for pair, refusal in zip(calls, refusals, strict=True) if refusal is None]
        expectations = oracle.expect_all(taken, self.order)
        for case, refusal in zip(cases, refusals, strict=True):
            if refusal is None:
                yield self.examine(case, next(expectations))
            else:
                yield conclude(Label.of(case), self, Findings(unsupported=[refusal]))

    def _refusal(self, call: Call) -> str | None:
        call, adapter = self.as_passed(call), self.adapter
        if (reason := self._unbound(call)) is not None:
            return f"its signature {reason}"
        try:
            if not self._may_crash(call):
                adapter.shapes(self.function, call)
        except NotImplementedError as error:
            return summarize(error)
        except Exception:
            pass  # `observe` will meet it again, and report it.
        return None

    @cached_property
    def _isolation(self) -> Isolation:
        return Isolation()

    def _may_crash(self, call: Call) -> bool:
        # CUDA does not survive a fork.
        return call.has_wild_points and self.framework.can_crash and self.device == "cpu"

    def _unbound(self, call: Call) -> str | None:
        try:
            if self.signature is not None:
                self.signature.bind(*call.args.values(), **call.kwargs)
        except TypeError as error:
            return str(error)
        return None
