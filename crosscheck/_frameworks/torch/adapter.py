"""PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from crosscheck._core.call import Call
from crosscheck._core.dtypes import dtype_name, numpy_dtype
from crosscheck._core.errors import SideEffectError, UsageError, summarize
from crosscheck._core.memory import COTANGENT, REPEATING, Memory, Placement
from crosscheck._core.process import heartbeat
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    Started,
    count_rows,
    reject_result,
    split_device,
)

_PRECISIONS = ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")
_REENTRANT = "use_reentrant=True"  # in the error of `checkpoint`


class TorchAdapter(Adapter):
    can_start = is_mutable = True

    def __init__(self, device: str, vectorize: bool = False) -> None:
        """With `vectorize`, a Jacobian's rows go through `vmap`, which the function must then support."""
        kind, index = split_device(device)
        super().__init__(f"{kind}:{index}" if ":" in device else kind)
        self._vectorize = vectorize
        if kind == "cuda" and index >= torch.cuda.device_count():
            count = torch.cuda.device_count()
            reason = f"it finds {count} CUDA device(s)" if torch.version.cuda else "it was built without CUDA"
            raise UsageError(f"PyTorch {torch.__version__} has no device {device!r}: {reason}")
        try:
            self._device = torch.zeros(1, device=self.device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise UsageError(f"PyTorch has no device {device!r}: {summarize(error)[:120]}") from error

    @property
    def precision(self) -> str:
        settings = self.read_settings()["precisions"]
        names = _PRECISIONS[:2] if self._device.type == "cuda" else _PRECISIONS[2:]
        shown = [{"none": "ieee"}.get(settings[name], settings[name]) for name in names]
        return "float32 matrix products in {}, convolutions in {}".format(*shown)

    @classmethod
    def read_settings(cls) -> dict[str, Any]:
        return {
            "dtype": torch.get_default_dtype(),
            "threads": torch.get_num_threads(),
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "precisions": {name: attrgetter(name)(torch.backends).fp32_precision for name in _PRECISIONS},
        }

    @classmethod
    def apply_settings(cls, settings: Mapping[str, Any]) -> None:
        torch.set_default_dtype(settings["dtype"])
        torch.set_num_threads(settings["threads"])
        if settings["deterministic"]:
            torch.use_deterministic_algorithms(True)
        for name, precision in settings["precisions"].items():
            if (backend := attrgetter(name)(torch.backends)).fp32_precision != precision:
                backend.fp32_precision = precision

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return [self.read(part) for part in self._apply(function, call, self._tensors(call))]

    def read(self, array: Any) -> np.ndarray:
        return _to_numpy(array)

    def overwrite(self, array: Any, values: np.ndarray) -> None:
        with torch.no_grad(), suppress(RuntimeError):  # A result may be an expanded view.
            array.copy_(self._tensor(values))

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        with torch.enable_grad():
            tensors = arguments or self._tensors(call)
            leaves, parts = self._record(function, call, tensors)

        def backward(cotangents: Cotangents) -> dict[str, Any]:
            rows = self._cotangents(call, parts, [c if c is None else c[None] for c in cotangents])
            return _or_zeros(
                _gradients(parts, leaves, {index: stack[0] for index, stack in rows.items()}), leaves
            )

        return Started(tensors, parts, backward)

    def buffer_of(self, array: Any) -> np.ndarray:
        length = array.untyped_storage().nbytes() // array.element_size()
        return self.read(array.detach().as_strided((length,), (1,), 0))

    def other_modes(self, function: Callable, call: Call) -> Mapping[str, Callable[[], Pullback]]:
        def under(mode: Callable) -> Pullback:
            # A model's parameters still require gradients while it is evaluated.
            tensors = {
                name: t.requires_grad_(name in call.differentiable) for name, t in self._tensors(call).items()
            }
            with mode():
                return Pullback([self.read(part) for part in self._apply(function, call, tensors)], {})

        return {
            f"under torch.{mode.__name__}": partial(under, mode)
            for mode in (torch.no_grad, torch.inference_mode)
        }

    @torch.enable_grad()
    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        if self._vectorize or count_rows(cotangents) == 1:
            return self._through_one_graph(function, call, cotangents)
        # A right backward may free or overwrite what was saved for it. Taking the first row again shows that.
        with suppress(Exception):
            again = [c if c is None else np.concatenate([c, c[:1]]) for c in cotangents]
            found = self._through_one_graph(function, call, again)
            if all(g[0].tobytes() == g[-1].tobytes() for g in found.gradients.values()):
                return replace(found, gradients={name: g[:-1] for name, g in found.gradients.items()})
        each = [
            self._through_one_graph(
                function, call, [c if c is None else c[row : row + 1] for c in cotangents]
            )
            for row in range(count_rows(cotangents))
        ]
        stacks = {name: np.concatenate([one.gradients[name] for one in each]) for name in each[0].gradients}
        return replace(each[0], gradients=stacks)

    def _through_one_graph(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        tensors, count = self._tensors(call), count_rows(cotangents)
        leaves, parts = self._record(function, call, tensors)
        outputs = [self.read(part) for part in parts]
        if any(
            c is not None and c.shape[1:] != part.shape for c, part in zip(cotangents, parts, strict=False)
        ):
            return Pullback(outputs, {})
        rows = self._cotangents(call, parts, cotangents)
        before = {index: stack[0].clone() for index, stack in rows.items()}

        def backward(*row: Tensor) -> dict[str, Tensor]:
            found = _or_zeros(_gradients(parts, leaves, dict(zip(rows, row, strict=True))), leaves)
            return {name: gradient.clone() for name, gradient in found.items()}  # The next row may reuse it.

        first = _gradients(parts, leaves, {index: stack[0] for index, stack in rows.items()})
        self.require_unchanged(call, tensors)
        if call.is_pure and any(
            _to_numpy(rows[i][0]).tobytes() != _to_numpy(row).tobytes() for i, row in before.items()
        ):
            raise SideEffectError("changes the cotangent in place")
        stacks = {
            name: [g[None] if call.window else g[None].clone()]
            for name, g in _or_zeros(first, leaves).items()
        }
        plain = min(count, len(parts)) if self._vectorize and rows else count
        with _one_thread() if plain > 8 else nullcontext():
            for row in range(1, plain):
                for name, gradient in backward(*(stack[row] for stack in rows.values())).items():
                    stacks[name].append(gradient[None])
        if plain < count:
            for name, rest in torch.func.vmap(backward)(*(stack[plain:] for stack in rows.values())).items():
                stacks[name].append(rest)
        gradients = {
            name: _to_numpy(s[0] if count == 1 else torch.cat(s), copy=False) for name, s in stacks.items()
        }
        return Pullback(outputs, gradients, disconnected=frozenset(leaves) - set(first))

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        # PyTorch gives a tangent the strides of its value, and an expanded one has no room for it.
        tensors = self._tensors(replace(call, memory=Memory()) if call.memory.layout in REPEATING else call)
        with forward_ad.dual_level():
            for name, tangent in tangents.items():
                tensors[name] = forward_ad.make_dual(tensors[name], self._tensor(tangent).to(tensors[name]))
            duals = [forward_ad.unpack_dual(part) for part in self._apply(function, call, tensors)]
        return [_to_numpy(torch.zeros_like(value) if slope is None else slope) for value, slope in duals]

    @torch.enable_grad()
    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        leaves, parts = self._record(function, call, self._tensors(call))
        rows = self._cotangents(call, parts, [c if c is None else c[None] for c in cotangents])
        try:
            first = _gradients(
                parts, leaves, {index: stack[0] for index, stack in rows.items()}, create_graph=True
            )
            live = {name: gradient for name, gradient in first.items() if gradient.requires_grad}
            along = {i: self._tensor(tangents[name]).to(live[name]) for i, name in enumerate(live)}
            second = _gradients(list(live.values()), leaves, along)
        except RuntimeError as error:
            if any(words in str(error) for words in ("not implemented", "once_differentiable", _REENTRANT)):
                raise NotImplementedError(str(error)) from error
            raise
        return {name: _to_numpy(gradient) for name, gradient in _or_zeros(second, leaves).items()}

    def _record(
        self, function: Callable, call: Call, tensors: dict[str, Tensor]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The leaves and the result's parts. In `tensors`, what the function was given replaces a leaf."""
        leaves = {name: tensors[name].requires_grad_() for name in call.differentiable}
        if call.memory.layout == "contiguous" and not call.window:
            # In a model an argument is seldom a leaf, which alone cannot be changed in place.
            tensors.update({name: leaf.clone() for name, leaf in leaves.items()})
        return leaves, self._apply(function, call, tensors)

    def _cotangents(self, call: Call, parts: list[Tensor], cotangents: Cotangents) -> dict[int, Tensor]:
        """The rows of those parts that have a gradient, each laid out as the call's image is."""
        rows = {}
        for index, (part, stack) in enumerate(zip(parts, cotangents, strict=True)):
            if stack is not None and part.requires_grad:
                row = call.memory.place(stack[0], COTANGENT)
                every = row and Placement(row.length * len(stack), (row.length, *row.strides), row.offset)
                rows[index] = self._tensor(stack.astype(numpy_dtype(dtype_name(part.dtype))), every)
        return rows

    def _tensor(self, array: np.ndarray, placement: Placement | None = None, own: bool = False) -> Tensor:
        """An array that is the caller's `own` is not copied."""
        if placement is not None:
            buffer = self._tensor(placement.store(array), own=True)
            return buffer.as_strided(array.shape, placement.strides, placement.offset).detach()
        dtype = getattr(torch, array.dtype.name)
        stored = np.float32 if dtype == torch.bfloat16 else array.dtype
        return torch.from_numpy(np.array(array, stored, order="C", copy=None if own else True)).to(
            self._device, dtype
        )

    def _tensors(self, call: Call) -> dict[str, Tensor]:
        return {
            name: self._tensor(call.copy_of(name), call.memory.place(array, position), own=True)
            for position, (name, array) in enumerate(call.arrays.items())
        }

    def _apply(self, function: Callable, call: Call, tensors: dict[str, Any]) -> list[Tensor]:
        flags, modes = [tensor.requires_grad for tensor in tensors.values()], _modes()
        try:
            parts = call.apply(function, tensors)
            left = _modes()
        finally:
            if _modes() != modes:
                torch.set_grad_enabled(modes.grad_enabled)
                torch.set_default_dtype(modes.default_dtype)
        for part in parts:
            if not isinstance(part, Tensor):
                reject_result(part, "PyTorch")
            if tensors and part.device != self._device:
                raise ValueError(f"the result is on {part.device}, but the arguments are on {self._device}")
        self.require_unchanged(call, tensors)
        if call.is_pure and left != modes:
            raise SideEffectError("changes PyTorch's gradient mode or default type")
        if call.is_pure and flags != [tensor.requires_grad for tensor in tensors.values()]:
            raise SideEffectError("changes whether an argument requires a gradient")
        return parts


class _Modes(NamedTuple):
    grad_enabled: bool
    default_dtype: torch.dtype


def _modes() -> _Modes:
    return _Modes(torch.is_grad_enabled(), torch.get_default_dtype())


@contextmanager
def _one_thread() -> Iterator[None]:
    """Where cores are shared, waking the thread pool takes fifty times as long as a tiny backward pass."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _gradients(
    parts: list[Tensor],
    leaves: dict[str, Tensor],
    cotangents: Mapping[int, Tensor],
    *,
    create_graph: bool = False,
) -> dict[str, Tensor]:
    """With respect to those leaves that the parts with `cotangents` are connected to."""
    heartbeat()
    outputs = tuple(parts[index] for index in cotangents)
    if not outputs or not leaves:
        return {}
    found: tuple[Tensor | None, ...]
    try:
        # This is `torch.autograd.grad` without its checks, which import SymPy and triple a small row's time.
        found = torch.autograd.Variable._execution_engine.run_backward(
            outputs,
            tuple(cotangents.values()),
            keep_graph=True,
            create_graph=create_graph,
            inputs=tuple(leaves.values()),
            allow_unreachable=True,
            accumulate_grad=False,
        )
    except RuntimeError as error:
        if _REENTRANT not in str(error) or create_graph:
            raise
        # Reentrant checkpointing works only where gradients accumulate in the leaves.
        for leaf in leaves.values():
            leaf.grad = None
        torch.autograd.backward(outputs, tuple(cotangents.values()), retain_graph=True)
        found = tuple(leaf.grad for leaf in leaves.values())
    return {name: gradient for name, gradient in zip(leaves, found, strict=True) if gradient is not None}


def _or_zeros(gradients: dict[str, Tensor], leaves: dict[str, Tensor]) -> dict[str, Tensor]:
    """A gather may give a sparse gradient, which this makes dense."""
    found = {
        name: gradients[name] if name in gradients else torch.zeros_like(x) for name, x in leaves.items()
    }
    return {name: g if g.layout == torch.strided else g.to_dense() for name, g in found.items()}


def _to_numpy(tensor: Tensor, copy: bool = True) -> np.ndarray:
    tensor = tensor.detach().cpu()
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return array.astype(numpy_dtype(dtype_name(tensor.dtype)), copy=copy)


ADAPTER = TorchAdapter
