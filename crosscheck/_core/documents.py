"""One document of plain values and arrays, stored as JSON or as `.npz`. Nothing is ever pickled."""

import json
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from crosscheck._core import npy
from crosscheck._core.capacity import check_shape, check_text, check_total
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.errors import UsageError
from crosscheck._core.files import jsonable, write_atomically
from crosscheck._core.reading import reading
from gridtruth.dtypes import PIXELS

CASES, RESULTS, VERSION = "gridtruth-cases", "gridtruth-results", 1
_MANIFEST = "manifest"


def check_suffix(path: str | PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".npz"):
        raise UsageError(f"cannot write {path}: its name must end in .json or .npz")
    return suffix


def write(path: str | PathLike[str], document: Mapping[str, Any]) -> None:
    entries: dict[str, Any] = {}

    def inline(array: np.ndarray) -> dict:
        # Jacobians are mostly zeros, which are shortest as integers.
        return {"data": [0 if value == 0 else value for value in array.astype(np.float64).ravel().tolist()]}

    def beside(array: np.ndarray) -> dict:
        name = f"array_{len(entries)}"
        entries[name] = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        return {"entry": name}

    as_json = check_suffix(path) == ".json"
    text = json.dumps(
        jsonable(_encode(document, inline if as_json else beside)), separators=(",", ":"), allow_nan=False
    )
    content = BytesIO()
    if as_json:
        content.write(text.encode() + b"\n")
    else:
        np.savez_compressed(content, **{_MANIFEST: np.frombuffer(text.encode(), np.uint8), **entries})
    write_atomically(path, content.getvalue())


def _encode(value: Any, store: Callable[[np.ndarray], dict]) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, **store(value)}
    if isinstance(value, Mapping):
        return {key: _encode(item, store) for key, item in value.items()}
    return [_encode(item, store) for item in value] if isinstance(value, (list, tuple)) else value


def read(path: str | PathLike[str], kind: str) -> dict[str, Any]:
    """The document. Arrays of cases have their own types, and those of results float64.

    Raises `UsageError` unless it is a whole `kind`.
    """
    with reading(os.fspath(path)):
        check_text(os.path.getsize(path))
        content = Path(path).read_bytes()
        archive = ZipFile(BytesIO(content)) if content.startswith(b"PK") else None
        if archive is not None:
            check_text(archive.getinfo(f"{_MANIFEST}.npy").file_size)
            content = _entry(archive, _MANIFEST).tobytes()
        arrays: list[dict[str, Any]] = []
        _check_header(json.loads(content, object_hook=partial(_collect, arrays)), kind)
        check_total(sum(math.prod(_shape(array)) for array in arrays))
        return json.loads(content, object_hook=partial(_decode, archive=archive, typed=kind == CASES))


def _check_header(document: Any, kind: str) -> None:
    header = document if isinstance(document, dict) else {}
    if header.get("format") != kind:
        raise UsageError(f'its "format" must be {kind!r}; got {header.get("format")!r}')
    version = header.get("version")
    if isinstance(version, (int, float)) and version > VERSION:
        raise UsageError(f"its version {version} is newer than {VERSION}; upgrade gridtruth")
    if version != VERSION:
        raise UsageError(f'its "version" must be {VERSION}; got {version!r}')
    cases = header.get("cases")
    if not isinstance(cases, list) or not all(
        isinstance(c, dict) and isinstance(c.get("id"), str) for c in cases
    ):
        raise UsageError('its "cases" must be a list of objects that each have an "id"')


def _is_array(value: dict[str, Any]) -> bool:
    return "shape" in value and ("data" in value or "entry" in value)


def _collect(arrays: list[dict[str, Any]], value: dict[str, Any]) -> dict[str, Any]:
    """Lists the arrays without their numbers, so that their sizes are known before any is allocated."""
    if _is_array(value):
        arrays.append(value := {"shape": value["shape"]})
    return value


def _shape(array: dict[str, Any]) -> list[int]:
    shape = [int(length) for length in array["shape"]]
    if min(shape, default=0) < 0:
        raise ValueError(f"an array has the shape {shape}")
    check_shape([max(length, 1) for length in shape])
    return shape


def _entry(archive: ZipFile, name: str, size: int | None = None) -> np.ndarray:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        shape, dtype = npy.read_header(file)
        if dtype.itemsize > 16:
            raise ValueError(f"{name} holds {dtype.name}")
        if size not in (None, math.prod(shape)):
            raise ValueError(f"an array of {size} numbers is stored as {name}, of shape {shape}")
        file.seek(0)
        return npy.read(file, member.file_size)


def _decode(value: dict[str, Any], archive: ZipFile | None, typed: bool) -> Any:
    if not _is_array(value):
        return value
    shape, dtype = _shape(value), numpy_dtype(value["dtype"] if typed else "float64")
    if dtype.name not in PIXELS:
        raise ValueError(f"an array has the type {value['dtype']}")
    numbers = (
        _entry(archive, value["entry"], math.prod(shape)) if archive and "entry" in value else value["data"]
    )
    # NumPy reads the names of non-finite numbers, and null as NaN.
    array = np.array(numbers, np.float64)
    if array.size != math.prod(shape):
        raise ValueError(f"an array of shape {value['shape']} holds {array.size} numbers")
    return array.reshape(shape).astype(dtype, copy=False)
