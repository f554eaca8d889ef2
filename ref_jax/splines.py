"""From pixels to the coefficients of the B-spline that passes through them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from gridtruth import limits
from gridtruth.options import PERIODIC, SPLINE_MARGIN, SPLINES
from ref_jax.padding import Axis, as_number, fold


def poles(degree: int) -> list[float]:
    """The roots inside the unit circle of the polynomial made of the B-spline's values at whole numbers."""
    x = np.arange(-(degree // 2), degree // 2 + 1) + (degree + 1) / 2
    values = sum(
        (-1) ** k * math.comb(degree + 1, k) * np.maximum(x - k, 0) ** degree for k in range(degree + 2)
    )
    return [float(root.real) for root in np.roots(values) if abs(root) < 1]


def reach(mode: str, dtype: DTypeLike) -> int:
    """After how many pixels the prefilter has forgotten one, to within rounding."""
    rounding = math.log(jnp.finfo(dtype).eps / 8)
    return sum(math.ceil(rounding / math.log(abs(pole))) for pole in poles(SPLINES.index(mode) + 2))


def recursive_filter(line: Array, mode: str) -> Array:
    """Per pole, one decaying running sum each way. The result is right but for `reach` pixels at each end."""

    def sweep_and_turn(line: Array, pole: Array) -> tuple[Array, None]:
        def step(total: Array, value: Array) -> tuple[Array, Array]:
            total = (1 - pole) * value + pole * total
            return total, total

        return jax.lax.scan(step, line[0], line)[1][::-1], None

    both_ways = np.repeat(poles(SPLINES.index(mode) + 2), 2)
    return jax.lax.scan(sweep_and_turn, line, jnp.array(both_ways, line.dtype))[0]


def filter_line(line: Array, mode: str, padding: str) -> Array:
    """The coefficients of one line of pixels under a periodic padding."""
    extra, (length,) = reach(mode, line.dtype), line.shape
    extended = line[fold(jnp.arange(-extra, length + extra), Axis(as_number(length), padding))]
    return recursive_filter(extended, mode)[extra:-extra]


def boundary(padding: str) -> str:
    """The periodic padding that an axis is prefiltered under, once its margins are added. It is SciPy's."""
    return {"zeros": "mirror", "border": "reflect"}.get(padding, padding)


def margins(mode: str, paddings: tuple[str, ...], prefilter: bool) -> tuple[int, ...]:
    filtered = prefilter and mode in SPLINES
    padded = [filtered and padding not in PERIODIC for padding in paddings]
    limits.check_padded_axes(sum(padded))
    return tuple(SPLINE_MARGIN * is_padded for is_padded in padded)


def coefficients(image: Array, fill: Array, mode: str, paddings: tuple[str, ...]) -> Array:
    """The coefficients of a one-channel image, grown by `margins` on each side."""
    for axis, (padding, margin) in enumerate(
        zip(paddings, margins(mode, paddings, prefilter=True), strict=True)
    ):
        widths = [(margin, margin) if other == axis else (0, 0) for other in range(image.ndim)]
        if padding == "zeros":
            image = jnp.pad(image, widths, constant_values=fill)
        elif padding == "border":
            image = jnp.pad(image, widths, mode="edge")
    for axis, padding in enumerate(paddings):
        image = jnp.apply_along_axis(filter_line, axis, image, mode, boundary(padding))
    return image
