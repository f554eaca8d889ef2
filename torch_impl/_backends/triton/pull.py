"""The kernel that samples."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from torch_impl._backends.triton.floats import narrow, negative_zero, widen
from torch_impl._backends.triton.launch import Buffer, Launch, device_function
from torch_impl._backends.triton.rule import Rule
from torch_impl._backends.triton.stencil import Stencil, row_inside, row_offset, row_weight, stencil
from torch_impl._backends.triton.tiles import choose_tile, needs_wide_offsets, point_offset, tile_points
from torch_impl.spec import Spec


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
    plane: tl.tensor,
    steps: tl.tuple,
    outside: tl.tensor,
    taps: Stencil,
    row: tl.tensor,
    live: tl.tensor,
    RULE: tl.constexpr,
) -> tl.tuple:
    """One row's pixels in the type of `outside`, which stands in for those on the fill."""
    last: tl.constexpr = RULE.ndim - 1
    start = plane + row_offset(taps, row, steps, RULE)
    live = row_inside(taps, row, live, RULE)
    pixels = ()
    for tap in tl.static_range(RULE.width):
        inside = live & taps.inside[last][tap]
        pixel = tl.load(start + taps.indices[last][tap] * steps[2 + last], inside)
        pixels += (tl.where(inside, widen(pixel, outside.dtype), outside),)
    return pixels


@device_function
def _add_term(total: tl.tensor, weight: tl.tensor, term: tl.tensor, skip_zeros: tl.constexpr) -> tl.tensor:
    added = tl.fma(weight, term, total)
    return tl.where(weight == 0, total, added) if skip_zeros else added


@device_function
def weigh(weights: tl.tuple, pixels: tl.tuple, skip_zeros: tl.constexpr) -> tl.tensor:
    """With `skip_zeros`, a NaN or infinite pixel of weight 0 does not reach the sum."""
    total = negative_zero(pixels[0])
    for tap in tl.static_range(len(pixels)):
        total = _add_term(total, weights[tap], pixels[tap], skip_zeros)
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
    RULE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    result: tl.constexpr = values.dtype.element_ty
    dtype: tl.constexpr = RULE.dtype if result.is_floating() else result
    indices, present, lane = tile_points(points, TILE)
    coords += point_offset(indices, coords_steps, 0, TILE)
    values += point_offset(indices, values_steps, 1, TILE)
    taps = stencil(coords, coords_steps[TILE.rank], present, size, RULE, TILE, False)

    # Not a `for`: the interpreter cannot take a range's bound from a tensor under NumPy 2.4.
    first = tl.full((), 0, TILE.index)
    while first < channels:
        channel = first + lane
        wanted = present & (channel < channels)
        live = wanted & taps.defined & ~taps.flat
        plane = image + (indices[0] * image_steps[0] + channel * image_steps[1])
        outside = read_fill(fill, fill_steps, indices[0], channel, wanted, dtype)
        if RULE.width == 1:
            total = read_row(plane, image_steps, outside, taps, 0, live, RULE)[0]
        else:
            total = negative_zero(outside)
            for row in tl.range(RULE.rows, loop_unroll_factor=RULE.unrolled_rows):
                pixels = read_row(plane, image_steps, outside, taps, row, live, RULE)
                along = weigh(taps.weights[RULE.ndim - 1], pixels, not RULE.is_derivative)
                total = _add_term(total, row_weight(taps, row, RULE), along, not RULE.is_derivative)
        if RULE.is_derivative:
            total = tl.where(live, total, 0)
        elif result.is_floating():
            total = tl.where(taps.flat, outside, total)
            total = tl.where(taps.defined, total, 0 if RULE.tangent else float("nan"))
        tl.store(values + channel * values_steps[1], narrow(total, result), wanted)
        first += TILE.lanes


@lru_cache(maxsize=1024)
def plan_pull(
    values: Buffer, image: Buffer, coords: Buffer, fill: Buffer | None, spec: Spec, compute: torch.dtype
) -> Launch:
    buffers, rule = (values, image, coords, fill), Rule.of(spec, compute)
    # More points per thread keep more loads in flight, while their taps fit in registers.
    per_thread = 4 if rule.taps <= 4 and not rule.double else 2 if rule.taps <= 8 else 1
    tile = choose_tile(values, image, per_thread, needs_wide_offsets(*buffers))
    points = (values.shape[0], *values.shape[2:])
    steps = [buffer and buffer.steps() for buffer in buffers]
    arguments = (*steps, points, values.shape[1], image.shape[2:], tl.constexpr(rule), tl.constexpr(tile))
    return Launch(pull_kernel, tile.programs(points), buffers, arguments, tile.wide)
