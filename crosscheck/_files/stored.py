"""An array in a file, of which only the header has been read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crosscheck._core.capacity import check_shape
from crosscheck._core.errors import UsageError


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    holds_numbers: bool = True

    def read(self) -> np.ndarray:
        check_shape(self.shape)
        array = self.load()
        if not self.holds_numbers:
            raise UsageError(f"it holds {array.dtype.name}, not numbers")
        return array
