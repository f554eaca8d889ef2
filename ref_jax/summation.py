"""Evaluates a function of one tap at every tap. The order of evaluation matters for speed alone."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# XLA runs `linear` up to five times faster with its taps written out. Wider kernels have up to 216 taps in
# three axes, which would take minutes to compile so.
_WIDEST_UNROLLED = 2


class Tap(NamedTuple):
    """One pixel along one axis, and its weight."""

    k: Array | int
    weight: Array


Axes = Sequence[Sequence[Tap]]
OfTap = Callable[[Sequence[Array | int], Array], Any]  # Takes `k` along each axis, and the weights' product.


def sum_over_taps(term: OfTap, axes: Axes) -> Array:
    """The sum of `term` over every combination of one tap per axis."""
    if len(axes[0]) <= _WIDEST_UNROLLED:
        return reduce(jnp.add, _unrolled(term, axes))
    return _vectorized(term, axes).sum()


def at_each_tap(function: OfTap, axes: Axes) -> Any:
    """The function's results for every combination, stacked along a new first axis in row-major order."""
    if len(axes[0]) <= _WIDEST_UNROLLED:
        return jax.tree.map(lambda *results: jnp.stack(results), *_unrolled(function, axes))
    return jax.tree.map(lambda block: jax.lax.collapse(block, 0, len(axes)), _vectorized(function, axes))


def _combine(function: OfTap, taps: Sequence[Tap]) -> Any:
    return function([tap.k for tap in taps], reduce(jnp.multiply, [tap.weight for tap in taps]))


def _unrolled(function: OfTap, axes: Axes) -> list[Any]:
    traced_once = jax.jit(function)
    return [_combine(traced_once, taps) for taps in product(*axes)]


def _vectorized(function: OfTap, axes: Axes, chosen: Sequence[Tap] = ()) -> Any:
    if not axes:
        return _combine(function, chosen)
    stacked = Tap(*map(jnp.array, zip(*axes[0], strict=True)))
    return jax.vmap(lambda tap: _vectorized(function, axes[1:], [*chosen, tap]))(stacked)
