"""What the harness needs of a framework. Data goes in and comes out as NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import UsageError
from crosscheck._core.process import environment_defaults

Arrays = Mapping[str, np.ndarray]
# One array per part of the result, and None for a part that is not floating-point.
Cotangents = Sequence[np.ndarray | None]


class Unaffordable(Exception):
    """A derivative that would take too long to get; the report says that it was left out."""


@dataclass
class Pullback:
    outputs: list[np.ndarray]
    gradients: dict[str, np.ndarray]  # `(rows, *argument.shape)`; zeros where none flows
    uncertainty: dict[str, np.ndarray] = field(default_factory=dict)  # of gradients that are estimates


class Adapter(ABC):
    """Runs functions of one framework on one device."""

    # True where every distinct call is compiled, so that results should be taken along with gradients.
    compiles: bool = False

    def __init__(self, device: str) -> None:
        self.device = device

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
    strides: Mapping[str, str] = field(default_factory=dict)  # lays `{name}` out otherwise in memory


@dataclass(frozen=True, kw_only=True, eq=False)
class Framework:
    """What is known of a framework without importing it."""

    name: str
    aliases: tuple[str, ...] = ()  # other words for it, which get a hint
    dialect: Dialect
    compiles: bool = False  # whether each new type or shape costs a compilation
    has_autodiff: bool = True
    widens: bool = False  # whether float64 results from narrower arguments are its habit
    can_crash: bool = False  # whether its kernels may index out of bounds, and it survives a fork
    environment: Mapping[str, str] = field(default_factory=dict)  # defaults that it reads as it starts

    def adapter(self, device: str = "cpu", **options: Any) -> Adapter:
        """Starts the framework. Raises `UsageError` if it or the device is missing."""
        with environment_defaults(self.environment):
            try:
                module = import_module(f"{__package__}.{self.name}.adapter")
            except ModuleNotFoundError as error:
                raise UsageError(f"framework {self.name!r} is not installed: {error}") from error
            return module.ADAPTER(str(device), **options)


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
