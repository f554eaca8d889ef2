"""Finds which of our implementations this machine can run, and why it cannot run the others."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from crosscheck._core.errors import UsageError
from crosscheck._engine.implementations import Implementation, JaxImpl, RefJax, TfImpl, TorchImpl
from crosscheck._frameworks.base import split_device

BACKENDS = ("jax", "jax_impl", "portable", "cpu", "triton", "tensorflow")


class Discovery(NamedTuple):
    found: list[Implementation]
    missing: dict[str, str]  # by backend, why it cannot be checked


def discover(backends: Sequence[str] = (), devices: Sequence[str] = ()) -> Discovery:
    """One that is asked for by name must be there."""
    for backend in backends:
        if backend.partition("/")[0] not in BACKENDS:
            raise UsageError(f"backend must be one of {', '.join(BACKENDS)}, or cpu/NAME; got {backend!r}")
    import torch

    found: list[Implementation] = []
    missing = {} if devices or torch.cuda.is_available() else {"cuda": "CUDA: no device"}
    for device in dict.fromkeys(devices or ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]):
        # What is asked for by name is run anew.
        parts = [
            _if_it_starts(RefJax(device, kept=device == "cpu" and not backends)),
            _jax_kernels(device),
            _torch_backends(device),
        ]
        parts += [_tensorflow(device)] if not backends or "tensorflow" in backends else []
        absent = {name: why for part in parts for name, why in part.missing.items()}
        if not any(part.found for part in parts):
            raise UsageError(f"--device {device}: {'; '.join(absent.values())}")
        found += [implementation for part in parts for implementation in part.found]
        missing |= {name: why for name, why in absent.items() if name not in missing}
    usable = [implementation.backend for implementation in found if isinstance(implementation, TorchImpl)]
    missing = {name: why for name, why in missing.items() if name not in usable}
    return Discovery(_named(backends, found, missing), {}) if backends else Discovery(found, missing)


def _named(
    backends: Sequence[str], found: Sequence[Implementation], missing: dict[str, str]
) -> list[Implementation]:
    chosen = []
    for backend in dict.fromkeys(backends):
        named = [one for one in found if backend in (one.label, one.label.partition("/")[0])]
        if not named:
            usable = ", ".join(dict.fromkeys(one.label for one in found))
            raise UsageError(
                f"--backend {backend}: {missing.get(backend, 'not here')}; usable here: {usable}"
            )
        chosen += named
    return list(dict.fromkeys(chosen))


def _if_it_starts(implementation: Implementation) -> Discovery:
    """Every framework has the CPU, so for that it need not be imported."""
    try:
        if implementation.device != "cpu":
            implementation.adapter()
    except UsageError as error:
        return Discovery([], {implementation.framework.name: str(error)})
    return Discovery([implementation], {})


def _jax_kernels(device: str) -> Discovery:
    """On any other device than the CPU, and without its kernels, `jax_impl` is `ref_jax`."""
    import torch_impl  # It loads the same kernels, and unlike JAX it is loaded already.

    if split_device(device)[0] != "cpu":
        return Discovery([], {})
    if not torch_impl.instruction_sets():
        return Discovery([], {"jax_impl": "jax_impl: without the C++ kernels it is ref_jax"})
    return Discovery([JaxImpl(device)], {})


def _tensorflow(device: str) -> Discovery:
    if find_spec("tensorflow") is None:
        return Discovery(
            [], {"tensorflow": "TensorFlow: not installed; it comes with the extra `tensorflow`"}
        )
    return _if_it_starts(TfImpl(device))


def _torch_backends(device: str) -> Discovery:
    import torch_impl

    portable, kind = TorchImpl(device, takes_pairs=True), split_device(device)[0]
    found, missing = _if_it_starts(portable)
    for backend in {"cpu": ("cpu", "triton"), "cuda": ("triton",)}.get(kind, ()) if found else ():
        fast = replace(portable, backend=backend)
        try:
            with torch_impl.use_backend(backend):
                pass
        except torch_impl.BackendError as error:
            missing[backend] = str(error)
            continue
        if backend == "cpu":
            names = torch_impl.instruction_sets()[::-1]
            found += [replace(fast, instruction_set=name, takes_pairs=name == names[0]) for name in names]
        elif fast.interpreted == (kind == "cpu"):
            found.append(replace(fast, takes_pairs=not fast.interpreted))
        elif kind == "cuda":
            missing["triton on cuda"] = (
                "Triton on CUDA: TRITON_INTERPRET=1 is set, so its kernels are interpreted"
            )
    return Discovery(found, missing)
