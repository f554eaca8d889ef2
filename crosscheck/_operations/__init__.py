"""The table of operations. The runner, the command line, the suite and the export know no other."""

from difflib import get_close_matches

from crosscheck._core.errors import UsageError
from crosscheck._operations import drawing, dropins, geometry, indexing, meshes, resizing, sampling
from crosscheck._operations.operation import Operation

OPERATIONS = {
    operation.name: operation
    for operation in (
        sampling.SAMPLE,
        sampling.SPATIAL_GRADIENT,
        sampling.TAPS,
        sampling.SPLAT,
        sampling.SPLINE_FILTER,
        geometry.INSIDE,
        geometry.PIXEL_GRID,
        geometry.TO_PIXELS,
        geometry.TO_NORMALIZED,
        dropins.GRID_SAMPLE,
        dropins.AFFINE_GRID,
        dropins.MAP_COORDINATES,
        resizing.RESIZE,
        resizing.INTERPOLATE,
        *indexing.OPERATIONS,
        *drawing.OPERATIONS,
        *meshes.OPERATIONS,
    )
}


def find_operation(name: str) -> Operation:
    if not isinstance(name, str) or name not in OPERATIONS:
        close = get_close_matches(str(name), OPERATIONS, n=1)
        hint = f". Did you mean {close[0]!r}?" if close else ""
        raise UsageError(f"the operation must be one of {', '.join(OPERATIONS)}; got {name!r}{hint}")
    return OPERATIONS[name]
