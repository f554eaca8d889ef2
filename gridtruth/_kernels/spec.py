"""A `Spec` holds everything that a primitive needs to know besides its arrays."""

from functools import cache
from typing import NamedTuple

from gridtruth._kernels.weights import TABLES
from gridtruth.options import PERIODIC, SPLINE_MARGIN

UNITS = ("pixels", "corners", "centers")

# A fold is what a drop-in does to a position before the taps are found.
FOLDS = (
    "none",
    "clamp",  # PyTorch's: into [0, n - 1], with slope 0 on and beyond the edges
    "reflect",  # about -0.5 and n - 0.5, then clamp
    "mirror",  # about 0 and n - 1, then clamp
    "scipy_mirror",  # mirror, but a positive position stays put up to one pixel past the last
    "scipy_wrap",  # period n - 1
    "cut",  # the fill, unblended, outside [0, n - 1]
)


class Spec(NamedTuple):
    """A spec describes one `pull` or `push`. Each tuple has one entry per axis, in array order."""

    mode: str
    padding: tuple[str, ...]
    order: tuple[int, ...]  # how many derivatives are taken with respect to the position
    units: str = "pixels"  # the normalized ones are named for what -1 and 1 mean, and round ties to even
    fold: str = "none"
    xy: bool = False  # coords hold the last axis first
    grown: bool = False  # the prefilter added a margin to each axis whose padding is not periodic
    gradient: bool = False  # `pull` takes one more derivative for each component, along a new last axis
    channels_last: bool = False  # how the result lies in memory; its axes are always (N, C, ...)
    tangent: bool = False  # a point with no defined position gives 0, not NaN
    flow: bool = False  # coords are displacements from the pixels of a grid: the last `D` axes of points
    matrix: bool = False  # coords are matrices `(N, D or D + 1, D + 1)` that map the pixels of that grid

    @property
    def width(self) -> int:
        return len(TABLES[self.mode])

    @property
    def vanishes(self) -> bool:
        """Tells whether the derivative's order exceeds the degree of the weights, which makes it 0."""
        return max(self.order) >= self.width

    def margin(self, axis: int) -> int:
        return SPLINE_MARGIN if self.grown and self.padding[axis] not in PERIODIC else 0

    def component(self, axis: int) -> int:
        """Returns the component of coords that holds this axis. The mapping is its own inverse."""
        return len(self.padding) - 1 - axis if self.xy else axis

    def allows_infinity(self, axis: int) -> bool:
        return self.fold == "cut" or self.padding[axis] in ("zeros", "border")

    def derivative(self, component: int) -> "Spec":
        """Returns the spec of one more derivative, with respect to this component of coords."""
        along = self.component(component)
        return self._replace(order=tuple(count + (axis == along) for axis, count in enumerate(self.order)))

    def parts(self) -> list["Spec"]:
        """Returns the spec of each component of a `gradient`."""
        return [self._replace(gradient=False).derivative(component) for component in range(len(self.order))]

    def text(self) -> str:
        """Returns the form that operators take. Exported programs store it, so it must keep parsing."""
        flags = [name for name in _FLAGS if getattr(self, name)]
        order = ",".join([str(count) for count in self.order])
        return " ".join([self.mode, ",".join(self.padding), order, self.units, self.fold, *flags])


_FLAGS = ("xy", "grown", "gradient", "channels_last", "tangent", "flow", "matrix")


@cache
def parse(text: str) -> Spec:
    mode, padding, order, units, fold, *flags = text.split()
    counts = tuple(int(count) for count in order.split(","))
    return Spec(
        mode, tuple(padding.split(",")), order=counts, units=units, fold=fold, **dict.fromkeys(flags, True)
    )
