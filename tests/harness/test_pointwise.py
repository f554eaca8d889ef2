"""Evaluating the oracle point by point gives what its public functions and JAX's own derivatives give."""

import numpy as np
import pytest

from crosscheck._cases.case import choose, narrow, parse_id
from crosscheck._core.probe import make_request
from crosscheck._engine import oracle
from crosscheck._engine.oracle import pointwise
from crosscheck._engine.oracle.kept import OracleFunction, jax_on_cpu
from crosscheck._judge.judge import Judge
from crosscheck._judge.observation import observe
from crosscheck._operations import OPERATIONS

SOME = [
    "sample-linear-per_axis-2d-float64-fill_channels-shared_grid-mask-xy-channels_last-wild_points",
    "sample-spline2-zeros-1d-float64-fill_channels-channels",
    "sample-nearest-zeros-3d-int32-fill_channels-shared_points-wild_points",
    "sample-linear-extrapolate-2d-float64-plain-thin",
    "spatial_gradient-catmull_rom-border-2d-float64-xy",
    "splat-spline3-border-1d-float64-shared_grid-channels_last-wild_points",
    "spline_filter-spline4-per_axis-2d-float64-channels_last",
    "grid_sample-bilinear-reflection-align_corners-2d-float64-shared_image-nan_pixels",
    "map_coordinates-order1-constant-2d-float64-cval_scalar-wild_points",
    "map_coordinates-order1-constant-2d-float64-thin-cval_scalar-transposed-nan_pixels",
]
PAIRS = [
    pytest.param(case.id, marks=pytest.mark.slow)
    for operation in map(OPERATIONS.get, pointwise.OPERATIONS)
    for case in choose(operation, narrow(operation, "strict", {}), operation.allows, "pairs", seed=0)
    if case.id not in SOME
]


@pytest.mark.parametrize("case_id", [*SOME, *PAIRS])
def test_it_equals_the_public_function_to_second_order(case_id, monkeypatch):
    monkeypatch.setenv("CROSSCHECK_CACHE", "off")
    case = parse_id(case_id)
    call, function = oracle._widened(case.call()), OracleFunction(case.name).load()
    assert pointwise.serves(case.name, call)
    like = jax_on_cpu().shapes(function, call)
    request = make_request(call, like, 2, np.random.default_rng(0))
    expectation, direct = (
        oracle.answer(case.name, call, request),
        observe(jax_on_cpu(), function, call, request),
    )
    assert not direct.errors and direct.values.keys() == expectation.answers.values.keys()
    assert [(part.shape, part.dtype) for part in like] == [
        (p.shape, p.dtype) for p in expectation.answers.outputs
    ]
    findings = Judge().judge(expectation, direct)
    assert findings.measurements and not [m.message for m in findings.mismatches if m.cause != "wrong dtype"]
