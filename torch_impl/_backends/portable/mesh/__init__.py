"""The rasterizer is made of tensor operations, so autograd gives its derivatives of every order."""

from torch_impl._backends.portable.mesh.bands import rasterize, rasterize_gradient

__all__ = ["rasterize", "rasterize_gradient"]
