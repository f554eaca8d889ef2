"""Where `theta` scales by powers of two, every `affine_grid` gives the bits of PyTorch on a CPU with FMA."""

from fractions import Fraction
from functools import cache

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_array_equal

import crosscheck
import ref_jax
import torch_impl
from tests.export.models import Model
from tests.export.test_jax import stored
from tests.export.test_onnx import convert
from tests.sampling.subjects import SUBJECTS

slow = pytest.mark.slow
LENGTHS = [1, 2, 3, 7, 14, 28, 41, 49, 255, 599]
IDENTITY = np.eye(2, 3)[None]
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_alignment = pytest.mark.parametrize("corners", [False, True])
with_fma = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="PyTorch rounds twice here"
)


@cache
def base_grid(n, corners, dtype):
    """The rule, in fractions. Before they are narrowed, float32's fit a float64 exactly."""
    if n == 1:
        return np.zeros(1, dtype)
    step = Fraction(float(dtype(2) / dtype(n - 1)))
    x = np.array([float(-1 + step * i if i < n // 2 else 1 - step * (n - 1 - i)) for i in range(n)], dtype)
    return x if corners else x * dtype(n - 1) / dtype(n)


def assert_bits(grid, size, corners, dtype=np.float32):
    expected = np.stack(np.meshgrid(*(base_grid(n, corners, dtype) for n in size[::-1])), axis=-1)[None]
    assert_array_equal(np.asarray(grid), expected, strict=True)
    assert_array_equal(np.signbit(grid), np.signbit(expected))


@with_fma
@each_dtype
@each_alignment
def test_the_rule_is_pytorchs(dtype, corners):
    for n in LENGTHS[1:]:
        grid = F.affine_grid(torch.from_numpy(IDENTITY.astype(dtype)), (1, 1, 2, n), corners)
        assert_bits(grid.numpy(), (2, n), corners, dtype)


@each_dtype
@each_alignment
@pytest.mark.parametrize("subject", sorted(SUBJECTS.keys() - {"portable"}))
@pytest.mark.parametrize(
    "sizes",
    [[(41, 599), (1, 28)], pytest.param([(2, n) for n in (*range(1, 600, 7), 9001, 65536)], marks=slow)],
    ids=["few", "many"],
)
def test_eager(subject, sizes, dtype, corners):
    for size in sizes:
        grid = SUBJECTS[subject].affine_grid(IDENTITY.astype(dtype), (1, 1, *size), corners)
        assert_bits(grid, size, corners, dtype)


@with_fma
@pytest.mark.parametrize("subject", SUBJECTS)
def test_halving_a_label_map_keeps_pytorchs_labels(subject):
    lib, theta = SUBJECTS[subject], IDENTITY.astype(np.float32)
    labels = np.arange(28 * 28, dtype=np.float32).reshape(1, 1, 28, 28)
    grid = F.affine_grid(torch.from_numpy(theta), (1, 1, 14, 14), False)
    expected = F.grid_sample(torch.from_numpy(labels), grid, "nearest", align_corners=False)
    assert_array_equal(lib.grid_sample(labels, lib.affine_grid(theta, (1, 1, 14, 14)), "nearest"), expected)


@with_fma
@pytest.mark.parametrize("subject", SUBJECTS)
def test_scales_flips_and_quarter_turns_of_a_volume(subject):
    theta = np.float32([[[0, -2, 0, 0], [0.25, 0, 0, 0], [0, 0, 8, 0]], np.eye(3, 4) / 2])
    expected = F.affine_grid(torch.from_numpy(theta), (2, 1, 7, 14, 41), False)
    assert_array_equal(SUBJECTS[subject].affine_grid(theta, (2, 1, 7, 14, 41)), expected)


def test_the_harness_asks_for_the_bits_beyond_level_core_only():
    def plain_formula(theta, size, align_corners=False):
        """Right to within rounding, as any port may be."""
        axes = [(2 * torch.arange(n, dtype=theta.dtype) + 1) / n - 1 for n in size[2:]]
        y, x = torch.meshgrid(axes, indexing="ij")
        return (torch.stack([x, y, torch.ones_like(x)], -1)[..., None, :] * theta[:, None, None]).sum(-1)

    only = {"ndim": [2], "dtype": ["float32"], "align_corners": [False], "shape": ["regular"]}
    only |= {"strides": ["contiguous"], "pixels": ["unit"], "calls": ["usual"]}
    options = {"like": "affine_grid", "framework": "torch", "only": only}
    assert crosscheck.check(plain_formula, **options).passed
    failures = crosscheck.check(plain_formula, level="strict", **options).failures
    assert failures and all("powers_of_two" in str(failure) for failure in failures)


def test_a_kept_axis_serves_training_after_inference():
    theta = torch.eye(2, 3)[None].requires_grad_()
    with torch.inference_mode():
        torch_impl.affine_grid(torch.eye(2, 3)[None], (1, 1, 1, 113))
    torch_impl.affine_grid(theta, (1, 1, 1, 113)).sum().backward()
    assert theta.grad[0, :, 2].tolist() == [113, 113]


def _of(lib, shape=lambda array: array.shape):
    return lambda image, theta: lib.affine_grid(theta, shape(image))


EXAMPLE = np.zeros((1, 1, 5, 6), np.float32), IDENTITY.astype(np.float32)


def _in_pytorch(function):
    return lambda *arrays: function(*map(torch.from_numpy, arrays)).numpy()


def _in_tensorflow(known, wrap):
    tf, tf_impl = pytest.importorskip("tensorflow"), pytest.importorskip("tf_impl")
    signature = [tf.TensorSpec([1, 1, None, None], name="image"), tf.TensorSpec([1, 2, 3], name="theta")]
    return wrap(tf, _of(tf_impl, tf.shape), None if known else signature)


def _tf_function(known, xla):
    return _in_tensorflow(known, lambda tf, f, spec: tf.function(f, spec, autograph=False, jit_compile=xla))


def _converted(name):
    from tests.export import test_tensorflow

    run = _in_tensorflow(False, lambda _, f, spec: getattr(test_tensorflow, name)(f, spec))
    return lambda *arrays: run(*arrays)[0]


def _onnx(dynamo):
    _, run = convert(Model(_of(torch_impl)), EXAMPLE, dynamo, [[2, 3], []])
    return lambda *arrays: run(*arrays)[0]


def _script():
    return _in_pytorch(lambda image, theta: torch.jit.script(torch_impl.affine_grid)(theta, image.shape))


COMPILERS = {
    "jax.jit": lambda: jax.jit(_of(ref_jax)),
    "jax.export": lambda: stored(_of(ref_jax), EXAMPLE, ["..HW", "..."]),
    "torch.jit.script": _script,
    "torch.jit.trace": lambda: _in_pytorch(
        torch.jit.trace(_of(torch_impl), tuple(map(torch.tensor, EXAMPLE)))
    ),
    "tf.function": lambda: _tf_function(known=True, xla=False),
    "tf.function-unknown": lambda: _tf_function(known=False, xla=False),
    "onnx-torchscript": lambda: _onnx(dynamo=False),
}
SLOW_COMPILERS = {
    "torch.compile": lambda: _in_pytorch(torch.compile(_of(torch_impl), fullgraph=True)),
    "onnx-dynamo": lambda: _onnx(dynamo=True),
    "xla": lambda: _tf_function(known=True, xla=True),
    "xla-unknown": lambda: _tf_function(known=False, xla=True),
    "tflite": lambda: _converted("to_tflite"),
    "tf2onnx": lambda: _converted("to_onnx"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*COMPILERS, *(pytest.param(name, marks=slow) for name in SLOW_COMPILERS)])
def test_compiled(name, monkeypatch):
    if name.startswith("xla"):
        monkeypatch.delenv("XLA_FLAGS", raising=False)  # TensorFlow aborts on a flag that only JAX knows
    function = (COMPILERS | SLOW_COMPILERS)[name]()
    for size in [(41, 599), (28, 49)]:
        assert_bits(function(np.zeros((1, 1, *size), np.float32), EXAMPLE[1]), size, corners=False)
