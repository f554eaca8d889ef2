"""JAX. Each call becomes one quickly compiled program, which later calls of the same form reuse."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from heapq import nlargest
from typing import Any
from weakref import WeakSet

import jax
import jax.numpy as jnp
import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import UsageError
from crosscheck._core.process import heartbeat, program_caches
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    Started,
    reject_result,
    split_device,
)

_WITHOUT_YNN = {"xla_cpu_experimental_ynn_fusion_type": ""}  # In JAX 0.10 these fusions can crash a process.
# Small cases spend their time compiling, not running. These options make that four times quicker. With them
# XLA may round two copies of one position differently, so a user's failure is confirmed without them.
_QUICK_COMPILE = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    **_WITHOUT_YNN,
}
_UNOPTIMIZED = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
_WORTH_OPTIMIZING = 1_000_000  # elements
_EAGER: Any = object()  # in place of a program that cannot be compiled


@dataclass
class _Slot:
    program: Callable | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_adapters: "WeakSet[JaxAdapter]" = WeakSet()


def _forget_programs() -> None:
    for adapter in _adapters:
        adapter._slot.cache_clear()
    jax.clear_caches()


program_caches.append(_forget_programs)


class JaxAdapter(Adapter):
    compiles = can_start = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        kind, index = split_device(device)
        try:
            self._device = jax.devices(kind)[index]
        except (RuntimeError, IndexError) as error:
            found = ", ".join(map(str, jax.devices()))
            raise UsageError(f"JAX has no device {device!r}; it has {found}") from error
        self._slot = lru_cache(maxsize=512)(lambda key: _Slot())
        self._slots_lock = threading.Lock()
        self._is_quick = True
        _adapters.add(self)

    @property
    def precision(self) -> str:
        name = "jax_default_matmul_precision"
        return f"{name} is {jax.config.values[name] or 'the default'}"

    @classmethod
    def read_settings(cls) -> dict[str, Any]:
        return {
            name: value for name, value in jax.config.values.items() if isinstance(value, (str, int, float))
        }

    @classmethod
    def apply_settings(cls, settings: Mapping[str, Any]) -> None:
        for name, value in jax.config.values.items():
            if settings.get(name, value) != value:
                jax.config.update(name, settings[name])

    @contextmanager
    def compiling_as_usual(self) -> Iterator[None]:
        before, self._is_quick = self._is_quick, False
        try:
            yield
        finally:
            self._is_quick = before

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        with self._context(call):
            arrays = jax.device_put({name: call.copy_of(name) for name in call.arrays}, self._device)
            parts, pull = (
                _linearized(function, call, arrays)
                if call.differentiable
                else (_run(function, call, arrays), None)
            )
            self.require_unchanged(call, arrays)  # A donated argument is deleted.

        def backward(cotangents: Cotangents) -> dict[str, Any]:
            with self._context(call):
                return pull([c if c is None else jnp.asarray(c) for c in cotangents]) if pull else {}

        return Started(arrays, parts, backward)

    def shapes(self, function: Callable, call: Call) -> list[np.ndarray]:
        with self._context(call):
            parts = jax.eval_shape(partial(_run, function, call), call.whole_arrays)
        return [np.broadcast_to(np.zeros((), part.dtype), part.shape) for part in parts]

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return self._execute(_run, function, call)

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        return Pullback(*self._execute(_pullback, function, call, list(cotangents)))

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        try:
            return self._execute(_pushforward, function, call, dict(tangents))
        except TypeError as error:
            if "custom_vjp" in str(error):
                raise NotImplementedError("a custom_vjp function has no forward mode") from error
            raise

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        return self._execute(_second, function, call, list(cotangents), dict(tangents))

    @contextmanager
    def _context(self, call: Call) -> Iterator[None]:
        # Narrow cases run as users run them, with 64-bit types off.
        wide = call.accuracy.compute == "float64" or any(a.dtype == np.float64 for a in call.arrays.values())
        with jax.enable_x64(wide), jax.default_device(self._device):
            yield

    def _execute(self, probe: Callable, function: Callable, call: Call, *extras: Any) -> Any:
        bound = partial(probe, function, call)
        with self._context(call):
            inputs = jax.device_put((call.whole_arrays, *extras), self._device)
            leaves, structure = jax.tree.flatten(inputs)
            constants = repr(call.with_arrays(dict.fromkeys(call.arrays)).arguments)
            form = (constants, call.differentiable, structure, tuple((a.shape, a.dtype) for a in leaves))
            settings = (jax.enable_x64.value, self.precision, self._is_quick)
            with self._slots_lock:
                slot = self._slot((probe, _identity(function), settings, form))
            with slot.lock:
                if slot.program is None:
                    # A model's many small arrays make a long program, but no long loop.
                    elements = sum(nlargest(3, (array.size for array in inputs[0].values())))
                    slot.program = self._compile(bound, inputs, elements)
            if slot.program is _EAGER:
                found = jax.tree.map(np.asarray, bound(*inputs))
                self.omitted.append("the function under jit, where it raises")
                return found
            return jax.tree.map(np.asarray, slot.program(*inputs))

    def _compile(self, bound: Callable, inputs: tuple, elements: int) -> Callable:
        try:
            if self._device.platform != "cpu":
                return jax.jit(bound).lower(*inputs).compile()
            if not self._is_quick:
                return _compile_with(_WITHOUT_YNN, bound, inputs)
            return compile_quickly(bound, *inputs, optimize=elements >= _WORTH_OPTIMIZING)
        except NotImplementedError:
            raise
        except Exception:
            # A function need not work under `jit`. If it is at fault itself, it will raise again.
            return _EAGER


def compile_quickly(function: Callable, *inputs: Any, optimize: bool = False) -> Callable:
    """The function as a program for the CPU, for inputs of these shapes and types."""
    return _compile_with({**_QUICK_COMPILE, **({} if optimize else _UNOPTIMIZED)}, function, inputs)


def _compile_with(options: dict[str, Any], function: Callable, inputs: tuple) -> Callable:
    lowered = jax.jit(function).lower(*inputs)
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError:
        return lowered.compile(dict(filter(_is_known, options.items())))


def _identity(function: Callable) -> Hashable:
    return function if isinstance(function, Hashable) else id(function)


@cache
def _is_known(option: tuple[str, Any]) -> bool:
    """XLA's options come and go with its versions."""
    try:
        jax.jit(lambda x: x).lower(0).compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _run(function: Callable, call: Call, arrays: dict[str, Any]) -> list[jax.Array]:
    parts = call.apply(function, arrays)
    for part in parts:
        if not isinstance(part, (jax.Array, np.ndarray, np.generic, float, int)):
            reject_result(part, "JAX")
    return [jnp.asarray(part) for part in parts]


def _linearized(function: Callable, call: Call, arrays: dict[str, Any]) -> tuple[list, Callable]:
    """The parts of the result, and the map from their cotangents to gradients."""
    varied = {name: arrays[name] for name in call.differentiable}
    parts, vjp = jax.vjp(lambda varied: _run(function, call, {**arrays, **varied}), varied)

    def backward(cotangents: list) -> dict[str, jax.Array]:
        heartbeat()
        filled = [
            np.zeros(part.shape, jax.dtypes.float0) if cotangent is None else cotangent.astype(part.dtype)
            for part, cotangent in zip(parts, cotangents, strict=True)
        ]
        return vjp(filled)[0]

    return parts, backward


def _pullback(function: Callable, call: Call, arrays: dict[str, Any], cotangents: list) -> tuple:
    parts, backward = _linearized(function, call, arrays)
    rows = next(cotangent for cotangent in cotangents if cotangent is not None)
    if isinstance(rows, jax.core.Tracer):
        return parts, jax.lax.map(backward, cotangents)
    each = [backward([c if c is None else c[row] for c in cotangents]) for row in range(len(rows))]
    return parts, {name: np.stack([row[name] for row in each]) for name in call.differentiable}


def _pushforward(function: Callable, call: Call, arrays: dict[str, Any], tangents: dict[str, Any]) -> list:
    varied = {name: arrays[name] for name in tangents}
    tangents = {name: tangent.astype(arrays[name].dtype) for name, tangent in tangents.items()}
    parts = jax.jvp(lambda varied: _run(function, call, {**arrays, **varied}), (varied,), (tangents,))[1]
    return [jnp.zeros(part.shape) if part.dtype == jax.dtypes.float0 else part for part in parts]


def _second(
    function: Callable, call: Call, arrays: dict[str, Any], cotangents: list, tangents: dict[str, Any]
) -> dict[str, jax.Array]:
    def slope(varied: dict[str, Any]) -> Any:
        gradients = _linearized(function, call, {**arrays, **varied})[1](cotangents)
        return sum(jnp.sum(gradients[name] * tangent) for name, tangent in tangents.items())

    return jax.grad(slope)({name: arrays[name] for name in tangents})


ADAPTER = JaxAdapter
