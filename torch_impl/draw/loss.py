"""A loss between pictures whose gradient reaches across the canvas."""

from torch import Tensor
from torch.nn.functional import leaky_relu

from gridtruth import drawing as rules
from gridtruth import dtypes
from torch_impl._tensors.dtypes import DTYPES
from torch_impl.arguments import check_device, check_tensor


def _profiles(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The ink in each row and in each column."""
    # `abs`, but with slope 1 at 0, where a slope of 0 would hide the pixel that a shape is about to enter.
    ink = leaky_relu(-planes, -1.0)
    return ink.sum(-1), ink.sum(-2)


def _cumulative_share(profile: Tensor) -> Tensor:
    cumulative = (profile + rules.SPREAD_INK / profile.shape[-1]).cumsum(-1)
    return cumulative / cumulative[..., -1:]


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

    ours, theirs = _profiles(image), _profiles(target)
    loss = (image - target).abs().sum((-2, -1)) / (ours[0].sum(-1) + theirs[0].sum(-1) + rules.SPREAD_INK)
    loss = rules.PIXEL_WEIGHT * loss
    for first, second in zip(ours, theirs, strict=True):
        squares = (_cumulative_share(first) - _cumulative_share(second)).square()
        loss = loss + (squares / ((squares + rules.SMOOTH_BELOW**2).sqrt() + rules.SMOOTH_BELOW)).mean(-1)
    return loss
