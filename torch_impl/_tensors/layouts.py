"""Moves between the caller's layout and `(N, C, *S)`."""

from torch import Tensor

from gridtruth.shapes import Layout


def to_batch(tensor: Tensor, layout: Layout) -> Tensor:
    """Views an image or a result as `(N, C, ...)`."""
    if layout.leading == 0:
        return tensor[None, None]
    if layout.leading == 1:
        tensor = tensor.unsqueeze(0)
    return tensor.movedim(-1, 1) if layout.channels_last else tensor


def from_batch(tensor: Tensor, layout: Layout, channel_axis: int = -1) -> Tensor:
    """Undoes `to_batch`. `channel_axis` is where `channels_last` puts the channels."""
    if layout.leading == 0:
        return tensor.squeeze((0, 1))
    if layout.channels_last:
        tensor = tensor.movedim(1, channel_axis)
    return tensor.squeeze(0) if layout.leading == 1 else tensor
