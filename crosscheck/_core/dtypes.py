"""Element types, by NumPy's names, bfloat16 included."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gridtruth.dtypes import FLOATS


def numpy_dtype(name: str) -> np.dtype:
    return np.dtype(_ml_dtypes().bfloat16 if name == "bfloat16" else name)


def _ml_dtypes() -> Any:
    """Importing it takes as long as a hundred small cases, and only bfloat16 needs it."""
    return import_module("ml_dtypes")


def float_limits(name: str) -> np.finfo:
    return (_ml_dtypes().finfo if name == "bfloat16" else np.finfo)(numpy_dtype(name))


def dtype_name(dtype: Any) -> str:
    """The name of a type given as a string or as any framework's object."""
    if isinstance(dtype, type):
        return np.dtype(dtype).name
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__name__ in FLOATS


@cache
def epsilon(name: str) -> float:
    """The gap between 1 and the next number; 0 for a type that does not round."""
    return float(float_limits(name).eps) if name in FLOATS else 0.0


def underflow(name: str) -> float:
    """What a result may lose near 0. XLA and GPUs flush denormals, except those of float16."""
    if name not in FLOATS:
        return 0.0
    info = float_limits(name)
    return float(info.smallest_subnormal if name == "float16" else info.smallest_normal)


def finite_magnitudes(array: np.ndarray) -> np.ndarray:
    """Absolute values in float64, with 0 for what is not finite."""
    sizes = np.abs(np.asarray(array, np.float64))
    finite = np.isfinite(sizes)
    return sizes if finite.all() else np.where(finite, sizes, 0.0)


def largest(array: np.ndarray) -> float:
    """The greatest finite magnitude."""
    array = np.asarray(array)
    if array.dtype in (np.float32, np.float64):
        # This copies nothing, which counts in a huge image.
        ends = np.array([array.max(initial=0), -array.min(initial=0)])
        if np.isfinite(ends).all():
            return float(ends.max())
    return float(finite_magnitudes(array).max(initial=0.0))
