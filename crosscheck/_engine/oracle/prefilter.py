"""A spline's prefilter as one matrix per axis, made from the oracle's impulse response and its folds."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from crosscheck._engine.oracle import programs
from gridtruth.shapes import Layout


@lru_cache(maxsize=64)
def _matrix(mode: str, padding: str, length: int) -> np.ndarray:
    """From an axis's pixels, with the fill after them, to its coefficients."""
    (margin, boundary), response = programs.prefilter_rule(mode, padding), programs.impulse_response(mode)
    grown = np.arange(length + 2 * margin)
    padded = programs.look_up(grown - margin, length, padding)
    columns = np.where(padded.is_fill, length, padded.pixel)
    extended = programs.look_up(
        np.arange(len(grown) + len(response) - 1) - len(response) // 2, len(grown), boundary
    )
    matrix = np.zeros((len(grown), length + 1))
    np.add.at(
        matrix, (grown[:, None], columns[extended.pixel[grown[:, None] + np.arange(len(response))]]), response
    )
    return matrix


class Prefilter:
    """A linear map from planes `(..., C, *S)` and their fills `(C,)` to coefficients, and its transpose."""

    def __init__(self, mode: str, paddings: Sequence[str], layout: Layout) -> None:
        self._matrices = [_matrix(mode, *axis) for axis in zip(paddings, layout.size, strict=True)]
        self._pixels: tuple = (..., *map(slice, layout.size))
        self._ndim = len(layout.size)
        self.size = tuple(len(matrix) for matrix in self._matrices)

    def apply(self, planes: np.ndarray, fills: np.ndarray) -> np.ndarray:
        framed = np.empty((*planes.shape[: -self._ndim], *(matrix.shape[1] for matrix in self._matrices)))
        framed[...] = fills.reshape(-1, *[1] * self._ndim)
        framed[self._pixels] = planes
        return self._along_each_axis(framed, self._matrices)

    def transpose(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cotangents of the planes, and those of each plane's fill."""
        framed = self._along_each_axis(coefficients, [matrix.T for matrix in self._matrices])
        planes = framed[self._pixels].copy()
        framed[self._pixels] = 0
        return planes, framed.sum(axis=tuple(range(-self._ndim, 0)))

    def _along_each_axis(self, array: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
        for matrix in matrices:
            # Each product moves its axis to the end, so the last one restores the order.
            array = np.tensordot(array, matrix, (array.ndim - self._ndim, 1))
        return array
