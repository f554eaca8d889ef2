"""`compare` on nested arguments: what each function gets, and how a fault is named."""

import json
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call

from crosscheck import compare

RNG = np.random.default_rng(0)
X, W, B = RNG.normal(size=(2, 5)), RNG.normal(size=(5, 3)), RNG.normal(size=3)
TORCH = {"frameworks": ("torch", "torch")}
Layer = namedtuple("Layer", "kernel bias")


def causes(report):
    return [failure.mismatch.cause for failure in report.failures]


def differentiated(report):
    return [m.argument for m in report.outcomes[0].measurements if m.kind == "gradient"]


def steeper(x, gain=1.01):
    """The same values, with a wrong gradient."""
    return x.detach() + gain * (x - x.detach())


def layers(count, width=6):
    """In the order in which JAX keeps them, and with biases of 0, as Flax makes them."""
    rng = np.random.default_rng(1)
    kernels = rng.normal(size=(count, width, width)).astype(np.float32) / width**0.5
    named = {f"layer{i}": {"bias": np.zeros(width, np.float32), "kernel": k} for i, k in enumerate(kernels)}
    return dict(sorted(named.items())), rng.normal(size=(1, width)).astype(np.float32)


def network(parameters, x, fault=None, faulty=0):
    def layer(x, kernel, bias):
        return torch.tanh(x @ kernel + bias)

    for index in range(len(parameters)):
        x = (fault if fault and index == faulty else layer)(x, **parameters[f"layer{index}"])
    return x


def test_every_leaf_is_converted_differentiated_and_named():
    def model(p, batch, total):
        return total((batch[0] @ p["net"][0].kernel + p["net"][0].bias)[:, p["rows"]] * p["gain"], p["axis"])

    parameters = {
        "net": [Layer(torch.nn.Parameter(torch.tensor(W)), jnp.asarray(B))],
        "rows": torch.tensor([2, 0]),
        "gain": np.float64(2),
        "axis": 1,
        "spare": None,
        "unused": B,
    }
    report = compare(lambda *a: model(*a, jnp.sum), lambda *a: model(*a, torch.sum), parameters, (X,))
    assert report.passed and report.totals["dense_jacobians"] == 5
    assert differentiated(report) and set(differentiated(report)) == {
        "argument 0['net'][0].kernel",
        "argument 0['net'][0].bias",
        "argument 0['gain']",
        "argument 0['unused']",
        "argument 1[0]",
    }
    assert report.omissions == ["argument 0['unused'], whose gradient is 0 on both sides [1 case]"]
    assert "argument 0: 24 numbers in 5 arrays" in str(report)


@pytest.mark.parametrize(
    "container", [OrderedDict, MappingProxyType, lambda items: defaultdict(list, items), "FrozenDict"]
)
def test_containers_keep_their_types_and_all_else_is_untouched(container):
    if container == "FrozenDict":
        container = pytest.importorskip("flax.core").FrozenDict
    others = (2, 0.5, "text", None, np.int64(3), np.float32, np.array(["a"]), [4, (5,)])
    given, settings = container({"w": W, "others": others}), {"sizes": [1, 2]}

    def function(p, own):
        assert type(p) is type(given) and list(p) == ["w", "others"] and own is settings
        assert all(got is sent for got, sent in zip(p["others"], others, strict=True))
        return p["w"].sin()

    assert differentiated(compare(function, function, given, settings, **TORCH)) == ["argument 0['w']"]


@pytest.mark.parametrize(
    "x", [torch.tensor(X, requires_grad=True), torch.tensor(X).bfloat16(), jnp.asarray(X), X.astype(">f4")]
)
def test_an_argument_may_be_any_frameworks_array(x):
    assert compare(torch.sin, torch.sin, x, **TORCH).totals["dense_jacobians"] == 1
    assert not compare(torch.sin, lambda x: steeper(x, 2).sin(), x, **TORCH).passed


def test_what_no_derivative_can_reach_is_named():
    @dataclass
    class Weights:
        kernel: np.ndarray

    def function(weights, buffers, x, key):
        return x @ torch.from_numpy(weights.kernel) * buffers["phase"].abs()

    report = compare(function, function, Weights(W), {"phase": B + 1j}, X, jax.random.key(0), **TORCH)
    assert report.passed and differentiated(report) == ["argument 2"]
    assert [line.split(",")[0] for line in report.omissions] == [
        "derivatives with respect to argument 0",
        "derivatives with respect to argument 1['phase']",
    ]


@pytest.mark.parametrize(
    ("wrt", "expected"),
    [
        (0, "abcd"),
        ((1,), "x"),
        ("enc", "abc"),
        ("enc.conv", "ab"),
        ("enc/conv/weight", "a"),
        ("argument 0['enc']['conv2']", "c"),
        (["0", 1], "dx"),
        ([(0, "enc", "conv.bias")], "b"),
    ],
)
def test_wrt_takes_positions_paths_and_their_starts(wrt, expected):
    def function(p, x):
        return sum(p["enc"].values()) * p[0] * x

    names = {"a": "0['enc']['conv.weight']", "b": "0['enc']['conv.bias']", "c": "0['enc']['conv2']"}
    names |= {"d": "0[0]", "x": "1"}
    parameters = {"enc": {"conv.weight": B, "conv.bias": B, "conv2": B}, 0: B}
    report = compare(function, function, parameters, B, wrt=wrt, **TORCH)
    assert differentiated(report) == [f"argument {names[letter]}" for letter in expected]


def test_a_wrong_path_gets_the_nearest_one():
    with pytest.raises(ValueError, match=r"such as 'layer1.kernel'; got 'layer1.kernal'"):
        compare(network, network, *layers(3), wrt="layer1.kernal", **TORCH)


FAULTS = {
    "the gradient of a leaf": (
        lambda x, kernel, bias: torch.tanh(x @ steeper(kernel) + bias),
        "gradient with respect to argument 0['layer10']['kernel'] at",
    ),
    "a detached leaf": (
        lambda x, kernel, bias: torch.tanh(x @ kernel + bias.detach()),
        "gradient with respect to argument 0['layer10']['bias'] at",
    ),
    "a copied leaf": (
        lambda x, kernel, bias: torch.tanh(x @ torch.tensor(kernel.tolist()) + bias),
        "no gradient flows to argument 0['layer10']['kernel']",
    ),
    "the backward pass": (
        lambda x, kernel, bias: steeper(torch.tanh(x @ kernel + bias)),
        "23 of 27 differ: the 22 from argument 0['layer0']['bias'] to argument 0['layer10']['kernel'],",
    ),
    "a transposed kernel": (
        lambda x, kernel, bias: torch.tanh(x @ kernel.T + bias),
        "argument 0['layer10']['kernel'] is one number throughout",
    ),
    "a scaled kernel": (
        lambda x, kernel, bias: torch.tanh(1.1 * x @ kernel + bias),
        "Look at the layer of argument 0['layer10']['kernel'],",
    ),
    "another activation": (
        lambda x, kernel, bias: torch.sigmoid(x @ kernel + bias),
        "Look at the layer of argument 0['layer11']['kernel'], and at the step before",
    ),
    "a forgotten kernel": (
        lambda x, kernel, bias: torch.tanh(x + bias),
        "Only the reference's result has a gradient with respect to argument 0['layer10']['kernel']",
    ),
}


@pytest.mark.parametrize(("fault", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_one_layer_is_named_by_its_path(fault, words):
    (failure,) = compare(network, lambda p, x: network(p, x, fault, 10), *layers(13), **TORCH).failures
    assert words in failure.message


def test_a_level_kernel_before_a_normalization_says_nothing_of_its_layout():
    def block(p, x, activation=torch.tanh):
        return F.layer_norm(x + activation(x @ p[0] + p[1]) @ p[2], (5,))

    (failure,) = compare(block, lambda p, x: block(p, x, F.gelu), (W, B, W.T), X, **TORCH).failures
    assert "Look at the layer of argument 0[2], and at the step before" in failure.message


def test_a_stateless_call_under_any_name_draws_no_advice():
    model, call = nn.Linear(5, 3).double(), functional_call
    report = compare(
        partial(functional_call, model), lambda p, x: call(model, p, x), model.state_dict(), X, **TORCH
    )
    assert report.passed and not report.omissions


def test_a_gradient_that_jax_stops_is_a_fault():
    report = compare(
        lambda p: p[0].sin(), lambda p: jnp.sin(jax.lax.stop_gradient(p[0])), [B], frameworks=("torch", "jax")
    )
    assert causes(report) == ["wrong gradient with respect to argument 0[0]"]


def test_the_parts_of_a_dict_are_named_by_their_keys():
    def function(x, change=lambda x: x):
        return {"loss": x.sum(), "aux": {"flow": change(x), 7: x}}

    report = compare(function, lambda x: function(x, steeper), B, **TORCH)
    assert causes(report) == ["wrong gradient of result['aux']['flow'] with respect to argument 0"]


def test_many_parts_are_differentiated_together():
    def step(p, faulty=None):
        return [(steeper(leaf) if index == faulty else leaf) * 0.9 for index, leaf in enumerate(p)]

    parameters = list(RNG.normal(size=(70, 2)))
    report = compare(step, step, parameters, **TORCH)
    assert report.passed and report.totals["gradients"] == 70 and "taken together" in str(report)
    assert causes(compare(step, lambda p: step(p, 41), parameters, **TORCH)) == [
        "wrong gradient of all parts with respect to argument 0[41]"
    ]


def test_keys_stay_text(tmp_path):
    key = "<script>[red]\x1b[2J\n{0}"
    report = compare(lambda p: p[key] * 2, lambda p: steeper(p[key]) * 2, {key: B}, **TORCH)
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert repr(key) in str(report) and "\x1b" not in str(report)
    assert "<script>" not in page and "&lt;script&gt;[red]" in page
    assert repr(key) in json.loads(report.to_json())["failures"][0]["cause"]


def test_one_array_at_two_paths_is_two_leaves():
    report = compare(lambda p: p[0] + 2 * p[1], lambda p: 2 * p[0] + p[1], [B, B], **TORCH)
    assert causes(report) == [f"wrong gradient with respect to argument 0[{index}]" for index in (0, 1)]


def test_a_state_dict_with_tied_weights_and_running_statistics():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 5), nn.BatchNorm1d(5), nn.Linear(5, 5)).double().eval()
    model[2].weight = model[0].weight

    def by_hand(p, x, change=lambda x: x):
        x = (x @ p["0.weight"].T + p["0.bias"] - p["1.running_mean"]) / (p["1.running_var"] + 1e-5).sqrt()
        return (x * change(p["1.weight"]) + p["1.bias"]) @ p["2.weight"].T + p["2.bias"]

    def module(p, x):
        return functional_call(model, p, x)

    report = compare(module, by_hand, model.state_dict(), X, **TORCH)
    assert report.passed and len(differentiated(report)) == 6
    assert "argument 0['2.weight']; tied" in report.omissions[0]
    assert "argument 0['1.running_mean'], argument 0['1.running_var'], which" in report.omissions[1]
    faulty = compare(lambda p, x: by_hand(p, x, torch.detach), module, model.state_dict(), X, **TORCH)
    assert causes(faulty) == ["wrong gradient with respect to argument 0['1.weight']"]


def linear(p, x):
    return x @ p["w"] + p["b"]


WRITTEN_FOR_NUMPY = {
    "from_numpy": lambda p, x: x @ torch.from_numpy(p["w"]) + torch.from_numpy(p["b"]),
    "tensor": lambda p, x: x @ torch.tensor(p["w"]) + torch.tensor(p["b"]),
    "tensor and as_tensor": lambda p, x: x @ torch.tensor(p["w"]) + torch.as_tensor(p["b"]),
    "another std": lambda p, x: (
        x @ torch.as_tensor(p["w"]) + torch.as_tensor(p["b"] * (p["b"].std() / B.std()))
    ),
}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("port", WRITTEN_FOR_NUMPY.values(), ids=WRITTEN_FOR_NUMPY)
def test_a_function_that_needs_its_containers_unconverted_gets_them_so(port):
    parameters = {"w": W, "b": B}
    report = compare(linear, port, parameters, X, **TORCH)
    assert report.passed and differentiated(report) == ["argument 1"]
    assert "arrays inside argument 0, which the port got unconverted" in report.omissions[0]
    assert report.verdict.endswith("No derivatives were taken with respect to argument 0")
    assert causes(compare(linear, lambda p, x: port(p, x) + 1, parameters, X, **TORCH)) == ["wrong output"]
    assert not compare(linear, port, parameters, X, wrt=[0], **TORCH).passed


def test_only_the_container_that_must_stay_unconverted_does():
    def reference(p, table, x):
        return linear(p, x) * np.cumsum(np.asarray(table[0]))

    def port(p, table, x):
        return F.linear(x, p["w"].T, p["b"]) * table[0].cumsum(0)

    report = compare(reference, port, {"w": W, "b": B}, [B], X)
    assert report.passed and len(differentiated(report)) == 3
    assert "inside argument 1, which the reference got unconverted" in report.omissions[0]


def test_an_error_of_the_functions_own_is_not_put_down_to_conversion():
    class Broken(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())
        backward = staticmethod(lambda context, gradient: 1 / 0)

    parameters = {"w": torch.tensor(W), "b": torch.tensor(B)}
    assert causes(compare(linear, lambda p, x: x @ p["v"], parameters, X, **TORCH)) == ["raised KeyError"]
    report = compare(linear, lambda p, x: x @ p["w"] + Broken.apply(p["b"]), parameters, X, **TORCH)
    assert causes(report) == ["gradient: raised ZeroDivisionError"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_false_alarm_among_millions_of_relus(seed):
    def model(p, x, relu):
        for kernel, bias in p:
            x = x + relu(x @ kernel + bias) @ kernel.T / 4
        return x

    rng = np.random.default_rng(seed)
    parameters = [(rng.normal(size=(128, 128)) / 12, rng.normal(size=128)) for _ in range(12)]
    x = rng.normal(size=(4096, 128))
    report = compare(
        lambda p, x: model(p, x, jax.nn.relu),
        lambda p, x: model(p, x, F.relu),
        parameters,
        x,
        dtypes="float32",
    )
    report.raise_if_failed()
