"""From pixels to the coefficients of the B-spline that passes through them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gridtruth.options import PERIODIC, SPLINE_MARGIN, SPLINES
from ref_jax.padding import fold


def poles(degree: int) -> list[float]:
    """The roots inside the unit circle of the polynomial made of the B-spline's values at whole numbers."""
    x = np.arange(-(degree // 2), degree // 2 + 1) + (degree + 1) / 2
    values = sum(
        (-1) ** k * math.comb(degree + 1, k) * np.maximum(x - k, 0) ** degree for k in range(degree + 2)
    )
    return [float(root.real) for root in np.roots(values) if abs(root) < 1]


def extend(line: Array, reach: int, padding: str) -> Array:
    return line[fold(jnp.arange(-reach, len(line) + reach), len(line), padding)]


def filter_line(line: Array, mode: str, padding: str) -> Array:
    """Per pole, one decaying running sum each way, started so far outside that the start is forgotten."""
    for pole in poles(SPLINES.index(mode) + 2):
        reach = math.ceil(math.log(jnp.finfo(line.dtype).eps / 8) / math.log(abs(pole)))

        def step(total: Array, value: Array, pole: float = pole) -> tuple[Array, Array]:
            total = (1 - pole) * value + pole * total
            return total, total

        line = extend(line, reach, padding)
        _, line = jax.lax.scan(step, line[0], line)
        _, line = jax.lax.scan(step, line[-1], line, reverse=True)
        line = line[reach:-reach]
    return line


def margins(mode: str, paddings: tuple[str, ...], prefilter: bool) -> tuple[int, ...]:
    filtered = prefilter and mode in SPLINES
    return tuple(SPLINE_MARGIN if filtered and padding not in PERIODIC else 0 for padding in paddings)


def coefficients(image: Array, fill: Array, mode: str, paddings: tuple[str, ...]) -> Array:
    """The coefficients of a one-channel image, grown by `margins` on each side."""
    for axis, (padding, margin) in enumerate(zip(paddings, margins(mode, paddings, True), strict=True)):
        widths = [(margin, margin) if other == axis else (0, 0) for other in range(image.ndim)]
        if padding == "zeros":
            image = jnp.pad(image, widths, constant_values=fill)
        elif padding == "border":
            image = jnp.pad(image, widths, mode="edge")
    for axis, padding in enumerate(paddings):
        boundary = {"zeros": "mirror", "border": "reflect"}.get(padding, padding)
        image = jnp.apply_along_axis(filter_line, axis, image, mode, boundary)
    return image
