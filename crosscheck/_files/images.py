"""Users' images: picture files, and the arrays in array files. Files are told apart by content."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from crosscheck._core.capacity import check_bytes, check_images
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import Picture
from crosscheck._core.reading import reading
from crosscheck._files.arrays import choose, open_arrays
from crosscheck._files.axes import MOST_AXES, channels_first, guess_axes
from crosscheck._files.source import split_key
from crosscheck._files.stored import Stored
from gridtruth.dtypes import PIXELS

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_NAMED = 5


def read_picture(spec: str | os.PathLike[str], ndim: int | None = None) -> Picture:
    """The one image that `FILE` or `FILE:KEY` names. Raises `UsageError`, in one line that names the file.

    A bare array is read with `ndim` spatial axes if its shape allows that.
    """
    name, (path, key) = os.fspath(spec), split_key(spec)
    with reading(name), open_arrays(path) as arrays:
        if arrays is not None:
            return _from_array(name, arrays[choose(arrays, key)], ndim)
        if key is not None:
            raise UsageError("it is no file of arrays, and has no keys; name the file alone")
        return _from_picture_file(path, ndim)


def read_array_or_picture(spec: str | os.PathLike[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """An array as it is stored, or a picture with its channels last, and notes on how that was read."""
    path, key = split_key(spec)
    with reading(os.fspath(spec)), open_arrays(path) as arrays:
        if arrays is not None:
            return arrays[choose(arrays, key)].read(), ()
    picture = read_picture(spec)
    pixels = picture.pixels
    return pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, -1), picture.notes


def read_pictures(specs: Sequence[str], ndim: int | None, most_values: int) -> list[Picture]:
    """Every image in those files, each thinned to `most_values` before the next is read."""
    check_images(len(specs))
    found: dict[str, Picture] = {}
    held = 0
    for spec in dict.fromkeys(specs):
        for picture in _each_picture(spec, ndim):
            found[picture.name] = picture = picture.thinned(most_values)
            held += picture.pixels.nbytes
            with reading(f"{picture.name} and the images before it"):
                check_images(len(found))
                check_bytes(held)
    return list(found.values())


def _each_picture(spec: str, ndim: int | None) -> Iterator[Picture]:
    path, key = split_key(spec)
    with reading(spec), open_arrays(path) as arrays:
        if key is None and arrays and len(arrays) > 1:
            yield from _from_arrays(path, arrays, ndim)
            return
    yield read_picture(spec, ndim)


def _from_arrays(path: str, arrays: Mapping[str, Stored], ndim: int | None) -> Iterator[Picture]:
    images = {key: one for key, one in arrays.items() if one.holds_numbers and _is_image(one.shape, ndim)}
    others = [key for key in arrays if key not in images]
    more = f" and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED)
    named = ", ".join(others[:_MOST_NAMED]) + more
    if not images:
        raise UsageError(f"none of its arrays is an image: {named}")
    check_images(len(images))
    notes = (f"left out of the file, as no images: {named}",) * bool(others)
    for key, stored in images.items():
        picture = _from_array(f"{path}:{key}", stored, ndim)
        yield replace(picture, notes=picture.notes + notes)
        notes = ()


def _is_image(shape: tuple[int, ...], ndim: int | None) -> bool:
    return 0 not in shape and 1 <= guess_axes(shape, ndim).count("S") <= MOST_AXES


def _from_array(name: str, stored: Stored, ndim: int | None) -> Picture:
    if not _is_image(stored.shape, ndim):
        raise UsageError(f"it must have pixels along 1 to {MOST_AXES} axes; got shape {stored.shape}")
    pixels, note = channels_first(stored.read(), guess_axes(stored.shape, ndim))
    return _as_real(Picture(name, pixels, notes=(note,)))


def _from_picture_file(path: str, ndim: int | None) -> Picture:
    from crosscheck._files import pillow, tiff

    with open(path, "rb") as file:
        is_tiff = file.read(4) in _TIFF_MARKS
    picture = tiff.read(path, ndim) if is_tiff else pillow.read(path)
    if not picture.pixels.size or len(picture.size) > MOST_AXES:
        raise UsageError(f"it must have pixels along 1 to {MOST_AXES} axes; got shape {picture.size}")
    return _as_real(picture)


def _as_real(picture: Picture) -> Picture:
    """In a type that samplers take, and in this machine's byte order."""
    pixels, notes = picture.pixels, picture.notes
    if pixels.dtype.kind == "c":
        pixels = np.concatenate([pixels.real, pixels.imag])
        notes += ("complex: the channels are the real parts, then the imaginary ones",)
    if pixels.dtype.name not in PIXELS:
        notes += (f"converted from {pixels.dtype.name}",)
        pixels = pixels.astype(np.float32 if pixels.itemsize < 4 else np.float64)
    if not pixels.dtype.isnative:
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    return replace(picture, pixels=pixels, notes=notes)
