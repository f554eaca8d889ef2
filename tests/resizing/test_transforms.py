"""Resizing under each framework's transforms."""

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose
from torch.testing import assert_close

import ref_jax
import torch_impl
from tests.indexing import transforms
from tests.indexing.libraries import each_device
from tests.resizing.libraries import in_jax, noise

CALLS = {
    "resize": lambda lib, x: lib.resize(x, (6, 2), mode="cubic", antialias=True, padding=("wrap", "zeros")),
    "last": lambda lib, x: lib.resize(x, (4, 3), mode="area", scale=(2, 0.75), channels_last=True),
    "interpolate": lambda lib, x: lib.interpolate(x, scale_factor=(1.5, 0.7), mode="nearest"),
    "spline": lambda lib, x: lib.resize(x[0, 0, 0], (8,), mode="spline3"),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
ARRAYS = [noise(2, 2, 4, 5)]


@each_call
@each_device
def test_derivatives_and_vmap_in_pytorch(call, device):
    transforms.check_jacobians_against_the_oracle(call, ARRAYS, device)
    transforms.check_against_finite_differences(call, ARRAYS, device)
    transforms.check_vmap(call, ARRAYS, device)


@each_call
@each_device
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile(call, device, backend):
    transforms.check_compile(call, ARRAYS, device, backend)


@pytest.mark.parametrize("given", [{"scale_factor": 1.5}, {"scale_factor": 2}, {"size": (7, 3)}], ids=str)
def test_one_compiled_graph_serves_every_shape(given):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: torch_impl.interpolate(x, **given, mode="bilinear"),
        fullgraph=True,
        dynamic=True,
        backend="aot_eager",
    )
    for count, shape in enumerate([(2, 3, 4, 5), (3, 2, 9, 6)]):
        image = torch.tensor(noise(*shape))
        with torch.compiler.set_stance("fail_on_recompile" if count else "default"):
            assert_close(compiled(image), F.interpolate(image, **given, mode="bilinear"))


@each_call
def test_off_the_cpu_and_vmap_in_jax(call):
    transforms.check_off_the_cpu(call, ARRAYS)
    transforms.check_jax_vmap(call, ARRAYS)


def test_the_operator_is_well_formed():
    image = torch.tensor(ARRAYS[0], requires_grad=True)
    arguments = image, [3, 8], "cubic half_pixel border,wrap half_up antialias", [0.8, 1.5], True, False
    torch.library.opcheck(torch.ops.gridtruth.resize.default, arguments)


def test_the_result_may_be_changed_in_place():
    image = torch.tensor(ARRAYS[0]).contiguous(memory_format=torch.channels_last).requires_grad_()
    found, expected = (
        torch.autograd.grad(function(image, 7, mode="bilinear").sub_(0.5).relu_().sum(), image)
        for function in (torch_impl.interpolate, F.interpolate)
    )
    assert_close(found, expected)


def test_a_first_call_in_inference_mode_spoils_no_later_one():
    image = torch.tensor(noise(11, 3), requires_grad=True)
    with torch_impl.use_backend("portable"):
        with torch.inference_mode():
            torch_impl.resize(image, (4, 9))
        torch_impl.resize(image, (4, 9)).sum().backward()
    assert_close(image.grad.sum().item(), 36.0)


@pytest.mark.parametrize(
    "name", ["resize", *(pytest.param(name, marks=pytest.mark.slow) for name in ("last", "interpolate"))]
)
@pytest.mark.parametrize("jit_compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_tensorflow_with_unknown_lengths(name, jit_compile):
    tf, tf_impl = map(pytest.importorskip, ["tensorflow", "tf_impl"])

    @tf.function(
        input_signature=[tf.TensorSpec([None] * 4, tf.float64)], jit_compile=jit_compile, autograph=False
    )
    def derivatives(image):
        with tf.GradientTape() as outer:
            outer.watch(image)
            with tf.GradientTape() as inner:
                inner.watch(image)
                result = CALLS[name](tf_impl, image)
                loss = tf.reduce_sum(result**3)
            first = inner.gradient(loss, image)
        return result, first, outer.gradient(first, image)

    first = jax.grad(lambda image: (CALLS[name](ref_jax, image) ** 3).sum())
    with jax.enable_x64(True):
        expected = jax.jit(
            lambda x: (CALLS[name](ref_jax, x), first(x), jax.grad(lambda x: first(x).sum())(x))
        )(*ARRAYS)
    for part, right in zip(derivatives(*ARRAYS), expected, strict=True):
        assert_allclose(part, right, atol=1e-11)


def test_tensorflow_takes_a_size_that_is_a_tensor():
    tf, tf_impl = map(pytest.importorskip, ["tensorflow", "tf_impl"])

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)], autograph=False)
    def both(size):
        return tf_impl.resize(*ARRAYS, size, antialias=True), tf_impl.interpolate(*ARRAYS, size[0])

    resized, interpolated = both(np.int32([2, 9]))
    assert_allclose(resized, in_jax("resize", *ARRAYS, (2, 9), antialias=True), atol=1e-12)
    assert_allclose(interpolated, F.interpolate(torch.tensor(*ARRAYS), 2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="size must have at least one pixel"):
        both(np.int32([0, 9]))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_repeated_call_is_as_the_first(layout):
    image = torch.tensor(noise(2, 3, 6, 5)).contiguous(memory_format=layout).requires_grad_()
    # The cotangents have the result's layout, then the other, and at last are themselves differentiated.
    for turn, form in enumerate(
        [layout, layout, layout, torch.channels_last, torch.contiguous_format, layout]
    ):
        weights = torch.tensor(noise(2, 3, 4, 9) + turn).contiguous(memory_format=form).requires_grad_()
        results = []
        for function in (torch_impl.interpolate, F.interpolate):
            result = function(image * turn, [4, 9], mode="bicubic")
            (gradient,) = torch.autograd.grad(result, image, weights, create_graph=turn == 5)
            second = torch.autograd.grad(gradient.square().sum(), weights) if turn == 5 else ()
            results.append((result, gradient, *second))
        assert_close(*results)
    with pytest.raises(TypeError, match="integers"):
        torch_impl.interpolate(image, [4.0, 9], mode="bicubic")


@pytest.mark.parametrize("mode", ["linear", "spline2"])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(6, 5), (6, 5, 3), (2, 6, 5, 3), (2, 1, 5, 1)])
def test_a_repeated_resize_is_as_the_first(shape, channels_last, mode):
    results = []
    for _ in range(4):
        image = torch.tensor(noise(*shape), requires_grad=True)
        result = torch_impl.resize(image, (4, 9), mode=mode, channels_last=channels_last).mul_(2)
        results.append((result, *torch.autograd.grad(result, image, result.detach().cos())))
        assert_close(results[-1], results[0], rtol=0, atol=0, check_stride=True)


def test_a_graph_divides_long_lengths_exactly():
    tf, lengths = map(pytest.importorskip, ["tensorflow", "tf_impl.lengths"])
    rng = np.random.default_rng(0)
    divisors = 2 ** rng.integers(1, 29, 1000) - 1
    dividends = rng.integers(0, 2**32, 1000) * divisors + rng.choice([0, -1], 1000) % divisors
    found = tf.function(lengths.quotient, autograph=False)(tf.constant(dividends), tf.constant(divisors))
    assert (found.numpy() == dividends // divisors).all()


@pytest.mark.parametrize("split", [0, 2], ids=["batch", "rows"])
def test_under_an_explicit_mesh(split):
    mesh = jax.make_mesh(
        (min(jax.device_count(), 2),), ("devices",), axis_types=(jax.sharding.AxisType.Explicit,)
    )
    spec, image = jax.sharding.PartitionSpec(*[None] * split, "devices"), np.float32(ARRAYS[0])
    with jax.set_mesh(mesh):
        found = ref_jax.interpolate(jax.device_put(image, spec), (3, 7), mode="bilinear")
    assert found.sharding.spec[0] == ("devices" if split == 0 else None)
    assert_allclose(found, F.interpolate(torch.tensor(image), (3, 7), mode="bilinear"), atol=1e-6)
