"""Each program of the rasterizer takes one tile, and works through its faces several at a time."""

from torch_impl._backends.triton.mesh.launches import rasterize, rasterize_gradient

__all__ = ["rasterize", "rasterize_gradient"]
