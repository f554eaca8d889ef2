"""A convention as a model that predicts a sampler's values, by way of the oracle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscheck._engine import oracle
from crosscheck._triage.diagnosis.units import PIXELS, Units
from gridtruth.options import (
    GRID_SAMPLE_KERNELS,
    GRID_SAMPLE_PADDINGS,
    MAP_COORDINATES_KERNELS,
    grid_sample_padding,
)


class Edge(NamedTuple):
    """What happens outside the image: a padding of ours, perhaps after something that ours never does."""

    padding: str | tuple[str, str]  # the nearest of ours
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
        lambda p, last: p % last,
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
    units: Units = PIXELS
    xy: bool = False
    mode: str = "linear"
    prefilter: bool = True
    edge: Edge = EDGES[0]
    fill: float = 0.0
    steps: int | None = None  # to which fraction of a pixel positions are rounded
    truncates: bool = False  # whether that rounding is downwards

    def to_pixels(self, points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return self.units.convert(points[:, ::-1] if self.xy else points, np.array(size, float))

    def from_pixels(self, pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        points = self.units.invert(pixels, np.array(size, float))
        return points[:, ::-1] if self.xy else points

    def predict(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values `(C, P)` of an image `(C, H, W)` at the function's own `points`."""
        edge, last = self.edge, np.array(image.shape[1:]) - 1
        pixels = self.to_pixels(points, image.shape[1:])
        if self.steps:
            pixels = np.floor(pixels * self.steps + 0.5 * (not self.truncates)) / self.steps
        moved = edge.move(pixels, last) if edge.move else pixels
        options = {"mode": self.mode, "padding": edge.taps or edge.padding, "prefilter": self.prefilter}
        (values,) = oracle.evaluate("sample", image=image, coords=moved, fill=self.fill, **options)
        if edge.cuts is None:
            return values
        return np.where(((pixels < -edge.cuts) | (pixels > last + edge.cuts)).any(axis=1), self.fill, values)

    def source(self, image_layout: str, points_layout: str, ties: str | None) -> str:
        """The call of ours that comes closest, on the function's own `image` and `coords`."""
        last = ", channels_last=True" if image_layout.endswith("C)") else ""
        first = {"(2, h, w)": 0, "(2, P)": 0, "(N, 2, h, w)": 1}.get(points_layout)
        coords = "coords" if first is None else f"moveaxis(coords, {first}, -1)"
        grid = self._as_grid_sample(ties)
        if grid and image_layout.startswith("(N") and points_layout.startswith("(N") and "h" in points_layout:
            return f"grid_sample(image, {coords}, {grid}{last})"

        unfiltered = "" if self.prefilter else ", prefilter=False"
        fill = f"{self.fill:.7g}" if np.isfinite(self.fill) else f'float("{self.fill}")'
        plain = self.units is PIXELS and image_layout == "(H, W)" and not self.xy
        if self.edge.scipy_mode and self.mode in MAP_COORDINATES_KERNELS and plain:
            options = f'order={MAP_COORDINATES_KERNELS.index(self.mode)}, mode="{self.edge.scipy_mode}"'
            options += f", cval={fill}" * bool(self.fill) + unfiltered
            return (
                f"map_coordinates(image, {'coords' if first == 0 else 'moveaxis(coords, -1, 0)'}, {options})"
            )

        indexing = ', indexing="xy"' * self.xy
        if self.units.kind == "normalized":
            coords = coords if self.xy else f"flip({coords}, -1)"
            coords = f"to_pixels({coords}, (H, W), {self.units.align_corners})"
            indexing = ""
        elif self.units is not PIXELS:
            coords = self.units.formula.replace("c", coords if not self.xy else f"flip({coords}, -1)")
            indexing = ""
        if image_layout.startswith("(N") and points_layout in ("(h, w, 2)", "(2, h, w)"):
            coords = f"({coords})[None]"
        padding = repr(self.edge.padding).replace("'", '"')
        options = f'mode="{self.mode}", padding={padding}' + f", fill={fill}" * bool(self.fill)
        where = "  # n = array([H, W])" if self.units.kind == "other" and "n" in self.units.formula else ""
        return f"sample(image, {coords}, {options}{unfiltered}{indexing}{last}){where}"

    def _as_grid_sample(self, ties: str | None) -> str | None:
        corners = self.units.align_corners
        mode = next((name for name, kernel in GRID_SAMPLE_KERNELS.items() if kernel == self.mode), None)
        paddings: dict = {grid_sample_padding(name, bool(corners)): name for name in GRID_SAMPLE_PADDINGS}
        padding = paddings.get(self.edge.padding)
        if (
            corners is None
            or not (self.xy and mode and padding)
            or self.fill
            or ties not in (None, "to even")
        ):
            return None
        return f'mode="{mode}", padding_mode="{padding}", align_corners={corners}'
