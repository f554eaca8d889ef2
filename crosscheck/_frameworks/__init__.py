"""One folder per framework, with all that is particular to it. Only its `adapter` imports the framework."""

from crosscheck._core.errors import UsageError
from crosscheck._frameworks.base import Framework
from crosscheck._frameworks.jax import JAX
from crosscheck._frameworks.numpy import NUMPY
from crosscheck._frameworks.tensorflow import TENSORFLOW
from crosscheck._frameworks.torch import TORCH

__all__ = ["FRAMEWORKS", "JAX", "NUMPY", "TENSORFLOW", "TORCH", "Framework", "find_framework"]

FRAMEWORKS = {framework.name: framework for framework in (JAX, TORCH, TENSORFLOW, NUMPY)}


def find_framework(name: str) -> Framework:
    if isinstance(name, str) and name in FRAMEWORKS:
        return FRAMEWORKS[name]
    meant = [f". Use {f.name!r}" for f in FRAMEWORKS.values() if str(name).lower() in (f.name, *f.aliases)]
    raise UsageError(
        f"framework must be one of {', '.join(map(repr, FRAMEWORKS))}; got {name!r}{''.join(meant)}"
    )
