"""Which cases a user's function faces."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any

from crosscheck._cases.case import (
    Case,
    Only,
    check_level,
    check_seed,
    choose,
    constraint,
    matching,
    narrow,
    parse_id,
)
from crosscheck._cases.stress import primary_choices, search_cases, stress_cases
from crosscheck._core.errors import UsageError
from crosscheck._frameworks import Framework
from crosscheck._operations import find_operation
from crosscheck._operations.operation import Operation
from crosscheck._operations.options import Choice, Constraint, Option


@dataclass(frozen=True, kw_only=True)
class Plan:
    operation: Operation
    level: str
    only: Only
    seed: int
    search: int = 0
    compiles: bool = False  # whether each type and shape is one more compilation of the function
    has_strides: bool = True
    named: Sequence[Case] = field(default_factory=list)  # in place of those that the rest choose
    base: Choice = field(default_factory=dict)  # values that take the place of their options' usual ones

    @cached_property
    def options(self) -> list[Option]:
        return self._narrowed(self.level)

    @cached_property
    def cases(self) -> list[Case]:
        chosen = (
            [*self.named, *self._search(lambda choice: True)]
            if self.named
            else self._cases(lambda choice: True)
        )
        if not chosen:
            raise UsageError(
                f"only: no case of {self.operation.name} has these options together: {self.only}"
            )
        return chosen

    @property
    def fixed(self) -> Choice:
        """The options that the user has left one value, for which the function needs no parameter."""
        asked = {o.name: o.values[0] for o in self.options if o.name in self.only and len(o.all_values) == 1}
        shared = {o.name: {case.options[o.name] for case in self.named} for o in self.options if o.primary}
        asked = {
            name: value
            for name, value in asked.items()
            if all(case.options[name] == value for case in self.named)
        }
        return asked | {name: values.pop() for name, values in shared.items() if len(values) == 1}

    def fitted(self, accepts: Callable[[Case], bool]) -> "Plan":
        """The plan around the plainest batch, channels and shape that a function takes with any options."""
        named = {option.name: option for option in self.options if option.name not in self.only}
        counts = [
            [{}, *({name: value} for value in option.spare)] for name, option in named.items() if option.spare
        ]
        changes: list[Choice] = [dict(ChainMap(*parts)) for parts in product(*counts)]
        if shape := named.get("shape"):
            changes += [
                {"shape": value} for value in shape.all_values[1:] if value not in (*shape.costly, "random")
            ]
        plans = (replace(self, base=change) for change in sorted(changes, key=len))
        return next((plan for plan in plans if any(map(accepts, plan._plain_cases))), self)

    @property
    def _plain_cases(self) -> list[Case]:
        return [
            Case(self.operation.name, choice, self.seed)
            for choice in primary_choices(self.options, self.operation.allows)
        ]

    def replanned(self, accepts: Callable[[Case], bool]) -> list[Case]:
        """The cases for a function that declines some options, so that the rest are checked no less."""
        names, plain = [option.name for option in self.options if option.primary], self._plain_cases
        taken = [case.options for case in plain if accepts(case)]
        if not taken or (len(taken) == len(plain) and not self.base):
            return []
        parts: dict[tuple, set[tuple]] = {}

        def is_taken(choice: Choice) -> bool:
            known = tuple(name for name in names if name in choice)
            if known not in parts:
                parts[known] = {tuple(one[name] for name in known) for one in taken}
            return tuple(choice[name] for name in known) in parts[known]

        return self._cases(is_taken)

    def allows(self, case: Case) -> bool:
        return constraint(self.operation, self.level)(case.options)

    def plain(self, case: Case) -> Case:
        """The case with its primary options, and the others at the first of their values in this plan."""
        return Case(
            case.name,
            {**case.options, **{o.name: o.values[0] for o in self.options if not o.primary}},
            self.seed,
        )

    def unlike(self, case: Case, shape: str) -> Case:
        """A case in the same axes and type, with that shape and another kernel if this plan has them."""
        other = self.plain(case)
        for option in self.options:
            is_kernels = option.primary and option.name not in ("ndim", "dtype")
            values = option.values if is_kernels else [v for v in option.all_values if v == shape]
            changed = (
                replace(other, options={**other.options, option.name: v})
                for v in values
                if v != case.options[option.name]
            )
            other = next(filter(self.allows, changed), other)
        return other

    def taken_apart(self, case: Case) -> list[Case]:
        """For a declined case with several unusual options: one case for each of them."""
        first = self.plain(case).options
        unusual = {name: value for name, value in case.options.items() if value != first[name]}
        if len(unusual) < 2:
            return []
        apart = (replace(case, options={**first, name: value}) for name, value in unusual.items())
        return [one for one in apart if self.allows(one)]

    def _narrowed(self, level: str) -> list[Option]:
        options = [
            replace(o, values=(self.base[o.name],), stress=()) if o.name in self.base else o
            for o in narrow(self.operation, level, self.only)
        ]
        return [o if self.has_strides or o.name != "strides" else replace(o, stress=()) for o in options]

    def _cases(self, accepts: Constraint) -> list[Case]:
        operation, core, seed = self.operation, self._narrowed("core"), self.seed
        promised, anything = (constraint(operation, level, accepts) for level in ("core", "strict"))
        chosen = choose(operation, core, promised, "modes" if self.compiles else "types", seed)
        # What `only` asks for by name is run even if the original does not promise it.
        everything = self.level == "strict" or not chosen
        if self.level == "strict":
            chosen += _each_extra_alone(operation, core, self.options, anything, seed)
        if everything:
            chosen += choose(operation, self.options, anything, "pairs", seed)
        depth = "axes" if self.compiles else "values"
        chosen += stress_cases(operation, core, anything if everything else promised, depth, seed)
        if self.level == "strict":
            chosen += stress_cases(operation, self.options, anything, "once", seed)
        return list({case.id: case for case in [*chosen, *self._search(accepts)]}.values())

    def _search(self, accepts: Constraint) -> list[Case]:
        levels = (constraint(self.operation, level, accepts) for level in (self.level, "strict"))
        found = (
            search_cases(self.operation, self.options, allows, self.search, self.seed) for allows in levels
        )
        return next(filter(None, found), []) if self.search else []


def plan_cases(
    like: str,
    *,
    level: str = "core",
    only: Only | None = None,
    dtypes: Any = None,
    channels_last: bool = False,
    seed: int = 0,
    framework: Framework | None = None,
    cases: Sequence[str] = (),
    search: int = 0,
) -> Plan:
    """The arguments are those of `check`."""
    check_level(level)
    named = [parse_id(case, seed) for case in dict.fromkeys([cases] if isinstance(cases, str) else cases)]
    if any(case.name != like or case.picture for case in named):
        raise UsageError(f"cases must be small cases of {like}; got {cases!r}")
    if any(case.is_complex for case in named):
        raise UsageError(f"cases must be real, as only `crosscheck run` has complex ones; got {cases!r}")
    if not isinstance(only or {}, Mapping):
        raise UsageError(f"only must map options to their values, as in {{'ndim': [2]}}; got {only!r}")
    operation, only = find_operation(like), dict(only or {})
    names = [option.name for option in operation.options]
    if named:
        # Named cases take the place of those that it would choose, so all that it can do is fix options.
        only = {
            o.name: only[o.name] for o in operation.options if o.name in only and matching(o, only[o.name])
        }
    if dtypes is not None and "dtype" in names:
        only["dtype"] = dtypes
    if (channels_last and not named) or "channels_last" in names:
        # The layout is a property of the function, not something that each must offer both ways.
        only.setdefault("channels_last", [bool(channels_last)])
    return Plan(
        operation=operation,
        level=level,
        only=only,
        seed=check_seed(seed),
        search=check_search(search),
        compiles=bool(framework and framework.compiles),
        has_strides=bool(framework and framework.dialect.strided),
        named=named,
    )


def check_search(search: int) -> int:
    if not isinstance(search, Integral) or isinstance(search, bool) or search < 0:
        raise UsageError(f"search must be a whole number of cases, 0 or more; got {search!r}")
    return int(search)


def storable_cases(like: str, **selection: Any) -> list[Case]:
    """Those that a file can hold: no memory layouts, no ways of calling, and nothing huge."""
    plan = plan_cases(like, **selection)
    listed, names = replace(plan, search=0), [option.name for option in plan.options]
    usual = {
        name: [value] for name, value in (("strides", "contiguous"), ("calls", "usual")) if name in names
    }
    # A port in another language takes a file whole, so each stress value comes once per number of axes.
    sparing = replace(plan, compiles=True, only={**usual, **plan.only}).cases
    costly = [(option.name, value) for option in plan.options for value in option.costly]
    cases = [
        case
        for case in [*(c for c in listed.cases if not c.is_stress), *(c for c in sparing if c.is_stress)]
        if case.options.get("strides", "contiguous") == "contiguous"
        and case.options.get("calls", "usual") == "usual"
        and not any(case.options[name] == value for name, value in costly)
    ]
    if not cases:
        raise UsageError("only: a file holds no strides, no ways of calling and no huge cases")
    return cases


def _each_extra_alone(
    operation: Operation, core: list[Option], strict: list[Option], allows: Constraint, seed: int
) -> list[Case]:
    """Each value that `strict` adds, in otherwise plain cases, so that refusing one does not hide another."""
    plain = [option if option.primary else option.restricted(option.values[:1]) for option in core]
    cases = []
    for index, (narrower, option) in enumerate(zip(core, strict, strict=True)):
        depth = "modes" if option.free and not option.primary else "values"
        for value in option.values[len(narrower.values) :]:
            options = [*plain[:index], option.restricted([value]), *plain[index + 1 :]]
            chosen = choose(operation, options, allows, depth, seed)
            cases += chosen[:1] if value in option.once and not option.free else chosen
    return cases
