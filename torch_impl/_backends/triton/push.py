"""This kernel scatters values into an image, computes the coords' gradient, or does both at once."""

from functools import lru_cache

import torch
import triton
import triton.language as tl

from gridtruth._kernels.spec import Spec
from torch_impl._backends.triton.fixed_point import FixedPoint, Format, add_fixed, raise_peak
from torch_impl._backends.triton.floats import narrow, widen
from torch_impl._backends.triton.launch import Buffer, Launch, device_function
from torch_impl._backends.triton.pull import read_fill, read_row, weigh
from torch_impl._backends.triton.stencil import Stencil, row_inside, row_offset, row_weight, stencil
from torch_impl._backends.triton.tiles import (
    choose_tile,
    needs_wide_offsets,
    point_offset,
    sum_lanes,
    tile_points,
)
from torch_impl._backends.triton.tuning import Tuning
from torch_impl._backends.triton.variant import SamplerVariant


@device_function
def _slopes(
    image: tl.tensor,
    plane: tl.tensor,
    steps: tl.tuple,
    outside: tl.tensor,
    taps: Stencil,
    live: tl.tensor,
    VARIANT: tl.constexpr,
) -> tl.tuple:
    """Returns one channel's derivative along each axis, in pixels, from one reading of the taps."""
    last: tl.constexpr = VARIANT.ndim - 1
    slopes: tl.tuple = ()
    for _ in tl.static_range(VARIANT.ndim):
        slopes += (tl.full(live.shape, 0, VARIANT.dtype),)
    for row in tl.range(VARIANT.rows, loop_unroll_factor=VARIANT.unrolled_rows):
        pixels = read_row(image, plane, steps, outside, taps, row, live, VARIANT, skip_zeros=False)
        value, slope = weigh(taps.weights[last], pixels), weigh(taps.slopes[last], pixels)
        added: tl.tuple = ()
        for axis in tl.static_range(VARIANT.ndim):
            added += (
                tl.fma(row_weight(taps, row, VARIANT, axis), slope if axis == last else value, slopes[axis]),
            )
        slopes = added
    return slopes


@device_function
def _scatter(
    target: tl.tensor,
    totals: tl.tensor,
    plane: tl.tensor,
    steps: tl.tuple,
    value: tl.tensor,
    taps: Stencil,
    live: tl.tensor,
    bits: tl.tensor,
    LIMBS: tl.constexpr,
    FORMAT: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    """Adds one channel's shares to a floating `target`. An integer one holds the peaks of `fixed_point`."""
    last: tl.constexpr = VARIANT.ndim - 1
    for row in tl.range(VARIANT.rows, loop_unroll_factor=VARIANT.unrolled_rows):
        start = plane + row_offset(taps, row, steps, VARIANT)
        inside, across = row_inside(taps, row, live, VARIANT), row_weight(taps, row, VARIANT)
        for tap in tl.static_range(VARIANT.width):
            pixel = start + taps.indices[last][tap] * steps[2 + last]
            weight = across * taps.weights[last][tap]
            lands = inside & taps.inside[last][tap] & (weight != 0)
            if target.dtype.element_ty.is_floating():
                tl.atomic_add(target + pixel, weight * value, lands, sem="relaxed")
            elif totals is None:
                raise_peak(target + pixel, weight * value, lands, FORMAT)
            else:
                add_fixed(totals + pixel * LIMBS, target + pixel, weight * value, lands, bits, LIMBS, FORMAT)


@triton.jit
def push_kernel(
    values: tl.tensor,
    coords: tl.tensor,
    target: tl.tensor,
    grad_coords: tl.tensor,
    image: tl.tensor,
    fill: tl.tensor,
    totals: tl.tensor,
    values_steps: tl.tuple,
    coords_steps: tl.tuple,
    target_steps: tl.tuple,
    grad_coords_steps: tl.tuple,
    image_steps: tl.tuple,
    fill_steps: tl.tuple,
    points: tl.tuple,
    channels: tl.tensor,
    size: tl.tuple,
    bits: tl.tensor,
    LIMBS: tl.constexpr,
    FORMAT: tl.constexpr,
    VARIANT: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    wants_coords: tl.constexpr = grad_coords is not None
    indices, present, lane = tile_points(points, TILE)
    coords += point_offset(indices, coords_steps, 0, TILE)
    values += point_offset(indices, values_steps, 1, TILE)
    taps = stencil(coords, coords_steps[TILE.rank], present, size, VARIANT, TILE, with_slopes=wants_coords)

    gradient: tl.tuple = ()
    for _ in tl.static_range(VARIANT.ndim):
        gradient += (tl.full(present.shape, 0, VARIANT.dtype),)
    first = tl.full((), 0, TILE.index)
    while first < channels:
        channel = first + lane
        live = present & (channel < channels) & taps.defined & ~taps.flat
        value = widen(tl.load(values + channel * values_steps[1], live, other=0), VARIANT.dtype)
        if wants_coords:
            plane = indices[0] * image_steps[0] + channel * image_steps[1]
            outside = read_fill(fill, fill_steps, indices[0], channel, live, VARIANT.dtype)
            slopes = _slopes(image, plane, image_steps, outside, taps, live, VARIANT)
            added: tl.tuple = ()
            for axis in tl.static_range(VARIANT.ndim):
                term = tl.fma(slopes[axis], value, gradient[axis])
                added += (tl.where(live & (slopes[axis] != 0), term, gradient[axis]),)
            gradient = added
        if target is not None:
            offset = indices[0] * target_steps[0] + channel * target_steps[1]
            _scatter(target, totals, offset, target_steps, value, taps, live, bits, LIMBS, FORMAT, VARIANT)
        first += TILE.lanes

    if wants_coords:
        grad_coords += point_offset(indices, grad_coords_steps, 0, TILE)
        step = tl.cast(grad_coords_steps[TILE.rank], TILE.index)
        for axis in tl.static_range(VARIANT.ndim):
            total = tl.where(taps.scales[axis] == 0, 0, sum_lanes(gradient[axis], TILE) * taps.scales[axis])
            total = narrow(total, grad_coords.dtype.element_ty)
            tl.store(grad_coords + step * VARIANT.axis(axis).component, total, present & (lane == 0))


@lru_cache(maxsize=1024)
def plan_push(
    values: Buffer,
    coords: Buffer,
    target: Buffer | None,
    grad_coords: Buffer | None,
    image: Buffer | None,
    fill: Buffer | None,
    totals: Buffer | None,
    spec: Spec,
    compute: torch.dtype,
    fixed: FixedPoint | None,
    tuning: Tuning,
) -> Launch:
    """`image` and `fill` come with `grad_coords`, and `fixed` with `totals`."""
    buffers, variant = (
        (values, coords, target, grad_coords, image, fill, totals),
        SamplerVariant.of(spec, compute),
    )
    pixels = target or image
    assert pixels is not None
    tile = choose_tile(values, pixels, variant, tuning, needs_wide_offsets(*buffers))
    points, (limbs, bits) = (values.shape[0], *values.shape[2:]), fixed or (0, 0)
    steps = map(tile.steps, buffers[:-1])
    constants = map(tl.constexpr, (limbs, Format(variant.double), variant, tile))
    arguments = (*steps, points, values.shape[1], pixels.shape[2:], bits, *constants)
    return Launch(push_kernel, tile.programs(points), buffers, arguments, wide=tile.wide, warps=tile.warps)
