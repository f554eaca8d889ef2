"""The primitives in `ref_jax`'s terms, for a traced program that is exported or sent to another device."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from gridtruth import dtypes, options
from jax_impl._ops import signatures
from jax_impl._ops.plan import Plan, Resizing, as_coords, is_defined
from ref_jax import lifting, splines
from ref_jax.arguments import as_positions
from ref_jax.conventions import scipy_position, torch_position
from ref_jax.point import Sampler
from ref_jax.resizing import along
from ref_jax.sharding import whole_along

# The mode of SciPy's that each fold of a position in pixels comes from.
_SCIPY_MODES = {"cut": "constant", "scipy_wrap": "wrap", "reflect": "reflect", "scipy_mirror": "mirror"}


def _over_batch(function: Callable, plan: Plan) -> Callable:
    for _ in range(plan.batch_axes):
        function = partial(lifting.over_batch, function)
    return function


def _sampler(plan: Plan) -> Sampler:
    spec = plan.spec
    return Sampler(spec.mode, spec.padding, tuple(map(spec.margin, range(len(plan.size)))), plan.compute)


def _sample_item(image: Array, coords: Array, fill: Array, plan: Plan) -> Array:
    spec, cut = plan.spec, None
    p = coords[..., ::-1] if spec.xy else coords
    lengths = jnp.array(plan.size, p.dtype)
    if spec.units != "pixels":
        p = torch_position(p, lengths, spec.mode, spec.padding[0], spec.units == "corners")
    elif spec.fold != "none":
        p, cuts = scipy_position(p, lengths, spec.mode, _SCIPY_MODES[spec.fold])
        cut = cuts.any(axis=-1) & ~jnp.isnan(p).any(axis=-1)
        p = jnp.where(cut[..., None], 0, p)
    values = lifting.sample_batch(image[None], p[None], fill, None, _sampler(plan), False, False)[0]
    return values if cut is None else jnp.where(cut, jnp.expand_dims(fill, range(1, values.ndim)), values)


def _differentiated(function: Callable[[Array], Array], component: int) -> Callable[[Array], Array]:
    def derivative(coords: Array) -> Array:
        step = jnp.zeros_like(coords) + (jnp.arange(coords.shape[-1]) == component)
        return jax.jvp(function, (coords,), (step,))[1]

    return derivative


def pull(image: Array, coords: Array, fill: Array | None, *, plan: Plan, dtype: str) -> list[Array]:
    spec, coords = plan.spec, as_coords(coords, plan)
    if fill is None:
        shape = (*[1] * plan.batch_axes, image.shape[plan.batch_axes])
        fill = jnp.zeros(shape, plan.compute if dtype in dtypes.FLOATS else dtype)

    def function(coords: Array) -> Array:
        return _over_batch(partial(_sample_item, plan=plan), plan)(image, coords, fill)

    sample: Callable[[Array], Array] = function
    for axis, count in enumerate(spec.order):
        for _ in range(count):
            sample = _differentiated(sample, spec.component(axis))
    values = sample(coords.astype(plan.compute) if any(spec.order) else as_positions(coords, plan.compute))
    return [(jnp.where(is_defined(coords, plan), values, 0) if spec.tangent else values).astype(dtype)]


def gradients(
    values: Array, coords: Array, image: Array, fill: Array | None, *, plan: Plan, to_image: bool
) -> list[Array]:
    shape = signatures.of_gradients(values, coords, image, fill, plan=plan, to_image=False).results[0].shape
    values = jnp.broadcast_to(values, shape[: plan.batch_axes] + values.shape[plan.batch_axes :])
    _, pull_back = jax.vjp(
        lambda coords: pull(image, coords, fill, plan=plan, dtype=plan.compute)[0],
        jnp.broadcast_to(coords.astype(plan.compute), shape),
    )
    return [*(push(values, coords, plan=plan) if to_image else []), *pull_back(values.astype(plan.compute))]


def push(values: Array, coords: Array, *, plan: Plan) -> list[Array]:
    spec, values = plan.spec, values.astype(plan.compute)
    coords, plan = as_coords(coords, plan), plan.with_coords()
    summed = [axis for axis, is_summed in enumerate(plan.summed) if is_summed]
    if (
        spec.units == "pixels"
        and spec.fold == "none"
        and not any(spec.order)
        and spec.mode not in options.SPLINES
    ):
        # `splat` has a rule of its own for values that are not finite.
        def splat_item(values: Array, coords: Array) -> Array:
            p = as_positions(coords[..., ::-1] if spec.xy else coords, plan.compute)
            return lifting.splat_batch(values[None], p[None], plan.size, _sampler(plan))[0]

        return [_over_batch(splat_item, plan)(values, coords).sum(summed, keepdims=True)]
    apart = plan._replace(summed=(False,) * plan.batch_axes)
    blank = jnp.zeros(signatures.of_push(values, coords, plan=apart).results[0].shape, plan.compute)
    # The image must be split over devices as the values are, or JAX would sum its gradient over them.
    planes = jnp.zeros_like(values).sum(range(plan.batch_axes + 1, values.ndim))
    blank += jnp.expand_dims(planes, range(planes.ndim, blank.ndim))
    sampled, pull_back = jax.vjp(
        lambda image: pull(image, coords, None, plan=plan, dtype=plan.compute)[0], blank
    )
    return [pull_back(jnp.broadcast_to(values, sampled.shape))[0].sum(summed, keepdims=True)]


def prefilter(image: Array, *, axis: int, mode: str, padding: str, instruction_set: int) -> list[Array]:
    return [jnp.apply_along_axis(splines.filter_line, axis, image, mode, padding)]


def resize(image: Array, *, plan: Resizing) -> list[Array]:
    def forward(image: Array) -> Array:
        steps = zip(plan.axes, plan.bands(), strict=True)
        # Shrinking first saves memory.
        for axis, band in sorted(steps, key=lambda step: len(step[1].pixels) / image.shape[step[0]]):
            image = along(image, axis, jax.tree.map(jnp.asarray, band))
        return image

    if not plan.transposed:
        return [forward(image)]
    for axis in plan.axes:
        image = whole_along(image, axis)
    # Only its type counts, which says how it is split too.
    like = jnp.broadcast_to(image.sum(plan.axes, keepdims=True), plan.result_shape(image.shape))
    return list(jax.vjp(forward, like)[1](image))
