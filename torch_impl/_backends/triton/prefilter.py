"""This kernel turns pixels into a spline's coefficients, one pole and one axis at a time.

The recursive filter is serial along a line. Its response, `pole**abs(k)`, falls below rounding within a few
dozen pixels, so here each thread sums that many neighbours for a coefficient of its own.
"""

import math
from functools import lru_cache

import torch
import triton
import triton.language as tl

from torch_impl._backends.triton.launch import THREADS, Buffer, Launch, block_size
from torch_impl._backends.triton.stencil import advance, fold_index, period
from torch_impl._backends.triton.tiles import needs_wide_offsets


@triton.jit
def prefilter_kernel(
    filtered: tl.tensor,
    lines: tl.tensor,
    count: tl.tensor,
    length: tl.tensor,
    step: tl.tensor,
    POLE: tl.constexpr,
    REACH: tl.constexpr,
    PADDING: tl.constexpr,
    INDEX: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    element = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    present = element < count
    length = length.to(INDEX)
    index = element // step % length
    line = lines + (element - index * step)
    repeat = period(length, PADDING)
    behind, ahead = (index + repeat - REACH % repeat) % repeat, (index + REACH) % repeat

    # Horner's rule sums the pairs from the farthest inwards.
    total = tl.full((BLOCK,), 0, lines.dtype.element_ty)
    for _ in tl.range(REACH):
        pair = tl.load(line + fold_index(behind, length, PADDING) * step, present, other=0)
        pair += tl.load(line + fold_index(ahead, length, PADDING) * step, present, other=0)
        total = (total + pair) * POLE
        behind, ahead = advance(behind, repeat), tl.where(ahead == 0, repeat, ahead) - 1
    total += tl.load(lines + element, present, other=0)
    tl.store(filtered + element, total * ((1 - POLE) / (1 + POLE)), present)


@lru_cache(maxsize=1024)
def plan_prefilter(lines: Buffer, pole: float, padding: str) -> Launch:
    block, count, wide = block_size(lines.span, 4 * THREADS), lines.span, needs_wide_offsets(lines)
    reach = math.ceil(math.log(torch.finfo(lines.dtype).eps / 8) / math.log(abs(pole)))
    step = tl.constexpr(1) if lines.shape[2] == 1 else lines.shape[2]
    constants = map(tl.constexpr, (pole, reach, padding, tl.int64 if wide else tl.int32, block))
    arguments = (count, lines.shape[1], step, *constants)
    return Launch(prefilter_kernel, -(-count // block), (lines, lines), arguments, wide=wide)
