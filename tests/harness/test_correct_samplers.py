import pytest

import crosscheck
from tests.harness.correct_samplers import SAMPLERS

# Those of the quick test: inexact kinks on an image of 38x53, and axes of one pixel.
FEW_SHAPES = ["large", "one_pixel"]


def check(name, seed, **only):
    """Seeds take turns over the numbers of axes and the types. Rounding shows most in float32."""
    function, framework, options = SAMPLERS[name]
    pytest.importorskip(framework)
    turn = {"ndim": [3 if seed % 3 == 2 else 2], "dtype": ["float64" if seed % 4 == 3 else "float32"]}
    options = {**options, "only": {**turn, **options["only"], **only}}
    report = crosscheck.check(function, framework=framework, seed=seed, isolate=False, **options)
    report.raise_if_failed()
    assert not report.unsupported


@pytest.mark.parametrize(
    "name", [name for name, (_, framework, _) in SAMPLERS.items() if framework == "torch"]
)
def test_no_false_alarm(name):
    check(name, 0, shape=FEW_SHAPES)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("name", SAMPLERS)
def test_no_false_alarm_at_any_shape(name, seed):
    check(name, seed)
