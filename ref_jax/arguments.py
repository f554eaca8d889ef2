"""Checks arguments, and moves between the caller's layout and `(N, C, *S)`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gridtruth import dtypes, shapes
from gridtruth.shapes import Layout

FRAMEWORK = "JAX or NumPy"

Fill = ArrayLike | Sequence[complex]


def is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray, np.generic))


def as_array(name: str, value: Any, accepted: Sequence[str]) -> Array:
    if not is_array(value):
        dtypes.reject_non_array(name, value, FRAMEWORK)
    dtypes.check_dtype(name, value.dtype.name, accepted)
    if not isinstance(value, jax.Array):
        value = value.astype(value.dtype.newbyteorder("="), copy=False) if not value.dtype.isnative else value
        narrowed = jax.dtypes.canonicalize_dtype(value.dtype)
        if value.dtype.kind in "iu" and narrowed != value.dtype and (value.astype(narrowed) != value).any():
            raise ValueError(f"{name} holds integers beyond {narrowed}; call within jax.enable_x64(True)")
    return jnp.asarray(value)


def as_coordinates(coordinates: Any) -> Array:
    """The argument of `map_coordinates`, which may be one array per axis."""
    if isinstance(coordinates, (tuple, list)):
        rows = [row if is_array(row) else jnp.asarray(row) for row in coordinates]
        shapes.check_rows([row.shape for row in rows])
        if len({row.dtype for row in rows}) > 1:  # Half precision would round the integers beside it.
            rows = [widen(row) if row.dtype.name in dtypes.FLOATS else row for row in rows]
        coordinates = jnp.stack(jnp.broadcast_arrays(*rows))
    return as_array("coordinates", coordinates, dtypes.POSITIONS)


def is_readable(value: Any) -> bool:
    """Whether this is an array whose values can be read without waiting for an accelerator."""
    if not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer):
        return False
    return value.is_fully_addressable and all(device.platform == "cpu" for device in value.devices())


def as_fill(name: str, fill: Fill, layout: Layout, dtype: str) -> Array:
    """One value of type `dtype` per channel."""
    if isinstance(fill, np.generic):
        fill = fill.item()
    if isinstance(fill, (tuple, list)) and any(isinstance(value, jax.Array) for value in fill):
        fill = jnp.asarray(fill)  # `jit` turns each number of a sequence into an array
    if is_array(fill):
        values = as_array(name, fill, dtypes.PIXELS)
        if dtype not in dtypes.FLOATS and not isinstance(values, jax.core.Tracer):
            dtypes.check_fill_numbers(name, values.tolist(), dtype)
        values = values.astype(dtype)
    else:
        values = jnp.array(dtypes.check_fill_numbers(name, fill, dtype), dtype)
    shapes.check_fill_shape(name, values.shape, layout)
    return jnp.broadcast_to(values, (layout.channels,))


def widen(positions: Array, *others: Array) -> Array:
    """Positions as floats of at least 32 bits, as wide as any of the `others`."""
    return positions.astype(dtypes.compute_dtype(*(array.dtype.name for array in (positions, *others))))


def as_positions(coords: Array, compute: str) -> Array:
    """Coords in the compute type, but for integers that the index type holds, which stay exact."""
    index = jax.dtypes.canonicalize_dtype(int)
    return coords.astype(index if np.can_cast(coords.dtype, index) else compute)


def to_batch(array: Array, layout: Layout) -> Array:
    """An image or a result as `(N, C, ...)`."""
    array = array[(None,) * (2 - layout.leading)]
    return jnp.moveaxis(array, -1, 1) if layout.channels_last and layout.leading else array


def from_batch(array: Array, layout: Layout, channel_axis: int = -1) -> Array:
    """The inverse of `to_batch`. `channel_axis` is where `channels_last` puts the channels."""
    if layout.channels_last and layout.leading:
        array = jnp.moveaxis(array, 1, channel_axis)
    return array[(0,) * (2 - layout.leading)]
