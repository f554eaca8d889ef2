"""One call of a function, in NumPy, with all that is needed to judge its results."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from crosscheck._core.accuracy import Accuracy
from crosscheck._core.dtypes import is_float
from crosscheck._core.memory import Memory
from crosscheck._core.positions import Positions
from crosscheck._core.process import heartbeat
from crosscheck._core.trees import sorted_leaves
from crosscheck._core.window import Window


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
    memory: Memory = field(default_factory=Memory)
    window: Window | None = None  # if the first argument holds only some slices of the image
    varied: bool = False  # whether it is also made in each of the other ways of calling
    others: tuple["Call", ...] = ()  # with other options and shapes, to come before its results are used
    concurrent: bool = False  # whether it is also made while another thread calls the function
    channel_axis: int | None = None  # of the image and the result, where that is linear in each channel
    is_pure: bool = False  # whether the function must leave its arguments alone, and keep no state
    omissible: tuple[str, ...] = ()  # the keywords that are at their defaults
    dense: bool = True  # whether the call is small enough for dense Jacobians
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
        arguments = self.arguments
        return tuple(name for name in self.wrt if is_float(arguments[name]))

    @property
    def image(self) -> str:
        """The name of the first argument."""
        return next(iter(self.args))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the first array, whole if it is a huge image."""
        shape = next((array.shape for array in self.arrays.values()), ())
        return self.window.whole_shape(shape) if self.window else shape

    def copy_of(self, name: str) -> np.ndarray:
        """An array for a function to keep: contiguous, and whole if it is a huge image."""
        array = self.arguments[name]
        return self.window.embed(array) if self.window and name == self.image else np.array(array, order="C")

    @property
    def whole_arrays(self) -> dict[str, np.ndarray]:
        return {**self.arrays, self.image: self.copy_of(self.image)} if self.window else self.arrays

    def on_either_side(self) -> "Call":
        """The call for which both sides are right, even exactly on a tie or a kink."""
        return replace(self, positions=replace(self.positions, either=True)) if self.positions else self

    def with_arrays(self, arrays: Mapping[str, Any]) -> "Call":
        args, kwargs = (
            {name: arrays.get(name, value) for name, value in given.items()}
            for given in (self.args, self.kwargs)
        )
        return replace(self, args=args, kwargs=kwargs)

    def apply(self, function: Callable, arrays: Mapping[str, Any]) -> list[Any]:
        """Calls `function` with a framework's own `arrays` in place of ours, and lists the result's parts."""
        call = self.with_arrays(arrays)
        heartbeat()
        try:
            return [part for _, part in sorted_leaves(function(*call.args.values(), **call.kwargs))]
        except SystemExit as stop:
            # It would end the whole check, perhaps with the status of success.
            raise RuntimeError(f"the function called sys.exit({stop.code!r})") from stop
