"""The backend made of tensor operations. It serves every device and any number of axes."""

from torch_impl._backends.portable.backend import BACKEND, load

__all__ = ["BACKEND", "load"]
