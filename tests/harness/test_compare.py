from collections import OrderedDict, namedtuple
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ref_jax
from crosscheck import compare

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(4, 5)), RNG.normal(size=(5, 3))
TORCH = {"frameworks": ("torch", "torch")}


def layer_jax(x, w, gain):
    return jax.nn.log_softmax(gain * jnp.tanh(x @ w))


def layer_torch(x, w, gain):
    return F.log_softmax(gain * torch.tanh(x @ w), -1)


def layer_numpy(x, w, gain):
    y = gain * np.tanh(x @ w)
    return y - np.log(np.exp(y).sum(-1, keepdims=True))


def causes(report):
    return [failure.mismatch.cause for failure in report.failures]


def test_code_that_has_nothing_to_do_with_sampling():
    report = compare(
        layer_jax, layer_torch, X, W, 2.0, order=2, dtypes=["float64", np.float32, torch.bfloat16]
    )
    assert report.passed, str(report)
    counts = [
        report.totals[k] for k in ("outputs", "dense_jacobians", "forward_derivatives", "second_derivatives")
    ]
    assert counts == [3, 6, 3, 6]
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_finite_differences_stand_in_for_numpy(dtype):
    options = {"frameworks": ("numpy", "torch"), "dtypes": [dtype]}
    assert compare(layer_numpy, layer_torch, X, W, 2.0, **options).totals["passed"] == 1
    steeper = compare(
        layer_numpy, lambda x, *rest: layer_torch(1.1 * x - 0.1 * x.detach(), *rest), X, W, 2.0, **options
    )
    assert causes(steeper) == ["wrong gradient with respect to argument 0"]


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-10), ("float32", 1e-4)])
def test_a_small_error_in_one_element_is_located(dtype, error):
    bump = torch.zeros(4, 5, dtype=torch.float64)
    bump[2, 3] = error
    (failure,) = compare(torch.sin, lambda x: x.sin() + bump.to(x), X, dtypes=[dtype], **TORCH).failures
    assert (failure.mismatch.index, failure.mismatch.wrong) == ((2, 3), 1)
    assert failure.mismatch.expected == pytest.approx(np.sin(X[2, 3]))


class Square(torch.autograd.Function):
    """Has a plain backward and nothing else, and that runs in NumPy."""

    @staticmethod
    def forward(context, x, slope):
        context.slope = slope * x.detach().numpy()
        return x * x

    @staticmethod
    def backward(context, gradient):
        return torch.from_numpy(gradient.detach().numpy() * context.slope), None


def test_a_jacobian_needs_only_the_plain_backward():
    assert compare(jnp.square, lambda x: Square.apply(x, 2), X).totals["dense_jacobians"] == 1
    assert causes(compare(jnp.square, lambda x: Square.apply(x, 2.001), X)) == [
        "wrong gradient with respect to argument 0"
    ]
    second = compare(jnp.square, lambda x: Square.apply(x, 2), X, order=2)
    assert causes(second) == ["wrong second derivative with respect to argument 0"]
    assert "forward-mode" in second.unsupported[0].reason


def test_a_wrong_forward_mode_is_caught():
    class Doubling(torch.autograd.Function):
        forward = staticmethod(lambda context, x: 2 * x)
        backward = staticmethod(lambda context, gradient: 2 * gradient)
        jvp = staticmethod(lambda context, tangent: 0 * tangent)

    assert compare(lambda x: 2 * x, Doubling.apply, X).passed
    assert causes(compare(lambda x: 2 * x, Doubling.apply, X, order=2)) == ["wrong forward-mode derivative"]


def test_tuples_are_compared_part_by_part():
    def reference(x):
        return x**2, jax.lax.stop_gradient(x + 1), x.argmax()

    assert compare(reference, lambda x: (x**2, (x + 1).detach(), x.argmax()), X).passed
    assert causes(compare(reference, lambda x: (x**2, x + 1, x.argmax()), X)) == [
        "wrong gradient of part 1 with respect to argument 0"
    ]
    assert causes(compare(reference, lambda x: (x**2, x.detach() + 1, x.argmin()), X)) == [
        "wrong output of part 2"
    ]
    assert causes(compare(reference, lambda x: (x**2, x.detach() + 1), X)) == ["wrong shape"]
    silent = compare(reference, lambda x: (x**2, x.detach() + 1 + 0 * x, x.argmax()), X)
    assert causes(silent) == ["gradient of part 1 on one side only"]


def test_scalars_dicts_integers_and_no_arguments():
    index = np.array([3, 0])
    assert compare(
        lambda x, i, s: {"a": x[i].sum() * s}, lambda x, i, s: {"a": x[i].sum() * s}, X, index, np.float64(2)
    )
    assert compare(lambda: jnp.arange(3), lambda: torch.arange(3))
    assert not compare(lambda x: x[:0], lambda x: x[:0], X).passed  # nothing was compared


def test_wrt_order_and_tolerances():
    def frozen(x, w, gain):
        return layer_torch(x, w.detach(), gain) + 1e-6

    loose = {"frameworks": ("torch", "torch"), "atol": 1e-5}
    assert causes(compare(layer_torch, frozen, X, W, 2.0, **loose)) == [
        "wrong gradient with respect to argument 1"
    ]
    assert compare(layer_torch, frozen, X, W, 2.0, wrt=[0], **loose).passed
    assert compare(layer_torch, frozen, X, W, 2.0, order=0, **loose).passed


def test_non_finite_results_must_be_the_same():
    assert compare(jnp.log, torch.log, np.array([-1.0, 0.0, 2.0]), order=0).passed
    assert not compare(jnp.log, lambda x: x.log().nan_to_num(), np.array([-1.0, 2.0]), order=0).passed
    assert not compare(lambda x: 1 / x, lambda x: -1 / x, np.zeros(1), order=0).passed


def test_a_narrow_result_does_not_widen_its_own_limit():
    assert "wrong dtype" in causes(compare(torch.sin, lambda x: x.sin().half(), X, **TORCH))


def test_a_random_reference_excuses_nothing():
    assert not compare(lambda x: x + torch.rand_like(x), lambda x: x + 0.5, X, **TORCH).passed


def test_ties_are_not_excused():
    assert not compare(torch.round, lambda x: (x + 0.5).floor(), np.array([0.5, 1.5, 0.2]), **TORCH).passed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_false_alarm_where_rounding_is_amplified_or_cancels(dtype):
    for seed in range(20):
        x, grid = np.random.default_rng(seed).uniform(-1, 1, (2, 1, 2, 90, 2))
        options = {"dtypes": [dtype], **TORCH}
        compare(
            lambda x: (300 * x).sin(), lambda x: (3 * (100 * x)).sin(), x[0, 0, :9], **options
        ).raise_if_failed()
        compare(
            lambda x: x.softmax(0).sum(), lambda x: (x.exp() / x.exp().sum()).sum(), x.ravel(), **options
        ).raise_if_failed()
    compare(
        ref_jax.grid_sample, lambda x, g: F.grid_sample(x, g, align_corners=False), x, grid, dtypes=[dtype]
    ).raise_if_failed()


def test_what_either_side_raises_is_a_result():
    assert causes(compare(jnp.sin, lambda x: x[9], X)) == ["raised IndexError"]
    assert causes(compare(lambda x: 1 / 0, torch.sin, X)) == ["the reference raised ZeroDivisionError"]


def test_a_jacobian_too_large_is_announced():
    report = compare(torch.sin, torch.sin, RNG.normal(size=(100, 100)), **TORCH)
    assert report.passed and report.totals["gradients"] == 1 and "too large" in str(report)


@pytest.mark.parametrize(
    ("args", "options", "error"),
    [
        ([np.ones(2, complex)], {}, TypeError),
        ([X], {"wrt": [1]}, ValueError),
        ([X], {"wrt": 0.5}, ValueError),
        ([X], {"dtypes": ["int32"]}, ValueError),
        ([X], {"frameworks": "torch"}, ValueError),
        ([X], {"frameworks": ("jax", "numpy"), "device": "cuda"}, ValueError),
    ],
)
def test_bad_arguments(args, options, error):
    with pytest.raises(error, match="got"):
        compare(jnp.sin, torch.sin, *args, **options)


def test_dicts_must_have_the_same_keys():
    (failure,) = compare(lambda x: [{"a": x, "b": -x}], lambda x: [{"a": x, "c": -x}], X, **TORCH).failures
    assert "has the keys ['a', 'c']; expected ['a', 'b']" in failure.message


def test_an_imaginary_part_is_not_dropped():
    assert causes(compare(lambda x: x, lambda x: x + 1j, X, **TORCH)) == ["wrong dtype"]


def test_arrays_inside_an_argument_are_said_to_go_unchecked():
    def scaled(parameters, x):
        return x * float(parameters["w"].sum())

    assert "arrays inside argument 0" in compare(scaled, scaled, {"w": W}, X, **TORCH).omissions[0]


@pytest.mark.parametrize(
    ("reference", "port", "x"),
    [
        (jnp.tanh, torch.tanh, np.abs(X).astype(np.float32) + 6),
        (jax.nn.softmax, lambda x: x.softmax(-1), 30 * X),
        (lambda x: jnp.sin(x.astype("float32")), lambda x: x.float().sin(), X),
        (jnp.sin, torch.sin, X.astype(">f8")),
    ],
    ids=["saturated tanh", "saturated softmax", "narrowed inside", "big-endian"],
)
def test_no_false_alarm_between_the_frameworks_own_functions(reference, port, x):
    compare(reference, port, x).raise_if_failed()
    assert not compare(reference, lambda x: port(x) * 1.001, x).passed


@pytest.mark.parametrize(
    ("reference", "port", "cause"),
    [
        (lambda x: {"a": x, "b": -x}, lambda x: (x, -x), "wrong structure"),
        (lambda x: (x, -x), lambda x: {"a": x, "b": -x}, "wrong structure"),
        (lambda x: ((x, x), x), lambda x: (x, (x, x)), "wrong structure"),
        (lambda x: x, lambda x: [x], "wrong structure"),
        (lambda x: (x, None), lambda x: (None, x), "wrong structure"),
        (lambda x: {"a": (x, x), "b": x}, lambda x: {"a": x, "b": (x, x)}, "wrong structure"),
        (lambda x: x.floor(), lambda x: x.floor().long(), "wrong dtype"),
        (lambda x: (x, x.argmax()), lambda x: (x, x.argmax().double()), "wrong dtype"),
        (lambda x: x > 0, lambda x: (x > 0).int(), "wrong dtype"),
        (lambda x: x > 0, lambda x: (x > 0).double(), "wrong dtype"),
    ],
)
def test_structure_and_the_kind_of_type_are_judged(reference, port, cause):
    assert causes(compare(reference, port, X, **TORCH)) == [cause]


def test_sequences_are_alike_and_so_are_dicts_and_integers():
    pair = namedtuple("Pair", "first second")
    assert compare(
        lambda x: [(x, x.argmax()), {"a": x, "b": -x}],
        lambda x: (pair(x, x.argmax().to(torch.uint8)), OrderedDict(b=-x, a=x)),
        X,
    ).passed


def test_results_that_are_only_nan_compare_nothing():
    negative = -np.abs(X)
    report = compare(jnp.log, torch.sqrt, negative, order=0)
    assert report.verdict == "FAILED: nothing was compared" and "only NaN" in report.omissions[0]
    assert not compare(jnp.log, torch.log, negative).passed
    assert causes(compare(jnp.log, torch.abs, negative)) == ["wrong output"]

    assert not compare(lambda x: x.abs() / 0, lambda x: (x.abs() + 1e3).exp(), X, order=0, **TORCH).passed

    partly = compare(lambda x: (x, x.log()), lambda x: (x, x.sqrt()), negative, order=0, **TORCH)
    assert partly.passed and partly.totals["outputs"] == 1 and "output of part 1" in partly.omissions[0]
    steep = compare(*[lambda x: (x - x).sqrt()] * 2, X, **TORCH)
    assert steep.totals["gradients"] == 0 and "gradient with respect to argument 0" in steep.omissions[0]


def test_the_parameters_of_a_model_are_said_to_go_unchecked():
    model = torch.nn.Linear(5, 3).double()
    for port in (model, model.forward, lambda x: model(x), partial(lambda m, x: m(x), model)):
        report = compare(torch.nn.Sequential(model), port, X, **TORCH)
        assert report.passed and "parameters of the reference's Sequential" in str(report)
        assert "port's Linear" in report.omissions[1] and "functional_call" in report.omissions[1]
    assert not compare(model, model, X, order=0, **TORCH).omissions
    assert not compare(torch.nn.Tanh(), torch.tanh, X, **TORCH).omissions

    def stateless(x, weight, bias):
        return torch.func.functional_call(model, {"weight": weight, "bias": bias}, x)

    report = compare(lambda x, weight, bias: x @ weight.T + bias, stateless, X, W.T, W[0])
    assert report.passed and report.totals["gradients"] == 3 and not report.omissions


def test_the_value_of_the_differentiated_call_is_judged():
    report = compare(torch.sin, lambda x: x.sin() + 100 * x.requires_grad, X, **TORCH)
    assert causes(report) == ["wrong output with gradients on"]
