"""Option names and their validation."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, get_args

from gridtruth import limits

Mode = Literal["nearest", "linear", "cubic", "catmull_rom", "spline2", "spline3", "spline4", "spline5"]
Padding = Literal["zeros", "border", "reflect", "mirror", "wrap", "extrapolate"]
Indexing = Literal["ij", "xy"]

MODES: tuple[str, ...] = get_args(Mode)
PADDINGS: tuple[str, ...] = get_args(Padding)
SPLINES = ("spline2", "spline3", "spline4", "spline5")
PERIODIC = ("reflect", "mirror", "wrap")
# The `mode` of `sample` that each `mode` of `grid_sample`, and each `order` of `map_coordinates`, stands for.
GRID_SAMPLE_KERNELS = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
MAP_COORDINATES_KERNELS = ("nearest", "linear", *SPLINES)
GRID_SAMPLE_MODES = tuple(GRID_SAMPLE_KERNELS)
GRID_SAMPLE_PADDINGS = ("zeros", "border", "reflection")
MAP_COORDINATES_MODES = (
    "constant",
    "grid-constant",
    "nearest",
    "reflect",
    "grid-mirror",
    "mirror",
    "wrap",
    "grid-wrap",
)

# Under `extrapolate`, a point this many cells away has the value `a + t * (b - a)`. The usual sum,
# `(1 - t) * a + t * b`, would lose its digits, and then overflow long before the value does.
FAR_CELLS = 256

# Pixels added on each side before prefiltering an axis whose padding is not periodic, as in SciPy.
SPLINE_MARGIN = 12

# Other libraries' words for each option, and how to say the same here.
MODE_HINTS = {
    "bilinear": "'linear'",
    "trilinear": "'linear'",
    "bicubic": "'cubic'",
    "tricubic": "'cubic'",
    "nearest-exact": "'nearest'",
    "nearest_neighbor": "'nearest'",
    "catmull-rom": "'catmull_rom'",
    "quadratic": "'spline2'",
    "spline": "'spline3'",
    "bspline": "'spline3'",
    "spline0": "'nearest'",
    "spline1": "'linear'",
}
PADDING_HINTS = {
    "zero": "'zeros'",
    "fill": "'zeros'",
    "grid-constant": "'zeros'",
    "edge": "'border'",
    "nearest": "'border'",
    "replicate": "'border'",
    "clamp": "'border'",
    "reflection": "'reflect' (as with align_corners=False) or 'mirror' (as with align_corners=True)",
    "symmetric": "'reflect'",
    "grid-mirror": "'reflect'",
    "reflect_101": "'mirror'",
    "reflect101": "'mirror'",
    "circular": "'wrap'",
    "periodic": "'wrap'",
    "repeat": "'wrap'",
    "grid-wrap": "'wrap'",
}
_GRID_SAMPLE_MODE_HINTS = {
    "linear": "'bilinear'",
    "trilinear": "'bilinear'",
    "cubic": "'bicubic'",
    "tricubic": "'bicubic'",
}
_GRID_SAMPLE_PADDING_HINTS = {
    "zero": "'zeros'",
    "constant": "'zeros'",
    "edge": "'border'",
    "nearest": "'border'",
    "replicate": "'border'",
    "reflect": "'reflection'",
    "mirror": "'reflection'",
    "symmetric": "'reflection'",
    "wrap": "sample(..., padding='wrap')",
    "circular": "sample(..., padding='wrap')",
}
_MAP_COORDINATES_HINTS = {
    "zeros": "'grid-constant'",
    "border": "'nearest'",
    "edge": "'nearest'",
    "replicate": "'nearest'",
    "reflection": "'reflect' or 'mirror'",
    "symmetric": "'reflect'",
    "circular": "'grid-wrap'",
}


def check_choice(name: str, value: Any, accepted: Sequence[str], hints: Mapping[str, str]) -> str:
    if isinstance(value, str) and value in accepted:
        return value
    choices = ", ".join([repr(choice) for choice in accepted])
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, one of {choices}; got {value!r}")
    word = value.lower()
    hint = repr(word) if word in accepted else hints.get(word)
    raise ValueError(f"{name} must be one of {choices}; got {value!r}" + (f". Use {hint}" if hint else ""))


def check_flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if (isinstance(value, Integral) or type(value).__module__ == "numpy") and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False; got {value!r}")


def check_align_corners(align_corners: Any) -> bool:
    return align_corners is not None and check_flag("align_corners", align_corners)


def check_indexing(indexing: Any) -> bool:
    """Whether positions come with their components reversed."""
    return check_choice("indexing", indexing, ("ij", "xy"), {"yx": "'ij'", "rc": "'ij'"}) == "xy"


def check_rule(mode: Any, padding: Any, ndim: int) -> tuple[str, ...]:
    """Checks a mode and a padding together, and returns the padding of each axis."""
    paddings = _check_paddings(mode, padding, ndim)
    limits.check_taps("coords", mode, ndim)
    return paddings


def _check_paddings(mode: Any, padding: Any, ndim: int) -> tuple[str, ...]:
    check_choice("mode", mode, MODES, MODE_HINTS)
    if isinstance(padding, (tuple, list)):
        if len(padding) != ndim:
            raise ValueError(
                f"padding must be one name, or one for each of the {ndim} spatial axes; got {padding!r}"
            )
        paddings = tuple([_check_padding(name) for name in padding])
    else:
        paddings = (_check_padding(padding),) * ndim
    if mode != "linear" and "extrapolate" in paddings:
        raise ValueError(f"padding 'extrapolate' needs mode 'linear'; got mode {mode!r}")
    return paddings


def _check_padding(name: Any) -> str:
    if isinstance(name, str) and name == "constant":
        return "zeros"
    return check_choice("padding", name, PADDINGS, PADDING_HINTS)


def check_mask_rule(mode: str, paddings: Sequence[str]) -> None:
    if mode not in ("nearest", "linear"):
        raise ValueError(f"mask needs mode 'nearest' or 'linear'; got mode {mode!r}")
    if "extrapolate" in paddings:
        raise ValueError("mask works with every padding but 'extrapolate'; got padding 'extrapolate'")


def check_filter_rule(mode: Any, padding: Any, ndim: int) -> tuple[str, ...]:
    """`check_rule` for `spline_filter`, whose padding must repeat."""
    paddings = _check_paddings(mode, padding, ndim)
    if any(name not in PERIODIC for name in paddings):
        raise ValueError(
            f"padding must be one of 'reflect', 'mirror', 'wrap' for spline_filter; got {padding!r}. "
            "For the others, let sample prefilter the image"
        )
    return paddings


def check_grid_sample_options(mode: Any, padding_mode: Any, align_corners: Any) -> bool:
    """Returns `align_corners` as a bool."""
    check_choice("mode", mode, GRID_SAMPLE_MODES, _GRID_SAMPLE_MODE_HINTS)
    check_choice("padding_mode", padding_mode, GRID_SAMPLE_PADDINGS, _GRID_SAMPLE_PADDING_HINTS)
    return check_align_corners(align_corners)


def grid_sample_padding(padding_mode: str, align_corners: bool) -> str:
    """The `padding` of `sample` that a `padding_mode` of `grid_sample` stands for."""
    if padding_mode != "reflection":
        return padding_mode
    return "mirror" if align_corners else "reflect"


def check_map_coordinates_options(order: Any, mode: Any, prefilter: Any, ndim: int) -> str:
    """Returns the name of the kernel of that order."""
    if isinstance(order, bool) or not isinstance(order, Integral):
        raise TypeError(f"order must be an integer from 0 to 5; got {order!r}")
    if not 0 <= int(order) <= 5:
        raise ValueError(f"order must be an integer from 0 to 5; got {order!r}")
    check_choice("mode", mode, MAP_COORDINATES_MODES, _MAP_COORDINATES_HINTS)
    kernel = MAP_COORDINATES_KERNELS[int(order)]
    limits.check_taps("coordinates", kernel, ndim)
    if check_flag("prefilter", prefilter) and kernel in SPLINES and mode in ("grid-constant", "nearest"):
        limits.check_padded_axes(ndim, "mode", repr(mode))
    return kernel
