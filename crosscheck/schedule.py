"""Which cases `crosscheck run` takes, and which implementations face each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from crosscheck.cases.case import Case, Only, choose, matching, narrow
from crosscheck.cases.options import Choice, Option
from crosscheck.errors import UsageError
from crosscheck.operations import OPERATIONS, find_operation
from crosscheck.operations.operation import Operation
from crosscheck.pictures import Picture
from crosscheck.subjects import Subject


class Task(NamedTuple):
    case: Case
    subjects: list[Subject]


def select_operations(names: Sequence[str], only: Only) -> list[tuple[Operation, list[Option]]]:
    """The operations that have every option in `only`, with their options narrowed to it."""
    operations = [find_operation(name) for name in dict.fromkeys(names)] or list(OPERATIONS.values())
    for name, wanted in only.items():
        options = [option for operation in operations for option in operation.options if option.name == name]
        if not options:
            known = dict.fromkeys(option.name for operation in operations for option in operation.options)
            raise UsageError(f"there is no option {name!r} to select by; there are {', '.join(known)}")
        values = dict.fromkeys(value for option in options for value in option.values)
        matching(options[0].restricted(values), wanted, "these operations")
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
    subjects: Sequence[Subject],
    pictures: Sequence[Picture],
    full: bool,
    seed: int,
) -> list[Task]:
    followed = {identity.operation for operation, _ in selected for identity in operation.identities}
    tasks = []
    for turn, (operation, options) in enumerate(selected):
        depth = "all" if full else "values" if operation.follows and operation.name in followed else "pairs"
        taking = takers(operation, subjects)
        if operation.glance is not None and not full and len(selected) > 1:
            depth, options = "values", [_at_a_glance(option, operation.glance) for option in options]
            taking = [s for s in taking if (s.framework, s.device) != ("jax", "cpu")] or taking
        cases = choose(operation, options, "strict", depth, seed)
        everything = full or len(subjects) == 1
        facing = {}
        for subject in taking:
            own = [case for case in cases if _takes(subject, case)]
            if len(own) < len(cases) and (everything or not own):
                # The cases that it must leave out hold pairs of values that it has, too.
                narrowed = _within(options, subject.limits(operation) or {})
                own = choose(operation, narrowed, "strict", depth, seed) if narrowed else []
            facing[subject] = _share(subject, own, everything)
        every = {case.id: case for case in chain(cases, *(own.values() for own in facing.values()))}
        for case in every.values():
            chosen = [
                s if everything else _spared(s, case, own) for s, own in facing.items() if case.id in own
            ]
            tasks.append(Task(case, chosen))
        for index, case in enumerate(_on_pictures(operation, options, pictures, full, turn, seed)):
            # A light subject takes the first picture of `sample` alone, unless it is on an accelerator.
            first = full or (index == 0 and bool(operation.identities))
            chosen = [s for s in facing if not s.interpreted and (first or not s.light or s.device != "cpu")]
            tasks.append(Task(case, [s for s in chosen if _takes(s, case) and not _is_oracle(s, case)]))
    return [task for task in tasks if task.subjects]


def _at_a_glance(option: Option, glance: Choice) -> Option:
    wanted = glance.get(option.name)
    values = [
        value for value in option.values if value in (wanted if isinstance(wanted, tuple) else [wanted])
    ]
    return option if option.free else option.restricted(values or option.values[:1])


def takers(operation: Operation, subjects: Sequence[Subject]) -> list[Subject]:
    """The subjects that have the operation. Plain tensor operations need one backend per device."""
    having = [subject for subject in subjects if subject.limits(operation) is not None]
    if operation.has_kernels:
        return having
    return list({(s.framework, s.device): s for s in reversed(having)}.values())[::-1]


def _takes(subject: Subject, case: Case) -> bool:
    return all(
        case.options[name] in values for name, values in (subject.limits(case.operation) or {}).items()
    )


def _within(options: Sequence[Option], limits: Mapping[str, tuple]) -> list[Option] | None:
    """None if the limits leave an option no value."""
    narrowed = [
        o.restricted(value for value in o.values if value in limits.get(o.name, o.values)) for o in options
    ]
    return narrowed if all(option.values for option in narrowed) else None


def _spared(subject: Subject, case: Case, own: Mapping[str, Case]) -> Subject:
    """TensorFlow traces each dense Jacobian anew, so it takes those of an operation's first case alone."""
    return replace(subject, dense=subject.framework != "tensorflow" or case.id == next(iter(own)))


def _is_oracle(subject: Subject, case: Case) -> bool:
    """The oracle held against itself could not fail."""
    return (subject.framework, subject.device, case.options.get("dtype")) == ("jax", "cpu", "float64")


def _share(subject: Subject, cases: Sequence[Case], everything: bool) -> dict[str, Case]:
    """The cases that a subject faces, by id. A light one gets few that hold each primary value."""
    cases = [case for case in cases if not _is_oracle(subject, case)]
    if everything or not subject.light:
        return {case.id: case for case in cases}
    if cases and subject.framework == "jax" and subject.device == "cpu" and not cases[0].operation.convention:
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
        fitting = [_fit(operation, options, wanted, picture) for wanted in operation.on_pictures]
        choices = [choice for choice in fitting if choice is not None]
        for choice in choices if full or not choices else [choices[index % len(choices)]]:
            case = Case(operation.name, choice, seed, picture.name)
            cases[case.id] = case
    found = list(cases.values())
    # The first built-in picture is the largest, and is left to the operations that take every one.
    others = found[1:] or found
    return found if full or operation.every_picture or not found else [others[(turn + 1) % len(others)]]


def _fit(operation: Operation, options: Sequence[Option], wanted: Choice, picture: Picture) -> Choice | None:
    """The `wanted` options for a picture, as far as the narrowed `options` have them."""
    wanted = {**operation.defaults, **wanted, "ndim": len(picture.size)}
    choice = {o.name: wanted[o.name] if wanted[o.name] in o.values else o.values[0] for o in options}
    return choice if choice["ndim"] == wanted["ndim"] and operation.allows(choice) else None
