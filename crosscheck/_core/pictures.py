"""Real images: the user's files, and the built-in ones that need no download."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from crosscheck._core.dtypes import largest
from crosscheck._core.errors import UsageError, summarize

_MOST_CHANNELS = 4
_MOST_AXES = 4


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: np.ndarray  # (C, *S), in the file's own type
    flow: np.ndarray | None = None  # (*S, D): a warp that belongs to the picture

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[1:]

    @cached_property
    def scaled(self) -> np.ndarray:
        """The pixels in float64, divided by a power of two to a magnitude of 1 or less. NaN becomes 0."""
        finite = np.nan_to_num(self.pixels.astype(np.float64), nan=0.0, posinf=0.0, neginf=0.0)
        return np.ldexp(finite, -np.frexp(largest(finite))[1])

    def window(self, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """The busiest of a few random windows. Axes that the picture lacks get a stack of windows."""
        if len(size) > len(self.size):
            return np.stack([self.window(size[1:], rng) for _ in range(size[0])])
        lengths = (1,) * (len(self.size) - len(size)) + size

        def draw() -> np.ndarray:
            pairs = zip(self.size, lengths, strict=True)
            axes = [(rng.integers(max(n - length, 0) + 1) + np.arange(length)) % n for n, length in pairs]
            return self.scaled[rng.integers(len(self.pixels))][np.ix_(*axes)].reshape(size)

        return max((draw() for _ in range(8)), key=np.std)

    def describe(self) -> str:
        channels = f"{len(self.pixels)} channel{'s' * (len(self.pixels) > 1)}"
        text = f"{self.name}: {'x'.join(map(str, self.size))}, {channels}, {self.pixels.dtype.name}"
        if self.flow is not None:
            text += (
                f", warped by its disparity ({1 - np.isfinite(self.flow).all(axis=-1).mean():.0%} not finite)"
            )
        if wild := int((~np.isfinite(self.pixels)).sum()):
            text += f", {wild} non-finite values read as 0"
        return text


def builtin_pictures() -> list[Picture]:
    from skimage import data

    _, right, disparity = data.stereo_motorcycle()
    # The left view is the right one, sampled to the left by the disparity.
    flow = np.stack([np.zeros_like(disparity), -disparity], axis=-1)
    return [
        Picture("stereo_motorcycle", np.moveaxis(right, -1, 0), flow),
        Picture("coins", data.coins()[None]),
        Picture("lfw_subset", data.lfw_subset()[None, :60, :, :21]),
    ]


def load_pictures(paths: Sequence[str]) -> list[Picture]:
    return [read_picture(path) for path in dict.fromkeys(paths)] if paths else builtin_pictures()


def read_picture(path: str | Path) -> Picture:
    """Reads by content, whatever the suffix. Raises `UsageError`, in one line that names the file."""
    try:
        with open(path, "rb") as file:
            head = file.read(32)
            file.seek(0)
            if head.startswith(b"\x93NUMPY"):
                pixels = _channels_first(np.load(file, allow_pickle=False))
            else:
                pixels = _read_tiff(file) if head[:2] in (b"II", b"MM") else _read_with_pillow(file, head)
        if pixels.dtype.kind not in "biuf":
            raise UsageError(f"it holds {pixels.dtype.name}, not real numbers")
        if pixels.size == 0 or not 1 <= pixels.ndim - 1 <= _MOST_AXES:
            raise UsageError(
                f"it must have pixels along 1 to {_MOST_AXES} axes; got shape {pixels.shape[1:]}"
            )
    except Exception as error:
        # Each decoder has exceptions of its own for a damaged file.
        raise UsageError(f"cannot read {path}: {_reason(error)}") from error
    return Picture(str(path), pixels.astype(pixels.dtype.newbyteorder("=")))


def _reason(error: Exception) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, ImportError) or "requires the 'imagecodecs'" in str(error):
        return "its encoding needs the imagecodecs package (pip install imagecodecs)"
    return f"it is damaged, cut short or not supported ({summarize(error)})"


def _channels_first(array: np.ndarray) -> np.ndarray:
    """A bare array: with three axes or more, a last or else a first axis of four or fewer is channels."""
    if array.ndim >= 3 and array.shape[-1] <= _MOST_CHANNELS:
        return np.moveaxis(array, -1, 0)
    return array if array.ndim >= 3 and len(array) <= _MOST_CHANNELS else array[None]


def _read_with_pillow(file: BinaryIO, head: bytes) -> np.ndarray:
    from PIL import Image, UnidentifiedImageError

    try:
        image: Image.Image = Image.open(file)
    except UnidentifiedImageError as error:
        raise UsageError("it is not a PNG, JPEG, TIFF or .npy image, or its header is damaged") from error
    if image.format == "PNG" and head[24] == 16 and head[25] != 0:
        # Pillow would keep only the upper 8 bits of 16-bit colour.
        from imagecodecs import png_decode

        file.seek(0)
        return np.moveaxis(png_decode(file.read()), -1, 0)
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.load()
    return np.moveaxis(np.atleast_3d(np.asarray(image)), -1, 0)


def _read_tiff(file: BinaryIO) -> np.ndarray:
    import tifffile

    with _complaints_raised("tifffile"), tifffile.TiffFile(file) as tiff:
        first = tiff.series[0]
        # Pages written one by one are a series each. Those of another shape are thumbnails.
        stack = [series.asarray() for series in tiff.series if series.shape == first.shape]
        array, axes = (np.stack(stack), "Z" + first.axes) if len(stack) > 1 else (stack[0], first.axes)
        if first.keyframe.photometric == tifffile.PHOTOMETRIC.PALETTE and first.keyframe.colormap is not None:
            array, axes = first.keyframe.colormap[:, array], "S" + axes
    channels = [index for index, axis in enumerate(axes) if axis in "SC"]
    array = np.moveaxis(array, channels, range(len(channels)))
    return array.reshape(-1, *array.shape[len(channels) :])


@contextmanager
def _complaints_raised(name: str) -> Iterator[None]:
    """tifffile only logs that a file is cut short, and returns the pages that it could read."""
    errors: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    logging.getLogger(name).addFilter(intercept)
    try:
        yield
    finally:
        logging.getLogger(name).removeFilter(intercept)
    if errors:
        raise ValueError(errors[0])
