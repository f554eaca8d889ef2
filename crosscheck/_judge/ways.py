"""A function under test, called in each of the ways that programs call it. All must give the same answers."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property, partial
from inspect import Signature

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.loading import signature_of
from crosscheck._core.memory import COTANGENT, REPEATING
from crosscheck._core.probe import Probe, Request
from crosscheck._frameworks.base import Adapter, Cotangents, Pullback, Started, Unaffordable
from crosscheck._judge.findings import Findings, raised
from crosscheck._judge.observation import Observation, observe

# Loss scaling multiplies a cotangent, and a mean over a large batch divides it. Powers of two round nothing.
_SCALES = {"large": 2.0**16, "small": 2.0**-30}
_LATER_CALLS = 8  # A function may take its results from a ring of buffers.
_WITHOUT_DEFAULTS = "with its defaults left out"


def observe_subject(adapter: Adapter, function: Callable, call: Call, request: Request) -> Observation:
    """`observe`, and for a call that is to be varied, the other ways of calling."""
    if call.varied and call.is_pure and not adapter.compiles:
        # What a function remembers by shape is then stale, also where this case is replayed alone.
        with suppress(Exception):
            adapter.run(function, _decoy(call))
    seen = observe(adapter, function, call, replace(request, magnitudes=False))
    if [part.shape for part in seen.outputs] != request.shapes:
        return seen
    if isinstance(seen.errors.get("gradient"), NotImplementedError) and len(call.differentiable) > 1:
        # A kernel may have a gradient for only some of its arguments.
        for name in call.differentiable:
            alone = observe(
                adapter, function, replace(call, wrt=(name,)), replace(request, magnitudes=False, order=1)
            )
            seen.values |= {probe: value for probe, value in alone.values.items() if probe.argument}
        call = replace(
            call, wrt=tuple(dict.fromkeys(probe.argument for probe in seen.values if probe.argument))
        )
    # Finite differences are not the function's own gradients, so other ways of taking them show nothing.
    has_gradients = any(probe.kind == "gradient" for probe in seen.values) and not seen.uncertainty
    ways = _Ways(adapter, function, call if has_gradients else replace(call, wrt=()), request)
    for words, way in ways.each():
        try:
            # What the function has to say, it has said in the usual way of calling.
            with warnings.catch_warnings(action="ignore"):
                result = way()
        except Unaffordable as reason:
            seen.findings += Findings(omitted=[str(reason)])
        except Exception as error:
            if not (words == _WITHOUT_DEFAULTS and ways.needs_an_option(error)):
                seen.findings += raised("output", error, way=words)
        else:
            variant = seen.variants[words] = Observation.of_outputs(result.outputs)
            variant.disconnected = result.disconnected
            variant.values |= {
                Probe("gradient", name, ways.part): g[0] for name, g in result.gradients.items()
            }
    adapter.omitted.clear()
    return seen


class _Ways:
    def __init__(self, adapter: Adapter, function: Callable, call: Call, request: Request) -> None:
        self._adapter, self._function, self._call = adapter, function, call
        self._values = replace(call, wrt=())
        # Each part of a result has a gradient of its own. The first that has one stands for all.
        self.part = next(iter(request.floating), 0)
        self._cotangents = [
            c if c is None else c * (i == self.part) for i, c in enumerate(request.cotangents)
        ]

    @cached_property
    def _signature(self) -> Signature | None:
        return signature_of(self._function)

    def each(self) -> Iterator[tuple[str, Callable[[], Pullback]]]:
        adapter, call = self._adapter, self._call
        if call.varied:
            yield from self._each_varied()
        if adapter.is_mutable and call.memory.layout != "contiguous":
            yield from self._each_strided()
        # Triton's interpreter keeps its state in globals.
        if adapter.is_mutable and call.concurrent and os.environ.get("TRITON_INTERPRET") != "1":
            yield "while another thread calls it", self._concurrent

    def _each_varied(self) -> Iterator[tuple[str, Callable[[], Pullback]]]:
        adapter, call, wrt = self._adapter, self._call, self._call.differentiable
        if adapter.compiles and wrt:
            yield "with gradients off", partial(self._pull, self._values)
        if not call.is_pure:
            return  # Any function of `compare` may need autograd inside, or keep state.
        yield from adapter.other_modes(self._function, call).items()
        for name in wrt if len(wrt) > 1 else ():
            yield f"when {name} alone is differentiated", partial(self._pull, replace(call, wrt=(name,)))
        if adapter.compiles and adapter.can_start:
            yield "without jit", partial(self._eager, call)
            yield "without jit and gradients", partial(self._eager, self._values)
            for name in wrt if len(wrt) > 1 else ():
                yield (
                    f"without jit, when {name} alone is differentiated",
                    partial(self._eager, replace(call, wrt=(name,))),
                )
        for size, scale in (
            _SCALES.items() if wrt and all(a.itemsize > 2 for a in call.arrays.values()) else ()
        ):
            yield f"for a {size} cotangent, scaled back", partial(self._pull, call, scale)
        if call.channel_axis is not None and call.arrays[call.image].dtype in (np.float32, np.float64):
            yield (
                "for channels of very different sizes, scaled back",
                partial(self._unevenly, call.channel_axis),
            )
        if omitted := [name for name in call.omissible if self._may_omit(name)]:
            kwargs = {name: value for name, value in call.kwargs.items() if name not in omitted}
            yield _WITHOUT_DEFAULTS, partial(self._pull, replace(call, kwargs=kwargs))
        if adapter.can_start:
            yield "when read after a later call", partial(self._overlapped, self._values)
        if adapter.can_start and wrt:
            yield "when another call comes before the backward pass", partial(self._overlapped, call)
        if adapter.is_mutable and call.others:
            for own in [self._values, call][: 1 + bool(wrt)]:
                words = (
                    f"when other calls come before {'the backward pass' if own.wrt else 'its result is read'}"
                )
                yield words, partial(self._overlapped, own, call.others)
        if adapter.is_mutable and call.memory.layout not in REPEATING:  # Those cannot be overwritten.
            yield "when its arguments are used again with new values", self._updated
            yield "when its arguments are overwritten after the call", self._aliased
            yield "when an earlier result was overwritten", self._scribbled

    def _each_strided(self) -> Iterator[tuple[str, Callable[[], Pullback]]]:
        """A kernel may look at one array's strides, and take them for those of all."""
        call = self._call
        names = dict(enumerate(call.arrays)) | ({COTANGENT: "the cotangent"} if call.differentiable else {})
        for position, name in names.items() if len(names) > 1 else ():
            alone = replace(call, memory=replace(call.memory, only=position))
            yield f"when {name} alone is not contiguous", partial(self._pull, alone)

    def needs_an_option(self, error: Exception) -> bool:
        """Whether a function that takes `**options` cannot do without one, which its signature cannot say."""
        named = self._signature.parameters if self._signature else {}
        return isinstance(error, (KeyError, TypeError)) and any(
            name not in named for name in self._call.omissible
        )

    def _may_omit(self, name: str) -> bool:
        parameter = self._signature.parameters.get(name) if self._signature else None
        return name in self._call.kwargs and (parameter is None or parameter.default is not parameter.empty)

    def _pull(self, call: Call, scale: float = 1.0) -> Pullback:
        if not call.differentiable:
            return Pullback(self._adapter.run(self._function, call), {})
        found = self._adapter.pullback(
            self._function, call, [c if c is None else c[None] * scale for c in self._cotangents]
        )
        return replace(
            found, gradients={name: g / g.dtype.type(scale) for name, g in found.gradients.items()}
        )

    def _unevenly(self, axis: int) -> Pullback:
        image = self._call.arrays[self._call.image]
        scales = np.resize([*_SCALES.values(), 1.0], image.shape[axis]).astype(image.dtype)

        def along(array: np.ndarray) -> np.ndarray:
            return scales.reshape([-1 if a == axis % array.ndim else 1 for a in range(array.ndim)])

        found = self._pull(self._values.with_arrays({self._call.image: image * along(image)}))
        return Pullback([part / along(part) for part in found.outputs], {})

    def _start(self, call: Call) -> Started:
        return self._adapter.start(self._function, call)

    def _read(self, started: Started, gradients: dict | None = None) -> Pullback:
        read = self._adapter.read
        return Pullback(
            list(map(read, started.parts)), {name: read(g)[None] for name, g in (gradients or {}).items()}
        )

    def _eager(self, call: Call) -> Pullback:
        started = self._start(call)
        return self._read(started, started.backward(self._cotangents))

    def _overlapped(self, call: Call, others: Sequence[Call] = ()) -> Pullback:
        """As in a model that samples twice: forward, forward, backward, backward, and only then a look."""
        first = self._start(call)
        self._interpose(call, others)
        second = self._start(_decoy(call))
        self._interpose(call, others)
        gradients = first.backward(self._cotangents)
        second.backward(_flipped(self._cotangents))
        for _ in range(_LATER_CALLS * self._adapter.is_mutable):
            self._start(_decoy(call)).backward(_flipped(self._cotangents))
        return self._read(first, gradients)

    def _interpose(self, call: Call, others: Sequence[Call]) -> None:
        for other in others:
            with suppress(Exception):  # It has a case of its own.
                self._start(replace(other, wrt=call.wrt))

    def _concurrent(self) -> Pullback:
        """The first of several results that differs from an undisturbed one, if any does."""
        with ThreadPoolExecutor(1) as pool:
            for _ in range(_LATER_CALLS):
                pool.submit(copy_context().run, self._start, _decoy(self._values))
            each = [self._read(self._start(self._values)) for _ in range(_LATER_CALLS)]
        alone = self._read(self._start(self._values))
        return next((one for one in each if not all(map(np.array_equal, one.outputs, alone.outputs))), alone)

    def _updated(self) -> Pullback:
        """As after an optimizer's step."""
        earlier = self._start(_decoy(self._values))
        for name, array in self._call.arrays.items():
            self._adapter.overwrite(earlier.arguments[name], array)
        return self._read(self._adapter.start(self._function, self._values, earlier.arguments))

    def _scribbled(self) -> Pullback:
        for part in self._start(self._values).parts:
            self._adapter.overwrite(part, np.ones_like(self._adapter.read(part)))
        return self._read(self._start(self._values))

    def _aliased(self) -> Pullback:
        started = self._start(self._values)
        for name, array in _decoy(self._call).arrays.items():
            self._adapter.overwrite(started.arguments[name], array)
        return self._read(started)


def _decoy(call: Call) -> Call:
    """Other values in the same shapes."""
    return call.with_arrays({name: np.flip(array) for name, array in call.arrays.items()})


def _flipped(cotangents: Cotangents) -> Cotangents:
    return [c if c is None else -np.flip(c) for c in cotangents]
