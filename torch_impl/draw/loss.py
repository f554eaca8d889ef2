"""A loss between pictures whose gradient reaches across the canvas."""

from torch import Tensor

from gridtruth import drawing as rules
from gridtruth import dtypes
from torch_impl._frontend.arguments import check_device, check_tensor
from torch_impl._frontend.ink import cumulative_share, profiles
from torch_impl._tensors.dtypes import DTYPES


def match_loss(image: Tensor, target: Tensor) -> Tensor:
    """Measures how unlike two pictures are, with a gradient that pulls shapes together from afar.

    It adds the mean gaps between the planes' cumulative shares of ink, by rows and by columns, to a quarter
    of their L1 distance over their total ink. Ink is a pixel's absolute value, so the background should be 0.

    Args:
        image: `(..., H, W)`: floats, integers or bools.
        target: `(..., H, W)`, likewise. The leading axes of the two broadcast.

    Returns:
        `(...)`, one loss per plane, in float32 or wider. It is 0 only for equal planes.

    Example:
        >>> import torch
        >>> import torch_impl
        >>> dots = torch.eye(8)[:, None]  # eight pictures of one row, with a dot ever further right
        >>> loss = torch_impl.draw.match_loss(dots, dots[0]).tolist()
        >>> 0 == loss[0] < loss[1] < loss[7]
        True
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
