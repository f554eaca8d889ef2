"""What the harness needs of a framework. Data goes in and comes out as NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import SideEffectError, UsageError
from crosscheck._core.process import environment_defaults

Arrays = Mapping[str, np.ndarray]
# One array per part of the result, and None for a part that is not floating-point.
Cotangents = Sequence[np.ndarray | None]


class Unaffordable(Exception):
    """A probe that would take too long or that a function need not allow. The report says it was left out."""


@dataclass
class Pullback:
    outputs: list[np.ndarray]
    gradients: dict[str, np.ndarray]  # `(rows, *argument.shape)`; zeros where none flows
    uncertainty: dict[str, np.ndarray] = field(default_factory=dict)  # of gradients that are estimates
    disconnected: frozenset[str] = frozenset()  # the arguments that autodiff found no path to


class Started(NamedTuple):
    """One eager call, in the framework's own arrays, whose backward pass is still to come."""

    arguments: dict[str, Any]
    parts: list[Any]
    backward: Callable[[Cotangents], dict[str, Any]]  # for cotangents without an axis of rows


class Adapter(ABC):
    """Runs functions of one framework on one device."""

    # True where every distinct call is compiled, so that results should be taken along with gradients.
    compiles: bool = False
    can_start: bool = False  # whether it has `start`, and `backward` on what that returns
    is_mutable: bool = False  # whether its arrays can be overwritten

    def __init__(self, device: str) -> None:
        self.device = device
        self.omitted: list[str] = []  # what it could not try, until an observation takes the list

    @property
    def precision(self) -> str:
        """The user's settings that decide how exact products of matrices are, if there are any."""
        return ""

    @classmethod
    def read_settings(cls) -> dict[str, Any]:
        """The framework's global settings, which another process must have to run a function alike."""
        return {}

    @classmethod  # noqa: B027
    def apply_settings(cls, settings: Mapping[str, Any]) -> None: ...

    def compiling_as_usual(self) -> AbstractContextManager[None]:
        """Within it, programs are compiled as the user's own would be, and not for the shortest wait."""
        return nullcontext()

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        """Calls the function on `arguments`, or else on new ones, and records what `call` differentiates."""
        raise NotImplementedError

    def read(self, array: Any) -> np.ndarray:
        """A copy of one of the framework's arrays."""
        return np.array(array)

    def overwrite(self, array: Any, values: np.ndarray) -> None:
        array[...] = values

    def buffer_of(self, array: Any) -> np.ndarray | None:
        """All of the memory that an argument is a view of, where that can be had."""
        return None

    def other_modes(self, function: Callable, call: Call) -> Mapping[str, Callable[[], Pullback]]:
        """The ways of calling that only this framework has, by the words for them."""
        return {}

    def require_unchanged(self, call: Call, arguments: Mapping[str, Any]) -> None:
        for position, (name, array) in enumerate(call.arrays.items()) if call.is_pure else ():
            windowed = call.window is not None and name == call.image
            try:
                now = self.read(
                    arguments[name][call.window.index] if call.window and windowed else arguments[name]
                )
            except (RuntimeError, IndexError) as error:
                raise SideEffectError(f"leaves its argument {name} unusable") from error
            if not _is_same(now, array):
                raise SideEffectError(f"changes its argument {name} in place")
            placement = call.memory.place(array, position)
            buffer = self.buffer_of(arguments[name]) if placement else None
            if placement and buffer is not None and not _is_same(buffer, placement.store(array)):
                raise SideEffectError(f"writes to memory beside its argument {name}")

    def shapes(self, function: Callable, call: Call) -> list[np.ndarray]:
        """Arrays with the shape and type of each part of the result, as cheaply as they can be had."""
        return self.run(function, call)

    @abstractmethod
    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        """The parts of the result."""

    @abstractmethod
    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        """One plain backward pass per row of `cotangents`, which have a leading axis of rows."""

    @abstractmethod
    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        """The derivative of each part along `tangents`, in forward mode."""

    @abstractmethod
    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        """The gradient of the gradient along `tangents`: a Hessian-vector product by two backward passes."""


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Templates of the source code in which a failure is reproduced."""

    imports: str
    array: str
    gradient: str | None = None  # sets `gradient` to that of `{loss}` with respect to `{name}`
    total: str = "({array}).sum()"
    strided: str | None = (
        None  # gives `{name}` other `{strides}` and an `{offset}` in a buffer of a `{length}`
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class Framework:
    """What is known of a framework without importing it."""

    name: str
    aliases: tuple[str, ...] = ()  # other words for it, which get a hint
    dialect: Dialect
    compiles: bool = False  # whether each new type or shape costs a compilation
    has_autodiff: bool = True
    widens: bool = False  # whether float64 results from narrower arguments are its habit
    survives_fork: bool = False  # on a CPU, as a rule
    environment: Mapping[str, str] = field(default_factory=dict)  # defaults that it reads as it starts

    def adapter(self, device: str = "cpu", **options: Any) -> Adapter:
        """Starts the framework. Raises `UsageError` if it or the device is missing."""
        with environment_defaults(self.environment):
            return self.adapter_class()(str(device), **options)

    def adapter_class(self) -> type[Adapter]:
        try:
            return import_module(f"{__package__}.{self.name}.adapter").ADAPTER
        except ModuleNotFoundError as error:
            raise UsageError(f"framework {self.name!r} is not installed: {error}") from error


def _is_same(now: np.ndarray, before: np.ndarray) -> bool:
    if now.shape == before.shape and now.tobytes() == before.astype(now.dtype).tobytes():
        return True
    # A conversion may change the bits of a NaN.
    return np.array_equal(now.astype(float), before.astype(float), equal_nan=True)


def count_rows(cotangents: Cotangents) -> int:
    return len(next(cotangent for cotangent in cotangents if cotangent is not None))


def split_device(device: str) -> tuple[str, int]:
    """`"cuda:1"` as `("cuda", 1)`."""
    kind, _, index = device.partition(":")
    if index and not index.isdigit():
        raise UsageError(f"device must look like 'cpu', 'cuda' or 'cuda:1'; got {device!r}")
    return {"gpu": "cuda"}.get(kind.lower(), kind.lower()), int(index or 0)


def reject_result(part: Any, framework: str) -> NoReturn:
    kind = f"{type(part).__module__.split('.')[0]}.{type(part).__name__}".removeprefix("builtins.")
    hint = "; is the framework right?" if hasattr(part, "shape") else ""
    raise TypeError(
        f"the function returned {'None' if part is None else f'a {kind}'}, not an array of {framework}{hint}"
    )
