"""Real images as a run uses them, and the built-in ones that need no download."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from math import prod

import numpy as np

from crosscheck._core.dtypes import largest

_MOST_CHANNELS = 16  # that a thinned picture keeps
# A no-data value is at least this large, and this many times the real pixels, which it would drown.
_LEAST_NO_DATA, _NO_DATA_GAP = 1e9, 2**16


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: np.ndarray  # (C, *S), in the file's own type
    flow: np.ndarray | None = None  # (*S, D): a warp that belongs to the picture
    notes: tuple[str, ...] = ()  # how it was read, and what was left out
    no_data: float | None = None  # the value that the file declares as missing
    most_taps: int = 2_000_000  # per channel; with more, a regular subset of the points is taken
    thinned_from: tuple[int, ...] | None = None  # the shape of all its pixels

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    @cached_property
    def _missing(self) -> np.ndarray:
        """True at no-data values: the declared one, and those that tower above all other pixels."""
        sizes = np.nan_to_num(np.abs(self.pixels.astype(np.float64)), nan=0.0, posinf=0.0)
        missing = self.pixels == self.no_data if self.no_data else np.zeros(sizes.shape, bool)
        while (top := sizes.max(where=~missing, initial=0)) >= _LEAST_NO_DATA:
            if not 0 < sizes.max(where=~missing & (sizes < top / 2), initial=0) < top / _NO_DATA_GAP:
                break
            missing |= sizes >= top / 2
        return missing

    @property
    def scaled(self) -> np.ndarray:
        """The pixels in float64, divided by a power of two to a magnitude of 1 or less."""
        return self._scale(self.pixels, self._missing)

    @cached_property
    def _exponent(self) -> int:
        return int(np.frexp(largest(self.pixels[~self._missing]))[1])

    def _scale(self, pixels: np.ndarray, missing: np.ndarray) -> np.ndarray:
        real = np.where(missing | ~np.isfinite(pixels), 0.0, pixels.astype(np.float64))
        return np.ldexp(real, -self._exponent)

    def window(self, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """The busiest of a few random windows. Axes that the picture lacks get a stack of windows."""
        if len(size) > len(self.size):
            return np.stack([self.window(size[1:], rng) for _ in range(size[0])])
        lengths = (1,) * (len(self.size) - len(size)) + size

        def draw() -> np.ndarray:
            pairs = zip(self.size, lengths, strict=True)
            axes = [(rng.integers(max(n - length, 0) + 1) + np.arange(length)) % n for n, length in pairs]
            index: tuple = (rng.integers(len(self.pixels)), *np.ix_(*axes))
            return self._scale(self.pixels[index], self._missing[index]).reshape(size)

        return max((draw() for _ in range(8)), key=np.std)

    def thinned(self, most: int) -> "Picture":
        """With at most that many values, at regular steps, and half as many taps in all."""
        pixels = self.pixels
        if pixels.size > most:
            pixels = pixels[:: -(-len(pixels) // _MOST_CHANNELS)]
            step = next(s for s in count(1) if len(pixels) * prod(-(-n // s) for n in self.size) <= most)
            pixels = pixels[(slice(None), *[slice(None, None, step)] * len(self.size))].copy()
        return replace(
            self,
            pixels=pixels,
            most_taps=min(self.most_taps, most // (2 * len(pixels))),
            thinned_from=self.pixels.shape if self.pixels.size > most else None,
        )

    def describe_reading(self) -> str:
        facts = f"{_in_words(self.thinned_from or self.pixels.shape)}, {self.pixels.dtype.name}"
        return "; ".join([f"{self.name}: {facts}", *self.notes])

    def describe(self) -> str:
        """How it was read, and what a run makes of it."""
        parts = [self.describe_reading()]
        if self.flow is not None:
            parts.append(
                f"warped by its disparity ({1 - np.isfinite(self.flow).all(axis=-1).mean():.0%} not finite)"
            )
        if self.thinned_from:
            parts.append(f"thinned at regular steps to {_in_words(self.pixels.shape)}, and the rest left out")
        if wild := int((~np.isfinite(self.pixels)).sum()):
            parts.append(f"{wild} non-finite values read as 0")
        if (marks := self.pixels[self._missing]).size:
            parts.append(f"{marks.size} no-data values, such as {float(marks[0]):.4g}, read as 0")
        return "; ".join(parts)


def _in_words(shape: tuple[int, ...]) -> str:
    return f"{'x'.join(map(str, shape[1:]))}, {shape[0]} channel{'s' * (shape[0] > 1)}"


def builtin_pictures() -> list[Picture]:
    from skimage import data

    _, right, disparity = data.stereo_motorcycle()
    # The left view is the right one, sampled to the left by the disparity.
    flow = np.stack([np.zeros_like(disparity), -disparity], axis=-1)
    return [
        Picture("stereo_motorcycle", np.moveaxis(right, -1, 0), flow),
        Picture("coins", data.coins()[None]),
        Picture("lfw_subset", data.lfw_subset()[None, :60, :, :21]),
    ]
