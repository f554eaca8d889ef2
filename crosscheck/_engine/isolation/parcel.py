"""Takes an object that holds a user's functions to a new interpreter, with the state that they depend on."""

import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from crosscheck._core.loading import CHECKED_PREFIX, load_file
from crosscheck._core.process import environment_defaults
from crosscheck._frameworks import Framework, find_framework

_PLAIN = (bool, int, float, str)
_MOST_BYTES = 2**24
_OURS = ("crosscheck", "gridtruth", "jax_impl", "ref_jax", "tf_impl", "torch_impl")


@dataclass(frozen=True)
class Parcel:
    pickled: bytes
    framework: str
    settings: Mapping[str, Any]
    files: Mapping[str, str]  # of the modules that were loaded by their paths
    # By module, the globals that a program may have set or patched, pickled; None for one that cannot be.
    variables: Mapping[str, Mapping[str, bytes | None]]

    def __call__(self) -> Any:
        framework = find_framework(self.framework)
        with environment_defaults(framework.environment):
            framework.adapter_class().apply_settings(self.settings)
            for name, path in self.files.items():
                if name.encode() in self.pickled:
                    load_file(path)
            held = pickle.loads(self.pickled)
        for name in sorted(self.variables.keys() & sys.modules.keys()):
            _restore(vars(sys.modules[name]), self.variables[name])
        return held


def parcels(held: Any, framework: Framework) -> Iterator[Parcel]:
    """First with functions as the names to import. Then with the user's own code itself, for a module that
    cannot be imported again, as under pytest."""
    modules = dict(_users_modules())
    with environment_defaults(framework.environment):
        settings = framework.adapter_class().read_settings()
    files = {
        name: str(module.__file__) for name, module in modules.items() if name.startswith(CHECKED_PREFIX)
    }
    variables = {name: dict(_variables(module)) for name, module in modules.items()}
    registered = cloudpickle.list_registry_pickle_by_value()
    for by_value in ([], [module for name, module in modules.items() if name not in registered]):
        pickled = None
        try:
            for module in by_value:
                cloudpickle.register_pickle_by_value(module)
            with suppress(Exception):
                pickled = cloudpickle.dumps(held)
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)
        if pickled is not None:
            yield Parcel(
                pickled, framework.name, settings, {} if by_value else files, {} if by_value else variables
            )


def _variables(module: ModuleType) -> Iterator[tuple[str, bytes | None]]:
    """A private number may stand for work that the new interpreter has yet to do, so those stay behind."""
    for name, value in list(vars(module).items()):
        if type(value).__module__ == "unittest.mock" and not isinstance(value, type) and callable(value):
            yield name, None
        elif type(value) is FunctionType or (_is_plain(value) and not name.startswith("_")):
            with suppress(Exception):
                yield name, cloudpickle.dumps(value)


def _is_plain(value: Any, depth: int = 4) -> bool:
    if type(value) in (dict, list, tuple, set):
        items = [*value, *value.values()] if type(value) is dict else value
        return depth > 0 and all(_is_plain(item, depth - 1) for item in items)
    return type(value) in _PLAIN or (type(value) is np.ndarray and value.nbytes <= _MOST_BYTES)


def _restore(namespace: dict[str, Any], variables: Mapping[str, bytes | None]) -> None:
    for name, pickled in variables.items():
        if pickled is None:
            raise pickle.PicklingError(f"{name} is a mock")
        value, imported = pickle.loads(pickled), namespace.get(name)
        # The imported function is the better of two that are the same, since it shares the module's globals.
        if type(value) is not FunctionType or value.__code__ != getattr(imported, "__code__", None):
            namespace[name] = value


def _users_modules() -> Iterator[tuple[str, ModuleType]]:
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        # A lazy module would load itself if it were asked for an attribute.
        known = vars(module) if type(module) is ModuleType else {}
        path = str(known.get("__file__"))
        is_theirs = path.endswith(".py") and not path.startswith(installed) and "-packages" not in path
        if is_theirs and known.get("__name__") == name and name.partition(".")[0] not in (*_OURS, "__main__"):
            yield name, module
