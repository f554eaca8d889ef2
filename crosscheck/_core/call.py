"""One call of a function, in NumPy, with all that is needed to judge its results."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.dtypes import is_float
from crosscheck._core.positions import Positions


@dataclass(frozen=True)
class Call:
    args: Mapping[str, Any]  # passed by position, in this order
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    wrt: tuple[str, ...] = ()  # the arguments that derivatives are taken with respect to
    indices: tuple[str, ...] = ()  # the arguments that hold indices, not quantities
    accuracy: Accuracy = field(default_factory=Accuracy)
    result_dtypes: tuple[str | None, ...] = ()  # per part of the result; None where any type will do
    positions: Positions | None = None
    strides: str = "contiguous"  # how arrays lie in memory, in frameworks that have strides
    dense: bool = True  # whether the call is small enough for dense Jacobians
    has_wild_points: bool = False  # whether positions are NaN, infinite or huge, on which kernels crash
    is_derivative: bool = False  # whether the result is itself one
    unspecified: frozenset[str] = frozenset()  # kinds of probe that have no one right answer here

    @property
    def arguments(self) -> dict[str, Any]:
        return {**self.args, **self.kwargs}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, np.ndarray)}

    @property
    def differentiable(self) -> tuple[str, ...]:
        return tuple(name for name in self.wrt if is_float(self.arguments[name]))

    def with_arrays(self, arrays: Mapping[str, Any]) -> "Call":
        args, kwargs = (
            {name: arrays.get(name, value) for name, value in given.items()}
            for given in (self.args, self.kwargs)
        )
        return replace(self, args=args, kwargs=kwargs)

    def apply(self, function: Callable, arrays: Mapping[str, Any]) -> list[Any]:
        """Calls `function` with a framework's own `arrays` in place of ours, and lists the result's parts."""
        call = self.with_arrays(arrays)
        try:
            return _parts(function(*call.args.values(), **call.kwargs))
        except SystemExit as stop:
            # It would end the whole check, perhaps with the status of success.
            raise RuntimeError(f"the function called sys.exit({stop.code!r})") from stop


def _parts(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, (tuple, list)):
        return [part for item in result if item is not None for part in _parts(item)]
    return [result]
