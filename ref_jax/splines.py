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


def filter_line(line: Array, mode: str, padding: str) -> Array:
    """Per pole, one decaying running sum each way, started so far outside that the start is forgotten."""
    roots = poles(SPLINES.index(mode) + 2)
    reach = sum(math.ceil(math.log(jnp.finfo(line.dtype).eps / 8) / math.log(abs(root))) for root in roots)

    def sweep_and_turn(line: Array, pole: Array) -> tuple[Array, None]:
        def step(total: Array, value: Array) -> tuple[Array, Array]:
            total = (1 - pole) * value + pole * total
            return total, total

        return jax.lax.scan(step, line[0], line)[1][::-1], None

    extended = line[fold(jnp.arange(-reach, len(line) + reach), len(line), padding)]
    return jax.lax.scan(sweep_and_turn, extended, jnp.array(np.repeat(roots, 2), line.dtype))[0][reach:-reach]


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
