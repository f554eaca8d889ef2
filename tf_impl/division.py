"""Divides where a kink or a tie rests on the quotient. Elsewhere, a last bit does not matter."""

import tensorflow as tf
from tensorflow import Tensor

from tf_impl.elementwise import keep, select


def divide(x: Tensor, divisor: Tensor) -> Tensor:
    """Returns `x / divisor`, exactly if that is a multiple of 1/16, or of 2**-16 below 16.

    A graph's optimisers, and XLA on a GPU, divide as `x * (1 / divisor)`. Then even `41 / 41` is not 1.
    """
    quotient = x / divisor
    if tf.executing_eagerly():
        return quotient
    rough = tf.stop_gradient(quotient)
    short = select(abs(rough) < 16, tf.round(rough * 2**16) * 2**-16, tf.round(rough * 16) / 16)
    moderate = abs(rough) < 2**24
    change = keep(moderate, quotient)  # less itself, this is a 0 with the quotient's derivatives
    exact = moderate & tf.equal(short * divisor, x)
    return select(exact, short - (tf.stop_gradient(change) - change), quotient)
