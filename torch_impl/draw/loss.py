"""A loss between pictures whose gradient reaches across the canvas."""

from torch import Tensor

from gridtruth import drawing as rules
from gridtruth import dtypes
from torch_impl._frontend.arguments import check_device, check_tensor
from torch_impl._frontend.ink import cumulative_share, profiles
from torch_impl._tensors.dtypes import DTYPES


def match_loss(image: Tensor, target: Tensor) -> Tensor:
    """How unlike two planes are: 0 only if equal, and less as their shapes near each other.

    It adds the mean gaps between the planes' cumulative shares of ink, by rows and by columns, to a quarter
    of their L1 distance over their total ink. Ink is a pixel's absolute value: the background should be 0.

    Args:
        image, target: `(..., H, W)`; the leading axes broadcast.

    Returns:
        `(...)`, one loss per plane, in float32 or wider.
    """
    types = check_tensor("image", image, dtypes.PIXELS), check_tensor("target", target, dtypes.PIXELS)
    check_device("target", target, "image", image)
    rules.check_planes(tuple(image.shape), tuple(target.shape))
    compute = DTYPES[dtypes.compute_dtype(*types)]
    image, target = image.to(compute), target.to(compute)

    ours, theirs = profiles(image), profiles(target)
    loss = (image - target).abs().sum((-2, -1)) / (ours.rows.sum(-1) + theirs.rows.sum(-1) + rules.SPREAD_INK)
    loss = rules.PIXEL_WEIGHT * loss
    for first, second in zip(ours, theirs, strict=True):
        squares = (cumulative_share(first) - cumulative_share(second)).square()
        loss = loss + (squares / ((squares + rules.SMOOTH_BELOW**2).sqrt() + rules.SMOOTH_BELOW)).mean(-1)
    return loss
