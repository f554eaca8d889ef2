"""A user's function with its adapter: the part of a check that runs in a process of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import unwrap
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import FRAMEWORK_PACKAGES
from crosscheck._core.loading import signature_of, takes
from crosscheck._core.probe import Request
from crosscheck._engine.isolation import Isolation
from crosscheck._frameworks import find_framework
from crosscheck._frameworks.base import Adapter, Arrays, Cotangents, Pullback, Unaffordable
from crosscheck._frameworks.handwritten import Handwritten
from crosscheck._judge.findings import Findings, raised
from crosscheck._judge.observation import Observation
from crosscheck._judge.ways import observe_subject

_SMALL = 10_000  # numbers, for which no right function runs out of memory


@dataclass(frozen=True, kw_only=True)
class Caller:
    function: Callable
    backward: Callable | None
    framework: str
    device: str
    defaults: Mapping[str, Any]  # what `backward` gets for the options that the function is not passed
    optional: frozenset[str]  # the options that neither needs a parameter for

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "adapter"}

    @cached_property
    def adapter(self) -> Adapter:
        adapter = find_framework(self.framework).adapter(self.device)
        return (
            adapter if self.backward is None else Handwritten(adapter, partial(self._backward, self.backward))
        )

    def precision(self) -> str:
        return self.adapter.precision

    def observe(self, call: Call, request: Request) -> Observation:
        """Exceptions become findings here, since their tracebacks do not leave the process."""
        seen = observe_subject(self.adapter, self.function, call, request)
        errors = (self._raised(kind, error, call) for kind, error in seen.errors.items())
        return replace(seen, errors={}, findings=sum(errors, seen.findings))

    def observe_as_usual(self, call: Call, request: Request) -> Observation:
        with self.adapter.compiling_as_usual():
            return self.observe(call, request)

    def attempt(self, call: Call) -> Findings:
        """What the cheapest call of the function raises."""
        adapter = self.adapter
        try:
            adapter.shapes(self.function, call)
        except Exception as error:
            return self._raised("output", error, call)
        return Findings()

    def run(self, call: Call) -> list[np.ndarray]:
        return self.adapter.run(self.function, call)

    def pullback(self, call: Call, cotangents: Cotangents) -> Pullback:
        return self.adapter.pullback(self.function, call, cotangents)

    def _raised(self, kind: str, error: Exception, call: Call) -> Findings:
        function = self.function
        while isinstance(function, partial):
            function = function.func
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        is_small = call.window is None and sum(array.size for array in call.arrays.values()) < _SMALL
        return raised(kind, error, is_framework=package in FRAMEWORK_PACKAGES, is_small=is_small)

    def _backward(self, backward: Callable, *args: Any, **options: Any) -> Any:
        signature, options = signature_of(unwrap(backward)), {**self.defaults, **options}
        return backward(
            *args, **{n: v for n, v in options.items() if n not in self.optional or takes(signature, n)}
        )


def errors_in(findings: Findings) -> str:
    return "\n".join([*(m.message for m in findings.mismatches if m.raised), *findings.unsupported])


class Remote(Adapter):
    """Runs the isolated function with fixed `keywords`, whichever function it is given."""

    def __init__(self, isolation: Isolation[Caller], device: str, keywords: Mapping[str, Any]) -> None:
        super().__init__(device)
        self._isolation, self._keywords = isolation, keywords

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return self._isolation.run(Caller.run, replace(call, kwargs=self._keywords))

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        return self._isolation.run(Caller.pullback, replace(call, kwargs=self._keywords), cotangents)

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        raise Unaffordable("a diagnosis takes first derivatives in reverse mode only")

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        raise Unaffordable("a diagnosis takes first derivatives in reverse mode only")
