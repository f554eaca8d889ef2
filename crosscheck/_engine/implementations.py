"""Our own implementations, each on one backend and device."""

import inspect
import os
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import ClassVar

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.probe import Request
from crosscheck._core.process import environment_defaults
from crosscheck._engine.complex_images import through_complex
from crosscheck._engine.oracle.kept import KeptAnswers, OracleFunction, jax_on_cpu
from crosscheck._frameworks import JAX, TENSORFLOW, TORCH, Framework
from crosscheck._frameworks.base import Adapter
from crosscheck._frameworks.tensorflow import load_triton_first, no_native_logs
from crosscheck._judge.findings import Findings, mismatched
from crosscheck._judge.observation import Observation
from crosscheck._judge.ways import observe_subject
from crosscheck._operations import OPERATIONS
from crosscheck._operations.operation import Operation

_MOST_INTERPRETED_ROWS = 150  # of a dense Jacobian
_RESIZERS = ("resize", "interpolate")


@dataclass(frozen=True)
class Implementation:
    package: ClassVar[str]
    framework: ClassVar[Framework]
    kernel: ClassVar[str]
    # True where each dense Jacobian is traced anew, so that a default run takes those of one case alone.
    traces_jacobians: ClassVar[bool] = False
    # True if it compiles every case, for kernels that another runs too: a default run spares it the stress.
    borrows_kernels: ClassVar[bool] = False

    device: str
    # If it is slow, or has another's source, a default run gives it each value and not each pair.
    takes_pairs: bool = field(default=False, kw_only=True)
    # False in a task where it is spared the dense Jacobians. The gradients are still taken.
    dense: bool = field(default=True, compare=False, kw_only=True)
    # True in a task whose case is complex.
    on_complex: bool = field(default=False, compare=False, kw_only=True)

    @property
    def label(self) -> str:
        """What `--backend` takes to choose it."""
        return self.framework.name

    @property
    def title(self) -> str:
        return self.label

    @property
    def interpreted(self) -> bool:
        return False

    @property
    def is_oracle(self) -> bool:
        """Whether it is the oracle's own source on the oracle's own device."""
        return False

    def adapter(self) -> Adapter:
        return _adapter(self.framework, self.device)

    def limits(self, operation: Operation) -> Mapping[str, tuple] | None:
        """None if it lacks the operation. Otherwise its values of the options that it has in part."""
        return {}

    def takes(self, case: Case) -> bool:
        limits = self.limits(case.operation) or {}
        return all(case.options[name] in values for name, values in limits.items())

    def may_decline(self, case: Case) -> bool:
        return not self.takes(case)

    def function(self, name: str) -> Callable:
        """A name may be dotted, as `draw.lines` is."""
        self.adapter()  # This says so if the framework cannot be loaded.
        function = attrgetter(name)(import_module(self.package))
        if "device" in inspect.signature(function).parameters:
            return partial(function, device=self.device)
        if self.on_complex:
            return through_complex(function, self.framework.name, OPERATIONS[name].positional)
        return function

    def observe(self, name: str, call: Call, request: Request) -> Observation:
        request = request if self.dense else replace(request, dense=False)
        seen = observe_subject(self.adapter(), self.function(name), call, request)
        return replace(seen, kernels=(self.kernel,))


@cache
def _adapter(framework: Framework, device: str, **options: bool) -> Adapter:
    return framework.adapter(device, **options)


@dataclass(frozen=True)
class RefJax(Implementation):
    package, framework, kernel = "ref_jax", JAX, "XLA"
    # Whether its answers may come from an earlier run of the same source on this machine, as the oracle's do.
    kept: bool = field(default=False, kw_only=True)

    @property
    def is_oracle(self) -> bool:
        return self.device == "cpu"

    def adapter(self) -> Adapter:
        return _kept_answers() if self.kept else super().adapter()

    def function(self, name: str) -> Callable:
        return OracleFunction(name) if self.kept else super().function(name)

    def observe(self, name: str, call: Call, request: Request) -> Observation:
        if self.kept and (call.window or call.varied or self.on_complex):
            return replace(self, kept=False).observe(name, call, request)  # Kept answers know none of these.
        return super().observe(name, call, request)


@cache
def _kept_answers() -> Adapter:
    return KeptAnswers(
        f"own types on {platform.node()}", lambda function, call: (jax_on_cpu(), function.load())
    )


@dataclass(frozen=True)
class JaxImpl(Implementation):
    package, framework, borrows_kernels = "jax_impl", JAX, True
    # Its other functions are `ref_jax`'s own. They are named here so that scheduling need not import JAX.
    own: ClassVar[frozenset[str]] = frozenset(
        ("sample", "spatial_gradient", "splat", "spline_filter", "grid_sample", "map_coordinates")
    ) | {"crop", "paste", "assign", "transform", "warp", "forward_warp", *_RESIZERS}

    @property
    def label(self) -> str:
        return self.package

    def limits(self, operation: Operation) -> Mapping[str, tuple] | None:
        return {} if operation.name in self.own else None

    def may_decline(self, case: Case) -> bool:
        """The kernels are written for up to three axes."""
        return case.options.get("ndim", 0) > 3

    def observe(self, name: str, call: Call, request: Request) -> Observation:
        """Forces the C++ kernels, and notes which ones XLA ran."""
        adapter, function, port = self.adapter(), self.function(name), import_module(self.package)
        with port.use_backend("cpu"), port.record_kernels() as ran:
            seen = observe_subject(adapter, function, call, request)
        needs_kernel = "importance" not in call.arrays  # There is no kernel for an importance.
        needs_kernel &= not _resized_integers(name, seen)
        return _with_kernels(call, seen, ran, port.BackendError, ("cpu",), needs_kernel=needs_kernel)


@dataclass(frozen=True)
class TfImpl(Implementation):
    package, framework, kernel, traces_jacobians = "tf_impl", TENSORFLOW, "eager", True

    def adapter(self) -> Adapter:
        return _start_tensorflow(self.device)

    def limits(self, operation: Operation) -> Mapping[str, tuple] | None:
        return operation.run.in_tensorflow  # The table says so, since importing TensorFlow takes seconds.


@cache
def _start_tensorflow(device: str) -> Adapter:
    load_triton_first()
    with no_native_logs(), environment_defaults(TENSORFLOW.environment):
        try:
            import_module("tf_impl")
        except Exception as error:
            raise UsageError(
                f"TensorFlow is installed but does not load: {summarize(error)}. "
                "Fix it, or choose the others with --backend"
            ) from error
        return TENSORFLOW.adapter(device)


@dataclass(frozen=True)
class TorchImpl(Implementation):
    package, framework = "torch_impl", TORCH
    backend: str = "portable"
    instruction_set: str | None = None

    @property
    def label(self) -> str:
        return "/".join(filter(None, [self.backend, self.instruction_set]))

    @property
    def title(self) -> str:
        """Interpreted kernels must never pass for CUDA."""
        return f"torch {self.label}" + "/interpreted" * self.interpreted

    @property
    def interpreted(self) -> bool:
        return self.backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1"

    def adapter(self) -> Adapter:
        return _adapter(TORCH, self.device, vectorize=True)

    def may_decline(self, case: Case) -> bool:
        """The kernels are written for up to three axes."""
        return self.backend != "portable" and case.options.get("ndim", 0) > 3

    def observe(self, name: str, call: Call, request: Request) -> Observation:
        """Forces the backend, and notes which kernels ran."""
        adapter, function, port = self.adapter(), self.function(name), import_module(self.package)
        if not self.dense or (self.interpreted and request.elements > _MOST_INTERPRETED_ROWS):
            request = replace(request, dense=False)
        with port.use_backend(self.backend, self.instruction_set), port.record_kernels() as ran:
            seen = observe_subject(adapter, function, call, request)
            if self.backend == "cpu" and seen.outputs:
                seen.findings += _repeat(adapter, function, call, seen)
        needs_kernel = OPERATIONS[name].run.has_kernels
        borrows = _resized_integers(name, seen) or (name in _RESIZERS and self.backend == "triton")
        asked = (self.label, "portable") if borrows else (self.label,)
        return _with_kernels(call, seen, ran, port.BackendError, asked, needs_kernel=needs_kernel)


def _resized_integers(name: str, seen: Observation) -> bool:
    """The kernel that resizes computes in floats, so array operations may serve for other results."""
    return name in _RESIZERS and any(part.dtype.kind in "iub" for part in seen.outputs)


def _with_kernels(
    call: Call,
    seen: Observation,
    ran: set[str],
    refusal: type[Exception],
    asked: tuple[str, ...],
    *,
    needs_kernel: bool,
) -> Observation:
    """Adds the kernels that ran to an observation, and a mismatch unless they were the ones `asked` for."""
    seen.kernels = tuple(sorted(ran))
    if isinstance(error := seen.errors.get("output"), refusal):
        declined = Findings(unsupported=[str(error).partition("; got")[0]])
        return Observation(findings=declined, kernels=seen.kernels)
    if not ran and needs_kernel and _took_arithmetic(call, seen):
        seen.findings += mismatched("no kernel", f"asked for {asked[0]}, but no kernel ran")
    if any(not kernel.startswith(asked) for kernel in ran):
        seen.findings += mismatched("wrong kernel", f"asked for {asked[0]}, but {sorted(ran)} ran")
    return seen


def _repeat(adapter: Adapter, function: Callable, call: Call, first: Observation) -> Findings:
    """A small call that was seen before takes another route, through the port's cache."""
    again = adapter.run(function, call)
    if [(a.shape, a.tobytes()) for a in again] == [(a.shape, a.tobytes()) for a in first.outputs]:
        return Findings()
    return mismatched("repeated call differs", "the same call gave other bits the second time")


def _took_arithmetic(call: Call, seen: Observation) -> bool:
    """The slope of `nearest` is 0, and the prefilter of one pixel is that pixel. Neither needs a kernel."""
    first = next(iter(call.arrays.values()))
    computed = (part for part in seen.outputs if np.nan_to_num(part.astype(float)).any())
    return any(part.shape != first.shape or (part != first.astype(part.dtype)).any() for part in computed)
