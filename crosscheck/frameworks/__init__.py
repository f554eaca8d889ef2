"""Adapters that run a function on NumPy data in one framework, each imported when first asked for."""

import os
from importlib import import_module

from crosscheck.errors import UsageError
from crosscheck.frameworks.base import Framework

_ADAPTERS = {
    "jax": "JaxFramework",
    "torch": "TorchFramework",
    "tensorflow": "TensorFlowFramework",
    "numpy": "NumpyFramework",
}
_HINTS = {"pytorch": "torch", "tf": "tensorflow", "scipy": "numpy", "np": "numpy"}


def share_gpu_memory() -> None:
    """Keeps JAX and TensorFlow from reserving most of a GPU, if they have not started yet."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def check_name(name: str) -> None:
    if name not in _ADAPTERS:
        hint = _HINTS.get(str(name).lower())
        choices = ", ".join(map(repr, _ADAPTERS))
        raise UsageError(
            f"framework must be one of {choices}; got {name!r}" + (f". Use {hint!r}" if hint else "")
        )


def load(name: str, device: str = "cpu") -> Framework:
    """The adapter of that framework on that device. Raises `UsageError` if either is missing."""
    check_name(name)
    share_gpu_memory()
    try:
        module = import_module(f"crosscheck.frameworks.{name}_adapter")
    except ModuleNotFoundError as error:
        raise UsageError(f"framework {name!r} is not installed: {error}") from error
    return getattr(module, _ADAPTERS[name])(str(device))
