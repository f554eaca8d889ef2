"""What the harness needs of a framework. Data goes in and comes out as NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np

from crosscheck.call import Call
from crosscheck.errors import UsageError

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


class Framework(ABC):
    name: ClassVar[str]
    # True where every distinct call is compiled, so that results should be taken along with gradients.
    compiles: ClassVar[bool] = False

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
