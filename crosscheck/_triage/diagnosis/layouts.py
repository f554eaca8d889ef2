"""Finds how a function wants its image and its points, and then calls it in those terms."""

import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.errors import CrashError, HangError, SignatureError, UsageError, summarize
from crosscheck._core.loading import name_of, signature_of
from crosscheck._frameworks.base import Adapter

# No two lengths are equal, so the shape of a result tells whether a layout was understood.
CHANNELS, SIZE, GRID = 3, (29, 41), (24, 43)
POINTS = GRID[0] * GRID[1]

# From `(C, H, W)`. A plain image takes one call per channel.
_IMAGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "(H, W)": lambda image: image[0],
    "(N, C, H, W)": lambda image: image[None],
    "(N, H, W, C)": lambda image: np.moveaxis(image, 0, -1)[None],
    "(C, H, W)": lambda image: image,
    "(H, W, C)": lambda image: np.moveaxis(image, 0, -1),
}
# From `(P, 2)`.
_POINTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "(h, w, 2)": lambda points: points.reshape(*GRID, 2),
    "(2, h, w)": lambda points: points.T.reshape(2, *GRID),
    "(N, h, w, 2)": lambda points: points.reshape(1, *GRID, 2),
    "(P, 2)": lambda points: points,
    "(2, P)": lambda points: points.T,
    "(N, P, 2)": lambda points: points[None],
    "(N, 2, h, w)": lambda points: points.T.reshape(1, 2, *GRID),
}


class Refusal(UsageError):
    """The function raised on some numbers, in a layout that it takes."""


@dataclass(frozen=True)
class Sampler:
    function: Callable
    adapter: Adapter
    image_layout: str
    points_layout: str
    dtype: str
    # What the function does to constant channels, which is undone: `mixing @ values + bias`.
    mixing: np.ndarray = field(default_factory=lambda: np.eye(CHANNELS))
    bias: np.ndarray = field(default_factory=lambda: np.zeros((CHANNELS, 1)))

    @property
    def keeps_values(self) -> bool:
        return np.array_equal(self.mixing, np.eye(CHANNELS)) and not self.bias.any()

    @property
    def channels(self) -> int:
        """How many channels one call takes."""
        return 1 if self.image_layout == "(H, W)" else CHANNELS

    def call(self, image: np.ndarray, points: np.ndarray) -> Call:
        """Images `(C, H, W)` and points `(POINTS, 2)`, as the function takes them."""
        arrays = {
            "image": _IMAGES[self.image_layout](image),
            "coordinates": _POINTS[self.points_layout](points),
        }
        return Call(
            {name: np.ascontiguousarray(a, self.dtype) for name, a in arrays.items()}, wrt=tuple(arrays)
        )

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values `(C, P)` at up to `POINTS` points, which are repeated to keep one shape."""
        try:
            values = self.values(image, np.resize(points, (POINTS, 2)))[:, : len(points)]
        except Exception as error:
            raise Refusal(
                f"{name_of(self.function)} took an image {self.image_layout} with points "
                f"{self.points_layout}, but on other numbers it raised {summarize(error)}"
            ) from error
        return values if self.keeps_values else np.linalg.inv(self.mixing) @ (values - self.bias)

    def values(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        starts = range(0, len(image), self.channels)
        results = [self.adapter.run(self.function, self.call(image[start:], points))[0] for start in starts]
        return np.concatenate([self._unpack(result) for result in results])

    def _unpack(self, result: np.ndarray) -> np.ndarray:
        shape, channels = result.squeeze().shape, (self.channels,) * (self.channels > 1)
        if shape in ((*channels, *GRID), (*channels, POINTS)):
            return result.reshape(self.channels, POINTS).astype(np.float64)
        if shape in ((*GRID, *channels), (POINTS, *channels)):
            return result.reshape(POINTS, self.channels).T.astype(np.float64)
        raise ValueError("the result has the wrong shape: not one value per point and channel")


def find_layout(function: Callable, adapter: Adapter) -> Sampler:
    image, points = np.ones((CHANNELS, *SIZE)), np.full((POINTS, 2), 0.25)
    complaints: Counter[str] = Counter()
    # A function of batches may take other points too, but only by broadcasting.
    batched = sorted(_POINTS, key=lambda points: points != "(N, h, w, 2)")
    layouts = [(image, points) for image in _IMAGES for points in (batched if "N" in image else _POINTS)]
    for dtype, (image_layout, points_layout) in product(("float32", "float64"), layouts):
        sampler = Sampler(function, adapter, image_layout, points_layout, dtype)
        try:
            with warnings.catch_warnings(action="ignore"):
                sampler.values(image, points)
        except (CrashError, HangError) as error:
            raise UsageError(summarize(error)) from error
        except Exception as error:
            complaints[summarize(error)] += 1
        else:
            return sampler
    raise UsageError(
        f"{name_of(function)} works with no image among {', '.join(_IMAGES)} and "
        f"points among {', '.join(_POINTS)}. Most often: "
        + "; then ".join(complaint for complaint, _ in complaints.most_common(3))
    )


def check_signature(function: Callable, second: str = "coords") -> None:
    if (signature := signature_of(function)) is None:
        return
    try:
        signature.bind(None, None)
    except TypeError as error:
        raise SignatureError(
            f"{name_of(function)}{signature} does not have the signature fn(image, {second}): {error}. "
            "Fix its other arguments with functools.partial"
        ) from None
