"""How much the harness reads from files. Each limit is checked before anything is allocated."""

import math
from collections.abc import Sequence

from crosscheck._core.errors import UsageError

MOST_VALUES = 2**30  # in one array or image
MOST_BYTES = 2**33  # held in memory at once
MOST_ENTRIES = 100_000  # in one file: arrays, pages or frames
MOST_IMAGES = 10_000  # in one run


def check_shape(shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MOST_VALUES:
        raise UsageError(f"its shape {tuple(map(int, shape))} is over the limit of {MOST_VALUES:,} values")


def check_bytes(count: int) -> None:
    if count > MOST_BYTES:
        raise UsageError(f"it would take {count / 2**30:,.1f} GiB, over the limit of {MOST_BYTES >> 30} GiB")


def check_entries(count: int, what: str) -> None:
    if count > MOST_ENTRIES:
        raise UsageError(f"it is over the limit of {MOST_ENTRIES:,} {what}")
