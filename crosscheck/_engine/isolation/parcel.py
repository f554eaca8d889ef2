"""Takes an object that holds a user's functions to a new interpreter, with the state that they depend on."""

import pickle
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cloudpickle

from crosscheck._core.loading import CHECKED_PREFIX, load_file
from crosscheck._core.process import environment_defaults
from crosscheck._frameworks import Framework, find_framework

_PLAIN = (bool, int, float, str)
_OURS = ("crosscheck", "gridtruth", "jax_impl", "ref_jax", "tf_impl", "torch_impl")


@dataclass(frozen=True)
class Parcel:
    pickled: bytes
    framework: str
    settings: Mapping[str, Any]
    files: Mapping[str, str]  # of the modules that were loaded by their paths
    variables: Mapping[str, Mapping[str, Any]]  # by module, the switches that a program may have set

    def __call__(self) -> Any:
        framework = find_framework(self.framework)
        with environment_defaults(framework.environment):
            framework.adapter_class().apply_settings(self.settings)
            for name, path in self.files.items():
                if name.encode() in self.pickled:
                    load_file(path)
            held = pickle.loads(self.pickled)
        for name in self.variables.keys() & sys.modules.keys():
            vars(sys.modules[name]).update(self.variables[name])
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
    variables = {
        name: {
            key: value
            for key, value in vars(module).items()
            if type(value) in _PLAIN and not key.startswith("_")
        }
        for name, module in modules.items()
    }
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
            yield Parcel(pickled, framework.name, settings, {} if by_value else files, variables)


def _users_modules() -> Iterator[tuple[str, ModuleType]]:
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for name, module in list(sys.modules.items()):
        # A lazy module would load itself if it were asked for an attribute.
        known = vars(module) if type(module) is ModuleType else {}
        path = str(known.get("__file__"))
        is_theirs = path.endswith(".py") and not path.startswith(installed) and "-packages" not in path
        if is_theirs and known.get("__name__") == name and name.partition(".")[0] not in (*_OURS, "__main__"):
            yield name, module
