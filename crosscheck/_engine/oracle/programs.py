"""`ref_jax`'s functions of one coordinate and of one point, compiled for any number of them.

Lengths are data, and the points go through in chunks of one size, so no program depends on a shape.
"""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from crosscheck._core.process import program_caches
from crosscheck._frameworks.jax.adapter import compile_quickly
from ref_jax import conventions, splines
from ref_jax.kernels import KERNELS
from ref_jax.padding import Axis, fold, is_fill
from ref_jax.point import Location, blend, locate
from ref_jax.position import Position

# Per chunk. A call costs as much as about this many numbers do, and a small case fills one chunk.
_NUMBERS, _MOST_ROWS = 2**15, 2**12
_programs: dict[tuple, Callable] = {}
program_caches.append(_programs.clear)


def _in_chunks(function: Callable, options: tuple, *arrays: Any) -> Any:
    """`function(*options, *arrays)` of each row of the `arrays`, which may be trees."""
    leaves, structure = jax.tree.flatten(arrays)
    count, results = len(leaves[0]), []
    rows = max(min(_NUMBERS // max(prod(leaf.shape[1:]) for leaf in leaves), _MOST_ROWS), 1)
    key = (function, options, *(leaf.dtype for leaf in leaves))
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        for start in range(0, max(count, 1), rows):
            chunk = jax.tree.unflatten(
                structure, [_filled(leaf[start : start + rows], rows) for leaf in leaves]
            )
            if key not in _programs:
                _programs[key] = compile_quickly(jax.vmap(partial(function, *options)), *chunk)
            results.append(_programs[key](*chunk))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _filled(chunk: np.ndarray, rows: int) -> np.ndarray:
    if len(chunk) == rows:
        return chunk
    return np.concatenate([chunk, np.ones((rows - len(chunk), *chunk.shape[1:]), chunk.dtype)])


def _with_slope(function: Callable, x: Array) -> tuple[Array, Array, Any]:
    """The value and the slope of the function's first result, and its second result."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),), has_aux=True)


class Moved(NamedTuple):
    """Coordinates after a drop-in's conversion and folds."""

    position: np.ndarray
    slope: np.ndarray
    cut: np.ndarray  # true where the value is the fill, unblended


def _torch_position(kernel: str, padding: str, corners: bool, x: Array, length: Array) -> Any:
    return _with_slope(lambda x: (conventions.torch_position(x, length, kernel, padding, corners), False), x)


def _scipy_position(kernel: str, mode: str, p: Array, length: Array) -> Any:
    return _with_slope(lambda p: conventions.scipy_position(p, length, kernel, mode), p)


def torch_positions(x: np.ndarray, length: int, kernel: str, padding: str, corners: bool) -> Moved:
    return Moved(*_in_chunks(_torch_position, (kernel, padding, corners), x, np.full(len(x), float(length))))


def scipy_positions(p: np.ndarray, length: int, kernel: str, mode: str) -> Moved:
    # SciPy folds alike for every kernel that blends.
    options = (kernel if kernel == "nearest" else "linear", mode)
    return Moved(*_in_chunks(_scipy_position, options, p, np.full(len(p), float(length))))


def scipy_padding(mode: str) -> str:
    return conventions.SCIPY_PADDINGS[mode]


class Lookup(NamedTuple):
    """What stands at whole positions along one axis."""

    pixel: np.ndarray
    is_fill: np.ndarray


def _look_up(padding: str, k: Array, length: Array) -> Any:
    axis = Axis(length, padding)
    return fold(k, axis), is_fill(k, axis)


def look_up(k: np.ndarray, length: int, padding: str) -> Lookup:
    found = _in_chunks(_look_up, (padding,), k.ravel(), np.full(k.size, length))
    return Lookup(*(part.reshape(k.shape) for part in found))


class Located(NamedTuple):
    """Where coordinates lie along one axis."""

    fraction: np.ndarray
    slope: np.ndarray  # of the fraction with respect to the coordinate
    taps: np.ndarray  # the whole positions that have a weight
    defined: np.ndarray
    beyond: np.ndarray


def _locate(width: int, padding: str, coordinate: Array, length: Array, margin: Array) -> Any:
    kernel = next(kernel for kernel in KERNELS.values() if kernel.width == width)

    def fraction(coordinate: Array) -> tuple[Array, Any]:
        found = locate(coordinate, Axis(length, padding, margin), kernel, coordinate.dtype)
        return found.offset.fraction, (found.cell, found.defined, found.beyond)

    return _with_slope(fraction, coordinate)


def locate_all(coordinates: np.ndarray, length: int, margin: int, mode: str, padding: str) -> Located:
    kernel, constants = KERNELS[mode], [np.full(len(coordinates), number) for number in (length, margin)]
    fraction, slope, (cell, defined, beyond) = _in_chunks(
        _locate, (kernel.width, padding), coordinates, *constants
    )
    return Located(fraction, slope, cell[:, None] + np.array(kernel.support), defined, beyond)


class Variables(NamedTuple):
    """All that one element of a result varies with."""

    pixels: Any  # the extended image at each tap, with one axis per axis of the image
    fill: Any
    fractions: Any


class Constants(NamedTuple):
    defined: Any
    beyond: Any
    mask: Any = None  # at each tap
    direction: Any = None  # if the element is a slope: along what


def _element(mode: str, variables: Variables, constants: Constants) -> Array:
    kernel = KERNELS[mode]

    def reading(window: Array) -> Callable:
        return lambda tap: window.at[tuple(k - kernel.support[0] for k in tap)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )

    def value(fractions: Array) -> Array:
        origin, offsets = jnp.zeros((), int), [Position(kernel.cell_start, t) for t in fractions]
        point = [Location(origin, offset, constants.defined, constants.beyond) for offset in offsets]
        mask = None if constants.mask is None else reading(constants.mask)
        return blend(kernel, reading(variables.pixels), mask, point, variables.fill)

    if constants.direction is None:
        return value(variables.fractions)
    slopes = jax.grad(value)(variables.fractions)
    return (constants.direction * jnp.where(constants.direction == 0, 0, slopes)).sum()


def _first_order(mode: str, form: tuple, variables: Variables, constants: Constants) -> Any:
    if not jnp.issubdtype(variables.pixels.dtype, jnp.floating):
        return _element(mode, variables, constants), None
    return jax.value_and_grad(_element, argnums=1)(mode, variables, constants)


def _second_order(
    mode: str, form: tuple, variables: Variables, constants: Constants, tangents: Variables
) -> Any:
    return jax.jvp(lambda at: _first_order(mode, form, at, constants)[1], (variables,), (tangents,))[1]


def _form(variables: Variables, constants: Constants) -> tuple:
    return variables.pixels.ndim, constants.mask is None, constants.direction is None


def values_and_gradients(
    mode: str, variables: Variables, constants: Constants
) -> tuple[np.ndarray, Variables]:
    return _in_chunks(_first_order, (mode, _form(variables, constants)), variables, constants)


def hessian_products(mode: str, variables: Variables, constants: Constants, tangents: Variables) -> Variables:
    return _in_chunks(_second_order, (mode, _form(variables, constants)), variables, constants, tangents)


@cache
def impulse_response(mode: str) -> np.ndarray:
    """What a spline's prefilter makes of one pixel among zeros, as far as it reaches on each side."""
    reach = splines.reach(mode, np.float64)
    impulse = np.eye(4 * reach + 1)[2 * reach]
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        response = compile_quickly(partial(splines.recursive_filter, mode=mode), impulse)(impulse)
    return np.asarray(response)[reach:-reach]


def prefilter_rule(mode: str, padding: str) -> tuple[int, str]:
    """The margin that an axis is grown by, and the periodic padding that it is then filtered under."""
    return splines.margins(mode, (padding,), prefilter=True)[0], splines.boundary(padding)
