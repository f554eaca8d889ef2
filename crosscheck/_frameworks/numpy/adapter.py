"""NumPy, and anything else without derivatives of its own: finite differences stand in."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, finite_magnitudes, is_float, largest
from crosscheck._core.errors import UsageError
from crosscheck._frameworks.base import (
    Adapter,
    Arrays,
    Cotangents,
    Pullback,
    Started,
    Unaffordable,
    reject_result,
)

# Each element of a differentiable argument takes four calls.
_MOST_ELEMENTS = 2000
_MOST_ENTRIES = 2**24
# Near the cube root of epsilon, and powers of two, so that a step adds no rounding of its own.
_STEPS = {"float32": 2.0**-8, "float64": 2.0**-17}
_ROUNDINGS = 32


class NumpyAdapter(Adapter):
    can_start = is_mutable = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        if device != "cpu":
            raise UsageError(f"NumPy runs on device 'cpu' alone; got {device!r}")

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return [np.array(part) for part in self.start(function, call).parts]

    def start(self, function: Callable, call: Call, arguments: dict[str, Any] | None = None) -> Started:
        arguments = arguments or {name: _placed(call, name, index) for index, name in enumerate(call.arrays)}
        parts = call.apply(function, arguments)
        for part in parts:
            if not isinstance(part, (np.ndarray, np.generic, float, int)):
                reject_result(part, "NumPy")
        self.require_unchanged(call, arguments)
        return Started(arguments, parts, lambda cotangents: {})

    def overwrite(self, array: Any, values: np.ndarray) -> None:
        if isinstance(array, np.ndarray) and array.flags.writeable:
            array[...] = values

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        result = Pullback(self.run(function, call), {})
        centre = _flatten(result.outputs)
        elements = sum(call.arrays[name].size for name in call.differentiable)
        if elements > _MOST_ELEMENTS or elements * centre.size > _MOST_ENTRIES:
            raise Unaffordable("finite differences are not taken on large inputs")
        if any(call.arrays[name].dtype.name not in _STEPS for name in call.differentiable):
            raise Unaffordable("finite differences are not taken in half precision")
        if not np.isfinite(centre).all() or not all(np.isfinite(a).all() for a in call.arrays.values()):
            raise Unaffordable("finite differences are not taken among non-finite numbers")

        rows = np.concatenate([c.reshape(len(c), -1) for c in cotangents if c is not None], axis=1)
        for name in call.differentiable:
            jacobian, spread = self._differences(function, call, name, centre)
            shape = (len(rows), *call.arrays[name].shape)
            result.gradients[name] = (rows @ jacobian).reshape(shape)
            result.uncertainty[name] = (finite_magnitudes(rows) @ spread).reshape(shape)
        return result

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        raise Unaffordable("finite differences stand in for first derivatives in reverse mode only")

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        raise Unaffordable("finite differences stand in for first derivatives in reverse mode only")

    def _differences(
        self, function: Callable, call: Call, name: str, centre: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Central differences, and how far the slopes of the four steps around each disagree.

        At a kink or a jump they disagree by at least the error, so no false alarm comes of it.
        """
        array, call = call.arrays[name], replace(call, is_pure=False)  # The first call has shown that.
        narrow = "float32" in (array.dtype.name, call.accuracy.compute)
        precision = "float32" if narrow else "float64"
        jacobian, spread = np.zeros((2, centre.size, array.size))
        typical = float(finite_magnitudes(array).mean()) if array.size else 0.0
        noise = _ROUNDINGS * epsilon(precision) * largest(centre)
        for element, value in enumerate(array.flat):
            step = _STEPS[precision] * 2.0 ** np.floor(np.log2(max(abs(value) / 64, min(typical, 1)) or 1))
            places = (value + step * np.arange(-2, 3)).astype(array.dtype)
            values = []
            for place in places:
                moved = array.copy()
                moved.flat[element] = place
                values.append(
                    centre
                    if place == value
                    else _flatten(self.run(function, call.with_arrays({name: moved})))
                )
            slopes = np.diff(values, axis=0) / np.diff(places.astype(np.float64))[:, None]
            jacobian[:, element] = slopes[1:3].mean(axis=0)
            spread[:, element] = np.ptp(slopes, axis=0) + noise / step
        return jacobian, spread


def _flatten(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(
        [part.ravel().astype(np.float64) for part in parts if is_float(part)] or [np.zeros(0)]
    )


def _placed(call: Call, name: str, position: int) -> np.ndarray:
    array = call.arrays[name]
    if call.memory.layout == "sliced" and call.memory.only in (None, position) and array.ndim:
        return np.flip(np.repeat(np.flip(array), 2, axis=-1))[..., ::2]  # NumPy alone has negative strides.
    placement = call.memory.place(array, position)
    return placement.view(placement.store(array), array.shape) if placement else call.copy_of(name)


ADAPTER = NumpyAdapter
