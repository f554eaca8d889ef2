"""Finds the taps of one tile's points. It follows `torch_impl._tensors.stencil` step for step."""

from typing import NamedTuple

import triton.language as tl

from torch_impl._backends.triton.floats import fmod, round_to_even, whole_remainder, widen, with_sign
from torch_impl._backends.triton.launch import device_function


class Stencil(NamedTuple):
    """A stencil holds the taps of a tile's points. Its first four fields are indexed by `[axis][tap]`."""

    indices: tl.tuple  # legal where `inside`
    inside: tl.tuple  # false on the fill
    weights: tl.tuple
    slopes: tl.tuple  # the weights' derivatives with respect to the position in pixels
    scales: tl.tuple  # per axis, pixels per unit of the coordinate; 0 where the point is far outside
    defined: tl.tensor  # false where the value is NaN
    flat: tl.tensor  # true where the value is the fill itself, or the derivative asked for is 0


class AxisTaps(NamedTuple):
    """Holds one axis's part of each field of a `Stencil`."""

    indices: tl.tuple
    inside: tl.tuple
    weights: tl.tuple
    slopes: tl.tuple
    scale: tl.tensor
    defined: tl.tensor
    flat: tl.tensor


@device_function
def period(length: tl.tensor, padding: tl.constexpr) -> tl.tensor:
    if padding == "wrap":
        repeat = length
    elif padding == "reflect":
        repeat = 2 * length
    else:
        repeat = tl.maximum(2 * length - 2, 1)
    return repeat


@device_function
def advance(phase: tl.tensor, repeat: tl.tensor) -> tl.tensor:
    return tl.where(phase + 1 == repeat, 0, phase + 1)


@device_function
def fold_index(index: tl.tensor, length: tl.tensor, padding: tl.constexpr) -> tl.tensor:
    """Under a periodic padding, `index` lies in the first period. Under `zeros` it stays outside."""
    if padding == "border" or padding == "extrapolate":
        index = tl.minimum(tl.maximum(index, 0), length - 1)
    elif padding == "reflect":
        index = tl.minimum(index, 2 * length - 1 - index)
    elif padding == "mirror":
        index = tl.minimum(index, 2 * length - 2 - index)
    return index


@device_function
def to_pixel_units(x: tl.tensor, length: tl.tensor, AXIS: tl.constexpr) -> tl.tuple:
    """Returns the position in pixels, and its derivative with respect to `x`."""
    if AXIS.units == "pixels":
        p, scale = x, tl.full((), 1, x.dtype)
    else:
        if not AXIS.allows_infinity:
            x -= with_sign(4 * tl.floor(tl.abs(x) * 0.25), x)  # whole periods, so that no finite x overflows
        if AXIS.units == "corners":
            scale = (length - 1).to(x.dtype) * 0.5
            p = tl.where(tl.abs(x) == float("inf"), x, (x + 1) * scale)
        else:
            scale = length.to(x.dtype) * 0.5
            p = (x + 1) * scale - 0.5
    return p, scale


@device_function
def fold_position(p: tl.tensor, length: tl.tensor, fold: tl.constexpr) -> tl.tuple:
    """Returns a drop-in's folded position, and its derivative with respect to `p`."""
    last = (length - 1).to(p.dtype)
    sign = tl.full(p.shape, 1, p.dtype)
    if fold == "scipy_wrap":
        rest = fmod(p, tl.maximum(length - 1, 1))
        # A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
        rounded = (rest < 0) & (rest + last == last)
        below = tl.where(rounded, last - last * 2.0**-p.dtype.fp_mantissa_width, rest + last)
        p = tl.where(p < 0, below, tl.where(p > last, rest, p))
    elif fold == "scipy_mirror":
        phase = fmod(tl.abs(p), period(length, "mirror"))
        p = tl.where((phase >= last) & ((p < 0) | (phase >= length.to(p.dtype))), 2 * last - phase, phase)
    elif fold == "reflect" or fold == "mirror":
        low: tl.constexpr = -0.5 if fold == "reflect" else 0.0
        span = length.to(p.dtype) if fold == "reflect" else last
        phase = fmod(tl.abs(p - low), period(length, fold))
        returning = phase >= span
        sign = tl.where(returning ^ (p < low), -sign, sign)
        p = tl.where((p > 0) & (p < last), p, low + tl.where(returning, 2 * span - phase, phase))
    if fold == "clamp" or fold == "reflect" or fold == "mirror":
        sign = tl.where((p > 0) & (p < last), sign, 0)
        p = tl.minimum(tl.maximum(p, 0), last)
    return p, sign


@device_function
def locate(p: tl.tensor, length: tl.tensor, AXIS: tl.constexpr) -> tl.tuple:
    """Returns the first tap's index, the position within the cell, and whether `p` is far outside."""
    before: tl.constexpr = (AXIS.width - 1) // 2
    if AXIS.periodic:
        near = p
    else:
        high = length + AXIS.width
        near = tl.minimum(tl.maximum(p, -AXIS.margin - AXIS.width), high.to(p.dtype))
    far = near != p
    whole = round_to_even(near) if AXIS.width == 1 and AXIS.units != "pixels" else tl.floor(near)
    t = near - whole
    if AXIS.periodic and AXIS.fold == "none":
        cell = with_sign(whole_remainder(tl.abs(whole), period(length, AXIS.padding)), whole)
    else:
        cell = whole.to(length.dtype)
    if not AXIS.periodic:
        cell = tl.where(p > near, high, cell)  # as a float, `high` may have been rounded into a long axis
    if AXIS.padding == "extrapolate":
        edge = tl.minimum(tl.maximum(tl.floor(p), 0), (length - 2).to(p.dtype))
        cell = tl.where(length > 1, edge.to(length.dtype), cell)
        t = tl.where(length > 1, p - edge, t)
        far &= length == 1
    if AXIS.width % 2 == 1 and AXIS.units == "pixels":
        cell += (t >= 0.5).to(cell.dtype)
        t = tl.where(t >= 0.5, t - 0.5, t + 0.5)
    first = cell + (AXIS.margin - before)
    if AXIS.periodic:
        # Steps avoid a division. Each brings one tap into the first period, even at a period of 1.
        repeat = period(length, AXIS.padding)
        first = tl.where(first >= repeat, first - repeat, first)
        for _ in tl.static_range(before + 1):
            first = tl.where(first < 0, first + repeat, first)
    return first, t, far


@device_function
def tap_weight(t: tl.tensor, AXIS: tl.constexpr, tap: tl.constexpr, slope: tl.constexpr) -> tl.tensor:
    degree: tl.constexpr = AXIS.degree(slope)
    weight = tl.full(t.shape, AXIS.coefficient(tap, degree, slope), t.dtype)
    for step in tl.static_range(degree):
        weight = tl.fma(weight, t, tl.full(t.shape, AXIS.coefficient(tap, degree - 1 - step, slope), t.dtype))
    return weight


@device_function
def axis_taps(x: tl.tensor, length: tl.tensor, AXIS: tl.constexpr, with_slopes: tl.constexpr) -> AxisTaps:
    defined = x == x if AXIS.allows_infinity else tl.abs(x) < float("inf")
    p, scale = to_pixel_units(tl.where(defined, x, 0), length, AXIS)
    p, sign = fold_position(p, length, AXIS.fold)
    flat = tl.full(x.shape, False, tl.int1)
    if AXIS.fold == "cut":
        flat = (p < 0) | (p > (length - 1).to(p.dtype))
        p = tl.where(flat, 0, p)
    index, t, far = locate(p, length, AXIS)
    scale = tl.where(far, 0, sign * scale)
    if AXIS.order > 0:
        flat |= scale == 0
    if AXIS.padding == "zeros":
        flat |= (index <= -AXIS.width) | (index >= length)

    indices: tl.tuple = ()
    inside: tl.tuple = ()
    weights: tl.tuple = ()
    slopes: tl.tuple = ()
    for tap in tl.static_range(AXIS.width):
        indices += (fold_index(index, length, AXIS.padding),)
        if AXIS.padding == "zeros":
            inside += ((index >= 0) & (index < length),)
        else:
            inside += (tl.full(x.shape, True, tl.int1),)
        weight = tap_weight(t, AXIS, tap, slope=False)
        for _ in tl.static_range(AXIS.order):
            weight *= scale
        weights += (weight,)
        slopes += (tap_weight(t, AXIS, tap, slope=True) if with_slopes else weight,)
        index = advance(index, period(length, AXIS.padding)) if AXIS.periodic else index + 1
    return AxisTaps(indices, inside, weights, slopes, scale, defined, flat)


@device_function
def stencil(
    coords: tl.tensor,
    step: tl.tensor,
    present: tl.tensor,
    size: tl.tuple,
    VARIANT: tl.constexpr,
    TILE: tl.constexpr,
    with_slopes: tl.constexpr,
) -> Stencil:
    """Returns the taps of the points at `coords`, whose components lie `step` apart."""
    indices: tl.tuple = ()
    inside: tl.tuple = ()
    weights: tl.tuple = ()
    slopes: tl.tuple = ()
    scales: tl.tuple = ()
    defined = tl.full(present.shape, True, tl.int1)
    flat = ~defined
    for axis in tl.static_range(VARIANT.ndim):
        x = tl.load(coords + tl.cast(step, TILE.index) * VARIANT.axis(axis).component, present, other=0)
        part = axis_taps(widen(x, VARIANT.dtype), size[axis].to(TILE.index), VARIANT.axis(axis), with_slopes)
        indices += (part.indices,)
        inside += (part.inside,)
        weights += (part.weights,)
        slopes += (part.slopes,)
        scales += (part.scale,)
        defined &= part.defined
        flat |= part.flat
    return Stencil(indices, inside, weights, slopes, scales, defined, flat)


@device_function
def _pick(options: tl.tuple, tap: tl.tensor) -> tl.tensor:
    """Registers cannot be indexed. Where the rows are unrolled, these choices fold away."""
    chosen = options[0]
    for other in tl.static_range(1, len(options)):
        chosen = tl.where(tap == other, options[other], chosen)
    return chosen


@device_function
def row_offset(taps: Stencil, row: tl.tensor, steps: tl.tuple, VARIANT: tl.constexpr) -> tl.tensor:
    """Returns where a row lies within one channel of an image with these strides."""
    offset = tl.full(taps.flat.shape, 0, taps.indices[0][0].dtype)
    for axis in tl.static_range(VARIANT.ndim - 1):
        offset += (
            _pick(taps.indices[axis], row // VARIANT.rows_per_tap(axis) % VARIANT.width) * steps[2 + axis]
        )
    return offset


@device_function
def row_inside(taps: Stencil, row: tl.tensor, live: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    for axis in tl.static_range(VARIANT.ndim - 1):
        live &= _pick(taps.inside[axis], row // VARIANT.rows_per_tap(axis) % VARIANT.width)
    return live


@device_function
def row_weight(taps: Stencil, row: tl.tensor, VARIANT: tl.constexpr, along: tl.constexpr = -1) -> tl.tensor:
    """Multiplies a row's weights along all axes but the last, taking the slopes on the axis `along`."""
    weight = tl.full(taps.flat.shape, 1, VARIANT.dtype)
    for axis in tl.static_range(VARIANT.ndim - 1):
        factors = taps.slopes[axis] if axis == along else taps.weights[axis]
        weight *= _pick(factors, row // VARIANT.rows_per_tap(axis) % VARIANT.width)
    return weight
