"""What a convention predicts for saved points, and where an output departs from that."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch

import torch_impl
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._triage.diagnosis.arrays.precision import Precision
from crosscheck._triage.diagnosis.arrays.recording import Part, Recording
from crosscheck._triage.diagnosis.arrays.values import Change
from crosscheck._triage.diagnosis.convention import Convention


@dataclass(frozen=True, eq=False)
class Model:
    convention: Convention
    precision: Precision
    change: Change | None = None

    def varied(self, **fields: Any) -> "Model":
        return replace(self, convention=replace(self.convention, **fields))

    def uncut(self) -> "Model":
        """Without the jump at which some conventions cut to the fill."""
        return self.varied(edge=self.convention.edge._replace(cuts=None))

    def pixels(self, part: Part, dtype: type = np.float64) -> np.ndarray:
        """`(P, D)`: where the points fall, computed in that type."""
        points: np.ndarray = part.points.astype(numpy_dtype(self.precision.cast or "float64")).astype(dtype)
        if flow := self.convention.flow:
            points = np.transpose(np.unravel_index(part.columns, part.size)) + flow.to_steps(
                points, part.size
            )
        return self.convention.to_pixels(points.astype(dtype), part.size).astype(np.float64)

    def depth(self, part: Part) -> np.ndarray:
        """`(P,)`: how far inside the centres of the outermost pixels each point lies."""
        pixels = self.pixels(part)
        return np.minimum(pixels, np.array(part.size) - 1 - pixels).min(axis=1)

    def predict(self, part: Part, pixels: np.ndarray | None = None) -> np.ndarray:
        """`(C, P)`. The port does this, since the oracle would take minutes for thousands of conventions."""

        def sample(coords: np.ndarray, fill: Any, **options: Any) -> np.ndarray:
            image, points = torch.from_numpy(part.image), torch.from_numpy(coords)
            # Splines would spread a fill that is not finite over the whole image, and warn of it.
            if options["mode"].startswith("spline") and not np.isfinite(fill).all():
                return np.full((len(image), len(points)), np.nan)
            fill = torch.tensor(fill, dtype=image.dtype) if isinstance(fill, tuple) else fill
            return torch_impl.sample(image, points, fill=fill, **options).numpy().astype(np.float64)

        values = self.convention.predict(sample, self.pixels(part) if pixels is None else pixels, part.size)
        return values if self.change is None else self.change.apply(values)

    def nearby(self, part: Part) -> np.ndarray:
        """`(K, C, P)`: the values at each point, and at the places to which rounding could have moved it."""
        moved = self._moved(part)
        values = self.predict(part, moved.reshape(-1, len(part.size)))
        return values.reshape(len(values), len(moved), -1).swapaxes(0, 1)

    def _moved(self, part: Part) -> np.ndarray:
        pixels = self.pixels(part)
        signs = np.array([(0,) * len(part.size), *product((-1, 1), repeat=len(part.size))])
        return pixels + signs[:, None] * self.precision.shift(pixels, part.size)

    def misfits(self, part: Part, predicted: np.ndarray | None = None) -> np.ndarray:
        """`(C, P)`: the values that rounding does not account for."""
        predicted = self.predict(part) if predicted is None else predicted
        wrong = ~self.covers(part, predicted, predicted)
        (doubtful,) = np.nonzero(wrong.any(axis=0))
        if len(doubtful):
            few = part.take(doubtful)
            nearby = self.nearby(few)
            fits = self.covers(few, nearby, nearby).any(axis=0)
            if self.convention.mode != "nearest":
                fits |= self._covers_between(few, nearby)
            wrong[:, doubtful] = ~fits
        return wrong

    def _covers_between(self, part: Part, nearby: np.ndarray) -> np.ndarray:
        """Any value between those nearby is possible, but none between the image's and a cut's fill."""
        if self.convention.edge.cuts is None:
            return self.covers(part, np.fmin.reduce(nearby), np.fmax.reduce(nearby))
        uncut = self.uncut().nearby(part)
        is_read = [
            ~self.convention.is_cut(self.convention.stepped(one), part.size) for one in self._moved(part)
        ]
        return np.any(is_read, axis=0) & self.covers(part, np.fmin.reduce(uncut), np.fmax.reduce(uncut))

    def covers(self, part: Part, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        precision, mode, actual = self.precision, self.convention.mode, part.values
        low = np.clip(low, *precision.bounds) - precision.slack(low, part, mode) - precision.below
        high = np.clip(high, *precision.bounds) + precision.slack(high, part, mode) + precision.above
        # Whether an infinite pixel gives infinity or NaN depends on how the sum is written.
        return np.where(np.isfinite(actual), (low <= actual) & (actual <= high), ~np.isfinite(low + high))

    def reproduces(self, recording: Recording) -> bool:
        return not any(self.misfits(part).any() for part in recording.parts())
