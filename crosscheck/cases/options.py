"""An operation's options, and small sets of combinations that cover them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

Choice = Mapping[str, Any]
Rule = Callable[[Choice], bool]  # is given incomplete choices too
_Goal = frozenset[tuple[str, Any]]


@dataclass(frozen=True)
class Option:
    name: str
    values: tuple  # the first is the default
    core: int | None = None  # how many of the values level `core` takes; None for all
    label: str = "{}"  # in a case's id; `{}` is the value
    primary: bool = False  # it selects code in a kernel: crossed in full by `--full`, and always in the id
    free: bool = False  # another value needs no new compilation of the oracle
    diverts: tuple = ()  # values that take another path, so that a case with one covers no other pair
    once: tuple = ()  # diverting values that are held by one case, not paired with every other value
    cheapest: Any = None  # preferred where any value would do; None for the default

    def token(self, value: Any) -> str:
        if isinstance(value, bool):
            return self.name if value else f"no_{self.name}"
        return self.label.format(value).replace("-", "_")

    def restricted(self, values: Iterable) -> "Option":
        return replace(self, values=tuple(values))


def cover(
    options: Sequence[Option], allows: Rule, crossed: Sequence[str] = (), pairs: bool = True
) -> list[Choice]:
    """Every combination of the `crossed` options, then choices that hold each allowed pair of values.

    With `pairs` false, each value is held once. Compiling the oracle is most of a case's cost, so the options
    that need it are covered first, and the free ones are then varied over those choices.
    """
    fixed = [option for option in options if not option.free or option.name in crossed]
    free = [option for option in options if option not in fixed]
    thrifty = not crossed
    order = [option.name for option in options]
    defaults = {(option.name, option.values[0]) for option in options if not option.primary}
    once = {(option.name, value) for option in options for value in option.once}
    diverting = once | {(option.name, value) for option in options for value in option.diverts}

    def goals_of(some: Sequence[Option]) -> list[_Goal]:
        ranked = sorted(some, key=lambda option: -len(set(option.values) - set(option.once)))
        groups = [*(combinations(ranked, 2) if pairs else ()), *combinations(ranked, 1)]
        found = (
            frozenset(zip([option.name for option in group], values, strict=True))
            for group in groups
            for values in product(*[option.values for option in group])
        )
        wanted = (goal for goal in found if len(goal & diverting) < 2 and (len(goal) == 1 or not goal & once))
        return [goal for goal in wanted if _complete(dict(goal), options, allows)]

    def met(choice: Choice) -> set[_Goal]:
        items = set(choice.items())
        held = map(frozenset, [*combinations(items, 2), *combinations(items, 1)])
        return {goal for goal in held if items & diverting <= goal}

    def grow(choice: Choice, rest: Sequence[Option], goals: dict[_Goal, None]) -> Choice | None:
        def rank(partial: Choice, option: Option, value: Any) -> tuple:
            # Pairs with a default value come about by themselves, so they count for less.
            gain = sum(
                1 if goal & defaults else 3 for goal in met({**partial, option.name: value}) & goals.keys()
            )
            return (option.name, value) in diverting, -gain, thrifty and value != option.cheapest

        return _complete(choice, rest, allows, rank)

    def reach(goals: dict[_Goal, None], choice: Choice) -> Choice:
        for goal in met(choice):
            goals.pop(goal, None)
        return choice

    open_goals = dict.fromkeys(goals_of(fixed))
    bases = [reach(open_goals, choice) for choice in _cross(fixed, crossed, allows)]
    plain = len(bases)
    while open_goals:
        goal = next(iter(open_goals))
        del open_goals[goal]
        if choice := grow(dict(goal), fixed, open_goals):
            bases.append(reach(open_goals, choice))

    open_goals = dict.fromkeys(goals_of(options))
    # The crossed choices stay plain, so that a fault in one of them is shown without distractions.
    filled = (
        _complete(b, free, allows) if i < plain else grow(b, free, open_goals) for i, b in enumerate(bases)
    )
    chosen = [reach(open_goals, full) for full in filled if full]
    while open_goals:
        goal = next(iter(open_goals))
        wanted = dict(goal)
        fitting = [
            b for b in bases if all(b.get(k, v) == v for k, v in goal) and goal in met({**b, **wanted})
        ]
        grown = [full for base in fitting if (full := grow({**base, **wanted}, free, open_goals))]
        best = max(grown, key=lambda full: len(met(full) & open_goals.keys()), default=None)
        best = best or grow(wanted, options, open_goals)
        del open_goals[goal]
        if best and best not in chosen:
            chosen.append(reach(open_goals, best))
    return [{name: choice[name] for name in order} for choice in chosen]


def _cross(options: Sequence[Option], crossed: Sequence[str], allows: Rule) -> Iterator[Choice]:
    """Every allowed combination of the `crossed` options, with the others at their defaults."""
    named = [option for option in options if option.name in crossed]
    for values in product(*[option.values for option in named]) if named else ():
        start = {option.name: value for option, value in zip(named, values, strict=True)}
        if choice := _complete(start, options, allows):
            yield choice


def _complete(
    choice: Choice, options: Sequence[Option], allows: Rule, rank: Callable[..., tuple] = lambda *_: ()
) -> Choice | None:
    """`choice` with a value for each of `options`, trying the best ranked first; None if there is none."""
    if not allows(choice):
        return None
    option = next((option for option in options if option.name not in choice), None)
    if option is None:
        return choice
    for value in sorted(option.values, key=lambda value: rank(choice, option, value)):
        if found := _complete({**choice, option.name: value}, options, allows, rank):
            return found
    return None
