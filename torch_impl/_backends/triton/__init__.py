"""The `triton` backend serves CUDA. With `TRITON_INTERPRET=1` the same kernels run on the CPU."""

from torch_impl._backends.triton.backend import BACKEND, load

__all__ = ["BACKEND", "load"]
