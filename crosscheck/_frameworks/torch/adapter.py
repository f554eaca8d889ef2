"""PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from crosscheck._core.call import Call
from crosscheck._core.dtypes import dtype_name, numpy_dtype
from crosscheck._core.errors import UsageError, summarize
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    count_rows,
    reject_result,
    split_device,
)


class TorchAdapter(Adapter):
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

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return [_to_numpy(part) for part in self._apply(function, call, self._tensors(call))]

    @torch.enable_grad()
    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        if self._vectorize:
            return self._through_one_graph(function, call, cotangents)
        # A right backward may free or overwrite what was saved for it. Taking the first row again shows that.
        with suppress(Exception):
            again = [c if c is None else np.concatenate([c, c[:1]]) for c in cotangents]
            found = self._through_one_graph(function, call, again)
            if all(g[0].tobytes() == g[-1].tobytes() for g in found.gradients.values()):
                return Pullback(found.outputs, {name: g[:-1] for name, g in found.gradients.items()})
        return self._through_new_graphs(function, call, cotangents)

    def _through_new_graphs(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        each = []
        for row in range(count_rows(cotangents)):
            leaves, parts, rows = self._record(
                function, call, [c if c is None else c[row] for c in cotangents]
            )
            outputs = [_to_numpy(part) for part in parts]
            live, inputs = [parts[index] for index in rows], list(leaves.values())
            each.append(
                list(map(_to_numpy, _gradients(live, inputs, list(rows.values()), retain_graph=False)))
            )
        return Pullback(outputs, dict(zip(leaves, map(np.stack, zip(*each, strict=True)), strict=True)))

    def _through_one_graph(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        leaves, parts, rows = self._record(function, call, cotangents)

        def backward(*row: Tensor) -> list[Tensor]:
            return _gradients([parts[index] for index in rows], list(leaves.values()), row)

        count = count_rows(cotangents)
        plain = min(count, len(parts)) if self._vectorize and rows else count
        each = [backward(*(stack[0] for stack in rows.values()))]
        with _one_thread() if plain > 8 else nullcontext():
            each += [backward(*(stack[row] for stack in rows.values())) for row in range(1, plain)]
        stacks = [torch.stack(gradients) for gradients in zip(*each, strict=True)]
        if plain < count:
            rest = torch.func.vmap(backward)(*(stack[plain:] for stack in rows.values()))
            stacks = [torch.cat(pair) for pair in zip(stacks, rest, strict=True)]
        gradients = {name: _to_numpy(stack) for name, stack in zip(leaves, stacks, strict=True)}
        return Pullback([_to_numpy(part) for part in parts], gradients)

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        tensors = self._tensors(call)
        with forward_ad.dual_level():
            for name, tangent in tangents.items():
                tensors[name] = forward_ad.make_dual(tensors[name], self._tensor(tangent).to(tensors[name]))
            duals = [forward_ad.unpack_dual(part) for part in self._apply(function, call, tensors)]
        return [_to_numpy(torch.zeros_like(value) if slope is None else slope) for value, slope in duals]

    @torch.enable_grad()
    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        leaves, parts, rows = self._record(function, call, cotangents)
        inputs = list(leaves.values())
        first = _gradients([parts[index] for index in rows], inputs, list(rows.values()), create_graph=True)
        live = [(g, name) for g, name in zip(first, leaves, strict=True) if g.requires_grad]
        try:
            second = _gradients(
                [g for g, _ in live], inputs, [self._tensor(tangents[n]).to(g) for g, n in live]
            )
        except RuntimeError as error:
            if "not implemented" in str(error) or "once_differentiable" in str(error):
                raise NotImplementedError(str(error)) from error
            raise
        return {name: _to_numpy(gradient) for name, gradient in zip(leaves, second, strict=True)}

    def _record(
        self, function: Callable, call: Call, cotangents: Cotangents
    ) -> tuple[dict[str, Tensor], list[Tensor], dict[int, Tensor]]:
        """The leaves, the result's parts, and the cotangents of the parts that have a gradient."""
        tensors = self._tensors(call)
        leaves = {name: tensors[name].requires_grad_() for name in call.differentiable}
        parts = self._apply(function, call, tensors)
        rows = {
            index: _restride(self._tensor(cotangent).to(part.dtype), call.strides)
            for index, (part, cotangent) in enumerate(zip(parts, cotangents, strict=True))
            if cotangent is not None and part.requires_grad
        }
        return leaves, parts, rows

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = getattr(torch, array.dtype.name)
        copy = np.array(array, np.float32 if dtype == torch.bfloat16 else array.dtype, order="C")
        return torch.from_numpy(copy).to(self._device, dtype)

    def _tensors(self, call: Call) -> dict[str, Tensor]:
        return {name: _restride(self._tensor(array), call.strides) for name, array in call.arrays.items()}

    def _apply(self, function: Callable, call: Call, tensors: dict[str, Any]) -> list[Tensor]:
        parts = call.apply(function, tensors)
        for part in parts:
            if not isinstance(part, Tensor):
                reject_result(part, "PyTorch")
            if tensors and part.device != self._device:
                raise ValueError(f"the result is on {part.device}, but the arguments are on {self._device}")
        return parts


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
    outputs: list[Tensor],
    inputs: list[Tensor],
    cotangents: Sequence[Tensor],
    retain_graph: bool = True,
    create_graph: bool = False,
) -> list[Tensor]:
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if outputs:
        # This is `torch.autograd.grad` without its checks, which import SymPy and triple a small row's time.
        found = torch.autograd.Variable._execution_engine.run_backward(
            tuple(outputs),
            tuple(cotangents),
            keep_graph=retain_graph,
            create_graph=create_graph,
            inputs=tuple(inputs),
            allow_unreachable=True,
            accumulate_grad=False,
        )
    return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def _restride(tensor: Tensor, strides: str) -> Tensor:
    """The same values, laid out otherwise in memory."""
    if strides == "contiguous" or tensor.ndim == 0:
        return tensor
    if strides == "transposed":
        backwards = list(reversed(range(tensor.ndim)))
        return tensor.permute(backwards).contiguous().permute(backwards)
    # The gaps hold a value that shows if it is read.
    gap = torch.nan if tensor.is_floating_point() else 1
    spread = tensor.new_full((*tensor.shape[:-1], 2 * tensor.shape[-1] + 3), gap)
    return spread[..., 1:-2:2].copy_(tensor).detach()


def _to_numpy(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return array.astype(numpy_dtype(dtype_name(tensor.dtype)))


ADAPTER = TorchAdapter
