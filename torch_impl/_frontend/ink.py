"""Measures where a picture's ink lies, for `match_loss`."""

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import leaky_relu

from gridtruth import drawing as rules


class Profiles(NamedTuple):
    """The profiles of a plane are the ink in each of its rows and in each of its columns."""

    rows: Tensor
    cols: Tensor


def profiles(planes: Tensor) -> Profiles:
    # This is `abs` with slope 1 at 0, since a slope of 0 would hide the pixel that a shape is about to enter.
    ink = leaky_relu(-planes, -1.0)
    return Profiles(rows=ink.sum(-1), cols=ink.sum(-2))


def cumulative_share(profile: Tensor) -> Tensor:
    cumulative = (profile + rules.SPREAD_INK / profile.shape[-1]).cumsum(-1)
    return cumulative / cumulative[..., -1:]
