"""The warning for a spline whose fill is NaN or infinite."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from gridtruth.limits import is_compiling
from gridtruth.options import SPLINES

_PACKAGES = ("gridtruth", "jax_impl", "ref_jax", "torch_impl")
_ADVICE = {
    "fill": "keep the fill finite and mask the result: where(inside(coords, size), values, nan)",
    "cval": "use mode='constant', which does not filter cval",
}


def check_spline_fill(
    name: str, fill: Any, mode: str, paddings: Sequence[str], prefilter: bool, is_readable: Callable
) -> None:
    """`is_readable` tells the framework's arrays whose values are at hand: not traced, and not on a GPU."""
    # TorchDynamo cannot trace a warning.
    if not (prefilter and mode in SPLINES and "zeros" in paddings) or is_compiling():
        return
    if not _is_finite(fill, is_readable):
        warnings.warn(
            f"{name} is NaN or infinite, and a spline's prefilter spreads it over the whole image. "
            f"To mark what lies outside, {_ADVICE[name]}",
            stacklevel=_callers_level(),
        )


def _is_finite(fill: Any, is_readable: Callable) -> bool:
    if isinstance(fill, (np.ndarray, np.generic)) or is_readable(fill):
        fill = fill.tolist()
    if isinstance(fill, (tuple, list)):
        return all(_is_finite(item, is_readable) for item in fill)
    return not isinstance(fill, Real) or math.isfinite(fill)


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside the library."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _PACKAGES:
        level, frame = level + 1, frame.f_back
    return level
