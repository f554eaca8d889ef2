"""Keeps `ref_jax`'s answers between processes, keyed by the inputs, the source and JAX's version."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._engine.oracle.store import Store
from crosscheck._frameworks import JAX
from crosscheck._frameworks.base import Adapter, Arrays, Cotangents, Pullback

# All whose source an answer depends on. The harness is among them, since it differentiates the oracle.
_PACKAGES = ("ref_jax", "gridtruth", "crosscheck")
_starting = threading.Lock()


@cache
def _start_jax() -> Adapter:
    adapter = JAX.adapter("cpu")
    import_module("ref_jax")
    return adapter


def jax_on_cpu() -> Adapter:
    """The process's one adapter for the oracle, which keeps its compiled programs."""
    with _starting:
        return _start_jax()


@dataclass(frozen=True)
class OracleFunction:
    """One of `ref_jax`'s functions, by a name that may be dotted. It is not imported until it has to run."""

    name: str

    def load(self) -> Callable:
        jax_on_cpu()
        return attrgetter(self.name)(sys.modules["ref_jax"])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.load()(*args, **kwargs)

    @property
    def is_replaced(self) -> bool:
        """Whether a test has put another function in its place, for which the source does not speak."""
        if "ref_jax" not in sys.modules:
            return False
        code = getattr(self.load(), "__code__", None)
        # A function that takes complex images is wrapped by one of `gridtruth`'s.
        folders = [_folder("ref_jax"), _folder("gridtruth")]
        return code is None or not any(map(Path(code.co_filename).is_relative_to, folders))


class KeptAnswers(Adapter):
    """An adapter that looks each answer up before it asks the one that `route` gives."""

    compiles = True

    def __init__(self, label: str, route: Callable[[OracleFunction, Call], tuple[Adapter, Any]]) -> None:
        super().__init__("cpu")
        self._label, self._route = label, route

    def shapes(self, function: Callable, call: Call) -> list[np.ndarray]:
        return list(self._answer("shapes", function, call).values())

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return list(self._answer("run", function, call).values())

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        arrays = self._answer("pullback", function, call, cotangents)
        gradients = {name: array for name, array in arrays.items() if not name.isdigit()}
        return Pullback([array for name, array in arrays.items() if name.isdigit()], gradients)

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        return list(self._answer("pushforward", function, call, tangents).values())

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        return self._answer("second", function, call, cotangents, tangents)

    def _answer(self, method: str, function: Callable, call: Call, *directions: Any) -> dict[str, np.ndarray]:
        assert isinstance(function, OracleFunction)
        store, key = None if function.is_replaced else Store.for_user(), ""
        if store is not None:
            question = [self._label, method, function.name, call.arguments, call.differentiable]
            key = _digest([_fingerprint(), *question, call.accuracy.compute, *directions])
            if (found := store.get(key)) is not None:
                return found
        adapter, loaded = self._route(function, call)
        arrays = _by_name(getattr(adapter, method)(loaded, call, *directions))
        if store is not None and _is_source_unchanged(tuple(sorted(_loaded_modules()))):
            store.put(key, arrays)
        return arrays


def _by_name(answer: Pullback | Arrays | list[np.ndarray]) -> dict[str, np.ndarray]:
    """The parts of a result by their positions, and derivatives by their arguments' names."""
    if isinstance(answer, Pullback):
        return {**_by_name(answer.outputs), **answer.gradients}
    return dict(answer) if isinstance(answer, Mapping) else {str(i): part for i, part in enumerate(answer)}


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield f"<{value.dtype.name} {value.shape}>".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, (Mapping, list, tuple)):
        yield f"<{len(value)} items>".encode()
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(item)
    else:
        yield f"{value!r},".encode()


@cache
def _folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


def _source_digest() -> str:
    files = [path for package in _PACKAGES for path in sorted(_folder(package).rglob("*.py"))]
    return _digest([np.frombuffer(path.read_bytes(), np.uint8) for path in files])


_first_source_digest = cache(_source_digest)


@cache
def _fingerprint() -> str:
    versions = [metadata.version(name) for name in ("jax", "jaxlib", "numpy")]
    return _digest([_first_source_digest(), versions, os.environ.get("XLA_FLAGS", "")])


def _loaded_modules() -> list[str]:
    return [name for name in ("ref_jax", f"{__package__}.programs") if name in sys.modules]


@cache
def _is_source_unchanged(loaded: tuple[str, ...]) -> bool:
    """Asked again as more is `loaded`: after an edit in between, the key would name other code than ran."""
    return _source_digest() == _first_source_digest()
