"""The sampler in plain TensorFlow ops: the sampling functions and drop-ins of `ref_jax`, less the splines."""

from tf_impl import layers
from tf_impl.dropins import affine_grid, grid_sample, map_coordinates
from tf_impl.grids import inside, pixel_grid, to_normalized, to_pixels
from tf_impl.indexing import crop
from tf_impl.kernels import NoSplinesError
from tf_impl.resizing import interpolate, resize
from tf_impl.sampling import Taps, sample, spatial_gradient, splat, taps
from tf_impl.warping import transform, warp

__all__ = [
    "NoSplinesError",
    "Taps",
    "affine_grid",
    "crop",
    "grid_sample",
    "inside",
    "interpolate",
    "layers",
    "map_coordinates",
    "pixel_grid",
    "resize",
    "sample",
    "spatial_gradient",
    "splat",
    "taps",
    "to_normalized",
    "to_pixels",
    "transform",
    "warp",
]
