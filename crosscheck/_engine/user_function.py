"""A user's function, set up to face one operation's cases."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, combinations
from math import inf
from numbers import Real
from typing import Any

from crosscheck._cases.case import Case, check_kinks
from crosscheck._cases.selection import Plan
from crosscheck._core.call import Call
from crosscheck._core.errors import CrashError, HangError, SignatureError, UsageError
from crosscheck._core.loading import load, name_of, signature_of, takes
from crosscheck._core.probe import Request, check_order
from crosscheck._engine.caller import Caller, errors_in
from crosscheck._engine.isolation import Isolation
from crosscheck._frameworks import Framework, find_framework
from crosscheck._judge.findings import Findings, raised
from crosscheck._judge.limits import Tolerance
from crosscheck._judge.observation import Observation
from crosscheck._operations.scene import Scene

TIMEOUT = 120.0  # seconds
_UNBOUND = re.compile(
    r"keyword|expected at most \d+ arg|incompatible function arg|too many inputs", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class UserFunction:
    function: Callable
    framework: Framework
    plan: Plan
    device: str
    order: int
    wrt: Sequence[str | int] | str | int | None
    tolerance: Tolerance
    kinks: str
    backward: Callable | None
    timeout: float | None
    isolate: bool
    # How the command line named the two functions.
    target: str | None = None
    backward_target: str | None = None

    @classmethod
    def of(
        cls,
        fn: Callable | str,
        plan: Plan,
        *,
        framework: str,
        device: Any,
        order: int | None,
        kinks: str,
        backward: Callable | str | None,
        timeout: float | None,
        **others: Any,
    ) -> "UserFunction":
        """From the arguments of `check`. Raises unless the function can take the plainest of the cases."""
        if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
            raise UsageError(f"timeout must be a number of seconds above 0, or None; got {timeout!r}")
        if not (backward is None or isinstance(backward, str) or callable(backward)):
            raise SignatureError(f"backward must be a function; got {type(backward).__name__}")
        user = cls(
            framework=find_framework(framework),
            plan=plan,
            order=(2 if plan.level == "strict" else 1) if order is None else check_order(order),
            kinks=check_kinks(kinks),
            timeout=None if timeout in (None, inf) else timeout,
            function=load(fn) if isinstance(fn, str) else fn,
            target=fn if isinstance(fn, str) else None,
            backward=load(backward) if isinstance(backward, str) else backward,
            backward_target=backward if isinstance(backward, str) else None,
            device=str(device),
            **others,
        )
        user._verify()
        return user

    @property
    def title(self) -> str:
        return f"{name_of(self.function)} in {self.framework.name}"

    @property
    def has_gradients(self) -> bool:
        """False where finite differences stand in for its own."""
        return self.framework.has_autodiff or self.backward is not None

    @cached_property
    def signature(self) -> inspect.Signature | None:
        return signature_of(self.function)

    @cached_property
    def left_out(self) -> dict[str, Any]:
        """The options that have one value in this check, and no parameter in the function."""
        return {name: value for name, value in self._fixed.items() if not takes(self.signature, name)}

    @property
    def only(self) -> dict[str, list[Any]]:
        """What a check of one case must be told of those, since the case fixes only its primary options."""
        primary = [option.name for option in self.plan.operation.options if option.primary]
        return {name: [value] for name, value in self.left_out.items() if name not in primary}

    @cached_property
    def isolation(self) -> Isolation[Caller]:
        caller = Caller(
            function=self.function,
            backward=self.backward,
            framework=self.framework.name,
            device=self.device,
            defaults={**self.plan.operation.omissible, **self._fixed},
            optional=frozenset({*self._fixed, "channels_last"}),
        )
        return Isolation(caller, self.framework, self.device, timeout=self.timeout, isolate=self.isolate)

    def start(self) -> str:
        """Starts the framework on the device, and returns the settings of precision that it has there."""
        return self.isolation.run(Caller.precision, timed=False)

    def find_missing_parameters(self) -> None:
        """A module, a compiled function or a decorator hides which options it takes, so a call must tell."""
        named = self.signature.parameters if self.signature else {}
        hidden = [name for name in self._fixed if name not in named and name not in self.left_out]
        call = self.as_passed(self._plain_call)
        for dropped in (
            chain.from_iterable(combinations(hidden, n) for n in range(len(hidden) + 1)) if hidden else ()
        ):
            kwargs = {name: value for name, value in call.kwargs.items() if name not in dropped}
            try:
                found = self.isolation.run(Caller.attempt, replace(call, kwargs=kwargs), errors=errors_in)
            except (CrashError, HangError):
                return
            if not any(_UNBOUND.search(mismatch.message) for mismatch in found.mismatches):
                self.left_out.update({name: self._fixed[name] for name in dropped})
                return

    def call(self, case: Case, scene: Scene | None = None, *, either: bool | None = None) -> Call:
        call = case.call(scene, either=self.kinks == "either" if either is None else either)
        if call.varied:
            others = (self.plan.unlike(case, shape).call() for shape in ("one_point", "portrait"))
            call = replace(call, others=tuple(map(self.as_passed, others)))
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
        """The call without the options that are left out, `channels_last` too unless it is a parameter."""
        dropped = set(self.left_out)
        if self.signature is None or "channels_last" not in self.signature.parameters:
            dropped.add("channels_last")
        return replace(
            call, kwargs={name: value for name, value in call.kwargs.items() if name not in dropped}
        )

    def observe(self, call: Call, request: Request, *, as_usual: bool = False) -> Observation:
        """With `as_usual`, the function is compiled as the user's own program would compile it."""
        call, step = self.as_passed(call), Caller.observe_as_usual if as_usual else Caller.observe
        if (reason := _unbound(self.signature, call)) is not None:
            return Observation(findings=Findings(unsupported=[f"its signature {reason}"]))
        try:
            return self.isolation.run(step, call, request, errors=lambda seen: errors_in(seen.findings))
        except (CrashError, HangError) as error:
            return Observation(findings=raised("output", error))

    def attempt(self, case: Case) -> Findings:
        """What the cheapest call on the case raises or declines."""
        call = self.as_passed(self.call(case))
        if (reason := _unbound(self.signature, call)) is not None:
            return Findings(unsupported=[reason])
        try:
            return self.isolation.run(Caller.attempt, call, errors=errors_in)
        except (CrashError, HangError) as error:
            return raised("output", error)

    @cached_property
    def _plain_call(self) -> Call:
        return self.call(self.plan.plain(self.plan.cases[0]))

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        """The keywords that pass an option's one value as it is."""
        passed = self._plain_call.kwargs if self.plan.fixed else {}
        fixed = {name: value for name, value in self.plan.fixed.items() if name != "channels_last"}
        return {
            name: value
            for name, value in fixed.items()
            if type(passed.get(name)) is type(value) and passed[name] == value
        }

    def _verify(self) -> None:
        # A keyword that `only` asks for may be missing: its cases are then declined.
        case, like = self.plan.cases[0], self.plan.operation.name
        call = self._plain_call if case.at_defaults == self.plan.plain(case) else self.call(case.at_defaults)
        keywords = [name for name in call.kwargs if name != "channels_last"]
        wanted = ", ".join([*call.args, *(f"{name}=..." for name in keywords)])
        hint = ". It needs no parameter for an option that only= (--only) fixes to one value"
        if (reason := _unbound(self.signature, self.as_passed(call))) is not None:
            raise SignatureError(
                f"{name_of(self.function)}{self.signature} does not have the signature of {like}({wanted}): "
                + reason
                + hint * ("unexpected keyword" in reason)
            )
        if self.backward is not None:
            signature = signature_of(inspect.unwrap(self.backward))
            optional = [name for name in (*self._fixed, "channels_last") if not takes(signature, name)]
            kwargs = {name: value for name, value in call.kwargs.items() if name not in optional}
            if (reason := _unbound(signature, Call({"cotangent": None, **call.args}, kwargs))) is not None:
                raise SignatureError(
                    f"{name_of(self.backward)}{signature} does not have the signature "
                    f"backward(cotangent, {wanted}): {reason}"
                )


def _unbound(signature: inspect.Signature | None, call: Call) -> str | None:
    try:
        if signature is not None:
            signature.bind(*call.args.values(), **call.kwargs)
    except TypeError as error:
        return str(error)
    return None
