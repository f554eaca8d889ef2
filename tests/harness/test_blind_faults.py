"""Faults that were written from the description of their kinds, by a model that had not seen the cases."""

from importlib import import_module
from pathlib import Path

import pytest

import crosscheck
from crosscheck._cases.selection import plan_cases
from crosscheck._frameworks import find_framework

# One process takes these, so that the oracle is compiled once.
pytestmark = pytest.mark.xdist_group("planted_faults")

BATCHES = sorted(path.stem for path in (Path(__file__).parent / "blind").glob("batch_*.py"))
FAULTS = {
    name: fault
    for batch in BATCHES
    for name, fault in import_module(f"tests.harness.blind.{batch}").FAULTS.items()
}
# The first fault of each kind. `make test-all` takes the rest.
QUICK = {fault.kind: name for name, fault in reversed(FAULTS.items())}.values()
# The option that the cases of each kind differ in. They come first, which only saves time.
LIKELY = {
    "values": "pixels",
    "places": "points",
    "memory": "strides",
    "side effects": "calls",
    "ways of calling": "calls",
}
# Level `core` asks for neither thread safety nor a shared batch.
STRICT = {
    "coordinate_scratch_shared_by_threads": {"calls": ["concurrent"]},
    "shared_coords_gradient_summed_in_pairs": {"layout": ["batch", "shared_grid"]},
    "shared_coords_summed_over_one_quad": {"layout": ["batch", "shared_grid"]},
}
MISSED = {
    "first_backward_consumes_the_saved_slopes": "`check` promises to need one backward pass of each graph",
    "megapixel_gradient_kept_in_bfloat16": "in a huge image, rounding a float32 position costs as much",
}


def marks(name):
    missed = [pytest.mark.xfail(reason=MISSED[name], strict=True)] if name in MISSED else []
    return missed + [pytest.mark.slow] * (name not in QUICK)


def test_no_fault_is_lost_to_a_name_that_comes_twice():
    assert len(FAULTS) == 30 * len(BATCHES) > 0


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.usefixtures("no_investigation")
@pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in FAULTS])
def test_it_is_caught(name):
    fault = FAULTS[name]._replace(only=FAULTS[name].only | STRICT.get(name, {}))
    may_crash = fault.kind in ("memory", "declining")  # PyTorch does, on the NaN that lies between strides.
    options = {"like": fault.like, "framework": fault.framework, "only": fault.only, "isolate": may_crash}
    if fault.kind == "declining":
        assert crosscheck.check(fault.function, **options).failures
        return
    plan = plan_cases(fault.like, only=fault.only, framework=find_framework(fault.framework))
    likely = next(option for option in plan.options if option.name == LIKELY.get(fault.kind, "shape"))

    def rank(case):
        is_costly = any(case.options[option.name] in option.costly for option in plan.options)
        return case.options[likely.name] == likely.values[0], is_costly != (fault.kind == "size")

    cases = sorted(plan.cases, key=rank)
    assert any(crosscheck.check(fault.function, **options, cases=[case.id]).failures for case in cases)
