"""Moves between the caller's layout and `(N, C, *S)`.

The older ONNX exporter squeezes only one axis at a time, and moves none that is counted from the end.
"""

from torch import Tensor

from gridtruth.shapes import Layout


def to_batch(tensor: Tensor, layout: Layout) -> Tensor:
    """Views an image or a result as `(N, C, ...)`."""
    if layout.leading == 0:
        return tensor[None, None]
    if layout.leading == 1:
        tensor = tensor.unsqueeze(0)
    return tensor.movedim(tensor.ndim - 1, 1) if layout.channels_last else tensor


def from_batch(tensor: Tensor, layout: Layout, channel_axis: int = -1) -> Tensor:
    """Undoes `to_batch`. `channel_axis` is where `channels_last` puts the channels."""
    if layout.leading == 0:
        return tensor.squeeze(1).squeeze(0)
    if layout.channels_last:
        tensor = tensor.movedim(1, channel_axis % tensor.ndim)
    return tensor.squeeze(0) if layout.leading == 1 else tensor
