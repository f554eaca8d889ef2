"""The `cpu` backend runs the C++ kernels of `csrc/`."""

from torch_impl._backends.cpu.backend import load
from torch_impl._backends.cpu.extension import instruction_sets

__all__ = ["instruction_sets", "load"]
