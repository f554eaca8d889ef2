"""An entry of the table of operations: all that the harness knows about one function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.probe import Probe, Request
from crosscheck._operations.options import Choice, Constraint, Option
from crosscheck._operations.scene import Scene, SceneRequest

Arguments = dict[str, Any]
Parts = list[np.ndarray]
# Makes the expected and the actual result comparable, where one answer can be written in several ways.
Align = Callable[[Call, Parts, Parts], tuple[Parts, Parts]]


class Identity(NamedTuple):
    """Another operation whose result must equal a derivative of this one."""

    operation: str
    probe: Probe
    derive: Callable[[Call, Request], Call | None]  # the other operation's call, where the identity holds
    view: Callable[[Call, Parts], np.ndarray]  # its result, in the shape of the probe


@dataclass(frozen=True, kw_only=True)
class RunPolicy:
    """How `crosscheck run` covers an operation in our own implementations."""

    has_kernels: bool = True  # false for plain tensor operations, which are the same on every backend
    stressed: bool = False  # whether a default run of several operations has its stress cases
    takes_complex: bool = False  # whether some of its cases are run again with complex pixels
    identities: tuple[Identity, ...] = ()
    # True if another operation's identities check this one's values on every pair of options already.
    covered_by_identities: bool = False
    # For operations built on others: a default run of several operations fixes the options that need
    # compiling to these values (one, or a tuple), or else to their defaults.
    quick_options: Choice | None = None
    on_pictures: tuple[Choice, ...] = ()  # options for whole pictures, which take turns
    every_picture: bool = False  # if false, a default run gives the operation one picture
    jacobian_wrt: str | None = None  # if the result is itself a Jacobian of `sample`: its argument
    # None if `tf_impl` lacks the function. Otherwise its values of the options that it has in part.
    in_tensorflow: Mapping[str, tuple] | None = None


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str  # of the function in every implementation
    positional: tuple[str, ...]  # the arguments that are passed by position
    options: tuple[Option, ...]
    allows: Constraint = lambda choice: True
    promised: Constraint = lambda choice: True  # by the function's original, and so part of level `core`
    exact: Constraint = lambda choice: False  # whether the values must have the oracle's very bits
    scene: Callable[[SceneRequest], Scene]
    arguments: Callable[[Choice, Scene, np.random.Generator], Arguments]
    # Adds what judging a call takes. It sees the arguments alone, so it serves for those of a file too.
    describe: Callable[[Call], Call]
    align: Align | None = None
    # For a result that mixes its points: moves them off every tie and kink.
    avoid_kinks: Callable[[Arguments], Arguments] | None = None
    # For samplers: the fields of the `Diagnosis` that a right implementation gets with these options.
    convention: Callable[[Choice], dict] | None = None
    # The defaults of the keywords that cases pass even where they could leave them out.
    omissible: Mapping[str, Any] = field(default_factory=dict)
    run: RunPolicy = field(default_factory=RunPolicy)

    @property
    def defaults(self) -> Choice:
        return {option.name: option.values[0] for option in self.options}

    def call(self, arguments: Mapping[str, Any]) -> Call:
        keywords = {name: value for name, value in arguments.items() if name not in self.positional}
        return self.describe(Call({name: arguments[name] for name in self.positional}, keywords))
