"""The ways in which a coordinate, or a flow, becomes a pixel position, right and wrong."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Units(NamedTuple):
    formula: str  # the pixel position of coordinate `c` on an axis of length `n`
    convert: Callable[[Any, np.ndarray], np.ndarray]
    kind: str = "other"
    align_corners: bool | None = None
    mistake: str | None = None
    note: str = ""

    def invert(self, pixels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        origin = self.convert(np.zeros(len(lengths)), lengths)
        return (pixels - origin) / (self.convert(np.ones(len(lengths)), lengths) - origin)


_SHIFT = "A half-pixel shift: the centre of pixel i is not at i."
_SCALING = "scaling by n where n - 1 was meant"
_DRIFT = "The error is a drift that grows across the image."
PIXELS = Units("c", lambda c, n: c, "pixel")
_USUAL = (
    PIXELS,
    Units("(c + 1) / 2 * (n - 1)", lambda c, n: (c + 1) / 2 * (n - 1), "normalized", align_corners=True),
    Units("((c + 1) * n - 1) / 2", lambda c, n: ((c + 1) * n - 1) / 2, "normalized", align_corners=False),
    Units(
        "c * n - 0.5", lambda c, n: c * n - 0.5, note="Texture units: 0 and 1 are the image's outer edges."
    ),
    Units(
        "c * (n - 1)", lambda c, n: c * (n - 1), note="0 and 1 are the centres of the first and last pixels."
    ),
)


def _upside_down(units: Units, ndim: int) -> Units:
    rows = [int(axis == ndim - 2) for axis in range(ndim)]
    signs = [1 - 2 * row for row in rows]
    return Units(
        f"({units.formula}) * array({signs}) + (n - 1) * array({rows})",
        lambda c, n: units.convert(c, n) * signs + (n - 1) * rows,
        note="y points up, as in OpenGL: the rows count from the bottom.",
    )


_UNUSUAL = (
    Units("c - 1", lambda c, n: c - 1, note="Pixels count from 1, as in MATLAB and Julia."),
    Units("c - 0.5", lambda c, n: c - 0.5, mistake="half-pixel shift", note=_SHIFT),
    Units("c + 0.5", lambda c, n: c + 0.5, mistake="half-pixel shift", note=_SHIFT),
    Units(
        "(c + 1) / 2 * n",
        lambda c, n: (c + 1) / 2 * n,
        mistake=_SCALING,
        note=f"Scaling by n where n - 1 was meant. {_DRIFT} Against align_corners=False, it is half a pixel.",
    ),
    Units(
        "(c + 1) / 2 * (n - 2)",
        lambda c, n: (c + 1) / 2 * (n - 2),
        mistake=_SCALING,
        note=f"Scaling by n - 2 where n - 1 was meant. {_DRIFT}",
    ),
    Units(
        "c * n / (n - 1)",
        lambda c, n: c * n / (n - 1),
        mistake=_SCALING,
        note=f"Scaling by n where n - 1 was meant. {_DRIFT}",
    ),
    Units(
        "c * (n - 1) / n",
        lambda c, n: c * (n - 1) / n,
        mistake=_SCALING,
        note=f"Dividing by n where n - 1 was meant. {_DRIFT}",
    ),
    Units(
        "c * n / (n - 1) - 0.5",
        lambda c, n: c * n / (n - 1) - 0.5,
        mistake="corner-aligned grid with align_corners=False",
        note="A corner-aligned grid is used with align_corners=False: whole coordinates miss their pixels.",
    ),
    Units(
        "(c + 0.5) * (n - 1) / n",
        lambda c, n: (c + 0.5) * (n - 1) / n,
        mistake="edge-aligned grid with align_corners=True",
        note="A grid made for align_corners=False is used with align_corners=True.",
    ),
    *(
        Units(
            formula.replace("n", "n[::-1]"),
            lambda c, n, convert=convert: convert(c, n[::-1]),  # type: ignore[misc]
            mistake="(x, y) and (row, col) exchanged",
            note="Height and width are exchanged in the scaling, which square images hide.",
        )
        for formula, convert in (
            ("(c + 1) / 2 * (n - 1)", lambda c, n: (c + 1) / 2 * (n - 1)),
            ("((c + 1) * n - 1) / 2", lambda c, n: ((c + 1) * n - 1) / 2),
        )
    ),
)


@cache
def known(ndim: int) -> tuple[Units, ...]:
    """The likeliest come first."""
    return (*_USUAL, *(_upside_down(units, ndim) for units in _USUAL), *_UNUSUAL)


def measured(scale: np.ndarray, offset: np.ndarray) -> Units:
    """A conversion that no formula gives, and that holds for the probed size alone."""
    shown = [[float(f"{value:.5g}") for value in np.round(values, 5) + 0.0] for values in (scale, offset)]
    return Units(
        "c * {} + {}".format(*shown),
        lambda c, n: c * scale + offset,
        mistake="unknown units",
        note="The units follow no known formula; the scale and offset were measured on one image size.",
    )


# These convert a displacement, so they have no offset.
OF_FLOWS = (
    PIXELS,
    Units("c * (n - 1) / 2", lambda c, n: c * (n - 1) / 2, "normalized", align_corners=True),
    Units("c * n / 2", lambda c, n: c * n / 2, "normalized", align_corners=False),
    Units("c * n", lambda c, n: c * n, note="A flow of 1 crosses the image from edge to edge."),
    Units(
        "c * (n - 1)", lambda c, n: c * (n - 1), note="A flow of 1 leads from the first pixel to the last."
    ),
)


def multiples(factors: Sequence[float]) -> Units:
    """A flow that is multiplied first, as networks do that predict it at another scale."""
    shown = f"{factors[0]:g}" if len(set(factors)) == 1 else f"array({list(factors)})"
    return Units(
        f"c * {shown}", lambda c, n: c * np.array(factors), note=f"A flow of 1 moves by {shown} pixels."
    )


class Flow(NamedTuple):
    """How a flow becomes steps from each pixel, in pixels and in array order."""

    order: tuple[int, ...]  # the component that moves along each axis
    signs: tuple[int, ...]
    units: Units = PIXELS

    def pixels_per_unit(self, size: Sequence[int]) -> np.ndarray:
        return self.units.convert(np.array(self.signs, float), np.array(size, float))

    def to_steps(self, flow: np.ndarray, size: Sequence[int]) -> np.ndarray:
        return flow[..., self.order] * self.pixels_per_unit(size)

    def from_steps(self, steps: np.ndarray, size: Sequence[int]) -> np.ndarray:
        return (steps / self.pixels_per_unit(size))[..., np.argsort(self.order)]
