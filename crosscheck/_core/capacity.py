"""How much the harness reads from files. Each limit is checked before anything is allocated."""

import math
from collections.abc import Sequence

from crosscheck._core.errors import UsageError

MOST_VALUES = 2**30  # in one array, image, or file of cases or results
MOST_PIXELS = 2**28  # in one page or frame of a picture file
MOST_BYTES = 2**33  # held in memory at once
MOST_TEXT = 2**31  # the bytes of a file of cases or results, and of its manifest
MOST_ENTRIES = 100_000  # in one file: arrays, pages or frames
MOST_REPEATS = 256  # the `segments` or `samples` of a stored case
MOST_IMAGES = 10_000  # in one run


def check_shape(shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise UsageError(f"its shape {tuple(map(int, shape))} is over the limit of {MOST_VALUES:,} values")


def check_total(count: int) -> None:
    if count > MOST_VALUES:
        raise UsageError(f"its arrays hold {count:,} values, over the limit of {MOST_VALUES:,}")


def check_text(length: int) -> None:
    if length > MOST_TEXT:
        raise UsageError(f"its {length:,} bytes are over the limit of {MOST_TEXT >> 30} GiB")


def check_pixels(height: int, width: int) -> None:
    if int(height) * int(width) > MOST_PIXELS:
        raise UsageError(f"its size {height}x{width} is over the limit of {MOST_PIXELS:,} pixels")


def check_images(count: int) -> None:
    if count > MOST_IMAGES:
        raise UsageError(f"{count:,} images are over the limit of {MOST_IMAGES:,} in one run")


def check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        raise UsageError(f"it would take {count / 2**30:,.1f} GiB, over the limit of {MOST_BYTES >> 30} GiB")


def check_entries(count: int, what: str) -> None:
    if count > MOST_ENTRIES:
        raise UsageError(f"it is over the limit of {MOST_ENTRIES:,} {what}")
