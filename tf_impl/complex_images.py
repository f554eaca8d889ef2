"""The decorator that lets a function take a complex image."""

from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from gridtruth.complex_images import ComplexArrays, is_complex_numpy


def _is_tensor(value: Any) -> bool:
    return isinstance(value, (Tensor, tf.Variable)) or (
        hasattr(value, "__tf_tensor__") and type(value).__name__ != "KerasTensor"
    )


def _is_complex(value: Any) -> bool:
    return tf.as_dtype(value.dtype).is_complex if _is_tensor(value) else is_complex_numpy(value)


def _split(value: Any) -> tuple[Tensor, Tensor] | None:
    if not _is_tensor(value):
        return None
    tensor = tf.convert_to_tensor(value)
    if not tensor.dtype.is_complex:
        return tensor, tf.zeros_like(tensor)
    return tf.math.real(tensor), tf.math.imag(tensor)


in_parts = ComplexArrays(_is_complex, _split, tf.complex).in_parts
