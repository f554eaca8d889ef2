"""This kernel samples an image, or a derivative of its interpolant."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from gridtruth._kernels.spec import Spec
from gridtruth.options import FAR_CELLS
from torch_impl._backends.triton.floats import narrow, negative_zero, widen
from torch_impl._backends.triton.launch import Buffer, Launch, device_function
from torch_impl._backends.triton.stencil import Stencil, row_inside, row_offset, row_weight, stencil
from torch_impl._backends.triton.tiles import choose_tile, needs_wide_offsets, point_offset, tile_points
from torch_impl._backends.triton.tuning import Tuning
from torch_impl._backends.triton.variant import SamplerVariant

_FAR_CELLS = tl.constexpr(FAR_CELLS)


@device_function
def read_fill(
    fill: tl.tensor,
    steps: tl.tuple,
    item: tl.tensor,
    channel: tl.tensor,
    wanted: tl.tensor,
    dtype: tl.constexpr,
) -> tl.tensor:
    if fill is None:
        outside = tl.full(wanted.shape, 0, dtype)
    else:
        offset = tl.full(wanted.shape, 0, item.dtype) + item * steps[0] + channel * steps[1]
        outside = tl.load(fill + offset, wanted, other=0)
    return outside


@device_function
def read_row(
    image: tl.tensor,
    plane: tl.tensor,
    steps: tl.tuple,
    outside: tl.tensor,
    taps: Stencil,
    row: tl.tensor,
    live: tl.tensor,
    VARIANT: tl.constexpr,
    skip_zeros: tl.constexpr,
) -> tl.tuple:
    """Reads one row's pixels in the type of `outside`, which stands in for those on the fill.

    With `skip_zeros`, a tap of weight 0 gives -0.0, which changes no bit of a sum, whatever the pixel holds.
    """
    last: tl.constexpr = VARIANT.ndim - 1
    columns = taps.indices[last]
    # Relative to the first tap, neighbours in memory cost no address of their own.
    start = image + (plane + (row_offset(taps, row, steps, VARIANT) + columns[0] * steps[2 + last]))
    live = row_inside(taps, row, live, VARIANT)
    pixels: tl.tuple = ()
    for tap in tl.static_range(VARIANT.width):
        read, stand_in = live & taps.inside[last][tap], outside
        if skip_zeros:
            weighs = (row_weight(taps, row, VARIANT) != 0) & (taps.weights[last][tap] != 0)
            read, stand_in = read & weighs, tl.where(weighs, outside, negative_zero(outside))
        pixel = start + (columns[tap] - columns[0]) * steps[2 + last]
        if image.dtype.element_ty == outside.dtype:
            pixels += (tl.load(pixel, read, other=stand_in),)
        else:
            pixels += (tl.where(read, widen(tl.load(pixel, read), outside.dtype), stand_in),)
    return pixels


@device_function
def weigh(weights: tl.tuple, pixels: tl.tuple) -> tl.tensor:
    total = weights[0] * pixels[0]
    for tap in tl.static_range(1, len(pixels)):
        total = tl.fma(weights[tap], pixels[tap], total)
    return total


@device_function
def _extrapolate(pixels: tl.tuple, taps: Stencil, VARIANT: tl.constexpr) -> tl.tensor:
    """Blends all the taps, one axis after another, so that a huge weight need not overflow."""
    for axis in tl.static_range(VARIANT.ndim):
        weights = taps.weights[axis]
        lines: tl.tuple = ()
        for line in tl.static_range(len(pixels) // 2):
            first, second = pixels[line], pixels[len(pixels) // 2 + line]
            steps = (tl.abs(weights[1]) > _FAR_CELLS) & (tl.abs(second - first) < float("inf"))
            stepped = tl.fma(weights[1], second - first, first)
            lines += (tl.where(steps, stepped, weigh(weights, (first, second))),)
        pixels = lines
    return pixels[0]


@device_function
def _interpolate(
    image: tl.tensor,
    plane: tl.tensor,
    steps: tl.tuple,
    outside: tl.tensor,
    taps: Stencil,
    wanted: tl.tensor,
    VARIANT: tl.constexpr,
) -> tl.tensor:
    """Returns one channel's values, in the type of `outside`."""
    live = wanted & taps.defined & ~taps.flat
    if VARIANT.width == 1:
        total = read_row(image, plane, steps, outside, taps, 0, live, VARIANT, skip_zeros=False)[0]
    elif VARIANT.extrapolates and VARIANT.is_value:
        every: tl.tuple = ()
        for each in tl.static_range(VARIANT.rows):
            every += read_row(image, plane, steps, outside, taps, each, live, VARIANT, skip_zeros=True)
        total = _extrapolate(every, taps, VARIANT)
    else:
        total = negative_zero(outside)
        for row in tl.range(VARIANT.rows, loop_unroll_factor=VARIANT.unrolled_rows):
            pixels = read_row(
                image, plane, steps, outside, taps, row, live, VARIANT, skip_zeros=VARIANT.is_value
            )
            total = tl.fma(
                row_weight(taps, row, VARIANT), weigh(taps.weights[VARIANT.ndim - 1], pixels), total
            )
    if not VARIANT.is_value:
        total = tl.where(live, total, 0)
    elif outside.dtype.is_floating():
        total = tl.where(live, total, tl.where(taps.defined, outside, 0 if VARIANT.tangent else float("nan")))
    return total


@triton.jit
def pull_kernel(
    values: tl.tensor,
    image: tl.tensor,
    coords: tl.tensor,
    fill: tl.tensor,
    values_steps: tl.tuple,
    image_steps: tl.tuple,
    coords_steps: tl.tuple,
    fill_steps: tl.tuple,
    points: tl.tuple,
    channels: tl.tensor,
    size: tl.tuple,
    CHANNELS_PER_STEP: tl.constexpr,
    VARIANT: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    result: tl.constexpr = values.dtype.element_ty
    dtype: tl.constexpr = VARIANT.dtype if result.is_floating() else result
    indices, present, lane = tile_points(points, TILE)
    coords += point_offset(indices, coords_steps, 0, TILE)
    offset = point_offset(indices, values_steps, 1, TILE)
    taps = stencil(coords, coords_steps[TILE.rank], present, size, VARIANT, TILE, with_slopes=False)

    # A `for` would fail, as the interpreter cannot take a range's bound from a tensor under NumPy 2.4.
    first = tl.full((), 0, TILE.index)
    while first < channels:
        # A store might change the image, for all that the compiler knows, so no load moves ahead of one.
        totals: tl.tuple = ()
        for step in tl.static_range(CHANNELS_PER_STEP):
            channel = first + step * TILE.lanes + lane
            wanted = present & (channel < channels)
            plane = indices[0] * image_steps[0] + channel * image_steps[1]
            outside = read_fill(fill, fill_steps, indices[0], channel, wanted, dtype)
            totals += (_interpolate(image, plane, image_steps, outside, taps, wanted, VARIANT),)
        for step in tl.static_range(CHANNELS_PER_STEP):
            channel = first + step * TILE.lanes + lane
            target = values + (offset + channel * values_steps[1])
            tl.store(target, narrow(totals[step], result), present & (channel < channels))
        first += CHANNELS_PER_STEP * TILE.lanes


@lru_cache(maxsize=1024)
def plan_pull(
    values: Buffer,
    image: Buffer,
    coords: Buffer,
    fill: Buffer | None,
    spec: Spec,
    compute: torch.dtype,
    tuning: Tuning,
) -> Launch:
    buffers, variant = (values, image, coords, fill), SamplerVariant.of(spec, compute)
    tile = choose_tile(values, image, variant, tuning, needs_wide_offsets(*buffers))
    points, channels = (values.shape[0], *values.shape[2:]), values.shape[1]
    several = variant.has_spare_registers and not tile.general
    per_step = min(tuning.channels_per_step, -(-channels // tile.lanes)) if several else 1
    constants = map(tl.constexpr, (per_step, variant, tile))
    arguments = (*map(tile.steps, buffers), points, channels, image.shape[2:], *constants)
    return Launch(pull_kernel, tile.programs(points), buffers, arguments, wide=tile.wide, warps=tile.warps)
