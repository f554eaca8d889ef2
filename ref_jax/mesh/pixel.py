"""One pixel, from its fragments: one for every face."""

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth.meshes import Numbers, Rules
from ref_jax.mesh.fragment import Fragment


def alpha(fragments: Fragment, rules: Rules) -> Array:
    if rules.aggr_func_alpha == "prod":
        # 1 - prod(1 - D), by its logarithm
        return 0 - jnp.expm1(jnp.where(fragments.live, jax.nn.log_sigmoid(-fragments.logit), 0).sum())
    probability = jnp.where(fragments.live, jax.nn.sigmoid(fragments.logit), 0)
    if rules.aggr_func_alpha == "sum":
        return probability.mean()
    return (probability > 0.5).any().astype(probability.dtype)


def winner(fragments: Fragment) -> tuple[Array, Array]:
    """Whether there is one, and its face."""
    contends = fragments.eligible & fragments.covers
    return contends.any(), jnp.argmin(jnp.where(contends, fragments.depth, jnp.inf))


def rgb(fragments: Fragment, rules: Rules, numbers: Numbers) -> list[Array]:
    channels = list(zip(fragments.color, numbers.background, strict=True))
    if rules.aggr_func_rgb == "hard":
        found, face = winner(fragments)
        return [jnp.where(found, color[face], background) for color, background in channels]

    # The background is a fragment with D = 1 and zeta = 2 eps. Exponents start from the nearest depth, as
    # zeta itself would lose most of a float32 depth's digits.
    span, eligible = numbers.far - numbers.near, fragments.eligible
    backdrop = numbers.far - 2 * numbers.eps * span
    nearest = jax.lax.stop_gradient(jnp.where(eligible, fragments.depth, backdrop).min(initial=backdrop))
    behind = jnp.where(eligible, fragments.depth - nearest, 0) / (span * numbers.gamma)
    exponents = jnp.where(eligible, jax.nn.log_sigmoid(fragments.logit) - behind, -jnp.inf)
    of_background = (nearest - backdrop) / (span * numbers.gamma)
    # Shares first: where one fragment has all the weight, its gradient by depth then cancels exactly.
    shares = jax.nn.softmax(jnp.append(exponents, of_background))
    return [(shares[:-1] * color).sum() + shares[-1] * background for color, background in channels]
