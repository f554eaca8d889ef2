"""The arguments of `resize` and `interpolate`, checked and turned into one `Rule`."""

from collections.abc import Callable
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

from gridtruth import dtypes, limits, options, shapes
from gridtruth.kernel_widths import WIDTHS
from gridtruth.options import SPLINES, check_choice, check_flag
from gridtruth.shapes import Layout, Shape

MODES = (*options.MODES, "lanczos3", "lanczos4", "lanczos5", "area")
ALIGNS = ("half_pixel", "corners", "asymmetric")
PADDINGS = ("border", "renormalize", "zeros", "reflect", "mirror", "wrap")
ROUNDINGS = ("half_up", "half_down", "floor")
INTERPOLATE_KERNELS = {
    "nearest": "nearest",
    "nearest-exact": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
    "lanczos": "lanczos3",
    "area": "mean",
}
LINEAR_NAMES = {1: "linear", 2: "bilinear", 3: "trilinear"}
# On a CPU, PyTorch has another `nearest` kernel for images whose result's height and width sum to this or
# less.
TORCH_SMALL_RESULT = 128
# PyTorch's weights for uint8 have at most this many binary places.
FIXED_POINT_PLACES = 22

_LARGEST_TERM = 2**28  # of a scale as a fraction, so that remainders by it fit 32 bits

_MODE_HINTS = {
    **options.MODE_HINTS,
    "bicubic": "'cubic' (Keys -0.75) or 'catmull_rom' (Keys -0.5)",
    "lanczos": "'lanczos3' (Pillow, PyTorch) or 'lanczos4' (OpenCV)",
    "triangle": "'linear'",
    "box": "'area'",
}
_ALIGN_HINTS = {"align_corners": "'corners'", "centers": "'half_pixel'", "half-pixel": "'half_pixel'"}
_ROUNDING_HINTS = {"round_prefer_ceil": "'half_up'", "round_prefer_floor": "'half_down'"}
_PADDING_HINTS = {**options.PADDING_HINTS, "exclude_outside": "'renormalize'", "normalize": "'renormalize'"}
_INTERPOLATE_HINTS = {"cubic": "'bicubic'", "nearest_exact": "'nearest-exact'", "lanczos3": "'lanczos'"}


class Rule(NamedTuple):
    """How to resize, whatever the lengths. Beyond the options of `resize`, it can say what PyTorch does.

    The mode `"mean"` weighs alike all the pixels that `"area"` touches. The alignment `"torch_corners"` has
    half-pixel positions with the step `(n - 1) / (m - 1)`. The roundings `"torch_float32"` and
    `"torch_float64"` leave ties to the arithmetic that PyTorch uses for an image of that type.
    """

    mode: str
    align: str
    padding: tuple[str, ...]
    antialias: bool = False
    rounding: str = "half_up"
    scale: tuple[float, ...] | None = None
    # Whether an axis that keeps its length ignores its scale.
    keeps_equal: bool = False
    # Whether weights have 16 bits, and each axis in turn, from the last, rounds the pixels to uint8.
    fixed_point: bool = False


class Request(NamedTuple):
    """A checked call. The layout's `points` are the result's spatial shape."""

    layout: Layout
    rule: Rule
    dtype: str  # of the result


def step_of(scale: float) -> tuple[int, int]:
    """`1 / scale` as a numerator and a denominator. A scale of 0.1 means a tenth, which decides its ties."""
    if scale <= 1:
        fraction = Fraction(scale).limit_denominator(_LARGEST_TERM)
        return fraction.denominator, fraction.numerator
    return (1 / Fraction(scale)).limit_denominator(_LARGEST_TERM).as_integer_ratio()


def check_resize(
    shape: Shape,
    dtype: str,
    size: Any,
    *,
    mode: Any,
    align: Any,
    padding: Any,
    antialias: Any,
    rounding: Any,
    scale: Any,
    channels_last: Any,
) -> Request:
    size = shapes.check_size("size", size)
    ndim, channels_last = len(size), check_flag("channels_last", channels_last)
    if not 0 <= len(shape) - ndim <= 2:
        forms = "(*S), (*S, C) or (N, *S, C)" if channels_last else "(*S), (C, *S) or (N, C, *S)"
        raise ValueError(
            f"image must have shape {forms}, with one spatial axis per length of size {size}; got {shape}"
        )
    rule = Rule(
        mode=check_choice("mode", mode, MODES, _MODE_HINTS),
        align=check_choice("align", align, ALIGNS, _ALIGN_HINTS),
        padding=tuple([_check_padding(name) for name in _per_axis("padding", padding, ndim)]),
        antialias=check_flag("antialias", antialias),
        rounding=check_choice("rounding", rounding, ROUNDINGS, _ROUNDING_HINTS),
        scale=None if scale is None else _check_scales("scale", scale, ndim),
    )
    if rule.antialias and (mode == "nearest" or mode in SPLINES):
        raise ValueError(
            f"antialias needs a kernel that can be widened, such as 'linear' or 'catmull_rom'; got mode "
            f"{mode!r}"
        )
    if rounding != "half_up" and mode != "nearest":
        raise ValueError(f"rounding {rounding!r} needs mode 'nearest'; got mode {mode!r}")
    if mode in SPLINES and "renormalize" in rule.padding:
        raise ValueError(
            f"padding 'renormalize' needs a mode that is no spline, as a prefilter reads beyond the edges; "
            f"got mode {mode!r}"
        )
    layout = _layout("image", shape, size, channels_last)
    limits.check_elements("size", size, layout.result_shape)
    if rule.scale and (rule.antialias or mode == "area"):
        _check_overhang(layout, rule.scale, WIDTHS[rule.mode])
    return Request(layout, rule, dtypes.result_dtype(dtype, "float32", exact=mode == "nearest"))


def _check_overhang(layout: Layout, scale: tuple[float, ...], width: int) -> None:
    for n, m, factor in zip(layout.size, layout.points, scale, strict=True):
        if type(n) is type(m) is int and limits.exceeds(width * (m / factor - n), limits.OVERHANG):
            got = f"{scale} for size {layout.points}"
            raise limits.refusal("scale", limits.OVERHANG, "weights past the image's end", got)


def check_interpolate(
    shape: Shape,
    dtype: str,
    *,
    size: Any,
    scale_factor: Any,
    mode: Any,
    align_corners: Any,
    recompute_scale_factor: Any,
    antialias: Any,
    channels_last: Any,
    scaled: Callable[[Any, float], Any],
) -> Request:
    """`scaled(length, factor)` rounds their product down, for a length that is no plain integer."""
    ndim, channels_last = len(shape) - 2, check_flag("channels_last", channels_last)
    if ndim not in LINEAR_NAMES:
        form = "(N, *S, C)" if channels_last else "(N, C, *S)"
        raise ValueError(
            f"input must have shape {form}, with 1 to 3 spatial axes; got {shape}. For other shapes, use "
            f"resize"
        )
    corners, antialias = options.check_align_corners(align_corners), check_flag("antialias", antialias)
    _check_interpolate_mode(mode, shape, align_corners, antialias)
    recompute = recompute_scale_factor is not None and check_flag(
        "recompute_scale_factor", recompute_scale_factor
    )
    if (size is None) == (scale_factor is None):
        raise ValueError(
            f"exactly one of size and scale_factor must be given; got size {size!r} and scale_factor "
            f"{scale_factor!r}"
        )
    scale = None
    if scale_factor is None:
        if recompute:
            raise ValueError(f"recompute_scale_factor needs scale_factor; got size {size!r}")
        size = _per_axis("size", size, ndim)
    else:
        scale = _check_scales("scale_factor", scale_factor, ndim)
        lengths = shapes.split_image(shape, ndim, channels_last, "input")[2]
        size = tuple(
            [int(n * by) if type(n) is int else scaled(n, by) for n, by in zip(lengths, scale, strict=True)]
        )
        if any(type(length) is int and length < 1 for length in size):
            raise ValueError(
                f"scale_factor must leave at least one pixel on each axis of input {shape}; got "
                f"{scale_factor!r}"
            )
    kernel, copies = INTERPOLATE_KERNELS[mode], mode.startswith("nearest")
    align = "asymmetric" if mode == "nearest" else "half_pixel"
    rule = Rule(
        mode="catmull_rom" if antialias and kernel == "cubic" else kernel,
        align=("torch_corners" if antialias else "corners") if corners else align,
        padding=("renormalize" if antialias else "border",) * ndim,
        antialias=antialias,
        rounding=f"torch_{dtypes.compute_dtype(dtype)}" if copies else "half_up",
        scale=None if recompute or corners or mode == "area" else scale,
        keeps_equal=antialias or kernel == "linear" or (dtype == "uint8" and not copies),
        fixed_point=dtype == "uint8" and not copies,
    )
    layout = _layout("input", shape, shapes.check_size("size", size, allocated=False), channels_last)
    name, given = ("size", layout.points) if scale_factor is None else ("scale_factor", scale_factor)
    limits.check_elements(name, given, layout.points)  # An empty batch still has its weights.
    limits.check_elements(name, given, layout.result_shape)
    return Request(layout, rule, dtypes.result_dtype(dtype, "float32", exact=copies or rule.fixed_point))


def _check_interpolate_mode(mode: Any, shape: Shape, align_corners: Any, antialias: bool) -> None:
    check_choice("mode", mode, tuple(INTERPOLATE_KERNELS), _INTERPOLATE_HINTS)
    kernel, ndim = INTERPOLATE_KERNELS[mode], len(shape) - 2
    if kernel == "linear" and mode != LINEAR_NAMES[ndim]:
        raise ValueError(f"mode must be {LINEAR_NAMES[ndim]!r} for input {shape}; got {mode!r}")
    if mode in ("bicubic", "lanczos") and ndim == 1:
        raise ValueError(
            f"mode {mode!r} needs 2 or 3 spatial axes; got input {shape}. For one axis, use resize"
        )
    if kernel in ("nearest", "mean") and (align_corners is not None or antialias):
        name = "antialias" if antialias else "align_corners"
        raise ValueError(f"{name} needs a linear, cubic or Lanczos mode; got mode {mode!r}. Leave it out")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError(
            "mode 'lanczos' needs antialias=True and no align_corners; "
            f"got antialias={antialias} and align_corners={align_corners}. For the others, use resize"
        )


def _layout(name: str, shape: Shape, size: Shape, channels_last: bool) -> Layout:
    batch, channels, lengths = shapes.split_image(shape, len(size), channels_last, name)
    return Layout(
        len(shape) - len(size),
        batch,
        channels,
        lengths,
        points=size,
        batched_coords=False,
        channels_last=channels_last,
    )


def _is_array(value: Any) -> bool:
    """TorchDynamo cannot ask a symbolic number for an attribute."""
    return type(value) not in (int, float) and hasattr(value, "tolist")


def _per_axis(name: str, value: Any, ndim: int) -> tuple[Any, ...]:
    if _is_array(value) and getattr(value, "ndim", None):
        value = value.tolist()
    if not isinstance(value, (tuple, list)):
        return (value,) * ndim
    if len(value) != ndim:
        raise ValueError(
            f"{name} must be one value, or one for each of the {ndim} spatial axes; got {value!r}"
        )
    return tuple(value)


def _check_padding(name: Any) -> str:
    if isinstance(name, str) and name == "constant":
        return "zeros"
    return check_choice("padding", name, PADDINGS, _PADDING_HINTS)


def _check_scales(name: str, scale: Any, ndim: int) -> tuple[float, ...]:
    factors = [by.tolist() if _is_array(by) else by for by in _per_axis(name, scale, ndim)]
    for factor in factors:
        is_number = isinstance(factor, (float, int, Real)) or type(factor).__name__ in ("SymFloat", "SymInt")
        if isinstance(factor, bool) or not is_number:
            raise TypeError(f"{name} must be a number, or one for each spatial axis; got {scale!r}")
        if not 1 / limits.SCALE <= factor <= limits.SCALE:
            raise ValueError(f"{name} must be positive, from 2**-24 to 2**24; got {scale!r}")
    return tuple([float(factor) for factor in factors])
