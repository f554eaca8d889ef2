"""A complex image is its real and imaginary parts, sampled alike.

Every function that takes one is linear in the pixels and the fill, with real weights. So it runs once for
each part, no kernel sees a complex number, and a NaN in one part stays there. The framework splits and joins
the parts, and so gives the derivatives its own convention.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from numbers import Complex, Real
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gridtruth.dtypes import COMPLEX, PIXEL_ARGUMENTS

Function = TypeVar("Function", bound=Callable[..., Any])


class ComplexArrays(NamedTuple):
    """How one framework takes complex arrays apart, and puts them together."""

    # Whether a value is an image that the framework takes, of a type in `COMPLEX`.
    is_complex: Callable[[Any], bool]
    # The two parts of one of its own arrays, which may be real, or None for any other value.
    split: Callable[[Any], tuple[Any, Any] | None]
    join: Callable[[Any, Any], Any]

    def parts(self, value: Any) -> tuple[Any, Any]:
        """What is neither array nor number stays whole, for the function to refuse in its own words."""
        if isinstance(value, (tuple, list)):
            pairs = [self.parts(item) for item in value]
            return tuple([real for real, _ in pairs]), tuple([imaginary for _, imaginary in pairs])
        if isinstance(value, (np.ndarray, np.generic)):
            return value.real, value.imag
        if isinstance(value, Complex):
            return (value, 0.0) if isinstance(value, Real) else (value.real, value.imag)
        return self.split(value) or (value, value)

    def in_parts(self, function: Function) -> Function:
        """Lets the first argument be complex, and with it those named in `PIXEL_ARGUMENTS`."""
        signature = inspect.signature(function)
        names = list(signature.parameters)
        first, is_complex = names[0], self.is_complex
        holds_pixels = {name: name == first or name in PIXEL_ARGUMENTS for name in names}
        by_position = [holds_pixels[name] for name in names]

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if not is_complex(args[0] if args else kwargs.get(first)):
                return function(*args, **kwargs)
            placed = [
                self.parts(value) if index < len(names) and by_position[index] else (value, value)
                for index, value in enumerate(args)
            ]
            named = {
                name: self.parts(value) if holds_pixels.get(name) else (value, value)
                for name, value in kwargs.items()
            }
            results = [
                function(*[pair[part] for pair in placed], **{name: named[name][part] for name in named})
                for part in (0, 1)
            ]
            return self.join(*results)

        # `torch.compile` keeps a few programs per code object, which the functions must not have to share.
        wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)
        wrapper.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, wraps(function)(wrapper))


def is_complex_numpy(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.name in COMPLEX
