"""A bounded folder of named arrays, shared by processes. Whatever goes wrong with it is a miss."""

import hashlib
import json
import os
import re
import sys
import uuid
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np

from crosscheck._core.dtypes import numpy_dtype

MOST_BYTES = 2**30
# The user may name a folder that holds other files, so only these names are ever removed.
_OURS = re.compile(r"[0-9a-f]{64}\.answer(\.[0-9a-f]{32})?")
_CHECKSUM_BYTES = 32
_BLOCK = 4096  # A file takes at least this much of a disk.


class Store:
    def __init__(self, folder: Path, most_bytes: int = MOST_BYTES) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        # The folder is measured at a process's first write, and again after each such amount.
        self._interval = self._unmeasured = most_bytes // 16

    @staticmethod
    def for_user() -> "Store | None":
        """The store in `CROSSCHECK_CACHE`, or in the user's cache folder. None if it is turned off."""
        setting = os.environ.get("CROSSCHECK_CACHE", "")
        if setting.lower() == "off":
            return None
        caches = os.environ.get("XDG_CACHE_HOME") or (
            "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        )
        folder = os.path.expanduser(setting or os.path.join(caches, "gridtruth"))
        return None if folder.startswith("~") else _store_in(os.path.abspath(folder))

    def get(self, key: str) -> dict[str, np.ndarray] | None:
        path = self._path(key)
        try:
            with path.open("rb", buffering=0) as file:
                checksum, payload = file.read(_CHECKSUM_BYTES), file.readall()
        except OSError:
            return None
        if checksum != _checksum(key, payload):
            return None
        with suppress(OSError):
            os.utime(path)  # What was used last is removed last.
        return _decode(payload)

    def put(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        payload, path = _encode(arrays), self._path(key)
        if len(payload) > self._most_bytes // 8:
            return
        draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.writelines([_checksum(key, payload), payload])
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._unmeasured += len(payload) + _BLOCK
            if self._unmeasured >= self._interval:
                self._unmeasured = 0
                self._remove_oldest()

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.answer"

    def _remove_oldest(self) -> None:
        found = []
        for entry in os.scandir(self._folder):
            with suppress(OSError):  # Another process may have removed it.
                found += [(entry.stat(), entry.path)] if _OURS.fullmatch(entry.name) else []
        total = 0
        for status, path in sorted(found, key=lambda file: -file[0].st_mtime_ns):
            total += status.st_size + _BLOCK
            if total > self._most_bytes - self._interval:
                with suppress(OSError):
                    os.unlink(path)


@cache
def _store_in(folder: str) -> Store:
    return Store(Path(folder))


def _checksum(key: str, payload: bytes) -> bytes:
    """It covers the key too, so that a file under another's name is damaged."""
    digest = hashlib.sha256(key.encode())
    digest.update(payload)
    return digest.digest()


def _encode(arrays: dict[str, np.ndarray]) -> bytes:
    """A line of JSON, then each array's bits. Of a Jacobian, those that are not 0, after their places."""
    header, body = [], list[np.ndarray]()
    for name, array in arrays.items():
        if array.size and not any(array.strides) and not any(array.flat[:1].tobytes()):
            # It only stands for a shape, which may be far too large to fill.
            header.append([name, array.dtype.name, array.shape, 0])
            continue
        bits = np.ascontiguousarray(array).reshape(-1).view(f"u{array.itemsize}")
        places = np.flatnonzero(bits) if 4 * np.count_nonzero(bits) < bits.size else None
        header.append([name, array.dtype.name, array.shape, None if places is None else len(places)])
        body += [bits] if places is None else [places.astype(np.int64), bits[places]]
    return b"".join([json.dumps(header).encode(), b"\n", *(part.data for part in body)])


def _decode(payload: bytes) -> dict[str, np.ndarray]:
    arrays, body = {}, BytesIO(payload)

    def read(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        array = np.empty(shape, dtype)
        body.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    for name, type_name, shape, count in json.loads(body.readline()):
        dtype = numpy_dtype(type_name)
        arrays[name] = read(shape, dtype) if count is None else np.zeros(shape, dtype)
        if count is not None:
            places = read((count,), np.dtype(np.int64))
            arrays[name].reshape(-1)[places] = read((count,), dtype)
    return arrays
