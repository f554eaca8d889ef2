"""The `portable` backend is made of tensor operations, and serves every device and any number of axes."""

from torch_impl._backends.portable.backend import BACKEND, load

__all__ = ["BACKEND", "load"]
