from functools import cache
from itertools import combinations, product

import numpy as np
import pytest

import ref_jax
from crosscheck._cases.case import choose, narrow, parse_id
from crosscheck._cases.covering import cover
from crosscheck._cases.selection import plan_cases
from crosscheck._core.positions import Positions
from crosscheck._operations import OPERATIONS
from crosscheck._operations.options import Option

each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)


@cache
def cases_of(name, depth="pairs"):
    operation = OPERATIONS[name]
    return choose(operation, narrow(operation, "strict", {}), operation.allows, depth, seed=0)


def pairs_in(choices):
    return {frozenset(pair) for choice in choices for pair in combinations(choice.items(), 2)}


def test_every_sampling_function_has_an_entry():
    homes = {"ref_jax.sampling", "ref_jax.grids", "ref_jax.dropins"}
    functions = [
        name for name in ref_jax.__all__ if getattr(getattr(ref_jax, name), "__module__", "") in homes
    ]
    assert len(functions) > 12 and set(functions) - {"Taps"} <= set(OPERATIONS)


def test_cover_holds_every_allowed_pair_in_few_choices():
    options = [
        Option(name, tuple(range(n)), free=name == "d") for name, n in zip("abcd", (5, 4, 3, 3), strict=True)
    ]

    def allows(choice):
        return not (choice.get("a") == 1 and choice.get("b", 0) > 0)

    everything = [dict(zip("abcd", v, strict=True)) for v in product(*[option.values for option in options])]
    chosen = cover(options, allows)
    assert pairs_in(chosen) == pairs_in(filter(allows, everything))
    assert len(chosen) <= 25


@each_operation
def test_the_default_holds_every_pair(operation):
    exclusive = {(option.name, value) for option in operation.options for value in option.exclusive}
    rng = np.random.default_rng(0)
    options = operation.options
    rows = np.unique(rng.integers([len(o.values) for o in options], size=(20_000, len(options))), axis=0)
    drawn = [{o.name: o.values[i] for o, i in zip(options, row, strict=True)} for row in rows.tolist()]
    once = {
        (option.name, value)
        for option in operation.options
        for value in option.once
        if value in option.values
    }
    wanted = {p for p in pairs_in(filter(operation.allows, drawn)) if not (p <= exclusive or p & once)}
    held = [case.options for case in cases_of(operation.name)]
    assert wanted <= pairs_in(held) and once <= {item for options in held for item in options.items()}


def test_full_holds_every_combination():
    names = ("mode", "padding_mode", "align_corners", "ndim", "dtype")
    held = {tuple(case.options[name] for name in names) for case in cases_of("grid_sample", "all")}
    assert len(held) == 3 * 3 * 2 * 2 * 7


@each_operation
def test_an_id_gives_its_case_back(operation):
    for case in cases_of(operation.name):
        again = parse_id(case.id)
        assert again == case
        np.testing.assert_equal(
            *({k: v.tobytes() for k, v in c.call().arrays.items()} for c in (case, again))
        )


def test_points_include_the_hard_ones():
    call = parse_id("sample-linear-zeros-2d-float32").call()
    assert call.args["image"].shape == (2, 3, 5, 7) and call.args["image"].min() < 0
    points = call.args["coords"].reshape(-1, 2)
    assert set(product((0, 4), (0, 6))) <= set(map(tuple, points.tolist()))
    for column, n in zip(points.T, (5, 7), strict=True):
        assert {-1, -0.5, 0, 0.5, 1, 1.5, n - 1, n - 0.5, n} <= set(column.tolist())
        assert column.min() < -2 * n and column.max() > 2 * n


def test_a_kink_is_strict_only_where_the_conversion_is_exact():
    def near(size, x):
        return Positions("grid", (size,), align_corners=False).near_kinks(np.float32([[x]]), "float32").item()

    assert not near(4, 0.25)  # pixel 2, exactly
    assert near(4, np.nextafter(np.float32(0.25), 1))
    assert near(6, -1 / 6)  # pixel 2, but for rounding
    assert near(6, 0.5)  # pixel 4, but a conversion that divides by 2 / 6 rounds
    assert not near(6, 0.3)
    assert not near(6, np.nan)


@pytest.mark.parametrize("like", ["sample", "grid_sample"])
def test_every_stress_shape_can_be_made_for_a_batch_of_one(like):
    only = {
        "mode": OPERATIONS[like].options[0].values[:1],
        "batch": [1],
        "dtype": ["float32"],
        "ndim": [2, 3],
    }
    cases = {(c.options["shape"], c.options["ndim"]): c for c in plan_cases(like, only=only).cases}
    assert len(cases) > 60 and {len(case.scene().pixels) for case in cases.values()} == {1}


def test_a_random_case_with_shared_points_stays_small():
    case = parse_id("splat-linear-mirror-2d-float16-shared_grid-random-xy-channels_last-search80", seed=7)
    assert case.call().args["values"].size < 2**20
