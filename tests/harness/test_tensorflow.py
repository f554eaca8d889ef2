import sys
from functools import partial
from itertools import combinations

import jax.numpy as jnp
import numpy as np
import pytest

import crosscheck
from crosscheck._core.errors import UsageError
from crosscheck._core.pictures import builtin_pictures
from crosscheck._engine import discovery, implementations
from crosscheck._engine.schedule import schedule, select_operations
from crosscheck._operations import OPERATIONS
from gridtruth.options import SPLINES
from tests.harness.helpers import ONE, python

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
tf_impl = pytest.importorskip("tf_impl")

CASE = "sample-linear-zeros-2d-float32"


def grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False, stop=tf.identity):
    """Channels last; bilinear, zeros and no align_corners."""
    size = tf.cast(tf.shape(input)[1:3], grid.dtype)
    position = ((stop(grid)[..., ::-1] + 1) * size - 1) / 2
    total = 0
    for corner in ([0, 0], [0, 1], [1, 0], [1, 1]):
        whole = tf.floor(position)
        index, share = whole + corner, position - whole
        weights = tf.where(tf.cast(corner, tf.bool), share, 1 - share) * tf.cast(
            (index >= 0) & (index < size), grid.dtype
        )
        pixels = tf.gather_nd(input, tf.cast(tf.clip_by_value(index, 0, size - 1), tf.int32), batch_dims=1)
        total += weights[..., :1] * weights[..., 1:] * pixels
    return total


check = partial(
    crosscheck.check,
    like="grid_sample",
    framework="tensorflow",
    channels_last=True,
    only={**ONE, "strides": ["contiguous"]},
)


def test_compare():
    x = np.random.default_rng(0).normal(size=(3, 4))

    def reference(x):
        return jnp.sin(x)[jnp.array([2, 0])] ** 2, x.argmax(0)

    report = crosscheck.compare(
        reference,
        lambda x: (tf.gather(tf.sin(x), [2, 0]) ** 2, tf.argmax(x)),
        x,
        frameworks=("jax", "tensorflow"),
        order=2,
    )
    assert report.passed and report.totals["second_derivatives"] == report.totals["forward_derivatives"] == 1
    assert not crosscheck.compare(
        jnp.sin, lambda x: tf.stop_gradient(tf.sin(x)), x, frameworks=("jax", "tensorflow")
    )


def test_compare_says_how_to_compare_the_parameters_of_a_keras_model():
    layer, x = tf.keras.layers.Dense(2), np.ones((3, 4), np.float32)
    options = {"frameworks": ("tensorflow", "tensorflow")}
    omissions = crosscheck.compare(layer, layer.call, x, **options).omissions
    assert len(omissions) == 2 and all("Dense" in line and "stateless_call" in line for line in omissions)

    def stateless(x, *weights):
        return layer.stateless_call(weights, [], x)[0]

    report = crosscheck.compare(lambda x, w, b: x @ w + b, stateless, x, *layer.get_weights(), **options)
    assert report.passed and report.totals["gradients"] == 3 and not report.omissions

    def nested(x, variables):
        return layer.stateless_call(variables, [], x)[0]

    report = crosscheck.compare(
        lambda x, v: x @ v[0] + v[1], nested, tf.constant(x), layer.weights, **options
    )
    assert report.passed and report.totals["gradients"] == 3 and not report.omissions


def test_check():
    check(grid_sample, dtypes=[tf.float32], isolate=False).raise_if_failed()
    faulty = partial(grid_sample, stop=tf.stop_gradient)
    (failure,) = check(faulty, dtypes=[tf.float64]).failures
    assert failure.diagnosis.mistakes == ["no gradient to the coordinates"]
    exec(failure.snippet, {"partial": grid_sample})
    with pytest.raises(AssertionError):
        exec(failure.snippet, {"partial": faulty})


def test_diagnose():
    found = crosscheck.diagnose(grid_sample, framework="tensorflow")
    assert found.matches and (found.image_layout, found.align_corners) == ("(N, H, W, C)", False)
    assert set(found.gradients.values()) == {"right"}


def test_a_gradient_that_cannot_be_traced_still_gets_its_jacobian():
    def double(x, slope):
        return tf.custom_gradient(lambda x: (2 * x, lambda g: tf.constant(slope * g.numpy())))(x)

    compare = partial(crosscheck.compare, lambda x: 2 * x, frameworks=("jax", "tensorflow"))
    report = compare(partial(double, slope=2), np.arange(40.0))
    assert report.passed and report.totals["dense_jacobians"] == 1
    assert not compare(partial(double, slope=3), np.arange(40.0)).passed


def test_the_table_says_what_tf_impl_has():
    listed = {name for name, operation in OPERATIONS.items() if operation.run.in_tensorflow is not None}
    assert listed == set(OPERATIONS) & set(tf_impl.__all__)


def test_run_includes_tf_impl_and_can_fail_it(monkeypatch):
    report = crosscheck.run(cases=[CASE])
    assert report.passed and "tensorflow" in [row.subject for row in report.rows]
    sample = tf_impl.sample
    monkeypatch.setattr(tf_impl, "sample", lambda image, p, **k: sample(image, tf.stop_gradient(p), **k))
    (failure,) = crosscheck.run(cases=[CASE], backends=["tensorflow"]).failures
    assert (
        failure.mismatch.cause == "wrong gradient with respect to coords"
        and "--backend tensorflow" in failure.replay
    )


def test_a_spline_is_unsupported_and_proves_nothing():
    report = crosscheck.run(cases=["sample-spline3-mirror-1d-float32"], backends=["tensorflow"])
    assert report.unsupported and not report.failures and not report.passed


def scheduled(backends, operations=()):
    chosen = discovery.discover(backends, ["cpu"]).found
    tasks = schedule(
        select_operations(operations, {}), chosen, builtin_pictures(), full=False, search=0, seed=0
    )
    return [task for task in tasks if "tensorflow" in [one.label for one in task.implementations]]


def test_alone_it_takes_every_pair_that_it_has():
    def pairs(tasks):
        return {pair for task in tasks for pair in combinations(task.case.options.items(), 2)}

    tasks = scheduled(["tensorflow"], ["map_coordinates"])
    assert all(task.case.options["order"] < 2 and task.implementations[0].dense for task in tasks)
    options = {option.name: option.values for option in OPERATIONS["map_coordinates"].options}
    for name in ("ndim", "dtype", "strides"):
        assert {(("mode", m), (name, v)) for m in options["mode"] for v in options[name]} <= pairs(tasks)


def test_among_others_it_takes_each_operation_and_no_spline():
    cases = [task.case for task in scheduled([])]
    assert {case.name for case in cases} == set(OPERATIONS) & set(tf_impl.__all__)
    assert not [
        case for case in cases if case.options.get("mode") in SPLINES or case.options.get("order", 0) > 1
    ]


def test_without_tensorflow(monkeypatch, command, refused):
    monkeypatch.setattr(discovery, "find_spec", lambda name: None)
    finished = command("run", "--case", "pixel_grid-2d")
    assert finished.code == 0 and "TensorFlow: not installed" in finished.out
    assert "not installed" in refused("run", "--backend", "tensorflow")


def test_a_tensorflow_that_does_not_load_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tf_impl", None)
    with pytest.raises(UsageError, match=r"TensorFlow is installed but does not load.*--backend"):
        implementations._start_tensorflow.__wrapped__("cpu")


@pytest.mark.slow
def test_it_is_imported_only_when_needed_and_after_triton():
    script = """
import sys, crosscheck
assert crosscheck.run(cases=["draw.lines"]).passed and "tensorflow" not in sys.modules
"""
    finished = python("-c", script)
    assert finished.returncode == 0, finished.stderr
    pytest.importorskip("triton")
    script = """
import sys
from crosscheck._engine.implementations import TfImpl
TfImpl("cpu").function("sample")
assert list(sys.modules).index("triton") < list(sys.modules).index("tensorflow.python")
"""
    finished = python("-c", script)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.slow
def test_every_pair_agrees():
    crosscheck.run(backends=["tensorflow"], jobs=None).raise_if_failed()
