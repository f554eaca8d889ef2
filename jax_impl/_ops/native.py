"""The primitives as calls of the handlers in csrc/xla/.

The sampler's primitives have their channels first. Where the caller's arrays have them last, they are moved
back here. XLA cancels the two moves, and the kernel reads the caller's memory.
"""

import hashlib
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gridtruth._kernels.lowering import encode
from gridtruth._kernels.weights import POLES
from gridtruth.options import PADDINGS
from jax_impl._ops import signatures
from jax_impl._ops.plan import Plan, Resizing


def _attributes(**numbers: Any) -> dict[str, np.ndarray]:
    return {name: np.array(value, np.float64, ndmin=1) for name, value in numbers.items()}


def _call(
    target: str, operands: Sequence[Array | None], results: Sequence[Any], plan: Plan, **flags: bool
) -> Any:
    attributes = _attributes(
        spec=encode(plan.spec),
        instruction_set=plan.instruction_set,
        batch_axes=plan.batch_axes,
        channels_last=plan.spec.channels_last,
        components_first=plan.components_first,
        **flags,
    )
    return jax.ffi.ffi_call(target, results)(
        *(array for array in operands if array is not None), **attributes
    )


def _stored(planes: Array, plan: Plan) -> Array:
    return jnp.moveaxis(planes, plan.batch_axes, -1) if plan.spec.channels_last else planes


def _restored(planes: Array, plan: Plan) -> Array:
    return jnp.moveaxis(planes, -1, plan.batch_axes) if plan.spec.channels_last else planes


def _room_for(shape: tuple[int, ...], dtype: str, plan: Plan) -> jax.ShapeDtypeStruct:
    """Describes a result of planes as `_stored` would have it."""
    axis = plan.batch_axes
    last = (*shape[:axis], *shape[axis + 1 :], shape[axis])
    return jax.ShapeDtypeStruct(last if plan.spec.channels_last else shape, dtype)


def _precision(coords: Array, plan: Plan) -> tuple[str, AbstractContextManager]:
    """The kernels read floating coords, and only float64 holds every int32."""
    if coords.dtype.kind in "iu" and coords.dtype.itemsize > 2:
        return "float64", jax.enable_x64(True)
    return plan.compute, nullcontext()


def _coords(coords: Array, dtype: str, plan: Plan) -> Array:
    coords = coords.astype(dtype) if coords.dtype.kind in "iu" else coords
    return jnp.moveaxis(coords, -1, plan.batch_axes) if plan.components_first else coords


def _image(image: Array, values: tuple[int, ...], plan: Plan) -> Array:
    """The kernels read any type, but converting first is quicker where most pixels are blended."""
    repaid = plan.spec.width > 1 and 2 * math.prod(values) >= image.size
    stored = _stored(image, plan)
    return stored.astype(plan.compute) if repaid else stored


def pull(image: Array, coords: Array, fill: Array | None, *, plan: Plan, dtype: str) -> list[Array]:
    (result,) = signatures.of_pull(image, coords, fill, plan=plan, dtype=dtype).results
    precision, context = _precision(coords, plan)
    with context:
        operands = _image(image, result.shape, plan), _coords(coords, precision, plan), fill
        room = _room_for(result.shape, dtype, plan)
        (values,) = _call("gridtruth_forward", operands, [room], plan, has_fill=fill is not None)
    return [_restored(values, plan)]


def gradients(
    values: Array, coords: Array, image: Array | None, fill: Array | None, *, plan: Plan, to_image: bool
) -> list[Array]:
    results = signatures.of_gradients(values, coords, image, fill, plan=plan, to_image=to_image).results
    precision, context = _precision(coords, plan)
    with context:
        rooms = [_room_for(results[0].shape, precision, plan)] if to_image else []
        if image is not None:
            rooms.append(jax.ShapeDtypeStruct(results[-1].shape, precision))
            image = _image(image, values.shape, plan)
        operands = _stored(values, plan), _coords(coords, precision, plan), image, fill
        flags = {"has_fill": fill is not None, "to_image": to_image, "to_coords": image is not None}
        found = [
            part.astype(plan.compute) for part in _call("gridtruth_backward", operands, rooms, plan, **flags)
        ]
    return [_restored(found[0], plan), *found[1:]] if to_image else found


def push(values: Array, coords: Array, *, plan: Plan) -> list[Array]:
    return gradients(values, coords, None, None, plan=plan, to_image=True)


def prefilter(image: Array, *, axis: int, mode: str, padding: str, instruction_set: int) -> list[Array]:
    lines = image.reshape(math.prod(image.shape[:axis]), image.shape[axis], -1)
    room = jax.ShapeDtypeStruct(lines.shape, lines.dtype)
    attributes = _attributes(
        poles=POLES[mode], padding=PADDINGS.index(padding), instruction_set=instruction_set
    )
    filtered = jax.ffi.ffi_call("gridtruth_prefilter", room, input_output_aliases={0: 0})(lines, **attributes)
    return [filtered.reshape(image.shape)]


def _as_words(numbers: np.ndarray, dtype: type) -> np.ndarray:
    """JAX may have its 64-bit types turned off."""
    return np.ascontiguousarray(numbers, dtype)[..., None].view(np.uint32)


def resize(image: Array, *, plan: Resizing) -> list[Array]:
    tables = [
        table
        for pixels, weights in plan.bands()
        for table in (_as_words(pixels, np.int64), _as_words(weights, np.float64))
    ]
    digest = hashlib.sha256(b"".join(hashlib.sha256(table.data).digest() for table in tables)).digest()
    attributes = _attributes(
        digest=np.frombuffer(digest, np.uint32),
        transposed=plan.transposed,
        instruction_set=plan.instruction_set,
    )
    shape, start, stop = plan.result_shape(image.shape), plan.axes.start, plan.axes.stop
    outer, inner = math.prod(shape[:start]), math.prod(shape[stop:])
    room = jax.ShapeDtypeStruct((outer, *shape[start:stop], inner), image.dtype)

    # `custom_partitioning` refuses constants, unless they lie within a `jit`.
    @jax.jit
    def call(items: Array) -> Array:
        return jax.ffi.ffi_call("gridtruth_resize", room)(items, *tables, **attributes)

    return [call(image.reshape(outer, *image.shape[start:stop], inner)).reshape(shape)]
