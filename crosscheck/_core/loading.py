"""Finds a user's function from `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from crosscheck._core.errors import SignatureError, UsageError, summarize
from crosscheck._core.text import one_line

CHECKED_PREFIX = "_checked_"  # of the name of a module that is loaded by its path


def load(target: str) -> Callable:
    """Finds a function by its place. Its module is run, as by `import`.

    Args:
        target: `"file.py:name"` or `"package.module:name"`. The name may be dotted.

    Returns:
        The function.

    Raises:
        UsageError: if it is not there, or importing its module raises.
    """
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise UsageError(f"a function is named as FILE.py:NAME or MODULE:NAME; got {target!r}")
    is_file = place.lower().endswith(".py") or os.sep in place or "/" in place
    if is_file and not Path(place).is_file():
        raise UsageError(f"cannot load {target}: there is no file {place}")
    try:
        found: Any = load_file(place) if is_file else _from_module(place)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {target}: importing {place} raised {summarize(error)}") from error
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            close = get_close_matches(attribute, dir(found), n=1)
            hint = f". Did you mean {close[0]!r}?" if close else ""
            raise UsageError(f"cannot load {target}: {place} has no {name!r}{hint}")
        found = getattr(found, attribute)
    if not callable(found):
        raise UsageError(f"cannot load {target}: {name} is a {type(found).__name__}, not a function")
    return found


def _from_module(name: str) -> ModuleType:
    _search(Path.cwd())
    return importlib.import_module(name)


def load_file(place: str) -> ModuleType:
    path = Path(place).resolve()
    root, name = path.parent, path.stem
    while (root / "__init__.py").is_file() and root != root.parent:
        root, name = root.parent, f"{root.name}.{name}"  # so that its relative imports work
    _search(root)
    if root != path.parent:
        return importlib.import_module(name)
    # Under a name of its own, since the file may be called `random.py`.
    spec = importlib.util.spec_from_file_location(CHECKED_PREFIX + name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def name_of(function: Callable) -> str:
    return one_line(str(getattr(function, "__name__", None) or type(function).__name__))


def signature_of(function: Callable) -> inspect.Signature | None:
    """None where it is not known, as for some compiled functions."""
    if not callable(function):
        raise SignatureError(f"fn must be a function; got {type(function).__name__}")
    stated = getattr(getattr(function, "__wrapped__", None), "__signature__", None)
    if isinstance(function, FunctionType) and stated and vars(function).get("__signature__") is stated:
        # `functools.wraps` copies that attribute, which then says nothing about the wrapper.
        bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
        bare.__kwdefaults__ = function.__kwdefaults__
        function = bare
    try:
        return inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return None


def takes(signature: inspect.Signature | None, keyword: str) -> bool:
    """Whether a function can be passed that keyword, as far as is known."""
    return signature is None or any(
        p.kind is p.VAR_KEYWORD or (p.name == keyword and p.kind is not p.POSITIONAL_ONLY)
        for p in signature.parameters.values()
    )
