"""Which cases a user's function faces."""

from collections.abc import Mapping, Sequence
from typing import Any

from crosscheck._cases.case import Case, Only, check_level, choose, narrow, parse_id
from crosscheck._core.errors import UsageError
from crosscheck._frameworks import Framework
from crosscheck._operations import find_operation
from crosscheck._operations.operation import Operation
from crosscheck._operations.options import Option


def select_cases(
    like: str,
    *,
    level: str = "core",
    only: Only | None = None,
    dtypes: Any = None,
    channels_last: bool = False,
    seed: int = 0,
    framework: Framework | None = None,
    cases: Sequence[str] = (),
) -> list[Case]:
    """The arguments are those of `check`."""
    check_level(level)
    if cases:
        named = [parse_id(case, seed) for case in dict.fromkeys([cases] if isinstance(cases, str) else cases)]
        if any(case.name != like or case.picture for case in named):
            raise UsageError(f"cases must be small cases of {like}; got {cases!r}")
        return named
    if not isinstance(only or {}, Mapping):
        raise UsageError(f"only must map options to their values, as in {{'ndim': [2]}}; got {only!r}")
    operation, only = find_operation(like), dict(only or {})
    names = [option.name for option in operation.options]
    if dtypes is not None and "dtype" in names:
        only["dtype"] = dtypes
    if channels_last or "channels_last" in names:
        # The layout is a property of the function, not something that each must offer both ways.
        only.setdefault("channels_last", [bool(channels_last)])
    options = narrow(operation, level, only)
    # Where each type is one more compilation of the user's function, types are covered in pairs.
    depth = "modes" if framework and framework.compiles else "types"
    chosen = choose(operation, narrow(operation, "core", only), "core", depth, seed)
    # What `only` asks for by name is run even if the original does not promise it.
    if level == "strict":
        chosen += _each_extra_alone(operation, narrow(operation, "core", only), options, seed)
    if level == "strict" or not chosen:
        chosen += choose(operation, options, "strict", "pairs", seed)
    if not chosen:
        raise UsageError(f"only: no case of {like} has these options together: {only}")
    return list({case.id: case for case in chosen}.values())


def _each_extra_alone(
    operation: Operation, core: list[Option], strict: list[Option], seed: int
) -> list[Case]:
    """Each value that `strict` adds, in otherwise plain cases, so that refusing one does not hide another."""
    plain = [option if option.primary else option.restricted(option.values[:1]) for option in core]
    cases = []
    for index, (narrower, option) in enumerate(zip(core, strict, strict=True)):
        depth = "modes" if option.free and not option.primary else "values"
        for value in option.values[len(narrower.values) :]:
            options = [*plain[:index], option.restricted([value]), *plain[index + 1 :]]
            cases += choose(operation, options, "strict", depth, seed)
    return cases
