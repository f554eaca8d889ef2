"""The rasterizer lists the fragments of one band of rows at a time, and combines them."""

from torch_impl._backends.portable.mesh.bands import rasterize, rasterize_gradient

__all__ = ["rasterize", "rasterize_gradient"]
