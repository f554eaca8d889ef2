"""The weight of each tap along one axis, as a function of `t`, the position within a cell."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jax import Array


class Kernel(NamedTuple):
    width: int  # an odd kernel's cell is centred on a pixel; an even one's runs from pixel to pixel
    weights: Callable[[Array], list[Array]]


def keys(a: float, t: Array) -> list[Array]:
    def near(distance: Array) -> Array:
        return (a + 2) * distance**3 - (a + 3) * distance**2 + 1

    def far(distance: Array) -> Array:
        return a * (distance - 1) * (distance - 2) ** 2

    return [far(1 + t), near(t), near(1 - t), far(2 - t)]


def bspline(degree: int, t: Array) -> list[Array]:
    """The Cox-de Boor recursion on whole knots."""
    if degree == 0:
        return [t**0]
    lower: list[Array | int] = [0, *bspline(degree - 1, t), 0]
    return [((t + (degree - k)) * lower[k] + (k + 1 - t) * lower[k + 1]) / degree for k in range(degree + 1)]


KERNELS = {
    "nearest": Kernel(1, partial(bspline, 0)),
    "linear": Kernel(2, lambda t: [1 - t, t]),
    "cubic": Kernel(4, partial(keys, -0.75)),
    "catmull_rom": Kernel(4, partial(keys, -0.5)),
    **{f"spline{degree}": Kernel(degree + 1, partial(bspline, degree)) for degree in (2, 3, 4, 5)},
}
