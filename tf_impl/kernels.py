"""The weights of the taps along one axis and their slopes, as functions of `t`, the position in a cell."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf
from tensorflow import Tensor


class Kernel(NamedTuple):
    width: int
    weights: Callable[[Tensor], list[Tensor]]
    slopes: Callable[[Tensor], list[Tensor]]


class NoSplinesError(ValueError, NotImplementedError):
    """A spline was asked for, which `tf_impl` lacks.

    It is also a `NotImplementedError`, so the harness counts the case as unsupported, not as wrong.
    """

    ag_pass_through = True  # or AutoGraph would turn it into an error of its own


def _keys_weights(a: float, t: Tensor) -> list[Tensor]:
    u = 1 - t
    before, after = a * t * u * u, a * u * t * t
    rise = t * t * (3 - 2 * t)
    return [before, (1 - rise) - after, rise - before, after]


def _keys_slopes(a: float, t: Tensor) -> list[Tensor]:
    u = 1 - t
    before, after = a * u * (u - 2 * t), a * t * (2 * u - t)
    rise = 6 * t * u
    return [before, -rise - after, rise - before, after]


KERNELS = {
    # Written with `t`, so that the derivative with respect to position is 0 and not None.
    "nearest": Kernel(width=1, weights=lambda t: [t * 0 + 1], slopes=lambda t: [t * 0]),
    "linear": Kernel(
        width=2, weights=lambda t: [1 - t, t], slopes=lambda t: [-tf.ones_like(t), tf.ones_like(t)]
    ),
    "cubic": Kernel(width=4, weights=partial(_keys_weights, -0.75), slopes=partial(_keys_slopes, -0.75)),
    "catmull_rom": Kernel(width=4, weights=partial(_keys_weights, -0.5), slopes=partial(_keys_slopes, -0.5)),
}


def check_mode(mode: str) -> None:
    if mode not in KERNELS:
        raise NoSplinesError(
            f"mode must be one of {', '.join(map(repr, KERNELS))}, as tf_impl has no splines; got {mode!r}. "
            "ref_jax and torch_impl have them"
        )


def check_order(order: int) -> None:
    if order > 1:
        raise NoSplinesError(
            f"order must be 0 or 1, as tf_impl has no splines; got {order} (the default is SciPy's 3). "
            "Pass order=1, or use sample(..., mode='cubic')"
        )
