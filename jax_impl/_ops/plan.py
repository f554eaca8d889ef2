"""What the primitives know besides their arrays.

The sampler's image is `(*B, C, *S)`, coords are `(*B, *P, D)`, values `(*B, C, *P)` and a fill `(*B, C)`.
Each `vmap` adds one batch axis to `B`. An array that lacks it has length 1 there, and is shared, not
repeated.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth._kernels.spec import Spec
from gridtruth.resizing import Rule
from ref_jax import splines
from ref_jax.bands import Band, band
from ref_jax.grids import pixel_grid
from ref_jax.lifting import over_points
from ref_jax.matrices import map_point


class Resizing(NamedTuple):
    """From `lengths` to `size` on the axes from `first` on, or if it is `transposed`, the adjoint of that."""

    rule: Rule
    lengths: tuple[int, ...]  # without a spline's margins, which the array has
    size: tuple[int, ...]
    first: int
    instruction_set: int
    transposed: bool = False

    @property
    def axes(self) -> range:
        return range(self.first, self.first + len(self.size))

    @property
    def margins(self) -> tuple[int, ...]:
        return splines.margins(self.rule.mode, self.rule.padding, prefilter=True)

    def bands(self) -> list[Band]:
        return [band(self.rule, axis, self.lengths, self.size, n) for axis, n in enumerate(self.margins)]

    def result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        grown = [n + 2 * margin for n, margin in zip(self.lengths, self.margins, strict=True)]
        return (*shape[: self.first], *(grown if self.transposed else self.size), *shape[self.axes.stop :])


class Plan(NamedTuple):
    spec: Spec  # its `gradient` is never set
    size: tuple[int, ...]  # `S`
    compute: str
    instruction_set: int
    grid: tuple[int, ...] = ()  # `P`, where the coords are matrices
    components_first: bool = False  # how the coords lie in memory, as `channels_last` says of the planes
    # One entry per batch axis. For the image that `push` makes, it says whether the items are summed there.
    summed: tuple[bool, ...] = (False,)

    @property
    def batch_axes(self) -> int:
        return len(self.summed)

    def but(self, **fields: bool) -> "Plan":
        """Returns the plan with these fields of its spec changed."""
        return self._replace(spec=self.spec._replace(**fields))  # type: ignore[arg-type]

    def derivative(self, component: int) -> "Plan":
        return self._replace(spec=self.spec.derivative(component))

    def with_coords(self) -> "Plan":
        """Returns the plan that goes with `as_coords`."""
        return self.but(flow=False, matrix=False)._replace(grid=())


def as_coords(positions: Array, plan: Plan) -> Array:
    """Computes the coords that a flow or matrices stand for. Other coords stay as they are."""
    indexing = "xy" if plan.spec.xy else "ij"
    if plan.spec.flow:
        pixels = pixel_grid(positions.shape[plan.batch_axes : -1], indexing=indexing, dtype=plan.compute)
        return pixels + positions.astype(plan.compute)
    if not plan.spec.matrix:
        return positions
    grid = pixel_grid(plan.grid, indexing=indexing, dtype=plan.compute)
    mapped: Callable[[Array], Array] = partial(_map_grid, grid=grid)
    for _ in range(plan.batch_axes):
        mapped = jax.vmap(mapped)
    return mapped(positions)


def _map_grid(matrix: Array, grid: Array) -> Array:
    return over_points(partial(map_point, matrix), grid)


def is_defined(coords: Array, plan: Plan) -> Array:
    """Tells which points have a value, as `(*B, 1, *P)`. The others send nothing to any gradient."""
    spec = plan.spec
    saturates = [spec.allows_infinity(spec.component(index)) for index in range(len(plan.size))]
    defined = jnp.isfinite(coords) | (jnp.isinf(coords) & jnp.array(saturates))
    return jnp.expand_dims(defined.all(-1), plan.batch_axes)
