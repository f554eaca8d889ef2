"""Puts a function to work on complex images, in a case that is real.

The function gets `(1 - 2j) * x` for each argument `x` that holds pixels, and its result `z` counts as
`z.real / 2 - z.imag / 4`. A right function is linear, and both steps are exact, so the expected values,
derivatives and limits are the real case's, and the oracle's answer owes nothing to its own complex path. A
part that is lost, exchanged or conjugated, in a value or in a derivative, changes the outcome.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from crosscheck._core.dtypes import dtype_name
from gridtruth.dtypes import COMPLEX, PIXEL_ARGUMENTS

# Where each framework has its function `complex`.
_MODULES = {"jax": "jax.lax", "torch": "torch", "tensorflow": "tensorflow"}


def through_complex(function: Callable, framework: str, positional: Sequence[str]) -> Callable:
    """`positional` names the arguments that are passed by position, of which the first is the image."""
    library = import_module(_MODULES[framework])
    math = library.math if framework == "tensorflow" else library

    def as_complex(name: str, x: Any) -> Any:
        if name != positional[0] and name not in PIXEL_ARGUMENTS:
            return x
        return complex(x, -2 * x) if isinstance(x, (int, float)) else library.complex(x, -2 * x)

    def of_real_arguments(*args: Any, **options: Any) -> Any:
        args = tuple(map(as_complex, positional, args))
        z = function(*args, **{name: as_complex(name, value) for name, value in options.items()})
        if dtype_name(z.dtype) not in COMPLEX:
            raise TypeError(f"the result of a complex image has dtype {dtype_name(z.dtype)}")
        return math.real(z) / 2 - math.imag(z) / 4

    return of_real_arguments
