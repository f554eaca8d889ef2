import numpy as np
import pytest

import crosscheck
from tests.harness.correct_samplers import SAMPLERS
from tests.harness.helpers import python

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


# Beside whole pixels, XLA's quickest settings give JAX's sampler the cell of one position and the weights of
# another. `jax.jit` does not.
COMPILED_QUICKLY = """
import numpy as np, torch, crosscheck
from tests.harness.correct_samplers import vmapped_map_coordinates as ours

case = "grid_sample-bilinear-reflection-no_align_corners-3d-float64-single"
options = {"like": "grid_sample", "framework": "jax", "kinks": "either", "isolate": False}
crosscheck.check(ours, seed=11, cases=[case], **options).raise_if_failed()

def theirs(image, grid):
    return torch.nn.functional.grid_sample(image, grid, "bilinear", "reflection", False)

rng, lengths = np.random.default_rng(0), np.array([11, 13])
grid = (2 * rng.integers(0, lengths, (1, 1, 500, 2)) + 1) / lengths - 1
grid = np.nextafter(grid, grid + rng.integers(-1, 2, grid.shape))
crosscheck.compare(ours, theirs, rng.random((1, 1, 13, 11)), grid, order=0).raise_if_failed()
"""


def test_compiling_quickly_raises_no_false_alarm(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    finished = python("-c", COMPILED_QUICKLY)
    assert finished.returncode == 0, finished.stderr


def test_a_failure_that_does_not_repeat_still_counts():
    import jax

    import ref_jax

    errors = iter([1.0])

    def wrong_once(input, grid, **options):
        error = jax.pure_callback(lambda: np.float32(next(errors, 0.0)), np.float32(0))
        return ref_jax.grid_sample(input, grid, **options) + error

    cases = ["grid_sample-bilinear-zeros-no_align_corners-2d-float32"]
    options = {"like": "grid_sample", "framework": "jax", "order": 0, "isolate": False}
    (failure,) = crosscheck.check(wrong_once, cases=cases, **options).failures
    assert failure.mismatch.cause == "wrong output"
