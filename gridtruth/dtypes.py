"""Which element types are accepted, and which type is computed in and returned. Types go by NumPy's names."""

from collections.abc import Sequence
from numbers import Complex, Real
from typing import Any, NoReturn

FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
PIXELS = (*FLOATS, *INTEGERS, "bool")
POSITIONS = (*FLOATS, *INTEGERS)
COMPLEX = ("complex64", "complex128")
# What an image may hold. A complex one is split in `complex_images.py`, so no other rule here meets it.
IMAGES = (*PIXELS, *COMPLEX)
# The arguments that hold pixels besides an image, and so may be complex where that is.
PIXEL_ARGUMENTS = ("fill", "cval", "patch", "values")

_DESCRIPTIONS: dict[Sequence[str], str] = {
    FLOATS: "floating-point numbers of 16 to 64 bits",
    POSITIONS: "floating-point numbers of 16 to 64 bits or integers",
    PIXELS: "floating-point numbers of 16 to 64 bits, integers or bools",
    IMAGES: "floating-point numbers of 16 to 64 bits, complex64, complex128, integers or bools",
}


def reject_non_array(name: str, value: Any, framework: str) -> NoReturn:
    raise TypeError(f"{name} must be an array of {framework}; got {type_name(value)}")


def reject_complex(name: str, got: Any) -> NoReturn:
    raise TypeError(f"{name} must be real, as the image is; got {got}. Convert the image to a complex type")


def type_name(value: Any) -> str:
    """Names the package too, since several frameworks have a `Tensor`."""
    package = type(value).__module__.partition(".")[0]
    return type(value).__name__ + ("" if package == "builtins" else f" from {package}")


def check_dtype(name: str, dtype: str, accepted: Sequence[str]) -> None:
    if dtype not in accepted:
        if dtype in COMPLEX and name in PIXEL_ARGUMENTS:
            reject_complex(name, dtype)
        raise TypeError(f"{name} must hold {_DESCRIPTIONS[accepted]}; got {dtype}")


def compute_dtype(*dtypes: str) -> str:
    return "float64" if "float64" in dtypes else "float32"


def result_dtype(image: str, coords: str, exact: bool) -> str:
    """`exact` says that pixels are copied, not blended."""
    return image if exact or image in FLOATS else compute_dtype(coords)


def check_fill_numbers(name: str, fill: Any, dtype: str) -> list[Any]:
    """A fill given as Python numbers, as a list of values that a result of type `dtype` can hold."""
    numbers = list(fill) if isinstance(fill, (tuple, list)) else [fill]
    if not all(isinstance(number, Real) for number in numbers):
        if all(isinstance(number, Complex) for number in numbers):
            reject_complex(name, fill)
        raise TypeError(f"{name} must be a number, a sequence of numbers or an array; got {fill!r}")
    if dtype in FLOATS:
        return [float(number) for number in numbers]
    low, high = _integer_range(dtype)
    if not all(low <= number <= high and number == int(number) for number in numbers):
        raise ValueError(
            f"{name} must be a whole number from {low} to {high}, as the result is {dtype}; got {fill!r}. "
            "Convert the image to a type that holds it"
        )
    return [int(number) for number in numbers]


def _integer_range(dtype: str) -> tuple[int, int]:
    if dtype == "bool":
        return 0, 1
    if dtype.startswith("uint"):
        return 0, 2 ** int(dtype[4:]) - 1
    half = 2 ** (int(dtype[3:]) - 1)
    return -half, half - 1
