"""The sampler's primitives and their derivatives.

Write `pull(f, p, k)` for the derivative of order `k` of the interpolant of `f` at `p`, and `e` for one more
derivative with respect to a component of `p`. `pull` is linear in `f`, `push` is its adjoint, and

    d pull(f, p, k) = pull(df, p, k) + sum over e of dp[e] * pull(f, p, k + e)
    d push(v, p, k) = push(dv, p, k) + sum over e of push(v * dp[e], p, k + e)

so every order follows from the two, in both modes. Transposing the first line term by term would store `D`
slopes per value and pass over the points `D + 1` times. At order 0 it is therefore kept together as the
primitive `tangent`, whose transpose is one kernel, `gradients`. Their own derivatives are the formulas'.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from gridtruth import dtypes
from jax_impl._ops import native, reference, signatures
from jax_impl._ops.plan import Plan, as_coords, is_defined
from jax_impl._ops.primitive import Operation

_PULL = Operation("pull", signatures.of_pull)
_PUSH = Operation("push", signatures.of_push)
_TANGENT = Operation("tangent", signatures.of_tangent)
_GRADIENTS = Operation("gradients", signatures.of_gradients)


def pull(image: Array, coords: Array, fill: Array | None, plan: Plan, dtype: str) -> Array:
    """Samples the interpolant's derivative of order `plan.spec.order`, as values of type `dtype`.

    A fill of None is 0. If `dtype` is not floating, pixels are copied, and the image and the fill have it.
    """
    if plan.spec.vanishes:
        return jnp.zeros(
            signatures.of_pull(image, coords, fill, plan=plan, dtype=dtype).results[0].shape, dtype
        )
    return _PULL(image, coords, fill, plan=plan, dtype=dtype)[0]


def push(values: Array, coords: Array, plan: Plan) -> Array:
    """Applies the adjoint of `pull`, and returns an image of the compute type."""
    return _PUSH(values, coords, plan=plan)[0]


def _sum(terms: Sequence[Array], dtype: str) -> Array | None:
    return reduce(jnp.add, terms).astype(dtype) if terms else None


def _widened(arrays: Sequence[Any], plan: Plan) -> list[Any]:
    """A rule uses an array in several terms, whose cotangents must not be summed in a narrow type."""
    is_float = [array is not None and array.dtype.name in dtypes.FLOATS for array in arrays]
    return [
        array.astype(plan.compute) if cast else array for array, cast in zip(arrays, is_float, strict=True)
    ]


def _sloped(plan: Plan) -> list[int]:
    """Lists the components with respect to which one more derivative is not 0."""
    return [index for index in range(len(plan.size)) if not plan.spec.derivative(index).vanishes]


def _steps(coords: Array, d_coords: Array, plan: Plan) -> tuple[Array, list[tuple[Plan, Array]]]:
    """Returns plain coords, and for each component the plan `k + e` with `dp[e]` as `(*B, 1, *P)`."""
    if plan.spec.matrix:
        both = jnp.broadcast_arrays(coords, d_coords)
        d_coords = jax.jvp(partial(as_coords, plan=plan), both[:1], both[1:])[1]
        coords, plan = as_coords(coords, plan), plan.with_coords()
    defined, steps = is_defined(coords, plan), jnp.expand_dims(d_coords, plan.batch_axes)
    return coords, [(plan.derivative(e), jnp.where(defined, steps[..., e], 0)) for e in _sloped(plan)]


def _tangent(
    image: Array,
    coords: Array,
    fill: Array | None,
    d_image: Array | None,
    d_coords: Array,
    *,
    plan: Plan,
    dtype: str,
) -> list[Any]:
    points, steps = _steps(coords, d_coords, plan)
    terms = [step * pull(image, points, fill, sloped, plan.compute) for sloped, step in steps]
    if d_image is not None:
        terms.append(pull(d_image, coords, None, plan, plan.compute))
    return [_sum(terms, dtype)]


def _fill_tangent(coords: Array, d_fill: Array, plan: Plan) -> Array:
    """The fill's weight at each point is what an image of zeros gives under a fill of 1."""
    one = jnp.ones((1,) * (plan.batch_axes + 1), plan.compute)
    weight = pull(jnp.zeros(one.shape + plan.size, plan.compute), coords, one, plan, plan.compute)
    d_fill = jnp.expand_dims(d_fill, range(d_fill.ndim, weight.ndim))
    return jnp.where(is_defined(as_coords(coords, plan), plan), weight * d_fill, 0)


def _pull_jvp(primals: Sequence[Any], tangents: Sequence[Array | None], *, plan: Plan, dtype: str) -> Any:
    if dtype not in dtypes.FLOATS:
        return _PULL(*primals, plan=plan, dtype=dtype), [None]
    (image, coords, fill), (d_image, d_coords, d_fill) = _widened(primals, plan), _widened(tangents, plan)
    values, terms = _PULL(image, coords, fill, plan=plan, dtype=dtype), []
    plan, term_type = plan.but(tangent=True), dtype if d_fill is None else plan.compute
    if d_coords is not None and _sloped(plan):
        tangent: Callable[..., list[Any]] = _tangent if any(plan.spec.order) else _TANGENT
        terms += tangent(image, coords, fill, d_image, d_coords, plan=plan, dtype=term_type)
    elif d_image is not None:
        terms.append(pull(d_image, coords, None, plan, term_type))
    if d_fill is not None:
        terms.append(_fill_tangent(coords, d_fill, plan))
    total = _sum(terms, dtype)
    return values, [None if total is None else jnp.broadcast_to(total, values[0].shape)]


def _push_jvp(primals: Sequence[Any], tangents: Sequence[Array | None], *, plan: Plan) -> Any:
    (values, coords), (d_values, d_coords) = _widened(primals, plan), _widened(tangents, plan)
    terms = [] if d_values is None else [push(d_values, coords, plan)]
    if d_coords is not None:
        points, steps = _steps(coords, d_coords, plan)
        terms += [push(values.astype(plan.compute) * step, points, sloped) for sloped, step in steps]
    return [push(values, coords, plan)], [_sum(terms, plan.compute)]


def _gradients(
    values: Array, coords: Array, image: Array, fill: Array | None, *, plan: Plan, to_image: bool
) -> list[Array]:
    """Differentiates `sum(values * pull(image, coords))` with respect to the image, if asked, and coords."""
    shape = signatures.of_gradients(values, coords, image, fill, plan=plan, to_image=False).results[0].shape
    values = jnp.broadcast_to(values, shape[: plan.batch_axes] + values.shape[plan.batch_axes :])
    points, plain, pull_back = coords, plan, None
    if plan.spec.matrix:
        points, pull_back = jax.vjp(partial(as_coords, plan=plan), jnp.broadcast_to(coords, shape))
        plain = plan.with_coords()
    weights = jnp.where(is_defined(points, plain), values.astype(plan.compute), 0)
    slopes = [pull(image, points, fill, plain.derivative(e), plan.compute) for e in _sloped(plan)]
    found = jnp.stack([(weights * slope).sum(plan.batch_axes) for slope in slopes], axis=-1)
    return [*([push(values, coords, plan)] if to_image else []), pull_back(found)[0] if pull_back else found]


def _onto(image: Any, plan: Plan) -> Plan:
    """Returns the plan of a `push` onto the batch of an image that is being transposed."""
    return plan._replace(summed=tuple(n == 1 for n in image.aval.shape[: plan.batch_axes]))


def _pull_transpose(
    cotangents: Sequence[Array], image: Any, coords: Array, _: Any, *, plan: Plan, dtype: str
) -> Any:
    return [push(cotangents[0], coords, _onto(image, plan))]


def _push_transpose(cotangents: Sequence[Array], _: Any, coords: Array, *, plan: Plan) -> Any:
    return [pull(cotangents[0], coords, None, plan.but(tangent=True), plan.compute)]


def _tangent_transpose(
    cotangents: Sequence[Array],
    image: Array,
    coords: Array,
    fill: Any,
    d_image: Any,
    d_coords: Any,
    *,
    plan: Plan,
    dtype: str,
) -> Any:
    to_image = ad.is_undefined_primal(d_image)
    plan = _onto(d_image, plan) if to_image else plan
    if not ad.is_undefined_primal(d_coords):
        return push(cotangents[0], coords, plan), None
    found = _GRADIENTS(cotangents[0], coords, image, fill, plan=plan, to_image=to_image)
    return found if to_image else (None, *found)


def _gradients_transpose(
    cotangents: Sequence[Any], _: Any, coords: Array, image: Array, fill: Any, *, plan: Plan, to_image: bool
) -> Any:
    d_image, d_coords = cotangents if to_image else (None, *cotangents)
    if d_coords is None:
        return _push_transpose(cotangents, None, coords, plan=plan)
    return _TANGENT(image, coords, fill, d_image, d_coords, plan=plan, dtype=plan.compute)


def _with_one_more_axis(
    operation: Operation, *operands: Array | None, plan: Plan, **params: Any
) -> list[Array]:
    return operation(*operands, plan=plan._replace(summed=(False, *plan.summed)), **params)


for _operation in (_PULL, _PUSH, _TANGENT, _GRADIENTS):
    _operation.define_batching(partial(_with_one_more_axis, _operation))

_PULL.lower_to_kernel(native.pull, reference.pull)
_PULL.define_jvp(_pull_jvp)
_PULL.define_transpose([0], _pull_transpose)

_PUSH.lower_to_kernel(native.push, reference.push)
_PUSH.define_jvp(_push_jvp)
_PUSH.define_transpose([0], _push_transpose)

_TANGENT.lower_to(_tangent)
_TANGENT.differentiate_as(_tangent)
_TANGENT.define_transpose([3, 4], _tangent_transpose)

_GRADIENTS.lower_to_kernel(native.gradients, reference.gradients)
_GRADIENTS.differentiate_as(_gradients)
_GRADIENTS.define_transpose([0], _gradients_transpose)
