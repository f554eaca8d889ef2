"""Every transform of both frameworks. PyTorch can return silent zeros, so values face the oracle."""

import itertools
import warnings
from functools import cache, partial

import chex
import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.autograd import forward_ad

import ref_jax
import torch_impl
from tests.sampling.subjects import to_numpy

# Each takes an image (2, 2, 3, 4), positions (2, 3, 2) and a fill (2,).
FUNCTIONS = {
    "linear": lambda lib, image, p, fill: lib.sample(image, p, fill=fill, padding=("zeros", "mirror")),
    "spline": lambda lib, image, p, fill: lib.sample(
        image, p[0], fill=fill, mode="spline3", padding=("zeros", "mirror")
    ),
    "masked": lambda lib, image, p, fill: lib.sample(
        image, p, fill=fill, mask=image[:, 0] > -0.5, indexing="xy"
    ),
    "gradient": lambda lib, image, p, fill: lib.spatial_gradient(
        image, p, fill=fill, mode="cubic", indexing="xy"
    ),
    "splat": lambda lib, image, p, fill: lib.splat(
        image[..., 0] * fill[0], p, (2, 2, 3, 4), mode="catmull_rom"
    ),
    "grid_sample": lambda lib, image, p, fill: lib.grid_sample(
        image[:1] * fill[0], p[:, None], "bilinear", "reflection"
    ),
}
every_function = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in FUNCTIONS]
)
RNG = np.random.default_rng(1)
ARRAYS = RNG.normal(size=(2, 2, 3, 4)), RNG.uniform(-0.9, 3, (2, 3, 2)), np.array([1.3, -0.7])
START = np.concatenate([array.ravel() for array in ARRAYS])
DIRECTION = RNG.normal(size=START.shape)


def flat(name, lib):
    """A function of one vector, so that every mixed derivative is in one matrix."""

    def function(x):
        values = FUNCTIONS[name](lib, x[:48].reshape(2, 2, 3, 4), x[48:60].reshape(2, 3, 2), x[60:])
        return values.reshape(-1)

    return function


def loss(name, lib):
    return lambda x: (flat(name, lib)(x) ** 3).sum()


@cache
def oracle(name, what):
    def along(function):
        return lambda x: jax.jvp(function, (x,), (DIRECTION,))[1]

    functions = {
        "value": flat(name, ref_jax),
        "jacobian": jax.jacfwd(flat(name, ref_jax)),
        "hessian": jax.hessian(loss(name, ref_jax)),
        "third": along(along(jax.grad(loss(name, ref_jax)))),
    }
    with jax.enable_x64(True):
        return np.asarray(jax.jit(functions[what])(START))


def loss_gradient(name):
    return 3 * oracle(name, "value") ** 2 @ oracle(name, "jacobian")


def same(actual, expected):
    assert np.abs(expected).max() > 0.01
    assert_allclose(to_numpy(actual), expected, rtol=1e-9, atol=1e-9)


@pytest.fixture(params=["cpu", "portable"])
def backend(request):
    with torch_impl.use_backend(request.param):
        yield


@pytest.fixture
def x():
    return torch.tensor(START)


@every_function
@pytest.mark.usefixtures("backend")
def test_first_order(name, x):
    function, direction = flat(name, torch_impl), torch.tensor(DIRECTION)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "There is a performance drop")
        same(torch.func.jacrev(function)(x), oracle(name, "jacobian"))
        same(torch.func.jacfwd(function)(x), oracle(name, "jacobian"))
    same(torch.autograd.functional.jacobian(function, x, vectorize=True), oracle(name, "jacobian"))
    same(torch.func.grad(loss(name, torch_impl))(x), loss_gradient(name))
    same(torch.func.jvp(function, (x,), (direction,))[1], oracle(name, "jacobian") @ DIRECTION)
    with torch.no_grad(), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, direction))).tangent
    same(tangent, oracle(name, "jacobian") @ DIRECTION)


@every_function
@pytest.mark.usefixtures("backend")
def test_second_order_in_every_nesting(name, x):
    for outer, inner in itertools.product([torch.func.jacrev, torch.func.jacfwd], repeat=2):
        same(outer(inner(loss(name, torch_impl)))(x), oracle(name, "hessian"))
    same(torch.func.hessian(loss(name, torch_impl))(x), oracle(name, "hessian"))


@every_function
def test_third_order(name, x):
    direction = torch.tensor(DIRECTION)
    value = loss(name, torch_impl)(x.requires_grad_())
    for _ in range(2):
        value = torch.autograd.grad(value, x, create_graph=True)[0] @ direction
    same(torch.autograd.grad(value, x)[0], oracle(name, "third"))

    def along(function):
        return lambda x: torch.func.jvp(function, (x,), (direction,))[1]

    same(along(along(torch.func.grad(loss(name, torch_impl))))(x.detach()), oracle(name, "third"))


@every_function
def test_gradcheck(name, x):
    function, options = flat(name, torch_impl), {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(function, x.requires_grad_(), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(function, x, check_fwd_over_rev=True, **options)


@every_function
@pytest.mark.parametrize("dims", list(itertools.product([None, 1], repeat=3))[1:], ids=str)
def test_vmap_over_any_arguments(name, dims):
    def function(*args):
        values, pullback = torch.func.vjp(partial(FUNCTIONS[name], torch_impl), *args)
        return values, *pullback(values)

    items = [
        [torch.tensor(a if dim is None else a + step / 7) for a, dim in zip(ARRAYS, dims, strict=True)]
        for step in range(3)
    ]
    stacked = [
        parts[0] if dim is None else torch.stack(parts, dim) for dim, *parts in zip(dims, *items, strict=True)
    ]
    looped = [torch.stack(parts) for parts in zip(*(function(*item) for item in items), strict=True)]
    torch.testing.assert_close(list(torch.vmap(function, dims)(*stacked)), looped)


@every_function
def test_compile(name, x):
    torch.compiler.reset()
    compiled = partial(torch.compile, fullgraph=True, backend="aot_eager")
    same(torch.autograd.grad(compiled(loss(name, torch_impl))(x.requires_grad_()), x)[0], loss_gradient(name))
    tangent = compiled(lambda x, v: torch.func.jvp(flat(name, torch_impl), (x,), (v,))[1])
    same(tangent(x.detach().clone(), torch.tensor(DIRECTION)), oracle(name, "jacobian") @ DIRECTION)


def everything(image, theta):
    size = image.shape[2:]
    grid = torch_impl.affine_grid(theta, image.shape)
    coords = torch_impl.to_pixels(grid, size, False)
    values = torch_impl.grid_sample(image, grid) + torch_impl.sample(image, coords, mode="spline3", fill=0.5)
    values = values * torch_impl.inside(coords, size)[:, None] + torch_impl.map_coordinates(
        image[0, 0], coords[0].movedim(-1, 0)
    )
    values = values + torch_impl.taps(size, coords).weights[:, None, ..., 0]
    values = (
        values
        + torch_impl.to_normalized(
            torch_impl.pixel_grid(size, dtype=image.dtype, device=image.device), size, True
        )[..., 0]
    )
    return torch_impl.splat(
        torch_impl.spline_filter(values, 2, mode="spline2", padding="wrap"), coords, image.shape
    )


def inputs(*shape):
    generator = torch.Generator().manual_seed(0)
    return [
        torch.randn(size, generator=generator, dtype=torch.float64).requires_grad_()
        for size in (shape, (shape[0], 2, 3))
    ]


@pytest.mark.parametrize(
    ("compiler", "function"),
    [
        ("aot_eager", everything),
        (
            "inductor",
            lambda image, theta: torch_impl.grid_sample(image, torch_impl.affine_grid(theta, image.shape)),
        ),
    ],
    ids=["aot_eager", "inductor"],
)
def test_compiles_once_for_dynamic_shapes(compiler, function):
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=compiler)
    for shape, stance in (((4, 5, 6, 7), "default"), ((6, 4, 9, 5), "fail_on_recompile")):
        args = inputs(*shape)
        with torch.compiler.set_stance(stance):
            values = compiled(*args)
        expected = function(*args)
        torch.testing.assert_close(values, expected)
        torch.testing.assert_close(*(torch.autograd.grad(v.square().sum(), args) for v in (values, expected)))


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_shapes_dynamic_and_every_derivative(strict, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, image, grid):
            return torch_impl.grid_sample(image, grid, "bicubic", align_corners=True)

    batch, height, points = (torch.export.Dim(name, min=2) for name in ("batch", "height", "points"))
    shapes = {0: batch, 2: height}, {0: batch, 1: points}
    program = torch.export.export(
        Model(), (torch.rand(2, 3, 4, 5), torch.rand(2, 6, 7, 2)), dynamic_shapes=shapes, strict=strict
    )
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    image, grid = torch.rand(3, 3, 9, 5), torch.rand(3, 2, 7, 2)
    theirs = partial(torch.nn.functional.grid_sample, image, mode="bicubic", align_corners=True)
    torch.testing.assert_close(loaded(image, grid), theirs(grid))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(
            jacobian(partial(loaded, image))(grid),
            torch.autograd.functional.jacobian(theirs, grid),
            atol=1e-4,
            rtol=1e-4,
        )


def test_opcheck():
    image, coords, fill = (torch.tensor(array).requires_grad_() for array in ARRAYS)
    values, ops = torch.rand(2, 2, 3, dtype=torch.float64), torch.ops.gridtruth
    spec = "cubic zeros,wrap 0,0 pixels none"
    for op, *args in (
        (ops.pull, image, coords, fill[None].detach().requires_grad_(), spec, torch.float64),
        (ops.pull, image, coords, None, spec + " gradient channels_last", torch.float64),
        (ops.push, values.clone().requires_grad_(), coords, (2, 2, 3, 4), spec + " channels_last"),
        (ops.pull_backward, values, image.detach(), coords.detach()[:1], None, spec, True, True),
        (ops.prefilter, image, "spline3", "mirror,wrap", True),
    ):
        assert set(torch.library.opcheck(op.default, tuple(args)).values()) == {"SUCCESS"}


def test_meta_tensors():
    args = [tensor.detach().to("meta").requires_grad_() for tensor in inputs(2, 3, 4, 5)]
    values = everything(*args)
    assert (values.device.type, values.shape) == ("meta", (2, 3, 4, 5))
    assert [gradient.shape for gradient in torch.autograd.grad(values.sum(), args)] == [
        (2, 3, 4, 5),
        (2, 2, 3),
    ]


@every_function
def test_inference_mode(name, x):
    with torch.inference_mode():
        same(flat(name, torch_impl)(x.clone()), oracle(name, "value"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_narrows_nothing(dtype):
    image, theta = (tensor.float() for tensor in inputs(2, 3, 4, 5))
    with torch.autocast("cpu", dtype):
        values = everything(image, theta)
        assert torch_impl.affine_grid(theta.to(dtype), image.shape).dtype == torch.float32
    torch.testing.assert_close(values, everything(image, theta), rtol=0, atol=0)


class TestJax(chex.TestCase):
    """Compared with central differences, at points far from any kink."""

    def differences(self, function):
        return (function(START + 1e-6 * DIRECTION) - function(START - 1e-6 * DIRECTION)) / 2e-6

    @chex.variants(with_jit=True, without_jit=True)
    def test_derivatives(self):
        for name in ("linear", "grid_sample", "splat"):
            with jax.enable_x64(True), self.subTest(name):
                function = loss(name, ref_jax)
                gradient, slope = self.variant(jax.grad(function)), self.differences(function)
                assert_allclose(gradient(START) @ DIRECTION, slope, rtol=1e-6)
                assert_allclose(
                    self.variant(lambda x, f=function: jax.jvp(f, (x,), (DIRECTION,))[1])(START),
                    slope,
                    rtol=1e-6,
                )
                assert_allclose(
                    self.variant(jax.hessian(function))(START) @ DIRECTION,
                    self.differences(gradient),
                    rtol=1e-6,
                    atol=1e-6,
                )

    @chex.variants(with_jit=True, without_jit=True)
    def test_vmap(self):
        for name in FUNCTIONS:
            with jax.enable_x64(True), self.subTest(name):
                values = self.variant(jax.vmap(flat(name, ref_jax)))(np.stack([START + DIRECTION, START]))
                same(values[1], oracle(name, "value"))


def test_no_grad_holds_for_every_level_of_transforms():
    def derivative(grid_sample):
        def function(grid):
            with torch.no_grad():
                target = grid_sample(torch.tensor(ARRAYS[0][:1, :1]), grid, align_corners=True)
            return (target * grid**2).sum()

        return torch.func.grad(lambda grid: torch.func.grad(function)(grid).sum())(
            torch.full((1, 1, 1, 2), 0.2).double()
        )

    same(derivative(torch_impl.grid_sample), derivative(torch.nn.functional.grid_sample).numpy())


def test_compile_takes_a_fill_that_changes():
    torch.compiler.reset()
    compiled = torch.compile(torch_impl.sample, fullgraph=True, backend="aot_eager")
    for fill in (1.0, 2.0, 0.0, 3):
        assert compiled(torch.ones(4), torch.tensor([3.5]), fill=fill) == (1 + fill) / 2


@pytest.mark.filterwarnings("ignore")
def test_a_spatial_transformer_traces():
    def transformer(library, image, theta):
        return library.grid_sample(image, library.affine_grid(theta, image.size()))

    image, theta = inputs(2, 3, 4, 5)
    traced = torch.jit.trace(lambda *args: transformer(torch_impl, *args), (image, theta))
    torch.testing.assert_close(traced(-image, theta / 2), transformer(torch.nn.functional, -image, theta / 2))
