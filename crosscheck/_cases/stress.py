"""Stress cases, which take one thing to an extreme, and those of a random search."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._operations.operation import Operation
from crosscheck._operations.options import Choice, Constraint, Option

# What goes wrong at an edge depends on every primary option, so each combination of them gets this one.
_AT_EVERY_COMBINATION = {"shape": "portrait", "points": "edge", "pixels": "negative"}
# Where shortcuts and fast paths wait for two things at once.
_MIXED: tuple[Choice, ...] = (
    {"shape": "same_size", "points": "lattice"},
    {"shape": "same_size", "points": "lattice", "calls": "varied"},
    {"shape": "same_size", "points": "near_lattice"},
    {"shape": "tile", "points": "inside"},
    {"shape": "past_tile", "points": "repeated"},
    {"shape": "short_of_tile", "points": "smooth"},
    {"shape": "square", "strides": "transposed"},
    {"shape": "channels16", "strides": "channels_last_memory"},
    {"shape": "past_tile", "strides": "cropped"},
    {"shape": "single", "calls": "varied"},
    *(
        {"shape": shape, "layout": layout}
        for shape in ("portrait", "batch1027")
        for layout in ("shared_points", "shared_grid", "shared_image")
    ),
    {"cval": "scalar", "calls": "varied"},
    {"fill": "scalar", "calls": "varied"},
    {"prefilter": False, "calls": "varied"},
)
_MOST_DRAWS = 1000  # for one case of a search


def primary_choices(options: Sequence[Option], allows: Constraint) -> list[Choice]:
    """Each allowed combination of the primary options, with the others at their first values."""
    lists = [option.values if option.primary else option.values[:1] for option in options]
    choices = (
        dict(zip([option.name for option in options], values, strict=True)) for values in product(*lists)
    )
    return [choice for choice in choices if allows(choice)]


def stress_cases(
    operation: Operation, options: Sequence[Option], allows: Constraint, depth: str, seed: int
) -> list[Case]:
    """Each stress value `once`, once in each number of `axes`, or there with each of the primary `values`."""
    plain, named = primary_choices(options, allows), {option.name: option for option in options}
    primary = [option.name for option in options if option.primary]
    groups = [[c for c in plain if c.get("ndim") == n] for n in dict.fromkeys(c.get("ndim") for c in plain)]
    uses: Counter[tuple] = Counter()
    chosen: list[Choice] = []

    def offered(change: Choice) -> Choice:
        return {
            name: value for name, value in change.items() if name in named and value in named[name].all_values
        }

    changes: list[Choice] = [{option.name: value} for option in options for value in option.stress]
    changes += [change for change in _MIXED if offered(change) == change]
    for group, change in product([plain] if depth == "once" else groups, changes):
        candidates = [choice for base in group if allows(choice := {**base, **change})]
        costly = any(value in named[name].costly for name, value in change.items())
        once = depth != "values" or any(value in named[name].once for name, value in change.items())
        if costly:
            # A flat index or a count that is computed in the positions' type fails only in the narrower.
            candidates = [c for c in candidates if c.get("dtype") == "float32"] or candidates
        if costly and once:
            candidates = candidates[:1]  # The first kernel is the one that is tuned the most.
        chosen += _holding(candidates, [] if once else primary[:1] if costly else primary, primary, uses)
    if depth != "once" and (change := offered(_AT_EVERY_COMBINATION)):
        crossed = [name for name in primary if depth == "values" or not named[name].free]
        for key in dict.fromkeys(tuple(choice[name] for name in crossed) for choice in plain):
            bases = (c for c in plain if tuple(c[name] for name in crossed) == key)
            chosen += _holding([c for base in bases if allows(c := {**base, **change})], [], primary, uses)
    return [Case(operation.name, choice, seed) for choice in chosen]


def _holding(
    candidates: Sequence[Choice], names: Sequence[str], primary: Sequence[str], uses: Counter[tuple]
) -> Iterator[Choice]:
    """At least one candidate, and enough to hold each value of `names`. The least used take their turn."""
    wanted = {(name, choice[name]) for choice in candidates for name in names}

    def held(choice: Choice) -> list[tuple]:
        items = [(name, choice[name]) for name in primary]
        return [tuple(items), *items]

    while candidates:
        best = min(
            candidates,
            key=lambda c: (-len(wanted.intersection(held(c))), sum(uses[item] for item in held(c))),
        )
        uses.update(held(best))
        wanted.difference_update(held(best))
        yield best
        if not wanted:
            return


def search_cases(
    operation: Operation, options: Sequence[Option], allows: Constraint, count: int, seed: int
) -> list[Case]:
    """Cases with random options and sizes. Each depends on its number and the seed, and not on `count`."""
    plain, cases = primary_choices(options, allows), []
    for draw in range(1, count + 1) if plain else ():
        rng = np.random.default_rng([seed, draw, 1])
        base = plain[rng.integers(len(plain))]
        drawn = (
            {**base, **{o.name: _draw(o, rng) for o in options if not o.primary}} for _ in range(_MOST_DRAWS)
        )
        cases.append(Case(operation.name, next(filter(allows, drawn), base), seed, draw=draw))
    return cases


def _draw(option: Option, rng: np.random.Generator) -> object:
    if "random" in option.all_values:
        return "random"
    # Half keep the first value, so that one oddity does not always hide another behind a slow path.
    values = [value for value in option.all_values if value not in option.costly] or option.values
    return values[0] if rng.random() < 0.5 else values[rng.integers(len(values))]
