"""What an array's axes mean, one letter each: N for a batch, C for channels and S for space."""

from math import prod

import numpy as np

MOST_AXES = 4  # in space
_MOST_CHANNELS = 4  # that are taken for channels unasked
# Per EXIF orientation: whether rows and columns are swapped, and then the step along each.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def guess_axes(shape: tuple[int, ...], ndim: int | None = None) -> str:
    """The likeliest meaning of a bare array's axes, among those with `ndim` in space if there are any."""
    rank = len(shape)
    if rank < 3:
        return "S" * rank
    guesses = []
    if rank > 3 and shape[0] == 1 and "C" in _one_image(shape[1:]):
        guesses.append("N" + _one_image(shape[1:]))
    if rank > 3 and shape[1] <= _MOST_CHANNELS < shape[-1]:
        guesses.append("NC" + "S" * (rank - 2))
    guesses += [_one_image(shape), "S" * rank, _one_image(shape, min(shape[0], shape[-1]))]
    if rank > 3:
        guesses.append("N" + _one_image(shape[1:], min(shape[1], shape[-1])))
    return next((axes for axes in guesses if axes.count("S") == ndim), guesses[0])


def _one_image(shape: tuple[int, ...], most_channels: int = _MOST_CHANNELS) -> str:
    space = "S" * (len(shape) - 1)
    if shape[-1] <= most_channels and (most_channels <= _MOST_CHANNELS or shape[-1] < shape[0]):
        return space + "C"
    return ("C" if shape[0] <= most_channels else "S") + space


def channels_first(array: np.ndarray, axes: str) -> tuple[np.ndarray, str]:
    """The array as `(C, *S)`, with the images of a batch as further channels, and that reading in words."""
    planes = [index for index, axis in enumerate(axes) if axis != "S"]
    moved = np.moveaxis(array, planes, range(len(planes)))
    space = iter("TDHW"[-axes.count("S") :] if axes.count("S") <= MOST_AXES else axes)
    names = ", ".join(next(space) if axis == "S" else axis for axis in axes)
    batch = ", with the batch as channels" * (axes[0] == "N" and len(array) > 1)
    shape = (prod(moved.shape[: len(planes)]), *moved.shape[len(planes) :])
    return moved.reshape(shape), f"shape {array.shape} read as ({names}){batch}"


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """`(..., H, W)` as an EXIF orientation shows it, for the pixels that Pillow cannot hold."""
    swapped, rows, columns = _ORIENTATIONS.get(orientation or 1, (False, 1, 1))
    return (pixels.mT if swapped else pixels)[..., ::rows, ::columns]


def orientation_notes(orientation: int | None) -> list[str]:
    return [f"turned upright from orientation {orientation}"] if orientation in _ORIENTATIONS else []
