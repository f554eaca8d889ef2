"""An entry of the table of operations: all that the harness knows about one function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosscheck.call import Call
from crosscheck.cases.options import Choice, Option, Rule
from crosscheck.cases.scene import Scene
from crosscheck.pictures import Picture
from crosscheck.probes import Probe, Request

Parts = list[np.ndarray]
# Options, a generator, pictures to take windows of, a picture to take whole, and a size to use instead.
Stage = Callable[
    [Choice, np.random.Generator, Sequence[Picture], Picture | None, tuple[int, ...] | None], Scene
]


class Identity(NamedTuple):
    """Another operation whose result must equal a derivative of this one."""

    operation: str
    probe: Probe
    derive: Callable[[Call, Request], Call | None]  # the other operation's call, where the identity holds
    view: Callable[[Call, Parts], np.ndarray]  # its result, in the shape of the probe


@dataclass(frozen=True)
class Operation:
    name: str  # of the function in every implementation
    options: tuple[Option, ...]
    stage: Stage
    build: Callable[[Choice, Scene, np.random.Generator], Call]
    allows: Rule = lambda choice: True
    promised: Rule = lambda choice: True  # by the function's original, and so part of level `core`
    has_kernels: bool = True  # false for plain tensor operations, which are the same on every backend
    identities: tuple[Identity, ...] = ()
    # True if another operation's identities check this one's values on every pair of options already.
    follows: bool = False
    # For operations built on others: a default run of several operations fixes the options that need
    # compiling to these values (one, or a tuple), or else to their defaults. `--full`, or naming the
    # operation alone, covers them all.
    glance: Choice | None = None
    # Makes two results comparable element by element, where one answer can be written in several ways.
    align: Callable[[Call, Parts, Parts], tuple[Parts, Parts]] | None = None
    on_pictures: tuple[Choice, ...] = ()  # options for whole pictures, which take turns
    every_picture: bool = False  # if false, a default run gives the operation one picture
    jacobian_by: str | None = None  # if the result is itself a Jacobian of `sample`: by which argument
    # For samplers: the fields of the `Diagnosis` that a right implementation gets with these options.
    convention: Callable[[Choice], dict] | None = None
    # None if `tf_impl` lacks the function. Otherwise its values of the options that it has in part.
    in_tensorflow: Mapping[str, tuple] | None = None

    @property
    def defaults(self) -> Choice:
        return {option.name: option.values[0] for option in self.options}
