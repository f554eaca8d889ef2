"""The PyTorch port: the functions of `ref_jax`, on two primitives with a kernel for each device."""

from torch_impl import draw, mesh
from torch_impl._backends import BackendError, backends, instruction_sets, record_kernels, use_backend
from torch_impl.contexts import exporting, patched
from torch_impl.dropins import affine_grid, grid_sample, map_coordinates
from torch_impl.grids import inside, pixel_grid, to_normalized, to_pixels
from torch_impl.indexing import assign, crop, paste
from torch_impl.mesh.rendering import Rendering, soft_rasterize
from torch_impl.resizing import interpolate, resize
from torch_impl.sampling import Taps, sample, spatial_gradient, splat, spline_filter, taps
from torch_impl.warping import forward_warp, transform, warp

__all__ = [
    "BackendError",
    "Rendering",
    "Taps",
    "affine_grid",
    "assign",
    "backends",
    "crop",
    "draw",
    "exporting",
    "forward_warp",
    "grid_sample",
    "inside",
    "instruction_sets",
    "interpolate",
    "map_coordinates",
    "mesh",
    "paste",
    "patched",
    "pixel_grid",
    "record_kernels",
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
    "use_backend",
    "warp",
]
