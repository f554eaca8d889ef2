"""Provides exact floating-point steps that Triton lacks, or that differ between a GPU and the interpreter."""

import triton.language as tl

from torch_impl._backends.triton.launch import INTERPRETED, device_function

_BRANCHES_PER_THREAD = tl.constexpr(not INTERPRETED)  # the interpreter can branch only for a whole tile


@device_function
def widen(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    # The interpreter truncates bfloat16 and mangles its subnormals, so both conversions work on the bits.
    if x.dtype == tl.bfloat16:
        x = (x.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    return x.to(dtype)


@device_function
def narrow(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if dtype == tl.bfloat16:
        bits = x.to(tl.float32).to(tl.uint32, bitcast=True)
        rounded = tl.where(x == x, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
        x = rounded.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    return x.to(dtype)


@device_function
def negative_zero(like: tl.tensor) -> tl.tensor:
    """Returns -0.0, which starts a sum without changing a lone term. Triton turns the literal into +0.0."""
    return tl.full(like.shape, 0, like.dtype) * -1


@device_function
def with_sign(size: tl.tensor, of: tl.tensor) -> tl.tensor:
    return tl.where(of < 0, -size, size)


@device_function
def round_to_even(x: tl.tensor) -> tl.tensor:
    all_whole: tl.constexpr = 2.0**x.dtype.fp_mantissa_width
    size = tl.abs(x)
    return with_sign(tl.where(size < all_whole, (size + all_whole) - all_whole, size), x)


@device_function
def _anywhere(condition: tl.tensor) -> tl.tensor:
    return condition if _BRANCHES_PER_THREAD else tl.max(condition.to(tl.int32)) > 0


@device_function
def _remainder(whole: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    if _anywhere(whole >= 2.0**31):
        # whole = digits * 2**shift: reduce the digits, then shift them up a little at a time.
        double = whole.to(tl.float64)
        bits = double.to(tl.int64, bitcast=True)
        shift = tl.maximum(((bits >> 52) & 0x7FF) - (1023 + 52), 0)
        digits = (bits - (shift << 52)).to(tl.float64, bitcast=True).to(tl.int64) % divisor
        while _anywhere(shift > 0):
            step = tl.minimum(shift, 20)
            digits = (digits << step) % divisor
            shift -= step
        rest = digits.to(divisor.dtype)
    else:
        rest = whole.to(tl.int32).to(divisor.dtype)
        if _anywhere(rest >= divisor):
            rest %= divisor
    return rest


@device_function
def whole_remainder(whole: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """Reduces a finite, whole, non-negative float modulo an integer below 2**43, and returns an integer.

    On a GPU, `%` on floats is `x - trunc(x / y) * y`, which is wrong once that rounds. Each thread takes its
    own branch, since agreeing on one would cost barriers.
    """
    return (
        tl.map_elementwise(_remainder, whole, divisor) if _BRANCHES_PER_THREAD else _remainder(whole, divisor)
    )


@device_function
def fmod(x: tl.tensor, divisor: tl.tensor) -> tl.tensor:
    """Computes C's `fmod` exactly, for a finite `x` and an integer divisor."""
    whole = tl.floor(tl.abs(x))
    return with_sign(whole_remainder(whole, divisor).to(x.dtype) + (tl.abs(x) - whole), x)
