"""One document of plain values and arrays, stored as JSON or as `.npz`. Nothing is ever pickled."""

import json
from collections.abc import Callable, Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.files import jsonable, write_atomically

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
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {str(error.strerror).lower()}") from error
    try:
        entries = np.load(BytesIO(content), allow_pickle=False) if content.startswith(b"PK") else None
        text = content if entries is None else entries[_MANIFEST].tobytes()
        _check_header(json.loads(text), path, kind)
        return json.loads(text, object_hook=lambda value: _decode(value, entries, typed=kind == CASES))
    except UsageError:
        raise
    except Exception as error:
        # The decoders of JSON, zip and NumPy each have exceptions of their own.
        raise UsageError(f"cannot read {path}: it is damaged or cut short ({summarize(error)})") from error


def _check_header(document: Any, path: str | PathLike[str], kind: str) -> None:
    header = document if isinstance(document, dict) else {}
    if header.get("format") != kind:
        raise UsageError(f'cannot read {path}: its "format" must be {kind!r}; got {header.get("format")!r}')
    version = header.get("version")
    if isinstance(version, (int, float)) and version > VERSION:
        raise UsageError(
            f"cannot read {path}: its version {version} is newer than {VERSION}; upgrade gridtruth"
        )
    if version != VERSION:
        raise UsageError(f'cannot read {path}: its "version" must be {VERSION}; got {version!r}')
    cases = header.get("cases")
    if not isinstance(cases, list) or not all(
        isinstance(c, dict) and isinstance(c.get("id"), str) for c in cases
    ):
        raise UsageError(f'cannot read {path}: its "cases" must be a list of objects that each have an "id"')


def _decode(value: dict[str, Any], entries: Any, typed: bool) -> Any:
    if "shape" not in value or not ("data" in value or "entry" in value):
        return value
    numbers = entries[value["entry"]] if "entry" in value else value["data"]
    # NumPy reads the names of non-finite numbers, and null as NaN.
    array, shape = np.array(numbers, np.float64), [int(length) for length in value["shape"]]
    if array.size != np.prod(value["shape"]):
        raise ValueError(f"an array of shape {value['shape']} holds {array.size} numbers")
    return array.reshape(shape).astype(numpy_dtype(value["dtype"]) if typed else np.float64, copy=False)
