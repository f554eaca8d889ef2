"""The limit that `compare` measures: tight beside large arrays and large values, and fair to honest ports."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from crosscheck import compare

TORCH = {"frameworks": ("torch", "torch")}
LOWEST = float(np.finfo(np.float32).min)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def causes(report):
    return [failure.mismatch.cause for failure in report.failures]


def through_half(x):
    return x + (x.half().to(x.dtype) - x).detach()


class HalfBackward(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: gradient.half().float())


LOCAL = {
    "elementwise": torch.sin,
    "softmax": lambda x: x.softmax(-1),
    "layer norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "convolution": lambda x: F.conv2d(x, torch.from_numpy(normal(2, 3, 3, 3))),
}


@pytest.mark.parametrize(
    "function", [torch.sin, lambda x: F.batch_norm(x, None, None, training=True)], ids=["sin", "batch norm"]
)
def test_half_precision_is_caught_in_a_batch_of_images(function):
    report = compare(function, lambda x: through_half(function(x)), normal(8, 3, 224, 224), order=0, **TORCH)
    assert causes(report) == ["wrong output"]


@pytest.mark.parametrize("function", LOCAL.values(), ids=LOCAL)
def test_the_limit_of_a_local_function_does_not_grow_with_its_argument(function):
    x = normal(2, 3, 128, 128)
    assert causes(compare(function, lambda x: function(x) * (1 + 5e-5), x, **TORCH)) == ["wrong output"]
    assert causes(compare(function, lambda x: function(HalfBackward.apply(x)), x, **TORCH)) == [
        "wrong gradient with respect to argument 0"
    ]


def test_the_small_gradient_of_a_large_mean_is_judged():
    def loss(x, gain=1.0):
        return (gain * x + (1 - gain) * x.detach()).square().mean()

    assert causes(compare(loss, lambda x: loss(x, 1.02), normal(500_000), **TORCH)) == [
        "wrong gradient with respect to argument 0"
    ]


def test_a_long_sum_widens_only_its_own_limit():
    x = np.abs(normal(300_000))

    def reference(x, gain=1.0):
        return x.sin() * gain, torch.cat([x.sum()[None], x[:9] * gain])

    assert causes(compare(reference, lambda x: reference(x, 1 + 1e-4), x, order=0, **TORCH)) == [
        "wrong output of part 0",
        "wrong output of part 1",
    ]


@pytest.mark.parametrize("fill", [-1e4, -1e9, 1e30, LOWEST])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("source", ["constant", "added", "argument"])
def test_mask_values_hide_no_error(fill, share, source):
    x = normal(12, 16)
    masked = np.random.default_rng(1).permutation(x.size).reshape(x.shape) < share * x.size

    def function(x, masked, bias, error=0.0):
        x = 2 * x + error
        return {"constant": x.masked_fill(masked, fill), "added": x + fill * masked, "argument": x + bias}[
            source
        ]

    args, options = (x, masked, (fill * masked).astype(np.float32)), {"order": 0, **TORCH}
    assert compare(function, function, *args, **options).passed
    for tolerance in ({}, {"rtol": 1e-6}):
        report = compare(function, lambda *args: function(*args, 1e-3), *args, **options, **tolerance)
        assert causes(report) == ["wrong output"]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_the_lowest_number_of_any_type_hides_no_error(dtype):
    def causal(x, fill=torch.finfo(dtype).min):  # noqa: B008
        return x.masked_fill(torch.ones_like(x).triu(1).bool(), fill)

    x, options = normal(8, 8), {"dtypes": [dtype], **TORCH}
    assert compare(causal, causal, x, **options).passed
    assert not compare(causal, lambda x: causal(x + 0.5), x, **options).passed
    assert not compare(causal, lambda x: causal(x, -1e4), x, **options).passed


@pytest.mark.parametrize("fill", [-1e4, -1e9, LOWEST])
def test_a_mask_of_floating_ones_hides_no_error(fill):
    def scores(x, keep, error=0.0):
        return x + error + (1 - keep) * fill

    args = normal(12, 16), np.tri(12, 16, dtype=np.float32)
    assert compare(scores, lambda x, keep: x + (fill - fill * keep), *args, **TORCH).passed
    assert causes(compare(scores, lambda *args: scores(*args, 1e-3), *args, **TORCH)) == ["wrong output"]


def test_the_zeros_of_a_mask_are_judged():
    def bias(x, keep=0.0):
        return torch.where(x > 0, keep, -1e9)

    assert not compare(bias, lambda x: bias(x, 1.0), normal(6, 6), **TORCH).passed


def test_outliers_hide_no_error_in_values_or_derivatives():
    x = 10 * normal(200)
    assert not compare(torch.exp, lambda x: x.exp() + 0.1, x, **TORCH).passed
    x = np.append(1 + np.abs(normal(20)), np.float32(1e-12))
    assert causes(compare(torch.log, lambda x: x.log() + 0.01 * (x - x.detach()), x, **TORCH)) == [
        "wrong gradient with respect to argument 0"
    ]


def in_turn(x):
    """The sums of the first 1, 2, ... elements along the last axis, rounded at every step."""
    exact = x.cumsum(-1)
    return exact + (torch.from_numpy(x.detach().numpy().cumsum(-1)) - exact).detach()


def attention(q, k, v, bias):
    scores = q @ k.mT / 4 + bias
    return scores, scores.softmax(-1) @ v


def attention_by_hand(q, k, v, bias):
    scores = in_turn((q / 4)[..., None, :] * k[..., None, :, :])[..., -1] + bias
    weights = (scores - scores.amax(-1, keepdim=True).detach()).exp()
    return scores, weights @ v / weights.sum(-1, keepdim=True)


def blur_by_fft(x, w):
    length = len(x) + len(w) - 1
    spectrum = torch.fft.rfft(x, length) * torch.fft.rfft(w.flip(0), length)
    return torch.fft.irfft(spectrum, length)[len(w) - 1 : len(x)]


def standardize(x):
    centred = x - in_turn(x)[..., -1:] / x.shape[-1]
    return centred / (in_turn(centred**2)[..., -1:] / x.shape[-1] + 1e-5).sqrt()


def crowded(x):
    return torch.where(torch.arange(len(x)) % 10 > 0, 0, torch.arange(len(x)) // 10)


ROW_SCALES = np.float32(10.0) ** (6 * (np.arange(70) % 2))[:, None].astype(np.float32)
HONEST = {
    "matmul": (
        torch.matmul,
        lambda a, b: in_turn(a[:, None] * b.T)[..., -1],
        lambda n: [n(6, 5000), n(5000, 7)],
    ),
    "matmul of rows on two scales": (
        torch.matmul,
        lambda a, b: in_turn(a[:, None] * b.T)[..., -1],
        lambda n: [n(70, 40) * ROW_SCALES, n(40, 70)],
    ),
    "convolution": (
        F.conv2d,
        lambda x, w: (w.flatten(1) @ F.unfold(x, 3)).unflatten(-1, (30, 30)),
        lambda n: [n(2, 32, 32, 32), n(4, 32, 3, 3)],
    ),
    "convolution by FFT beside black": (
        lambda x, w: F.conv1d(x[None], w[None, None])[0],
        blur_by_fft,
        lambda n: [1e3 * np.abs(n(5000)) * (np.arange(5000) < 2000), np.abs(n(9))],
    ),
    "softmax": (
        lambda x: x.softmax(-1),
        lambda x: x.exp() / in_turn(x.exp())[..., -1:],
        lambda n: [n(2, 30_000)],
    ),
    "layer norm": (lambda x: F.layer_norm(x, x.shape[-1:]), standardize, lambda n: [3 + n(3, 20_000)]),
    "a long sum, and its terms": (
        lambda x: (x * x, (x * x).sum()),
        lambda x: (x**2, in_turn(x**2)[-1]),
        lambda n: [n(200_000)],
    ),
    "cumsum": (lambda x: x.cumsum(0), in_turn, lambda n: [n(100_000)]),
    "cumsum of positive numbers": (lambda x: x.cumsum(0), in_turn, lambda n: [np.abs(n(100_000))]),
    "one crowded bin": (
        lambda x: torch.zeros_like(x).index_add(0, crowded(x), x),
        lambda x: torch.zeros_like(x).index_add(0, crowded(x).flip(0), x.flip(0)),
        lambda n: [np.abs(n(100_000))],
    ),
    "a shared weight": (
        lambda x, w: x * w,
        lambda x, w: x * w.gather(0, torch.zeros(len(x), dtype=torch.long)),
        lambda n: [n(100_000), n(1)],
    ),
    **{
        f"attention masked by {fill:g}": (
            attention,
            attention_by_hand,
            lambda n, fill=fill: [
                3 * n(2, 50, 16),
                n(2, 50, 16) * 2,
                n(2, 50, 8),
                np.triu(n(50, 50) * 0 + fill, 1),
            ],
        )
        for fill in (-1e4, -1e9, LOWEST, -np.inf)
    },
    "attention that is not saturated": (
        attention,
        attention_by_hand,
        lambda n: [n(2, 40, 16), n(2, 50, 16), n(2, 50, 8), np.where(n(40, 50) > 0, -1e9, 0)],
    ),
    "a sum of saturated terms": (
        lambda x: x.tanh().sum(),
        lambda x: (2 * (2 * x).sigmoid() - 1).sum(),
        lambda n: [n(20_000) + 7 * np.sign(n(20_000))],
    ),
    "a large multiple of the identity": (
        lambda q: q.T @ q,
        lambda q: in_turn(q.T[:, None] * q.T)[..., -1],
        lambda n: [1e3 * np.linalg.qr(n(12, 12))[0]],
    ),
    "a large saturated function": (
        lambda x: 1e4 * x.tanh(),
        lambda x: 2e4 * (2 * x).sigmoid() - 1e4,
        lambda n: [np.append(9 + np.abs(n(9)), 0.5)],
    ),
    "a refusal of other arguments": (
        lambda p: -(p * p.log()).sum() if abs(p.sum() - 1) < 1e-5 else 1 / 0,
        lambda p: -in_turn(p * p.log())[-1],
        lambda n: [np.abs(n(20_000)) / np.abs(n(20_000)).sum()],
    ),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.parametrize("name", HONEST)
def test_no_false_alarm_on_an_honest_port(name, seed):
    reference, port, arguments = HONEST[name]
    args = arguments(lambda *shape: normal(*shape, seed=seed))
    dtypes = ["float32", "float64"] if seed else ["float32"]
    compare(reference, port, *args, dtypes=dtypes, seed=seed, **TORCH).raise_if_failed()


def with_singular_values(values, dtype):
    left, right = (np.linalg.qr(normal(6, 6, seed=seed).astype(float))[0] for seed in (1, 2))
    return (left * values @ right).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_false_alarm_on_what_scaling_does_not_change(dtype):
    """The gradients of close singular values follow any rounding of the matrix, but not its scale."""

    def port(x):
        return torch.linalg.svdvals(x.flip(0).T)

    for gap in np.geomspace(1e-3, 1e-2, 12):
        x = with_singular_values([3, 2, 1 + gap, 1, 0.5, 0.1], dtype)
        compare(torch.linalg.svdvals, port, x, **TORCH).raise_if_failed()
    report = compare(torch.linalg.svdvals, lambda x: port(HalfBackward.apply(x)), x, **TORCH)
    assert causes(report) == ["wrong gradient with respect to argument 0"]


def near_a_kink():
    """Terms whose sum is within rounding of 0 in places, where its sign depends on their order."""
    a, b, c = normal(3, 60)
    c[:20] = -(a + b)[:20] + np.float32(1e-9)
    return a, b, c


def relu_of_sum(a, b, c):
    return (a + b + c).relu()


def test_rounding_may_choose_the_side_of_a_kink():
    report = compare(relu_of_sum, lambda a, b, c: (a + (b + c)).relu(), *near_a_kink(), **TORCH)
    assert report.passed and "agree in float64" in report.omissions[0]


def test_a_kink_hides_no_fault_beside_it():
    def port(a, b, c):
        return (a + (b + 0.001 * (b - b.detach()) + c)).relu()

    assert causes(compare(relu_of_sum, port, *near_a_kink(), **TORCH)) == [
        "wrong gradient with respect to argument 1"
    ]


def test_the_slope_exactly_on_a_kink_is_judged():
    x = np.float32([0.5, 1, 2])
    assert not compare(lambda x: (x - 1).relu(), lambda x: (x - 1).clamp(min=0), x, **TORCH).passed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_gradient_that_is_all_rounding_is_judged_by_those_beside_it(dtype):
    def reference(x, weight, bias):
        return F.batch_norm(F.conv2d(x, weight, bias), None, None, training=True)

    def port(x, weight, bias):
        x = F.conv2d(x, weight, bias)
        centred = x - x.mean((0, 2, 3), keepdim=True)
        return centred / (centred.square().mean((0, 2, 3), keepdim=True) + 1e-5).sqrt()

    args, options = (
        (np.abs(normal(8, 3, 16, 16)), normal(4, 3, 3, 3) / 40, normal(4)),
        {"dtypes": dtype, **TORCH},
    )
    compare(port, reference, *args, **options).raise_if_failed()
    leaky = compare(
        reference, lambda x, w, b: port(x, w, b) + (b - b.detach())[:, None, None] / 10, *args, **options
    )
    assert causes(leaky) == ["wrong gradient with respect to argument 2"]
