"""A backward pass that the user wrote, in place of a framework's automatic differentiation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    Started,
    Unaffordable,
    count_rows,
)

_ONLY_REVERSE = "forward mode and second derivatives, which `backward` does not give"


class Handwritten(Adapter):
    def __init__(self, inner: Adapter, backward: Callable) -> None:
        super().__init__(inner.device)
        self._inner, self.omitted = inner, inner.omitted
        # A framework that compiles knows a function by its identity, so each form is made once.
        self._wrapped = cache(lambda *form: _Backward(backward, *form[:3]))
        self.can_start, self.is_mutable = inner.can_start, inner.is_mutable

    @property
    def precision(self) -> str:
        return self._inner.precision

    def compiling_as_usual(self) -> AbstractContextManager[None]:
        return self._inner.compiling_as_usual()

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return self._inner.run(function, call)

    def read(self, array: Any) -> np.ndarray:
        return self._inner.read(array)

    def overwrite(self, array: Any, values: np.ndarray) -> None:
        self._inner.overwrite(array, values)

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        started = self._inner.start(function, replace(call, wrt=()), arguments)
        types = [self.read(part).dtype for part in started.parts]

        def backward(cotangents: Cotangents) -> dict[str, Any]:
            return self._gradients(call, cotangents, types, lambda *args: self._inner.start(*args).parts)

        return started._replace(backward=backward)

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        outputs = self.run(function, call)
        types = [part.dtype for part in outputs]
        each = [
            self._gradients(call, [c if c is None else c[row] for c in cotangents], types, self.run)
            for row in range(count_rows(cotangents))
        ]
        stacks = {name: np.stack([row[name] for row in each]) for name in each[0]}
        missing = frozenset(call.differentiable) - set(stacks)
        zeros = {
            name: np.zeros((len(each), *call.copy_of(name).shape), call.arrays[name].dtype)
            for name in missing
        }
        return Pullback(outputs, stacks | zeros, disconnected=missing)

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        raise Unaffordable(_ONLY_REVERSE)

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        raise Unaffordable(_ONLY_REVERSE)

    def _gradients(
        self, call: Call, cotangents: Cotangents, types: list[np.dtype], run: Callable
    ) -> dict[str, Any]:
        """Those of the wanted gradients that `backward` gives."""
        if not call.differentiable:
            return {}
        given = {f"cotangent {i}": c.astype(types[i]) for i, c in enumerate(cotangents) if c is not None}
        backward = self._wrapped(
            tuple(call.args), tuple(call.arrays), call.differentiable, repr(_options(call))
        )
        parts = run(backward, replace(call, args={**call.args, **given}, wrt=()))
        return dict(zip(backward.given, parts, strict=True))


def _options(call: Call) -> dict[str, Any]:
    return {name: value for name, value in call.kwargs.items() if name not in call.arrays}


@dataclass(eq=False)
class _Backward:
    """Takes a call's arguments with the cotangents after them, and returns the gradients that are wanted."""

    backward: Callable
    positional: tuple[str, ...]
    arrays: tuple[str, ...]
    wanted: tuple[str, ...]
    given: list[str] = field(default_factory=list)  # those of the wanted that were not None

    def __call__(self, *args: Any, **options: Any) -> list[Any]:
        args, cotangents = args[: len(self.positional)], args[len(self.positional) :]
        found = self.backward(cotangents[0] if len(cotangents) == 1 else cotangents, *args, **options)
        found = list(found) if isinstance(found, (tuple, list)) else [found]
        passed = [name for name in self.positional if name in self.arrays]
        names = next((n for n in (passed, self.arrays, self.positional) if len(n) == len(found)), None)
        if names is None:
            raise TypeError(
                f"backward must return a gradient or None for each of {', '.join(passed)}; got {len(found)}"
            )
        arguments = {**dict(zip(self.positional, args, strict=True)), **options}
        gradients = {n: g for n, g in zip(names, found, strict=True) if n in self.wanted and g is not None}
        for name, gradient in gradients.items():
            if (shape := tuple(np.shape(gradient))) != (right := tuple(arguments[name].shape)):
                raise ValueError(
                    f"backward's gradient with respect to {name} has shape {shape}; expected {right}"
                )
        self.given = list(gradients)
        return list(gradients.values())
