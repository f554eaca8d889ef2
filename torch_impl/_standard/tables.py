"""Restates the shared tables as tuples in a module, the one kind of constant that TorchScript can read."""

from gridtruth import options
from gridtruth._kernels import dropins, weights

WEIGHTS = tuple(
    (mode, tuple(tuple(map(float, row)) for row in rows)) for mode, rows in weights.TABLES.items()
)
POLES = tuple(weights.POLES.items())
SPLINE_MARGIN = options.SPLINE_MARGIN

# Each entry holds a drop-in's options, then the mode, the padding and the fold that they stand for.
GRID_SAMPLE = tuple(
    (mode, padding_mode, corners, spec.mode, spec.padding[0], spec.fold)
    for mode in options.GRID_SAMPLE_MODES
    for padding_mode in options.GRID_SAMPLE_PADDINGS
    for corners in (False, True)
    for spec in [dropins.grid_sample_spec(mode, padding_mode, 1, corners=corners, channels_last=False)]
)
MAP_COORDINATES = tuple(
    (order, mode, spec.mode, spec.padding[0], spec.fold)
    for order, kernel in enumerate(options.MAP_COORDINATES_KERNELS)
    for mode in options.MAP_COORDINATES_MODES
    for spec in [dropins.map_coordinates_spec(kernel, mode, 1, prefilter=False)]
)
