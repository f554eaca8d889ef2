"""Small sets of combinations that cover an operation's options."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import Any

from crosscheck._operations.options import Choice, Constraint, Option

_Goal = frozenset[tuple[str, Any]]


def cover(
    options: Sequence[Option], allows: Constraint, crossed: Sequence[str] = (), pairs: bool = True
) -> list[Choice]:
    """Every combination of the `crossed` options, then choices that hold each allowed pair of values.

    With `pairs` false, each value is held once. Compiling the oracle is most of a case's cost, so the options
    that need it are covered first, and the free ones are then varied over those choices.
    """
    fixed = [option for option in options if not option.free or option.name in crossed]
    free = [option for option in options if option not in fixed]
    prefer_cheap = not crossed
    order = [option.name for option in options]
    defaults = {(option.name, option.values[0]) for option in options if not option.primary}
    once = {(option.name, value) for option in options for value in option.once}
    exclusive = once | {(option.name, value) for option in options for value in option.exclusive}

    def goals_of(some: Sequence[Option]) -> list[_Goal]:
        ranked = sorted(some, key=lambda option: -len(set(option.values) - set(option.once)))
        groups = [*(combinations(ranked, 2) if pairs else ()), *combinations(ranked, 1)]
        found = (
            frozenset(zip([option.name for option in group], values, strict=True))
            for group in groups
            for values in product(*[option.values for option in group])
        )
        wanted = (goal for goal in found if len(goal & exclusive) < 2 and (len(goal) == 1 or not goal & once))
        return [goal for goal in wanted if _complete(dict(goal), options, allows)]

    def met(choice: Choice) -> set[_Goal]:
        items = set(choice.items())
        held = map(frozenset, [*combinations(items, 2), *combinations(items, 1)])
        return {goal for goal in held if items & exclusive <= goal}

    def grow(choice: Choice, rest: Sequence[Option], goals: dict[_Goal, None]) -> Choice | None:
        def rank(partial: Choice, option: Option, value: Any) -> tuple:
            # Pairs with a default value come about by themselves, so they count for less.
            gain = sum(
                1 if goal & defaults else 3 for goal in met({**partial, option.name: value}) & goals.keys()
            )
            return (option.name, value) in exclusive, -gain, prefer_cheap and value != option.cheapest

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


def _cross(options: Sequence[Option], crossed: Sequence[str], allows: Constraint) -> Iterator[Choice]:
    """Every allowed combination of the `crossed` options, with the others at their defaults."""
    named = [option for option in options if option.name in crossed]
    for values in product(*[option.values for option in named]) if named else ():
        start = {option.name: value for option, value in zip(named, values, strict=True)}
        if choice := _complete(start, options, allows):
            yield choice


def _complete(
    choice: Choice, options: Sequence[Option], allows: Constraint, rank: Callable[..., tuple] = lambda *_: ()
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
