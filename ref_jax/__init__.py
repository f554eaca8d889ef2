"""The oracle, and the library for JAX users: each operation written for one point and lifted by `vmap`."""

from ref_jax import draw, mesh
from ref_jax.dropins import affine_grid, grid_sample, map_coordinates
from ref_jax.grids import inside, pixel_grid, to_normalized, to_pixels
from ref_jax.indexing import assign, crop, paste
from ref_jax.matrices import transform
from ref_jax.mesh.rendering import Rendering, soft_rasterize
from ref_jax.resizing import interpolate, resize
from ref_jax.sampling import Taps, sample, spatial_gradient, splat, spline_filter, taps
from ref_jax.warping import forward_warp, warp

__all__ = [
    "Rendering",
    "Taps",
    "affine_grid",
    "assign",
    "crop",
    "draw",
    "forward_warp",
    "grid_sample",
    "inside",
    "interpolate",
    "map_coordinates",
    "mesh",
    "paste",
    "pixel_grid",
    "resize",
    "sample",
    "soft_rasterize",
    "spatial_gradient",
    "splat",
    "spline_filter",
    "taps",
    "to_normalized",
    "to_pixels",
    "transform",
    "warp",
]
