"""One seeded case of an operation, its id, and the choice of cases for a run."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from crosscheck._cases.covering import cover
from crosscheck._core.call import Call
from crosscheck._core.dtypes import dtype_name
from crosscheck._core.errors import UsageError
from crosscheck._core.memory import REPEATING, Memory, repeated
from crosscheck._core.pictures import Picture
from crosscheck._operations import find_operation
from crosscheck._operations.operation import Operation
from crosscheck._operations.options import Choice, Constraint, Option
from crosscheck._operations.scene import Scene, SceneRequest

_MOST_MODES = 64  # combinations; past that, the number of axes is covered in pairs only
_SEARCH = "search"
_AS_COMPLEX = {"float32": "complex64", "float64": "complex128"}
LEVELS = ("core", "strict")
Only = Mapping[str, Any]


@dataclass(frozen=True)
class Case:
    name: str  # of the operation
    options: Choice
    seed: int = 0
    picture: str | None = None  # the name of the picture that it samples whole
    draw: int = 0  # its number in a random search
    is_complex: bool = False  # whether the function gets its pixels as complex numbers, in `crosscheck run`

    @property
    def is_stress(self) -> bool:
        return bool(self.draw) or any(self.options[o.name] in o.stress for o in self.operation.options)

    @property
    def at_defaults(self) -> "Case":
        """The same primary options, and the others at the operation's defaults, whatever `only` asks for."""
        kept = {
            o.name: self.options[o.name]
            for o in self.operation.options
            if o.primary or o.name == "channels_last"
        }
        return Case(self.name, {**self.operation.defaults, **kept}, self.seed)

    @property
    def operation(self) -> Operation:
        return find_operation(self.name)

    @property
    def can_be_complex(self) -> bool:
        return self.operation.run.takes_complex and self.options["dtype"] in _AS_COMPLEX

    @property
    def shown_options(self) -> Choice:
        """The options, with the type that the function sees."""
        return (
            {**self.options, "dtype": _AS_COMPLEX[self.options["dtype"]]} if self.is_complex else self.options
        )

    @property
    def id(self) -> str:
        """The operation, its primary options, and the others where they are not the default."""
        tokens = [
            option.token(self.shown_options[option.name])
            for option in self.operation.options
            if option.primary or self.options[option.name] != option.values[0]
        ]
        tokens += [f"{_SEARCH}{self.draw}"] * bool(self.draw)
        return "-".join([self.name, *tokens]) + (f"@{self.picture}" if self.picture else "")

    @property
    def _channel_axis(self) -> int | None:
        options = self.options
        if (
            self.operation.convention
            and options.get("layout") == "batch"
            and options.get("fill", "zero") == "zero"
        ):
            return -1 if options.get("channels_last") else 1
        return None

    def rng(self, purpose: str) -> np.random.Generator:
        # A complex case has the numbers of the real one, and so its answers, which the oracle keeps.
        name = replace(self, is_complex=False).id
        return np.random.default_rng([self.seed, zlib.crc32(f"{name} {purpose}".encode(errors="replace"))])

    def scene(self, pictures: Sequence[Picture] = (), size: tuple[int, ...] | None = None) -> Scene:
        whole = (
            next(picture for picture in pictures if picture.name == self.picture) if self.picture else None
        )
        request = SceneRequest(
            choice=self.options,
            rng=self.rng("scene"),
            sizes_rng=np.random.default_rng([self.seed, self.draw]),
            pictures=pictures,
            whole=whole,
            size=size,
        )
        return self.operation.scene(request)

    def call(self, scene: Scene | None = None, *, either: bool = False, dense: bool = False) -> Call:
        """With `either`, both sides of a tie or a kink are right. `dense` is for a stress case."""
        scene = scene or self.scene()
        operation, strides = self.operation, self.options.get("strides", "contiguous")
        arguments, window = operation.arguments(self.options, scene, self.rng("call")), scene.window
        if either and operation.avoid_kinks:
            arguments = operation.avoid_kinks(arguments)
        if strides == "expanded":
            arguments = {name: _one_item(value, scene) for name, value in arguments.items()}
        if strides == "expanded_channels" and isinstance(
            first := arguments[operation.positional[0]], np.ndarray
        ):
            arguments = {**arguments, operation.positional[0]: repeated(first, REPEATING[strides])}
        if window is None:
            call = operation.call(arguments)
        else:
            image, has_channels = operation.positional[0], self.options.get("layout") != "plain"
            window = replace(window, trailing=int(has_channels and self.options.get("channels_last", False)))
            call = operation.call({**arguments, image: window.embed(arguments[image])})
            call = replace(call.with_arrays({image: arguments[image]}), window=window)
        if operation.exact(self.options):
            call = replace(call, accuracy=replace(call.accuracy, exact=True))
        if scene.is_level:
            # A derivative is no less sensitive to the position here than anywhere else.
            call = replace(call, wrt=(), accuracy=replace(call.accuracy, reach=0.0))
        return replace(
            call.on_either_side() if either else call,
            memory=Memory(strides, seed=self.seed + self.draw),
            dense=call.dense and not scene.whole and (dense or not self.is_stress),
            channel_axis=self._channel_axis,
            is_pure=True,
            varied=self.options.get("calls") == "varied",
            concurrent=self.options.get("calls") == "concurrent",
            omissible=tuple(
                name for name, value in operation.omissible.items() if call.kwargs[name] == value
            ),
        )


def _one_item(value: Any, scene: Scene) -> Any:
    """A batch of one item many times over, which can be an expanded view."""
    batched = isinstance(value, np.ndarray) and value.ndim > 2 and len(value) == len(scene.pixels)
    return repeated(value, slice(1)) if batched else value


def parse_id(text: str, seed: int = 0) -> Case:
    """The case with that id."""
    head, _, picture = text.partition("@")
    name, *tokens = head.split("-")
    operation = find_operation(name)
    meanings = {
        o.token(value): (o.name, value) for o in operation.options for value in (*o.all_values, *o.spare)
    }
    if operation.run.takes_complex:
        meanings |= {token: ("dtype", real) for real, token in _AS_COMPLEX.items()}
    draw = (
        int(tokens.pop().removeprefix(_SEARCH))
        if tokens and re.fullmatch(_SEARCH + "[0-9]+", tokens[-1])
        else 0
    )
    unknown = [token for token in tokens if token not in meanings]
    if unknown:
        raise UsageError(f"{text!r} is not the id of a case: {name} has no option {unknown[0]!r}")
    options = {**operation.defaults, **dict(meanings[token] for token in tokens)}
    if not operation.allows(options):
        raise UsageError(f"{text!r} is not the id of a case: {name} does not take these options together")
    is_complex = _AS_COMPLEX.get(options.get("dtype", "")) in tokens
    return Case(name, options, check_seed(seed), picture or None, draw, is_complex)


def check_seed(seed: int) -> int:
    if not isinstance(seed, (int, np.integer)) or seed < 0:
        raise UsageError(f"seed must be a whole number, 0 or more; got {seed!r}")
    return int(seed)


def check_level(level: str) -> None:
    if level not in LEVELS:
        raise UsageError(f"level must be 'core' or 'strict'; got {level!r}")


def check_kinks(kinks: str) -> str:
    if kinks not in ("exact", "either"):
        raise UsageError(f"kinks must be 'exact' or 'either'; got {kinks!r}")
    return kinks


def narrow(operation: Operation, level: str, only: Only) -> list[Option]:
    """The operation's options at `level`. An option named in `only` has the values given there."""
    check_level(level)
    names = [option.name for option in operation.options]
    for name in only:
        if name not in names:
            raise UsageError(f"only: {operation.name} has no option {name!r}; it has {', '.join(names)}")
    return [
        option.narrowed(matching(option, only[option.name], operation.name))
        if option.name in only
        else option.restricted(option.values[: option.core if level == "core" else None])
        for option in operation.options
    ]


def matching(option: Option, wanted: Any, operation: str | None = None) -> list:
    """The values among `wanted`, which may be text. Given `operation`, an unknown one is an error."""
    wanted = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    words = [(dtype_name(value) if option.name == "dtype" else str(value)).lower() for value in wanted]
    known = {str(value).lower(): value for value in (*option.all_values, *option.spare)}
    if operation and (not words or any(word not in known for word in words)):
        choices = ", ".join(map(repr, known.values()))
        raise UsageError(f"{option.name} of {operation} must be among {choices}; got {wanted!r}")
    return [value for word, value in known.items() if word in words]


def constraint(operation: Operation, level: str, accepts: Constraint = lambda choice: True) -> Constraint:
    """Which choices make a case at `level`, for a function that `accepts` only some."""
    return lambda c: operation.allows(c) and (level != "core" or operation.promised(c)) and accepts(c)


def choose(
    operation: Operation, options: Sequence[Option], allows: Constraint, depth: str, seed: int
) -> list[Case]:
    """The cases that cover `options` to a `depth`, apart from their stress values.

    `values` holds each value of each option, and `pairs` each pair of values. `all` adds every combination
    of the primary options; `types` does so in one number of axes if they are many; `modes` also in one type.
    """
    primary = [option for option in options if option.primary and depth in ("modes", "types", "all")]
    many = depth != "all" and prod(len(option.values) for option in primary if not option.free) > _MOST_MODES
    crossed = [
        o.name for o in primary if not (many and o.name == "ndim") and not (depth == "modes" and o.free)
    ]
    choices = cover(options, allows, crossed, pairs=depth != "values")
    return [Case(operation.name, choice, check_seed(seed)) for choice in choices]
