"""The limits on sizes and counts. Each lies far above real use, and is checked before anything is allocated.

They turn a slip such as `segments=10**9` into an error that names the argument, where the process would else
run out of memory or time. `docs/limits.md` lists them.
"""

import sys
from collections.abc import Sequence
from typing import Any

from gridtruth.kernel_widths import WIDTHS

# The elements of an array whose shape an argument gives: a tebibyte of float32.
ELEMENTS = 2**38
# The points that one cell of `crop` averages, along one axis and over all of them.
SAMPLES, SAMPLES_IN_CELL = 2**26, 2**32
# The chords of one Bézier curve. Float32 cannot tell more apart.
SEGMENTS = 2**24
# The pixels that one point reads, which is the kernel's width to the power of the number of axes.
TAPS = 2**28
# The axes that a spline's prefilter pads. Six would make even one pixel into 25**6 coefficients.
PADDED_AXES = 5
# The axes of `linear` where each of its 2**D taps is a term of the program.
LINEAR_AXES = {"JAX": 11, "TensorFlow": 16}
# A scale of a resize, and its reciprocal.
SCALE = 2**24
# The weights that a resize with a widened kernel has, along one axis, for what lies past the image's end.
OVERHANG = 2**28
# The pixels along each side of a rendered picture. The kernels count a plane's pixels in 32 bits.
PICTURE_SIDE = 2**15
# The channels of a mesh's textures. Each has a constant of its own, for the background.
TEXTURE_CHANNELS = 2**16


def refusal(name: str, most: int, what: str, got: Any, advice: str = "") -> ValueError:
    """Returns the error for an argument that asks for more than `most` of `what`."""
    limit = f"2**{most.bit_length() - 1}" if most > 1024 and most.bit_count() == 1 else most
    return ValueError(f"{name} must ask for at most {limit} {what}; got {got}" + (advice and f". {advice}"))


def is_compiling() -> bool:
    """Tells whether TorchDynamo is tracing."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def exceeds(count: float, most: int) -> bool:
    """TorchDynamo shows a symbolic length as an `int`. Comparing it would tie the program to some sizes."""
    if is_compiling():
        return sys.modules["torch"].fx.experimental.symbolic_shapes.statically_known_true(count > most)
    return count > most


def check_elements(name: str, value: Any, shape: Sequence[Any]) -> None:
    """Refuses the `value` of an argument if the array that it asks for, of this `shape`, is too large.

    A symbolic length counts as 1.
    """
    count = 1
    for length in shape:
        if type(length) is int:
            count *= length
    if exceeds(count, ELEMENTS):
        got = value if value is shape else f"{value!r}, which needs an array of shape {tuple(shape)}"
        raise refusal(name, ELEMENTS, "elements to be allocated", got)


def check_taps(name: str, mode: str, ndim: int) -> None:
    """`name` is the argument whose shape gives the number of axes."""
    if ndim > 10 and (width := WIDTHS[mode]) ** ndim > TAPS:  # No kernel reaches the limit sooner.
        got = f"{ndim} axes, with {width} taps of mode {mode!r} on each"
        raise refusal(name, TAPS, "taps for one point", got)


def check_linear_axes(name: str, mode: str, ndim: int, framework: str) -> None:
    if mode == "linear" and ndim > LINEAR_AXES[framework]:
        what = f"spatial axes of linear interpolation in {framework}"
        raise refusal(name, LINEAR_AXES[framework], what, ndim, "torch_impl takes more")


def check_padded_axes(count: int, name: str = "padding", paddings: str = "'zeros' or 'border'") -> None:
    if count > PADDED_AXES:
        advice = "Each grows the image by 24 pixels, unlike 'reflect', 'mirror' and 'wrap'"
        raise refusal(name, PADDED_AXES, f"axes of {paddings} for a spline", count, advice)
