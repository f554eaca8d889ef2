"""TIFF: the main image or stack of pages, with every bit."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TIFF, TiffFile

from crosscheck._core.capacity import check_bytes, check_entries, check_pixels, check_shape
from crosscheck._core.pictures import Picture
from crosscheck._core.text import label
from crosscheck._files import pillow
from crosscheck._files.axes import channels_first, guess_axes, orientation_notes, upright

# tifffile gives the numbers as they are stored, and Pillow the colours that they stand for.
_FOR_PILLOW = [
    (PHOTOMETRIC.SEPARATED, 4, np.uint8),
    (PHOTOMETRIC.SEPARATED, 4, np.uint16),
    (PHOTOMETRIC.YCBCR, 3, np.uint8),
    (PHOTOMETRIC.CIELAB, 3, np.uint8),
    (PHOTOMETRIC.PALETTE, 2, np.uint8),
]
_MOST_NAMED = 3


def read(path: str, ndim: int | None) -> Picture:
    # tifffile would else compare a few pages, and take the rest to be like them.
    with _complaints() as complaints, TiffFile(path, is_uniform=False) as tiff:
        _check_planes(tiff)
        every = [level for series in tiff.series for level in series.levels]
        main = max(every, key=lambda one: (not one.keyframe.is_reduced, prod(_size(one)), one.size))
        # Pages that were written one by one are a series each.
        stack = [one for one in every if _kind(one) == _kind(main)]
        page = main.keyframe
        check_pixels(*_size(main))
        check_shape(page.chunks)
        check_shape((len(stack),) * (len(stack) > 1) + main.shape)
        check_bytes(len(stack) * main.size * main.dtype.itemsize)

        pixels, notes = _converted(path, stack) if _is_for_pillow(page) else _decoded(stack, ndim)
        pages = sum(map(len, stack))
        notes = [
            "TIFF file" + f", {pages} pages" * (pages > 1),
            *notes,
            *orientation_notes(_orientation(page)),
        ]
        notes += _left_out([one for one in every if _kind(one) != _kind(main)])
        if (stray := len(tiff.pages) - sum(map(len, every))) > 0:
            notes.append(f"left out: {stray} more pages that its metadata does not describe")
        no_data = page.nodata if "GDAL_NODATA" in page.tags else None
    notes += [f"tifffile warns: {label(text, 160)}" for text in complaints[:1]]
    return Picture(path, pixels, notes=tuple(notes), no_data=no_data)


def _size(series: Any) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _kind(series: Any) -> tuple:
    page = series.keyframe
    palette = page.colormap.tobytes() if page.colormap is not None else None
    return series.shape, series.dtype, page.photometric, page.is_reduced, _orientation(page), palette


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _decoded(stack: list[Any], ndim: int | None) -> tuple[np.ndarray, list[str]]:
    main, page, notes = stack[0], stack[0].keyframe, []
    array = np.stack([one.asarray() for one in stack]) if len(stack) > 1 else main.asarray()[None]
    axes = "Z" + main.axes
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        check_shape((3, *array.shape))
        array, axes = page.colormap[:, array.view(np.uint8) if array.dtype == bool else array], "S" + axes
        notes.append("a palette, read as its colours")
    elif page.photometric == PHOTOMETRIC.MINISWHITE and array.dtype.kind in "bu" and "S" not in axes:
        array = ~array if array.dtype == bool else 2**page.bitspersample - 1 - array
        notes.append("inverted, since it stores white as 0")
    elif page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and not _is_decoded_as_rgb(page):
        notes.append(f"its {getattr(page.photometric, 'name', 'unknown')} colours left as they are stored")
    kept = [(n, axis) for n, axis in zip(array.shape, axes, strict=True) if n > 1 or axis in "YX"]
    array = array.reshape([n for n, _ in kept])
    meaning = "".join("C" if axis in "SC" else "S" for _, axis in kept)
    if "C" not in meaning and "Q" in main.axes:
        # `imwrite` stores a bare array's shape, and nothing of what its axes mean.
        meaning = guess_axes(array.shape, ndim)
    pixels, note = channels_first(array, meaning)
    return upright(pixels, _orientation(page)), notes + [note] * (array.ndim > 3 or "Q" in main.axes)


def _is_for_pillow(page: Any) -> bool:
    return (page.photometric, page.samplesperpixel, page.dtype) in _FOR_PILLOW and not (
        page.is_subifd or _is_decoded_as_rgb(page)
    )


def _is_decoded_as_rgb(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression in TIFF.IMAGE_COMPRESSIONS


def _converted(path: str, stack: list[Any]) -> tuple[np.ndarray, list[str]]:
    planes = []
    with pillow.opened(path) as image:
        for page in (page for series in stack for page in series):
            image.seek(page.index)
            plane, notes = pillow.as_shown(image)
            planes.append(plane)
    notes += ["read at 8 bits a channel, and any more left out"] * (stack[0].dtype.itemsize > 1)
    return np.stack(planes, axis=1) if len(planes) > 1 else planes[0], notes


def _check_planes(tiff: TiffFile) -> None:
    """tifffile lists every plane that OME's metadata claims, whether the file has it or not."""
    check_entries(len(tiff.pages), "pages")
    images = re.findall(r"Pixels\s[^>]*", tiff.ome_metadata or "")
    claimed = (prod(map(int, re.findall(r"Size[ZCT]\s*=\s*.(\d+)", image))) for image in images)
    check_entries(sum(claimed), "pages")


def _left_out(others: list[Any]) -> list[str]:
    counts = Counter[str]()
    for series in others:
        counts["x".join(map(str, _size(series)))] += len(series)
    named = [f"{count} page{'s' * (count > 1)} of {size}" for size, count in counts.items()]
    more = f" and {len(named) - _MOST_NAMED} more sizes" * (len(named) > _MOST_NAMED)
    return [f"left out: {', '.join(named[:_MOST_NAMED])}{more}"] if named else []


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """Yields tifffile's warnings, and raises its errors: it only logs that a file is cut short."""
    warned: list[str] = []
    errors: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            (errors if record.levelno >= logging.ERROR else warned).append(record.getMessage())
        return False

    logging.getLogger("tifffile").addFilter(intercept)
    try:
        yield warned
    finally:
        logging.getLogger("tifffile").removeFilter(intercept)
    if errors:
        raise ValueError(errors[0])
