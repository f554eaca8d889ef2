"""Files of arrays: `.npy`, `.npz`, PyTorch's `.pt` and safetensors, told apart by content."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from crosscheck._core import npy
from crosscheck._core.capacity import check_entries
from crosscheck._core.errors import UsageError
from crosscheck._core.reading import reading
from crosscheck._files.source import split_key
from crosscheck._files.stored import Stored

_MOST_LISTED = 40


def read_array(spec: str | os.PathLike[str]) -> np.ndarray:
    """The array that `FILE` or `FILE:KEY` names, in its stored shape and type. Raises `UsageError`."""
    path, key = split_key(spec)
    with reading(os.fspath(spec)), open_arrays(path) as arrays:
        if arrays is None:
            raise UsageError("it is not a .npy, .npz, .pt or safetensors file")
        return arrays[choose(arrays, key)].read()


def choose(arrays: Mapping[str, Stored], key: str | None) -> str:
    """The key that was asked for, or else the only one."""
    if key in arrays or (key is None and len(arrays) == 1):
        return key or next(iter(arrays))
    if not arrays:
        raise UsageError("it holds no arrays")
    if list(arrays) == [""]:
        raise UsageError("it holds one array, which has no key; name the file alone")
    # In a large checkpoint, those that resemble the key must not be cut off.
    keys = sorted(arrays, key=lambda name: (key or "") not in name)
    listed = ", ".join(f"{name} {arrays[name].shape}" for name in keys[:_MOST_LISTED])
    listed += f" and {len(keys) - _MOST_LISTED} more" * (len(keys) > _MOST_LISTED)
    fault = "it holds several arrays" if key is None else f"it has no array {key!r}"
    raise UsageError(f"{fault}; name one as FILE:KEY, out of {listed}")


@contextmanager
def open_arrays(path: str) -> Iterator[dict[str, Stored] | None]:
    """A file's arrays by key, not yet read, or None for another kind of file. A lone array's key is ""."""
    with open(path, "rb") as file, ExitStack() as opened:
        head = file.read(9)
        file.seek(0)
        if head.startswith(npy.MAGIC):
            yield {"": _npy(partial(open, path, "rb"), os.path.getsize(path))}
        elif head[4:] == b"\0\0\0\0{":  # It starts with a length, which may spell another format's mark.
            yield _safetensors(path, opened)
        elif head.startswith(b"PK"):
            yield _zipped(path, opened.enter_context(zipfile.ZipFile(file)))
        elif head.startswith(b"\x80"):
            from crosscheck._files.checkpoints import tensors

            yield tensors(path, None)
        else:
            yield None


def _npy(open_file: partial[IO[bytes]], length: int) -> Stored:
    def load() -> np.ndarray:
        with open_file() as file:
            return npy.read(file, length)

    with open_file() as file:
        shape, dtype = npy.read_header(file)
    return Stored(shape, load, holds_numbers=np.can_cast(dtype, np.clongdouble))


def _zipped(path: str, archive: zipfile.ZipFile) -> dict[str, Stored]:
    members = archive.infolist()
    check_entries(len(members), "arrays")
    if any(member.filename.endswith("/data.pkl") for member in members):
        from crosscheck._files.checkpoints import tensors

        return tensors(path, members)
    return {
        member.filename.removesuffix(".npy"): _npy(partial(archive.open, member), member.file_size)
        for member in members
        if member.filename.endswith(".npy")
    }


def _safetensors(path: str, opened: ExitStack) -> dict[str, Stored]:
    from safetensors import safe_open

    from crosscheck._files.checkpoints import to_numpy

    # Its reader for NumPy lacks the types of 8 and 16 bits that NumPy itself lacks.
    file: Any = opened.enter_context(safe_open(path, framework="pt"))
    keys = file.keys()
    check_entries(len(keys), "arrays")

    def load(key: str) -> np.ndarray:
        return to_numpy(file.get_tensor(key))

    return {key: Stored(tuple(file.get_slice(key).get_shape()), partial(load, key)) for key in keys}
