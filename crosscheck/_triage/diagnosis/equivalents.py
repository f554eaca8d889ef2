"""Writes the call of ours that follows a convention, on the function's own arguments."""

import math

from crosscheck._triage.diagnosis import layouts
from crosscheck._triage.diagnosis.convention import Convention
from crosscheck._triage.diagnosis.layouts import Arguments
from crosscheck._triage.diagnosis.units import PIXELS, Flow
from gridtruth.options import (
    GRID_SAMPLE_KERNELS,
    GRID_SAMPLE_PADDINGS,
    MAP_COORDINATES_KERNELS,
    grid_sample_padding,
)


def equivalent(convention: Convention, arguments: Arguments, ties: str | None) -> str:
    image, points, units = arguments.image, arguments.points, convention.units
    coords = "flow" if convention.flow else "coords"
    if points.channels == 0:
        coords = f"moveaxis({coords}, {int(points.batched)}, -1)"
    # Our functions would read the first of these images' axes as channels.
    source = "image[:, None]" if image == (True, None) else "image"
    last = ", channels_last=True" * (image.channels == -1)

    options = grid_sample_options(convention, ties)
    if options and image.batched and points.batched and arguments.point_axes == arguments.ndim:
        keywords = ", ".join(f"{name}={_literal(value)}" for name, value in options.items())
        return f"grid_sample({source}, {coords}, {keywords}{last})"

    unfiltered = ", prefilter=False" * (not convention.prefilter)
    plain = units is PIXELS and image == layouts.PLAIN and convention.indexing == "ij" and not convention.flow
    if convention.edge.scipy_mode and convention.mode in MAP_COORDINATES_KERNELS and plain:
        order, cval = MAP_COORDINATES_KERNELS.index(convention.mode), f", cval={_literal(convention.fill)}"
        return (
            f"map_coordinates(image, {'coords' if points.channels == 0 else 'moveaxis(coords, -1, 0)'}, "
            f'order={order}, mode="{convention.edge.scipy_mode}"{cval * bool(convention.fill)}{unfiltered})'
        )

    lengths = ", ".join("DHW"[-arguments.ndim :])
    function, coords, indexing = _positions(convention, coords, lengths)
    if function == "sample" and image.batched and not points.batched and arguments.point_axes > 1:
        coords = f"({coords})[None]"
    keywords = f'mode="{convention.mode}", padding={_literal(convention.edge.padding)}'
    keywords += f", fill={_literal(convention.fill)}" * bool(convention.fill) + unfiltered
    keywords += f', indexing="{indexing}"' * (indexing == "xy" or function == "warp")
    formulas = [
        units.formula * (units.kind == "other"),
        convention.flow.units.formula if convention.flow else "",
    ]
    where = f"  # n = array([{lengths}])" * any("n" in formula for formula in formulas)
    return f"{function}({source}, {coords}, {keywords}{last}){where}"


def grid_sample_options(convention: Convention, ties: str | None) -> dict[str, str | bool] | None:
    """The keywords with which `grid_sample` follows the convention, if it can."""
    corners = convention.units.align_corners
    mode = next((name for name, kernel in GRID_SAMPLE_KERNELS.items() if kernel == convention.mode), None)
    paddings: dict = {grid_sample_padding(name, bool(corners)): name for name in GRID_SAMPLE_PADDINGS}
    padding = paddings.get(convention.edge.padding)
    if corners is None or convention.flow or convention.fill or ties not in (None, "to even"):
        return None
    if convention.indexing != "xy" or not mode or not padding:
        return None
    return {"mode": mode, "padding_mode": padding, "align_corners": corners}


def _positions(convention: Convention, coords: str, lengths: str) -> tuple[str, str, str]:
    """Our function, its second argument, and that argument's indexing."""
    units, flow, indexing = convention.units, convention.flow, convention.indexing
    if units is PIXELS and indexing and not flow:
        return "sample", coords, indexing
    if units is PIXELS and indexing and flow and _is_alike_on_all_axes(flow):
        return "warp", _steps(flow, coords), indexing
    ordered = {"ij": coords, "xy": f"flip({coords}, -1)"}.get(
        indexing or "", f"{coords}[..., {list(convention.components)}]"
    )
    if flow and units is PIXELS:
        return "warp", _steps(flow, ordered), "ij"
    if flow:
        ordered = f"(pixel_grid(({lengths})) + {_steps(flow, ordered)})"
    elif units.kind == "normalized":
        grid = coords if indexing == "xy" else f"flip({ordered}, -1)"
        return "sample", f"to_pixels({grid}, ({lengths}), {units.align_corners})", "ij"
    return "sample", units.formula.replace("c", ordered), "ij"


def _is_alike_on_all_axes(flow: Flow) -> bool:
    """If so, its components can be scaled in the order in which they come."""
    unequal_lengths = (5, 7, 11)[: len(flow.signs)]
    return len(set(flow.pixels_per_unit(unequal_lengths))) == 1


def _steps(flow: Flow, source: str) -> str:
    steps = flow.units.formula.replace("c", source)
    if len(set(flow.signs)) > 1:
        return f"{steps} * array({list(flow.signs)})"
    return "-" * (flow.signs[0] < 0) + steps


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))})"
    if isinstance(value, float):
        return f"{value:.7g}" if math.isfinite(value) else f'float("{value}")'
    return repr(value).replace("'", '"')
