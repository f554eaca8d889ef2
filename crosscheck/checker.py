"""A user's function, set up to face one operation's cases."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from crosscheck import frameworks, oracle
from crosscheck.call import Call
from crosscheck.cases.case import Case
from crosscheck.cases.scene import Scene
from crosscheck.comparison import Judge
from crosscheck.errors import SignatureError, UsageError, summarize
from crosscheck.frameworks.base import Framework
from crosscheck.isolation import Isolation
from crosscheck.loading import load, name_of, signature_of
from crosscheck.oracle import Expectation
from crosscheck.probes import check_order, observe
from crosscheck.report.outcome import Outcome
from crosscheck.tolerance import Tolerance


@dataclass(frozen=True)
class Checker:
    function: Callable
    framework: str
    device: str
    order: int
    wrt: Sequence[str | int] | str | int | None
    tolerance: Tolerance
    target: str | None = None  # how the command line named the function

    @classmethod
    def of(
        cls,
        fn: Callable | str,
        framework: str,
        device: Any,
        level: str,
        order: int | None,
        wrt: Any,
        tolerance: Tolerance,
    ) -> "Checker":
        """From the arguments of `check`."""
        frameworks.check_name(framework)
        order = (2 if level == "strict" else 1) if order is None else check_order(order)
        function, target = (load(fn), fn) if isinstance(fn, str) else (fn, None)
        return cls(function, framework, str(device), order, wrt, tolerance, target)

    @cached_property
    def adapter(self) -> Framework:
        return frameworks.load(self.framework, self.device)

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

    def declined(self, case: Case, call: Call) -> Outcome | None:
        """The outcome if the function does not support the case, which spares the oracle its work."""
        call, outcome = self.as_passed(call), self._blank(case)
        if (reason := self._unbound(call)) is not None:
            outcome.unsupported.append(f"its signature {reason}")
            return outcome
        if self._may_crash(case):
            return None
        adapter = self.adapter
        try:
            adapter.shapes(self.function, call)
        except NotImplementedError as error:
            outcome.unsupported.append(summarize(error))
            return outcome
        except Exception:
            pass  # `judge` will meet it again, and report it
        return None

    def judge(self, case: Case, expectation: Expectation) -> Outcome:
        step = partial(
            observe, self.adapter, self.function, self.as_passed(expectation.call), expectation.request
        )
        seen = self._isolation.observe(step) if self._may_crash(case) else step()
        judge = Judge(self.tolerance, case.operation.align, widens=self.framework == "numpy")
        return judge.judge(self._blank(case), expectation, seen)

    def outcome(self, case: Case) -> Outcome:
        call = self.call(case)
        return self.declined(case, call) or self.judge(case, oracle.expect(case, call, self.order))

    @cached_property
    def _isolation(self) -> Isolation:
        return Isolation()

    def _may_crash(self, case: Case) -> bool:
        # JAX and TensorFlow check their indices, and like CUDA they do not survive a fork.
        wild = case.options.get("inputs") == "wild_points"
        return wild and self.framework in ("torch", "numpy") and self.device == "cpu"

    def _blank(self, case: Case) -> Outcome:
        return Outcome(
            case.id, case.name, case.options, f"{name_of(self.function)} in {self.framework}", self.device
        )

    def _unbound(self, call: Call) -> str | None:
        try:
            if self.signature is not None:
                self.signature.bind(*call.args.values(), **call.kwargs)
        except TypeError as error:
            return str(error)
        return None
