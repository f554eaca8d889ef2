"""Division for a quotient on which a kink or a tie rests."""

import jax.numpy as jnp
from jax import Array
from jax.lax import reduce_precision, stop_gradient

# An approximate float32 quotient is off by up to 2 in its last place, which rounding off 4 bits undoes.
_MANTISSA_BITS = 19


def exact_quotient(x: Array, divisor: Array) -> Array:
    """Returns `x / divisor`, exactly whenever 20 bits can hold it.

    XLA divides approximately on a GPU, and elsewhere it multiplies by the reciprocal of a constant or shared
    divisor. Then even `41 / 41` is not 1.
    """
    quotient = x / divisor
    short = reduce_precision(stop_gradient(quotient), jnp.finfo(quotient.dtype).nexp, _MANTISSA_BITS)
    missed = (short * divisor == x) & (short != quotient)
    # Less itself, this is a 0 with the quotient's derivatives. A custom rule would not survive `scan`.
    varying = jnp.where(missed, quotient, 0)
    return jnp.where(missed, short + (varying - stop_gradient(varying)), quotient)
