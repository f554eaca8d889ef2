"""Writing files whole or not at all, and JSON that any language can parse."""

import math
import os
from collections.abc import Mapping
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from crosscheck._core.errors import UsageError


def version() -> str:
    try:
        return metadata.version("gridtruth")
    except metadata.PackageNotFoundError:
        return "unknown (not installed)"


def jsonable(value: Any) -> Any:
    """Plain lists and dicts, with the strings "NaN", "Infinity" and "-Infinity" for what JSON cannot hold."""
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Mapping):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [jsonable(item) for item in value]
    return jsonable(value.tolist()) if hasattr(value, "tolist") else value


def check_writable(path: str | PathLike[str]) -> None:
    """Raises now, rather than after a long run, if `path` cannot be written."""
    target = Path(path)
    if target.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied")


def write_atomically(path: str | PathLike[str], content: bytes) -> None:
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(content)  # a device or a pipe, which must not be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
