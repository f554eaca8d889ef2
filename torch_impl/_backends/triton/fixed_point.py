"""Fixed-point sums ignore the order of their terms, as `torch.use_deterministic_algorithms(True)` asks.

Atomic additions land in any order, which changes a sum of floats but not one of integers. So a first pass
finds each pixel's largest share, a second adds the shares as integers in units of a power of two below it,
and a third turns the sums into floats. Each pixel has its own unit, so a faint one loses nothing to a bright
one. Until the third pass the image itself holds the peaks, as the bits of their sizes.

Three peaks rank above all finite ones: +inf, then -inf, then NaN. Under -inf the sum counts the +inf shares.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from torch_impl._backends.triton.floats import round_to_even
from torch_impl._backends.triton.launch import THREADS, Buffer, Launch, block_size, device_function

_GUARD_BITS = 8  # kept beyond the float's own precision


class FixedPoint(NamedTuple):
    """A sum is `limbs` 64-bit integers. Each share adds `bits` bits to each, and none can overflow."""

    limbs: int
    bits: int

    @classmethod
    def of(cls, shares: int, dtype: torch.dtype) -> "FixedPoint":
        bits = 62 - shares.bit_length()
        precision = 53 if dtype is torch.float64 else 24
        return cls(-(-(precision + _GUARD_BITS) // bits), bits)


@dataclass(frozen=True)
class Format:
    """Describes the bit layout of a float."""

    double: bool

    @property
    def real(self) -> tl.dtype:
        return tl.float64 if self.double else tl.float32

    @property
    def integer(self) -> tl.dtype:
        return tl.int64 if self.double else tl.int32

    @property
    def mantissa(self) -> int:
        return 52 if self.double else 23

    @property
    def bias(self) -> int:
        return 1023 if self.double else 127

    @property
    def infinity(self) -> int:
        return (2 * self.bias + 1) << self.mantissa


@device_function
def _power_of_two(exponent: tl.tensor, FORMAT: tl.constexpr) -> tl.tensor:
    return ((exponent.to(FORMAT.integer) + FORMAT.bias) << FORMAT.mantissa).to(FORMAT.real, bitcast=True)


@device_function
def _exponent(peak: tl.tensor, FORMAT: tl.constexpr) -> tl.tensor:
    """Returns an `e` with `peak < 4 * 2**e`, for which both `2**e` and `2**-e` are normal."""
    return tl.minimum(tl.maximum((peak >> FORMAT.mantissa) - FORMAT.bias, 1 - FORMAT.bias), FORMAT.bias - 1)


@device_function
def raise_peak(peak: tl.tensor, share: tl.tensor, live: tl.tensor, FORMAT: tl.constexpr) -> None:
    rank = tl.abs(share).to(FORMAT.integer, bitcast=True)
    rank = tl.where(share == -float("inf"), FORMAT.infinity + 1, rank)
    tl.atomic_max(peak, tl.where(share == share, rank, FORMAT.infinity + 2), live, sem="relaxed")


@device_function
def add_fixed(
    total: tl.tensor,
    peak: tl.tensor,
    share: tl.tensor,
    live: tl.tensor,
    bits: tl.tensor,
    LIMBS: tl.constexpr,
    FORMAT: tl.constexpr,
) -> None:
    rank = tl.load(peak, live, other=0)
    finite = rank < FORMAT.infinity
    rest = share * _power_of_two(-_exponent(rank, FORMAT), FORMAT) * _power_of_two(bits - 2, FORMAT)
    rest = tl.where(finite, rest, (share == float("inf")).to(FORMAT.real))
    for limb in tl.static_range(LIMBS):
        digit = round_to_even(rest)
        tl.atomic_add(total + limb, digit.to(tl.int64), live, sem="relaxed")
        rest = (rest - digit) * _power_of_two(bits, FORMAT)


@triton.jit
def finish_kernel(
    peaks: tl.tensor,
    totals: tl.tensor,
    count: tl.tensor,
    bits: tl.tensor,
    LIMBS: tl.constexpr,
    FORMAT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    pixel = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    present = pixel < count
    rank = tl.load(peaks + pixel, present, other=0)
    total = tl.full((BLOCK,), 0, FORMAT.real)
    for limb in tl.static_range(LIMBS - 1, -1, -1):
        digits = tl.load(totals + pixel * LIMBS + limb, present, other=0)
        total = (total + digits.to(FORMAT.real)) * _power_of_two(-bits, FORMAT)
    only_negative = (rank == FORMAT.infinity + 1) & (total == 0)
    total = total * 4 * _power_of_two(_exponent(rank, FORMAT), FORMAT)
    total = tl.where(rank > FORMAT.infinity, tl.where(only_negative, -float("inf"), float("nan")), total)
    total = tl.where(rank == FORMAT.infinity, float("inf"), total)
    tl.store(peaks + pixel, total.to(FORMAT.integer, bitcast=True), present)


@lru_cache(maxsize=1024)
def plan_finish(peaks: Buffer, totals: Buffer, fixed: FixedPoint) -> Launch:
    block, count = block_size(peaks.span, 4 * THREADS), peaks.span
    constants = map(tl.constexpr, (fixed.limbs, Format(peaks.dtype is torch.int64), block))
    arguments = (count, fixed.bits, *constants)
    return Launch(finish_kernel, -(-count // block), (peaks, totals), arguments, wide=True)
