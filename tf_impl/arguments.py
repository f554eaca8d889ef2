"""Checks arguments, and moves between the caller's layout and the planes that the primitives take."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from gridtruth import dtypes, shapes
from gridtruth.shapes import Layout
from tf_impl.lengths import Shape, count_of, require_shape, reshape, shape_of, value_of

FRAMEWORK = "TensorFlow or NumPy"

TensorLike: TypeAlias = Tensor | tf.Variable | np.ndarray
Fill: TypeAlias = complex | Sequence[complex] | TensorLike
Size: TypeAlias = Sequence[int | Tensor] | Tensor | tf.TensorShape

_Function = TypeVar("_Function", bound=Callable)


def public(function: _Function) -> _Function:
    """Nothing here branches on a tensor, so AutoGraph would spend seconds rewriting it for nothing."""
    return tf.autograph.experimental.do_not_convert(function)


def is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic, tf.Variable)) or hasattr(value, "__tf_tensor__")


def as_tensor(name: str, value: Any, accepted: Sequence[str]) -> Tensor:
    if type(value).__name__ == "KerasTensor":
        raise TypeError(
            f"{name} must be a TensorFlow tensor; got a KerasTensor. In a functional model, use a layer of "
            "tf_impl.layers, or call this from a layer of your own"
        )
    if not is_array(value):
        dtypes.reject_non_array(name, value, FRAMEWORK)
    if isinstance(value, (np.ndarray, np.generic)):
        dtypes.check_dtype(name, value.dtype.name, accepted)
        value = value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
    tensor = tf.convert_to_tensor(value)
    dtypes.check_dtype(name, tensor.dtype.name, accepted)
    if tensor.shape.rank is None:
        raise ValueError(
            f"{name} must have a known number of axes; got shape <unknown>. State it with tf.ensure_shape"
        )
    return tensor


def as_coords(name: str, value: Any, components: int = -1) -> Tensor:
    """Positions, with a known number of them along the axis `components`."""
    coords = as_tensor(name, value, dtypes.POSITIONS)
    if coords.shape.rank and coords.shape[components] is None:
        raise ValueError(
            f"{name} must have a known number of components; got shape {coords.shape}. "
            "State it with tf.ensure_shape"
        )
    return coords


def as_fill(name: str, fill: Any, layout: Layout, dtype: str) -> Tensor | None:
    """Of type `dtype`, and shaped to broadcast against planes. None stands for zeros."""
    if isinstance(fill, np.generic):
        fill = fill.item()
    if isinstance(fill, (tuple, list)) and any(is_array(value) and not np.isscalar(value) for value in fill):
        fills = [as_fill(name, value, layout._replace(channels=1), dtype) for value in fill]
        zero = tf.zeros((), dtype)
        fill = tf.stack([zero if value is None else tf.reshape(value, ()) for value in fills])
    if is_array(fill):
        values = as_tensor(name, fill, dtypes.PIXELS)
        shape = shape_of(values)
        shapes.check_fill_shape(name, shape, layout)
        if dtype not in dtypes.FLOATS and (known := tf.get_static_value(values)) is not None:
            dtypes.check_fill_numbers(name, np.asarray(known).tolist(), dtype)
        rule = f"{name} must be a number or one value per channel"
        values = tf.cast(require_shape(values, shape, [(), (1,), (layout.channels,)], rule), dtype)
    else:
        numbers = dtypes.check_fill_numbers(name, fill, dtype)
        shapes.check_fill_shape(name, (len(numbers),), layout)
        if numbers == [0]:
            return None
        with np.errstate(over="ignore"):  # overflow as a cast does
            return as_fill(name, np.array(numbers, dtype), layout, dtype)
    count = count_of(shape)
    return reshape(values, (1, 1, 1, count) if layout.channels_last else (1, count, 1, 1))


def compute_dtype(*tensors: Tensor) -> str:
    return dtypes.compute_dtype(*(tensor.dtype.name for tensor in tensors))


def widen(positions: Tensor, *others: Tensor) -> Tensor:
    """Positions as floats of at least 32 bits, as wide as any of the `others`."""
    return tf.cast(positions, compute_dtype(positions, *others))


def as_positions(coords: Tensor, *others: Tensor) -> Tensor:
    """`widen`, but integers become a type that holds them exactly."""
    wide_integers = coords.dtype.is_integer and coords.dtype.size > 2
    return tf.cast(coords, tf.float64) if wide_integers else widen(coords, *others)


def components(coords: Tensor, batch: Any, layout: Layout, reverse: bool) -> list[Tensor]:
    """Coords with that `batch`, as one tensor `(batch, 1, prod(P), 1)` per axis of the image."""
    shape = (value_of(batch), 1, count_of(layout.points), 1, len(layout.size))
    positions = tf.unstack(reshape(coords, shape), axis=-1)
    return positions[::-1] if reverse else positions


def to_planes(tensor: Tensor, batch: Any, spread: Shape, layout: Layout) -> Tensor:
    """An image or a result as `(N, C, prod(spread), 1)`, or with channels last `(N, 1, prod(spread), C)`.

    Either is a mere reshape, so one computation serves both layouts, and neither is transposed.
    """
    items, channels, count = value_of(batch), value_of(layout.channels), count_of(spread)
    return reshape(
        tensor, (items, 1, count, channels) if layout.channels_last else (items, channels, count, 1)
    )
