"""Which cases `crosscheck run` takes, and which implementations face each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from crosscheck._cases.case import Case, Only, choose, matching, narrow
from crosscheck._cases.stress import search_cases, stress_cases
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import Picture
from crosscheck._engine.implementations import Implementation
from crosscheck._operations import OPERATIONS, find_operation
from crosscheck._operations.operation import Operation
from crosscheck._operations.options import Choice, Option
from crosscheck._operations.sizes import LONG_POINTS, SEAMS

_COMPLEX_IN_FULL = 8  # cases per operation, implementation and type


class Task(NamedTuple):
    case: Case
    implementations: list[Implementation]


def select_operations(names: Sequence[str], only: Only) -> list[tuple[Operation, list[Option]]]:
    """The operations that have every option in `only`, with their options narrowed to it."""
    operations = [find_operation(name) for name in dict.fromkeys(names)] or list(OPERATIONS.values())
    for name, wanted in only.items():
        options = [option for operation in operations for option in operation.options if option.name == name]
        if not options:
            known = dict.fromkeys(option.name for operation in operations for option in operation.options)
            raise UsageError(f"there is no option {name!r} to select by; there are {', '.join(known)}")
        values = dict.fromkeys(value for option in options for value in option.all_values)
        matching(Option(name, tuple(values)), wanted, "these operations")
    selected = []
    for operation in operations:
        own = {o.name: matching(o, only[o.name]) for o in operation.options if o.name in only}
        if len(own) == len(only) and all(own.values()):
            options = narrow(operation, "strict", own)
            # Whole pictures are this command's large cases.
            selected.append((operation, [o if o.name in own else _without_large(o) for o in options]))
    return selected


def _without_large(option: Option) -> Option:
    return option.restricted(value for value in option.values if (option.name, value) != ("shape", "large"))


def schedule(
    selected: Sequence[tuple[Operation, list[Option]]],
    implementations: Sequence[Implementation],
    pictures: Sequence[Picture],
    *,
    full: bool,
    search: int,
    seed: int,
) -> list[Task]:
    derived = {identity.operation for operation, _ in selected for identity in operation.run.identities}
    tasks = []
    for turn, (operation, options) in enumerate(selected):
        depth = (
            "all"
            if full
            else "values"
            if operation.run.covered_by_identities and operation.name in derived
            else "pairs"
        )
        taking, whole = takers(operation, implementations), options
        if operation.run.quick_options is not None and not full and len(selected) > 1:
            depth, options = "values", [_fixed(option, operation.run.quick_options) for option in options]
            taking = [s for s in taking if not s.is_oracle] or taking
        cases = choose(operation, options, operation.allows, depth, seed)
        everything = full or len(implementations) == 1
        facing = {}
        for implementation in taking:
            own = [case for case in cases if implementation.takes(case)]
            if len(own) < len(cases) and (everything or not own):
                # The cases that it must leave out hold pairs of values that it has, too.
                narrowed = _within(options, implementation.limits(operation) or {})
                own = choose(operation, narrowed, operation.allows, depth, seed) if narrowed else []
            facing[implementation] = _share(implementation, own, everything)
        every = {case.id: case for case in chain(cases, *(own.values() for own in facing.values()))}
        for case in every.values():
            chosen = [
                s if everything else _spared(s, case, own) for s, own in facing.items() if case.id in own
            ]
            tasks.append(Task(case, chosen))
        if operation.run.takes_complex:
            is_first = len(selected) == 1 or bool(operation.run.identities)
            tasks += _complex_tasks(facing, _COMPLEX_IN_FULL if full else 1, everything, is_first)
        further = search_cases(operation, whole, operation.allows, search, seed)
        if full or operation.run.stressed or len(selected) == 1:
            further += stress_cases(
                operation, _usual(whole), operation.allows, "axes" if full else "once", seed
            )
        for case in {case.id: case for case in further if case.id not in every}.values():
            # A drop-in shares its kernels with `sample`, which has the slowest cases for both.
            is_brief = not (everything or len(selected) == 1 or operation.run.identities)
            if not (is_brief and case.options.get("shape") in LONG_POINTS):
                bearing = [s for s in taking if _bears(s, case, everything)]
                tasks.append(Task(case, [s for s in bearing if not (is_brief and s.traces_jacobians)]))
        for index, case in enumerate(_on_pictures(operation, options, pictures, full, turn, seed)):
            # On a CPU, one that takes no pairs gets the first picture of `sample` alone.
            first = full or (index == 0 and bool(operation.run.identities))
            chosen = [
                s for s in facing if not s.interpreted and (first or s.takes_pairs or s.device != "cpu")
            ]
            tasks.append(Task(case, [s for s in chosen if s.takes(case) and not _is_trivial(s, case)]))
    return [task for task in tasks if task.implementations]


def _complex_tasks(
    facing: Mapping[Implementation, Mapping[str, Case]], count: int, everything: bool, by_all: bool
) -> list[Task]:
    """Each implementation takes `count` of its cases per type again, as complex ones.

    A package splits complex images above its backends, so unless `by_all`, the slow ones are spared.
    """
    tasks: dict[str, Task] = {}
    for implementation, own in facing.items():
        if not (everything or by_all) and (implementation.framework.compiles or implementation.interpreted):
            continue
        cases = sorted((case for case in own.values() if case.can_be_complex), key=_interest, reverse=True)
        for dtype in dict.fromkeys(case.options["dtype"] for case in cases):
            for case in [case for case in cases if case.options["dtype"] == dtype][:count]:
                twin = replace(case, is_complex=True)
                spared = replace(implementation, dense=everything or not implementation.traces_jacobians)
                tasks.setdefault(twin.id, Task(twin, [])).implementations.append(spared)
    return list(tasks.values())


def _interest(case: Case) -> tuple[int, ...]:
    """Best is one that every backend takes, that blends, and that has a fill and an image of some size."""
    options, defaults = case.options, case.operation.defaults
    unusual = {name for name in options if options[name] != defaults[name]}
    blends = "nearest" not in str(options.get("mode")) and options.get("order") != 0
    return (
        options["ndim"] <= 3,
        blends,
        bool(unusual & {"fill", "cval"}),
        "shape" not in unusual,
        len(unusual),
    )


def _usual(options: Sequence[Option]) -> list[Option]:
    """Stress cases have the types and axes of level `core`, as in `check`, if the run has any of those."""
    core = {"dtype": ("float64", "float32"), "ndim": (1, 2, 3)}
    return [
        o.restricted([v for v in o.values if v in core.get(o.name, o.values)] or o.values) for o in options
    ]


def _bears(implementation: Implementation, case: Case, everything: bool) -> bool:
    """Whether it faces a stress case. Each would be a new compilation of the oracle's own source."""
    is_costly = case.options.get("shape") in SEAMS or any(
        case.options[o.name] in o.costly for o in case.operation.options
    )
    if implementation.borrows_kernels and not everything:
        return False
    if implementation.is_oracle and (not everything or _is_trivial(implementation, case)):
        return False
    return implementation.takes(case) and not (is_costly and implementation.interpreted)


def _fixed(option: Option, quick_options: Choice) -> Option:
    wanted = quick_options.get(option.name)
    values = [
        value for value in option.values if value in (wanted if isinstance(wanted, tuple) else [wanted])
    ]
    return option if option.free else option.restricted(values or option.values[:1])


def takers(operation: Operation, implementations: Sequence[Implementation]) -> list[Implementation]:
    """Those that have the operation. Plain tensor operations need one backend per device."""
    having = [
        implementation for implementation in implementations if implementation.limits(operation) is not None
    ]
    if operation.run.has_kernels:
        return having
    return list({(s.framework, s.device): s for s in reversed(having)}.values())[::-1]


def _within(options: Sequence[Option], limits: Mapping[str, tuple]) -> list[Option] | None:
    """None if the limits leave an option no value."""
    narrowed = [
        o.restricted(value for value in o.values if value in limits.get(o.name, o.values)) for o in options
    ]
    return narrowed if all(option.values for option in narrowed) else None


def _spared(implementation: Implementation, case: Case, own: Mapping[str, Case]) -> Implementation:
    """One that traces each dense Jacobian anew takes those of an operation's first case alone."""
    return replace(implementation, dense=not implementation.traces_jacobians or case.id == next(iter(own)))


def _is_trivial(implementation: Implementation, case: Case) -> bool:
    """The oracle compared with itself could not fail."""
    return implementation.is_oracle and case.options.get("dtype") == "float64"


def _share(implementation: Implementation, cases: Sequence[Case], everything: bool) -> dict[str, Case]:
    """Its cases, by id. One that takes no pairs gets each primary value."""
    cases = [case for case in cases if not _is_trivial(implementation, case)]
    if everything or implementation.takes_pairs:
        return {case.id: case for case in cases}
    if cases and implementation.is_oracle and not cases[0].operation.convention:
        # The oracle's own source, in which `sample` has had every mode already: only the type is new.
        firsts = {case.options.get("dtype") in ("float16", "bfloat16"): case for case in cases[::-1]}
        return {case.id: case for case in firsts.values()}
    values = {
        case.id: {(o.name, case.options[o.name]) for o in case.operation.options if o.primary}
        for case in cases
    }
    wanted, chosen = set().union(*values.values()), set()
    while wanted:
        best = max(values, key=lambda case: len(values[case] & wanted))
        chosen.add(best)
        wanted -= values[best]
    return {case.id: case for case in cases if case.id in chosen}


def _on_pictures(
    operation: Operation,
    options: Sequence[Option],
    pictures: Sequence[Picture],
    full: bool,
    turn: int,
    seed: int,
) -> list[Case]:
    cases = {}
    for index, picture in enumerate(pictures):
        fitting = [_fit(operation, options, wanted, picture) for wanted in operation.run.on_pictures]
        choices = [choice for choice in fitting if choice is not None]
        for choice in choices if full or not choices else [choices[index % len(choices)]]:
            case = Case(operation.name, choice, seed, picture.name)
            cases[case.id] = case
    found = list(cases.values())
    # The first built-in picture is the largest, and is left to the operations that take every one.
    others = found[1:] or found
    return found if full or operation.run.every_picture or not found else [others[(turn + 1) % len(others)]]


def _fit(operation: Operation, options: Sequence[Option], wanted: Choice, picture: Picture) -> Choice | None:
    """The `wanted` options for a picture, as far as the narrowed `options` have them."""
    wanted = {**operation.defaults, **wanted, "ndim": len(picture.size)}
    choice = {o.name: wanted[o.name] if wanted[o.name] in o.values else o.values[0] for o in options}
    return choice if choice["ndim"] == wanted["ndim"] and operation.allows(choice) else None
