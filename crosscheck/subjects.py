"""Our own implementations, on each backend and device that this machine has."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter

from crosscheck import frameworks
from crosscheck.errors import UsageError, summarize
from crosscheck.frameworks.base import Framework, split_device
from crosscheck.operations.operation import Operation

_PACKAGES = {"jax": "ref_jax", "torch": "torch_impl", "tensorflow": "tf_impl"}
BACKENDS = ("jax", "portable", "cpu", "triton", "tensorflow")


@dataclass(frozen=True)
class Subject:
    framework: str
    device: str
    backend: str | None = None
    instruction_set: str | None = None
    # Slow, or the same source as another subject: a default run gives it each value, not each pair.
    light: bool = False
    # False in a task where it is spared the dense Jacobians; the gradients are still taken.
    dense: bool = field(default=True, compare=False)

    @property
    def label(self) -> str:
        """What `--backend` takes to choose this subject."""
        return "/".join(filter(None, [self.backend or self.framework, self.instruction_set]))

    @property
    def interpreted(self) -> bool:
        return self.backend == "triton" and _interpreting()

    @property
    def title(self) -> str:
        """Its name in reports, where interpreted kernels must never pass for CUDA."""
        name = f"{self.framework} {self.label}" if self.backend else self.framework
        return f"{name}/interpreted" if self.interpreted else name

    def adapter(self) -> Framework:
        return _adapter(self.framework, self.device)

    def limits(self, operation: Operation) -> Mapping[str, tuple] | None:
        """None if it lacks the operation. Otherwise its values of the options that it has in part."""
        if self.framework == "tensorflow":  # from the table, as importing TensorFlow takes seconds
            return operation.in_tensorflow
        return None if self.function(operation.name) is None else {}

    def function(self, name: str) -> Callable | None:
        """None if the implementation does not offer it. A name may be dotted: `draw.lines`."""
        self.adapter()  # which says so if the framework cannot be loaded
        try:
            function = attrgetter(name)(import_module(_PACKAGES[self.framework]))
        except AttributeError:
            return None
        if "device" in inspect.signature(function).parameters:
            return partial(function, device=self.device)
        return function

    @contextmanager
    def running(self) -> Iterator[set[str]]:
        """Forces the backend, and collects the labels of the kernels that run."""
        if self.backend is None:
            yield {"XLA" if self.framework == "jax" else "eager"}
            return
        import torch_impl

        with torch_impl.use_backend(self.backend, self.instruction_set), torch_impl.record_kernels() as ran:
            yield ran

    def declines(self, error: Exception) -> bool:
        """Whether the error is a backend's word that it does not serve such a call."""
        return self.backend is not None and isinstance(error, import_module("torch_impl").BackendError)


@cache
def _adapter(framework: str, device: str) -> Framework:
    if framework == "torch":
        from crosscheck.frameworks.torch_adapter import TorchFramework

        return TorchFramework(device, vectorize=True)
    if framework == "tensorflow":
        return _tensorflow_adapter(device)
    return frameworks.load(framework, device)


def load_triton_first() -> None:
    """After TensorFlow 2.20, Triton 3.9 binds to that one's LLVM and aborts. The other order is safe."""
    if "tensorflow" not in sys.modules:
        with suppress(ImportError):
            import_module("triton")


def _tensorflow_adapter(device: str) -> Framework:
    frameworks.share_gpu_memory()
    load_triton_first()
    with _no_native_logs():
        try:
            import_module("tf_impl")
        except Exception as error:
            raise UsageError(
                f"TensorFlow is installed but does not load: {summarize(error)}. "
                "Mend it, or choose the others with --backend"
            ) from error
        return frameworks.load("tensorflow", device)


@contextmanager
def _no_native_logs() -> Iterator[None]:
    """Starting without a GPU, TensorFlow logs an error that is none, whatever its log level."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _interpreting() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def discover(backends: Sequence[str] = (), devices: Sequence[str] = ()) -> tuple[list[Subject], list[str]]:
    """The subjects to check, and a line on each that cannot be. One asked for by name must be there."""
    frameworks.share_gpu_memory()
    import torch

    for backend in backends:
        if backend.partition("/")[0] not in BACKENDS:
            raise UsageError(f"backend must be one of {', '.join(BACKENDS)}, or cpu/NAME; got {backend!r}")
    subjects: list[Subject] = []
    missing: dict[str, str] = {}
    for device in dict.fromkeys(devices or ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]):
        found, absent = _on_device(device)
        if not backends or "tensorflow" in backends:
            if why := _without_tensorflow(device):
                absent["tensorflow"] = why
            else:
                found.append(Subject("tensorflow", device, light=True))
        if not found:
            raise UsageError(f"--device {device}: {'; '.join(absent.values())}")
        subjects += found
        missing = {**absent, **missing}
    missing = {name: why for name, why in missing.items() if name not in [s.backend for s in subjects]}

    if not backends:
        no_cuda = [] if devices or torch.cuda.is_available() else ["CUDA: no device"]
        return subjects, no_cuda + list(missing.values())
    chosen = []
    for backend in dict.fromkeys(backends):
        named = [s for s in subjects if backend in (s.label, s.backend)]
        if not named:
            usable = ", ".join(dict.fromkeys(subject.label for subject in subjects))
            raise UsageError(
                f"--backend {backend}: {missing.get(backend, 'not here')}; usable here: {usable}"
            )
        chosen += named
    return list(dict.fromkeys(chosen)), []


def _without_tensorflow(device: str) -> str | None:
    """Why TensorFlow cannot run on a device. It always has the CPU, so for that it need not be imported."""
    if find_spec("tensorflow") is None:
        return "TensorFlow: not installed; it comes with the extra `tensorflow`"
    try:
        if device != "cpu":
            _adapter("tensorflow", device)
    except UsageError as error:
        return str(error)
    return None


def _on_device(device: str) -> tuple[list[Subject], dict[str, str]]:
    """The JAX and PyTorch subjects on one device, and by backend why the others are not."""
    import torch_impl

    kind, subjects, missing = split_device(device)[0], [], {}
    for framework in ("jax", "torch"):
        try:
            _adapter(framework, device)
        except UsageError as error:
            missing[framework] = str(error)
    if "jax" not in missing:
        subjects.append(Subject("jax", device, light=True))
    if "torch" in missing:
        return subjects, missing

    subjects.append(Subject("torch", device, "portable"))
    for backend in {"cpu": ("cpu", "triton"), "cuda": ("triton",)}.get(kind, ()):
        try:
            with torch_impl.use_backend(backend):
                pass
        except torch_impl.BackendError as error:
            missing[backend] = str(error)
            continue
        if backend == "cpu":
            best, *others = reversed(torch_impl.instruction_sets())
            subjects += [
                Subject("torch", device, "cpu", name, light=name != best) for name in (best, *others)
            ]
        elif _interpreting() == (kind == "cpu"):
            subjects.append(Subject("torch", device, "triton", light=_interpreting()))
        elif kind == "cuda":
            missing["triton on cuda"] = (
                "Triton on CUDA: TRITON_INTERPRET=1 is set, so its kernels are interpreted"
            )
    return subjects, missing
