"""Converts a rendering's options to the form that every backend's rasterizer takes."""

from math import isqrt, log, log1p, sqrt
from typing import NamedTuple

from gridtruth import meshes
from gridtruth.meshes import Color, Numbers, RenderModes, Size

# A face is one row of numbers: three vertices of x, y and z, then its colours or texels.
GEOMETRY = 9


class Constants(NamedTuple):
    """The fields are in the order of `Constants` in csrc/mesh/call.h."""

    near: float
    far: float
    cutoff: float  # tau: a fragment is culled at this squared distance
    margin: float  # around a face's box
    edge_gain: float  # 1 / sigma
    depth_gain: float  # a weight's exponent falls by this much per unit of depth
    backdrop: float  # the background weighs as much as a covering fragment at this depth
    depth_background: float
    least_area: float = meshes.LEAST_AREA
    farthest: float = meshes.FARTHEST
    least_depth: float = meshes.LEAST_DEPTH
    least_length: float = meshes.LEAST_LENGTH
    least_sum: float = meshes.LEAST_SUM
    certain: float = meshes.CERTAIN


class Settings(NamedTuple):
    size: Size
    modes: RenderModes
    constants: Constants
    background: Color

    @classmethod
    def of(cls, size: Size, modes: RenderModes, numbers: Numbers) -> "Settings":
        span = numbers.far - numbers.near
        cutoff = numbers.sigma * (log1p(-numbers.dist_eps) - log(numbers.dist_eps))
        constants = Constants(
            near=numbers.near,
            far=numbers.far,
            cutoff=cutoff,
            margin=0.0 if modes.dist_func == "hard" else sqrt(cutoff),
            edge_gain=1 / numbers.sigma,
            depth_gain=1 / (numbers.gamma * span),
            backdrop=numbers.far - 2 * numbers.eps * span,
            depth_background=numbers.depth_background,
        )
        return cls(size, modes, constants, numbers.background)

    @property
    def channels(self) -> int:
        return len(self.background)

    @property
    def packed(self) -> list[float]:
        """The constants and then the background, as the kernels read them."""
        return [*self.constants, *self.background]

    def texture_side(self, columns: int) -> int:
        """Returns the side R of the texture in a face of so many columns, or 0 for vertex colours."""
        if self.modes.texture_type == "vertex":
            return 0
        return isqrt((columns - GEOMETRY) // self.channels) if self.channels else 1
