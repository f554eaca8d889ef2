"""The arguments of `compare`: the arrays in them, their names, and how functions get them back."""

import re
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from difflib import get_close_matches
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, is_float, numpy_dtype
from crosscheck._core.errors import SignatureError, UsageError
from crosscheck._core.trees import Path, leaves, subscripts, with_leaves
from crosscheck._frameworks import TORCH
from crosscheck._judge.conditioning import unknown_accuracy

Selector = int | str | tuple
_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "tensorflow": "tensorflow"}
_MOST_NAMED, _MOST_RUNS = 8, 6


class Leaf(NamedTuple):
    path: Path  # starts with the argument's position
    array: np.ndarray
    framework: str  # that it came in
    memory: Hashable  # is the same for tied weights

    @property
    def position(self) -> int:
        return self.path[0]  # type: ignore[return-value]

    @property
    def is_nested(self) -> bool:
        return len(self.path) > 1

    @property
    def words(self) -> list[str]:
        """Its keys, with those of a `state_dict` taken apart."""
        return [word for key in self.path[1:] for word in _words(str(key))]


@dataclass(frozen=True)
class Passing:
    """Departures from the rule that both functions get each array by itself, and differentiate it."""

    # For the reference and for the port, the positions of the containers that it gets as they were given.
    unconverted: tuple[frozenset[int], ...] = (frozenset(), frozenset())
    tied: bool = False  # whether leaves that share their memory are one array
    constants: frozenset[str] = frozenset()  # the leaves that a framework refuses to differentiate
    notes: tuple[str, ...] = ()  # what the report says of all this


class Arguments:
    def __init__(self, given: Sequence[Any], wrt: Sequence[Selector] | int | str | None) -> None:
        self.given = tuple(given)
        self.leaves: dict[str, Leaf] = {}
        self.opaque: list[str] = []  # the objects with floating numbers that no derivative can reach
        for path, value in leaves(self.given):
            name, leaf = f"argument {path[0]}{subscripts(path[1:])}", _read(path, value)
            while name in self.leaves:  # Keys that differ may print alike.
                name += "'"
            if leaf is not None:
                self.leaves[name] = leaf
            if (leaf is None or leaf.array.dtype.kind == "c") and _holds_floats(value):
                self.opaque.append(name)
        floating = [name for name, leaf in self.leaves.items() if is_float(leaf.array)]
        is_list = isinstance(wrt, Iterable) and not isinstance(wrt, str)
        selectors: Any = wrt if is_list else [] if wrt is None else [wrt]
        chosen = {name for selector in selectors for name in self._select(selector, floating)}
        self.wrt = [name for name in floating if wrt is None or name in chosen]
        self.asked_for = frozenset(self.leaves[name].position for name in chosen)

    @property
    def containers(self) -> list[int]:
        """The positions of the arguments that have arrays inside."""
        return sorted({leaf.position for leaf in self.leaves.values() if leaf.is_nested})

    def inside(self, position: int, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.leaves[name].position == position]

    def sources(self, tied: bool) -> dict[str, str]:
        """For each leaf, the name of the array that takes its place."""
        first: dict[Hashable, str] = {}
        return {
            name: first.setdefault(leaf.memory, name) if tied and leaf.is_nested else name
            for name, leaf in self.leaves.items()
        }

    def call(self, dtype: str | None, passing: Passing) -> Call:
        """All the arrays side by side, the floating ones in `dtype` if that is given."""
        sources, unconverted = self.sources(passing.tied), frozenset.union(*passing.unconverted)
        arrays = {name: self.leaves[name].array for name in sources.values()}
        floating = [name for name, array in arrays.items() if is_float(array)]
        for name in floating if dtype else ():
            arrays[name] = arrays[name].astype(numpy_dtype(str(dtype)), copy=False)
        converted = [name for name in floating if self.leaves[name].position not in unconverted]
        compute = max((arrays[name].dtype.name for name in converted), key=epsilon, default="float64")
        wrt = {sources[name] for name in self.wrt} - passing.constants
        return Call(
            arrays,
            wrt=tuple(name for name in converted if name in wrt),
            accuracy=unknown_accuracy(compute, [arrays[name] for name in floating]),
        )

    def listing(self, names: Iterable[str]) -> str:
        """The names in a few words. Many are given as runs of neighbours, which a model's layers are."""
        chosen, runs = set(names), list[list[str]]()
        for position in sorted({self.leaves[name].position for name in chosen}):
            inside = [
                name for name in self.inside(position, self.leaves) if is_float(self.leaves[name].array)
            ]
            # JAX sorts keys as text, which puts layer 10 before layer 2.
            inside = sorted(inside, key=_natural) if inside == sorted(inside) else inside
            for before, name in zip([None, *inside], inside, strict=False):
                if name in chosen and before in chosen and len(chosen) > _MOST_NAMED:
                    runs[-1].append(name)
                elif name in chosen:
                    runs.append([name])
        shown = runs if len(runs) <= _MOST_NAMED else runs[:_MOST_RUNS]
        rest = len(chosen) - sum(map(len, shown))
        texts = [run[0] if len(run) == 1 else f"the {len(run)} from {run[0]} to {run[-1]}" for run in shown]
        return ", ".join(texts) + f" and {rest} more" * bool(rest)

    def _select(self, selector: Selector, floating: list[str]) -> list[str]:
        found = [name for name in floating if _selects(selector, name, self.leaves[name])]
        if found:
            return found
        positions = sorted({self.leaves[name].position for name in floating})
        paths = [".".join(self.leaves[name].words) for name in floating if self.leaves[name].is_nested]
        close = get_close_matches(str(selector), paths, n=1, cutoff=0)
        raise UsageError(
            f"wrt must be among {positions}, the positions of the floating arrays"
            + "".join(f", or start the path of one, such as {path!r}" for path in close)
            + f"; got {selector!r}"
        )


class Bound:
    """A function of nested arguments, as one that takes the arrays of `Arguments.call`."""

    def __init__(self, function: Callable, arguments: Arguments, passing: Passing, side: int) -> None:
        sources = arguments.sources(passing.tied)
        order = {name: index for index, name in enumerate(dict.fromkeys(sources.values()))}
        self._function, self._given = function, arguments.given
        self._places = {
            leaf.path: order[sources[name]]
            for name, leaf in arguments.leaves.items()
            if leaf.position not in passing.unconverted[side]
        }
        self.result: Any = None  # the nesting of the last result, with `...` for each part

    def __call__(self, *arrays: Any) -> Any:
        new = {path: arrays[index] for path, index in self._places.items()}
        result = self._function(*with_leaves(self._given, new))
        self.result = _nesting(result)
        return result

    @classmethod
    def raised(cls, error: Exception) -> bool:
        """Whether the function itself raised it, and not its backward pass."""
        frames = traceback.walk_tb(error.__traceback__)
        return any(frame.f_code is cls.__call__.__code__ for frame, _ in frames)


def _nesting(result: Any) -> Any:
    """Tuples, named tuples and lists are alike, and so are all kinds of dict."""
    if isinstance(result, Mapping):
        return {key: _nesting(result[key]) for key in sorted(result, key=str)}
    if isinstance(result, (tuple, list)):
        return tuple(map(_nesting, result))
    return None if result is None else ...


def to_numpy(value: Any) -> np.ndarray:
    """Any framework's array, on any device and with or without a gradient."""
    return TORCH.adapter().read(value) if _framework_of(value) == "torch" else np.asarray(value)


def _framework_of(value: Any) -> str:
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return next((_PACKAGES[package] for package in packages if package in _PACKAGES), "numpy")


def _read(path: Path, value: Any) -> Leaf | None:
    """The value in NumPy, if it is an array that every framework can take."""
    is_number = isinstance(value, np.generic) and not isinstance(value, np.floating)
    if is_number or isinstance(value, type) or not hasattr(value, "__array__"):
        return None
    try:
        framework, array = _framework_of(value), to_numpy(value)
    except (TypeError, RuntimeError, ValueError):
        return None  # It is a random key, a sparse tensor or the like.
    if not (is_float(array) or array.dtype.kind in "biu"):
        if len(path) == 1:
            raise SignatureError(f"argument {path[0]} must hold real numbers; got {array.dtype}")
        if array.dtype.kind != "c":
            return None
    # A `state_dict` has a new tensor for each name of a tied weight.
    memory = (value.data_ptr(), value.shape, value.stride()) if framework == "torch" else id(value)
    return Leaf(path, array if array.dtype.isnative else array.astype(array.dtype.name), framework, memory)


def _holds_floats(value: Any) -> bool:
    if isinstance(value, (type, np.generic)):
        return False
    if is_dataclass(value) or isinstance(value, SimpleNamespace):
        return any(_holds_floats(item) for _, item in leaves(getattr(value, "__dict__", {})))
    return hasattr(value, "shape") and bool(re.search("float|complex", str(getattr(value, "dtype", ""))))


def _selects(selector: Selector, name: str, leaf: Leaf) -> bool:
    if not isinstance(selector, str):
        path = tuple(selector) if isinstance(selector, (tuple, list)) else (selector,)
        return bool(path) and leaf.path[: len(path)] == path
    words = _words(selector)
    is_start_of_name = name == selector or name.startswith((f"{selector}[", f"{selector}."))
    return is_start_of_name or (leaf.is_nested and leaf.words[: len(words)] == words)


def _words(text: str) -> list[str]:
    return re.split(r"[./]", text.rstrip("./"))


def _natural(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
