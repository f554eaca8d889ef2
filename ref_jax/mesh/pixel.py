"""Blends one pixel's fragments, of which there is one for every face."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.meshes import Numbers, RenderModes
from ref_jax.mesh.fragment import Fragment

# Takes the fragments' values in one channel and the background's, and returns the pixel's.
ColorRule = Callable[[Array, Array], Array]


class Winner(NamedTuple):
    exists: Array
    face: Array


def alpha(fragments: Fragment, modes: RenderModes) -> Array:
    """Combines the live fragments' probabilities D: as `1 - prod(1 - D)`, a mean, or `any(D > 0.5)`."""
    if modes.aggr_func_alpha == "prod":
        return _probability_of_any(fragments)
    probability = jnp.where(fragments.live, jax.nn.sigmoid(fragments.logit), 0)
    if modes.aggr_func_alpha == "sum":
        return probability.mean()
    return (probability > 0.5).any().astype(probability.dtype)


def find_winner(fragments: Fragment) -> Winner:
    """Finds the nearest eligible fragment that covers the pixel, and the first of them on a tie."""
    candidates = fragments.eligible & fragments.covers
    return Winner(exists=candidates.any(), face=jnp.argmin(jnp.where(candidates, fragments.depth, jnp.inf)))


def color_rule(fragments: Fragment, winner: Winner, modes: RenderModes, numbers: Numbers) -> ColorRule:
    """Returns the rule for every channel: the winner's colour, or the weighted mean with the background.

    A fragment weighs `D * exp(zeta / gamma)`, with `zeta = (far - depth) / (far - near)`. The background
    weighs as much as a fragment with `D = 1` and `zeta = 2 * eps`.
    """
    if modes.aggr_func_rgb == "hard":
        return lambda colors, background: jnp.where(winner.exists, colors[winner.face], background)
    # Normalising before the sum makes the depth's gradient cancel exactly where one fragment has all weight.
    shares = jax.nn.softmax(_log_weights(fragments, numbers))
    return lambda colors, background: (shares[:-1] * colors).sum() + shares[-1] * background


# What the contract adds: forms of the product and the weights that keep their digits in float32.


def _probability_of_any(fragments: Fragment) -> Array:
    """Returns `1 - prod(1 - D)` through its logarithm, since `1 - D` would round away a small D."""
    log_of_none = jnp.where(fragments.live, jax.nn.log_sigmoid(-fragments.logit), 0).sum()
    return 0 - jnp.expm1(log_of_none)  # Negation would give an empty pixel -0.


def _log_weights(fragments: Fragment, numbers: Numbers) -> Array:
    """Returns the logarithm of each fragment's weight, then the background's, all less one constant.

    The constant measures depths from the nearest one instead of from `far`, as `zeta` itself would lose most
    of a depth's digits. A softmax does not depend on it, so it has no derivative.
    """
    span, eligible = numbers.far - numbers.near, fragments.eligible
    background_depth = numbers.far - 2 * numbers.eps * span
    depths = jax.lax.stop_gradient(jnp.where(eligible, fragments.depth, background_depth))
    nearest = depths.min(initial=background_depth)
    behind = jnp.where(eligible, fragments.depth - nearest, 0) / (span * numbers.gamma)
    of_fragments = jnp.where(eligible, jax.nn.log_sigmoid(fragments.logit) - behind, -jnp.inf)
    return jnp.append(of_fragments, (nearest - background_depth) / (span * numbers.gamma))
