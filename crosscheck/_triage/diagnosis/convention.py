"""A convention as a model that predicts a sampler's values."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from crosscheck._triage.diagnosis.units import PIXELS, Flow, Units
from gridtruth.options import MODES, SPLINES

# Each mode, and whether it has its prefilter. The likeliest come first.
KERNELS = (
    *(
        (mode, True)
        for mode in sorted(MODES, key=lambda mode: (mode != "linear", mode in SPLINES, mode != "spline3"))
    ),
    *((mode, False) for mode in SPLINES),
)
TIE_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "up": np.ceil,
    "to even": np.rint,
    "down": np.floor,
    "away from zero": lambda ties: ties + np.copysign(0.5, ties),
}
STEPS = ((None, False), *product((32, 256, 64, 128, 16, 8, 4), (False, True)))


class Edge(NamedTuple):
    """What happens outside the image: a padding of ours, perhaps after something that ours never does."""

    padding: str | tuple[str, ...]  # the nearest of ours
    taps: str | None = None  # the padding of the taps, where that is another
    move: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # of a position, given the last index
    cuts: float | None = None  # how far outside the first and last pixels the fill begins, unblended
    raises: bool = False  # whether the function takes no point outside
    scipy_mode: str | None = None
    mistake: str | None = None
    note: str = ""


EDGES = (
    *(Edge(padding) for padding in ("zeros", "border", "reflect", "mirror", "wrap", "extrapolate")),
    Edge(
        "zeros",
        "mirror",
        cuts=0.0,
        scipy_mode="constant",
        note="Outside [0, n - 1] it cuts to the fill without blending, as SciPy's constant does.",
    ),
    Edge(
        "wrap",
        "mirror",
        lambda p, last: p % np.maximum(last, 1),
        scipy_mode="wrap",
        note="It wraps with a period of n - 1, the first and last pixels overlapping, as in SciPy.",
    ),
    Edge(
        "border",
        "zeros",
        lambda p, last: p.clip(-0.5, last + 0.5),
        mistake="border imitated by clamping the grid, then zeros",
        note="border is imitated by clamping the grid to [-1, 1] and then padding with zeros: outside "
        "the image, the edge pixel is blended half and half with the fill.",
    ),
    *(
        Edge(
            "border",
            taps,
            lambda p, last: p.clip(0, last),
            note=f"It clamps the coordinate to [0, n - 1], then pads with {taps}; ours clamps each tap.",
        )
        for taps in ("border", "zeros", "mirror")
    ),
    Edge("zeros", "border", cuts=0.5, note="Outside [-0.5, n - 0.5] it cuts to the fill without blending."),
)


@dataclass(frozen=True)
class Convention:
    order: tuple[int, ...]  # the component of a point that lies along each axis
    units: Units = PIXELS
    mode: str = "linear"
    prefilter: bool = True
    edge: Edge = EDGES[0]
    fill: float | tuple[float, ...] = 0.0  # for all channels, or for each
    steps: int | None = None  # to which fraction of a pixel positions are rounded
    truncates: bool = False  # whether that rounding is downwards
    flow: Flow | None = None  # for a warp, whose points are each pixel plus the flow's steps

    @property
    def components(self) -> tuple[int, ...]:
        """The order in the function's own argument."""
        return self.flow.order if self.flow else self.order

    @property
    def indexing(self) -> str | None:
        axes = tuple(range(len(self.order)))
        return {axes: "ij", axes[::-1]: "xy"}.get(self.components)

    @property
    def reads_fill(self) -> bool:
        return "zeros" in self.edge.padding or self.edge.taps == "zeros"

    @property
    def is_ours(self) -> bool:
        """The others are modelled so that they can be named."""
        return not (self.units.mistake or self.edge.note or self.steps) and self.indexing is not None

    def allows(self, edge: Edge) -> bool:
        return self.mode == "linear" or "extrapolate" not in edge.padding

    def to_pixels(self, points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return self.units.convert(points[..., self.order], np.array(size, points.dtype))

    def from_pixels(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return self.units.invert(pixels, np.array(size, float))[..., np.argsort(self.order)]

    def stepped(self, pixels: np.ndarray) -> np.ndarray:
        return (
            np.floor(pixels * self.steps + 0.5 * (not self.truncates)) / self.steps if self.steps else pixels
        )

    def is_cut(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        margin = np.inf if self.edge.cuts is None else self.edge.cuts
        return ((pixels < -margin) | (pixels > np.array(size) - 1 + margin)).any(axis=1)

    def predict(
        self, sample: Callable[..., np.ndarray], pixels: np.ndarray, size: tuple[int, ...]
    ) -> np.ndarray:
        """The values `(C, P)` at `pixels`, given our `sample` of an image of that size, less the image."""
        edge, pixels = self.edge, self.stepped(pixels)
        coords = edge.move(pixels, np.array(size) - 1) if edge.move else pixels
        options: dict[str, Any] = {"mode": self.mode, "padding": edge.taps or edge.padding, "fill": self.fill}
        values = sample(coords=coords, prefilter=self.prefilter, **options)
        if edge.cuts is None:
            return values
        return np.where(self.is_cut(pixels, size), np.reshape(self.fill, (-1, 1)), values)
