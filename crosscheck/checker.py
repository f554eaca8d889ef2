"""A user's function, set up to face one operation's cases."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from crosscheck import frameworks, oracle
from crosscheck.call import Call
from crosscheck.cases.case import Case, Only, choose, narrow
from crosscheck.cases.options import Option
from crosscheck.cases.scene import Scene
from crosscheck.comparison import Judge
from crosscheck.errors import SignatureError, UsageError, summarize
from crosscheck.frameworks.base import Framework
from crosscheck.isolation import Isolation
from crosscheck.loading import name_of
from crosscheck.operations import find_operation
from crosscheck.operations.operation import Operation
from crosscheck.oracle import Expectation
from crosscheck.probes import check_order, observe
from crosscheck.report.outcome import Outcome
from crosscheck.tolerance import Tolerance


def select_cases(
    like: str,
    level: str,
    only: Only | None,
    dtypes: Any,
    channels_last: bool,
    seed: int,
    framework: str | None = None,
) -> list[Case]:
    operation, only = find_operation(like), dict(only or {})
    names = [option.name for option in operation.options]
    if dtypes is not None and "dtype" in names:
        only["dtype"] = dtypes
    if channels_last or "channels_last" in names:
        # The layout is a property of the function, not something that each must offer both ways.
        only.setdefault("channels_last", [bool(channels_last)])
    options = narrow(operation, level, only)
    # In JAX each type is one more compilation of the user's function, so types are covered in pairs there.
    cases = choose(
        operation, narrow(operation, "core", only), "core", "modes" if framework == "jax" else "types", seed
    )
    # What `only` asks for by name is run even if the original does not promise it.
    if level == "strict":
        cases += _each_extra_alone(operation, narrow(operation, "core", only), options, seed)
    if level == "strict" or not cases:
        cases += choose(operation, options, "strict", "pairs", seed)
    if not cases:
        raise UsageError(f"only: no case of {like} has these options together: {only}")
    return list({case.id: case for case in cases}.values())


def _each_extra_alone(
    operation: Operation, core: list[Option], strict: list[Option], seed: int
) -> list[Case]:
    """Each value that `strict` adds, in otherwise plain cases, so that refusing one does not hide another."""
    plain = [option if option.primary else option.restricted(option.values[:1]) for option in core]
    cases = []
    for index, (narrower, option) in enumerate(zip(core, strict, strict=True)):
        depth = "modes" if option.free and not option.primary else "values"
        for value in option.values[len(narrower.values) :]:
            options = [*plain[:index], option.restricted([value]), *plain[index + 1 :]]
            cases += choose(operation, options, "strict", depth, seed)
    return cases


def default_order(order: int | None, level: str) -> int:
    return (2 if level == "strict" else 1) if order is None else check_order(order)


@dataclass(frozen=True)
class Checker:
    function: Callable
    framework: str
    device: str
    order: int
    wrt: Sequence[str | int] | str | int | None
    tolerance: Tolerance
    target: str | None = None  # how the command line named the function

    def __post_init__(self) -> None:
        frameworks.check_name(self.framework)
        if not callable(self.function):
            raise SignatureError(f"fn must be a function; got {type(self.function).__name__}")

    @cached_property
    def adapter(self) -> Framework:
        return frameworks.load(self.framework, self.device)

    @cached_property
    def signature(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self.function, follow_wrapped=False)
        except (TypeError, ValueError):
            return None  # not known for some compiled functions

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
