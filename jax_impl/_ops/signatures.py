"""The shapes of the sampler's results, and the axes along which devices can share its work."""

from typing import Any

import jax.numpy as jnp

from jax_impl._ops.plan import Plan
from jax_impl._ops.sharding import Names, Result, Signature

Shape = tuple[int, ...]


def _batch(plan: Plan, *arrays: Any) -> Shape:
    return jnp.broadcast_shapes(*(array.shape[: plan.batch_axes] for array in arrays if array is not None))


def _names(role: str, shape: Shape, plan: Plan) -> Names:
    """The kernels count a flow's or a matrix's pixels from 0, so those stay whole."""
    batch = [None if n == 1 else f"batch{axis}" for axis, n in enumerate(shape[: plan.batch_axes])]
    counted = role == "image" or plan.spec.flow or plan.spec.matrix
    points = [None if counted else f"points{axis}" for axis in range(len(shape) - plan.batch_axes - 1)]
    return (*batch, *points, None) if role == "coords" else (*batch, "channels", *points)


def _signature(
    plan: Plan, operands: list[tuple[str, Any]], results: list[tuple[str, Shape, str]]
) -> Signature:
    return Signature(
        [_names(role, array.shape, plan) for role, array in operands if array is not None],
        [Result(shape, dtype, _names(role, shape, plan)) for role, shape, dtype in results],
    )


def of_tangent(
    image: Any, coords: Any, fill: Any, d_image: Any, d_coords: Any, *, plan: Plan, dtype: str
) -> Signature:
    points = plan.grid if plan.spec.matrix else coords.shape[plan.batch_axes : -1]
    shape = (*_batch(plan, image, coords, fill, d_image, d_coords), image.shape[plan.batch_axes], *points)
    operands = [
        ("image", image),
        ("coords", coords),
        ("fill", fill),
        ("image", d_image),
        ("coords", d_coords),
    ]
    return _signature(plan, operands, [("values", shape, dtype)])


def of_pull(image: Any, coords: Any, fill: Any, *, plan: Plan, dtype: str) -> Signature:
    return of_tangent(image, coords, fill, None, None, plan=plan, dtype=dtype)


def of_gradients(values: Any, coords: Any, image: Any, fill: Any, *, plan: Plan, to_image: bool) -> Signature:
    """Given the image, the last result is the gradient of the coords, with the whole batch."""
    batch, results = _batch(plan, values, coords, image, fill), []
    if to_image:
        items = [1 if summed else n for n, summed in zip(batch, plan.summed, strict=True)]
        results.append(("image", (*items, values.shape[plan.batch_axes], *plan.size), plan.compute))
    if image is not None:
        results.append(("coords", (*batch, *coords.shape[plan.batch_axes :]), plan.compute))
    operands = [("values", values), ("coords", coords), ("image", image), ("fill", fill)]
    return _signature(plan, operands, results)


def of_push(values: Any, coords: Any, *, plan: Plan) -> Signature:
    return of_gradients(values, coords, None, None, plan=plan, to_image=True)
