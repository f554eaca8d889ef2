"""Complex images. `crosscheck run` compares their values and derivatives with the oracle's real ones."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import jax_impl
import ref_jax
import torch_impl
from tests.sampling.subjects import SUBJECTS

LINE, HALF = np.complex64([1 + 2j, 3 - 4j]), np.float32([[0.5]])
RNG = np.random.default_rng(0)
IMAGE = RNG.normal(size=(1, 2, 3, 4)) + 1j * RNG.normal(size=(1, 2, 3, 4))
FILL = np.array([2 - 1j, 3j])
POINTS = RNG.uniform(-1, 3, (1, 3, 4, 2))

# Each takes a library, a batch of images, a fill for each channel, and positions.
CALLS = {
    "sample": lambda lib, x, fill, p: lib.sample(image=x, coords=p, fill=fill),
    "spatial_gradient": lambda lib, x, fill, p: lib.spatial_gradient(x, p, fill=fill),
    "splat": lambda lib, x, fill, p: lib.splat(x, p, (1, 2, 2, 3)),
    "spline_filter": lambda lib, x, fill, p: lib.spline_filter(x, 2, mode="spline2", padding="wrap"),
    "grid_sample": lambda lib, x, fill, p: lib.grid_sample(x, p / 2),
    "map_coordinates": lambda lib, x, fill, p: lib.map_coordinates(
        x[0, 0], p[0, :2], 1, "constant", fill[:1]
    ),
    "crop": lambda lib, x, fill, p: lib.crop(x, p[..., 0], (2, 2), fill=fill, samples=(1, 2)),
    "transform": lambda lib, x, fill, p: lib.transform(x, p[:, :2, :3, 0], fill=fill),
    "warp": lambda lib, x, fill, p: lib.warp(x, p, indexing="xy", fill=fill),
    "resize": lambda lib, x, fill, p: lib.resize(x, (2, 5)),
    "interpolate": lambda lib, x, fill, p: lib.interpolate(x, (2, 5)),
    "forward_warp": lambda lib, x, fill, p: lib.forward_warp(x, p, indexing="ij", fill=fill),
    "paste": lambda lib, x, fill, p: lib.paste(x, x[..., :2], p[0, 0, 0]),
    "assign": lambda lib, x, fill, p: lib.assign(x, p[0, 0], fill[:, None]),
}
NOT_IN_TENSORFLOW = ("spline_filter", "forward_warp", "paste", "assign")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("positions", [np.float32, np.float64])
def test_the_result_has_the_type_of_the_image(lib, dtype, positions):
    assert_array_equal(lib.sample(LINE.astype(dtype), HALF.astype(positions)), dtype([2 - 1j]), strict=True)


@pytest.mark.parametrize(
    ("fill", "outside"),
    [
        (4, 4),
        (4j, 4j),
        ([1 + 4j], 1 + 4j),
        (np.complex64(2j), 2j),
        (np.float32([6]), 6),
        (np.array([2j]), 2j),
    ],
    ids=str,
)
def test_a_fill_is_real_or_complex(lib, fill, outside):
    assert lib.sample(LINE, np.float32([1.5]), fill=fill) == (3 - 4j + outside) / 2


def test_what_is_not_finite_stays_in_its_part(lib):
    image = np.complex64([complex(np.inf, 1), complex(2, 3), complex(4, np.nan)])
    values = lib.sample(image, np.float32([[0.5], [1], [1.5], [np.nan]]))
    assert_array_equal(values.real, [np.inf, 2, 3, np.nan])
    assert_array_equal(values.imag, [2, 3, np.nan, np.nan])


@pytest.mark.parametrize(("order", "mode"), [(1, "constant"), (3, "grid-constant")])
def test_map_coordinates_equals_scipys(lib, order, mode):
    arguments = IMAGE[0, 0], POINTS.T.copy()
    expected = ndimage.map_coordinates(*arguments, order=order, mode=mode, cval=2 - 1j)
    assert_allclose(lib.map_coordinates(*arguments, order, mode, 2 - 1j), expected, atol=1e-12)


@pytest.mark.parametrize(
    "subject", [pytest.param(s, marks=[pytest.mark.slow] * ("jax" in s)) for s in SUBJECTS]
)
@pytest.mark.parametrize("name", CALLS)
def test_a_complex_image_is_its_parts(name, subject):
    if subject == "tensorflow" and name in NOT_IN_TENSORFLOW:
        pytest.skip(f"tf_impl has no {name}")
    lib, call = SUBJECTS[subject], CALLS[name]
    real, imaginary = (call(lib, part(IMAGE), part(FILL), POINTS) for part in (np.real, np.imag))
    assert_allclose(call(lib, IMAGE, FILL, POINTS), real + 1j * imaginary, atol=1e-13, strict=True)


def test_gradients_follow_the_framework(lib):
    """They must be those that the framework gives the same blend, written out in complex arithmetic."""

    def written_out(library, image, p, fill):
        as_complex = sys.modules["tensorflow"].cast(p, image.dtype) if hasattr(p, "__tf_tensor__") else p + 0j
        t = as_complex[0] - 1
        return image[1:] * (1 - t) + fill * t

    def ours(library, image, p, fill):
        return library.sample(image, p, fill=fill)

    arrays, cotangent = (LINE, np.float32([[1.25]]), np.complex64([2 + 1j])), np.complex64([1 - 3j])
    for found, expected in zip(
        *(lib.gradients(function, *arrays, cotangent=cotangent) for function in (ours, written_out)),
        strict=True,
    ):
        assert_array_equal(found, expected, strict=True)


def test_a_real_patch_on_a_complex_canvas_and_not_the_reverse():
    for lib in (SUBJECTS["jax"], SUBJECTS["cpu"]):
        assert lib.paste(LINE, np.float32([5]), (1,)).tolist() == [1 + 2j, 5]
        assert lib.assign(LINE, np.float32([[0]]), 2j).tolist() == [2j, 3 - 4j]
        with pytest.raises(TypeError, match="patch must be real, as the image is"):
            lib.paste(LINE.real, LINE, (0,))
        with pytest.raises(TypeError, match="values must be real, as the image is"):
            lib.assign(LINE.real, HALF, 2j)


def tensors(dtype=torch.complex128):
    image, fill = (torch.tensor(array, dtype=dtype) for array in (IMAGE, FILL))
    return image, fill, torch.tensor(POINTS, dtype=dtype.to_real())


@pytest.mark.parametrize("backend", ["portable", "cpu"])
def test_conjugate_views(backend):
    """PyTorch conjugates lazily, so the memory of an image or of a cotangent has the other sign."""
    image, fill, points = tensors()
    results = []
    for conjugate in (torch.conj, torch.conj_physical):
        leaf = image.clone().requires_grad_()
        with torch_impl.use_backend(backend):
            values = torch_impl.sample(conjugate(leaf), points, fill=conjugate(fill))
            plain = torch_impl.grid_sample(leaf, points / 2) + torch_impl.resize(leaf, (3, 4))
            results.append((values, torch.autograd.grad([values, plain], leaf, [conjugate(image)] * 2)))
    torch.testing.assert_close(*results)


def test_the_jacobian_of_a_squared_magnitude():
    def energy(point):
        value = torch_impl.sample(torch.tensor(LINE), point)
        return (value.conj() * value).real

    assert torch.func.jacrev(energy)(torch.tensor([0.5])) == 2 * ((2 + 1j) * (2 - 6j)).real


@pytest.mark.parametrize("channels_last", [False, True])
def test_an_image_whose_parts_are_worth_copying(channels_last):
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(2, 3, 40, 30, dtype=torch.complex128, generator=generator)
    image = image.contiguous(memory_format=torch.channels_last) if channels_last else image
    grid = torch.randn(2, 30, 30, 2, dtype=torch.float64, generator=generator).requires_grad_()
    found = torch_impl.grid_sample(image, grid)
    parts = [torch.nn.functional.grid_sample(x, grid, align_corners=False) for x in (image.real, image.imag)]
    results = [(z, torch.autograd.grad(z, grid, image[:, :, :30])) for z in (found, torch.complex(*parts))]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "sample")) for n in CALLS])
def test_torch_derivatives_in_both_modes_and_batched(name):
    def function(*arguments):
        return CALLS[name](torch_impl, *arguments)

    arguments = [tensor.requires_grad_() for tensor in tensors()]
    assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, check_fwd_over_rev=True, fast_mode=True)
    batches = [torch.stack([tensor, 2 * tensor]).detach() for tensor in arguments]
    one_by_one = torch.stack([function(*items) for items in zip(*batches, strict=True)])
    torch.testing.assert_close(torch.vmap(function)(*batches), one_by_one)


@pytest.mark.slow
def test_torch_compiles_and_exports():
    class Model(torch.nn.Module):
        def forward(self, image, fill, points):
            numbers = torch_impl.sample(image, points, fill=[1j, 2], mode="spline3")
            return [numbers, *[call(torch_impl, image, fill, points) for call in CALLS.values()]]

    arguments = tensors(torch.complex64)
    compiled = torch.compile(Model(), fullgraph=True, backend="aot_eager")
    for program in (compiled, torch.export.export(Model(), arguments).module()):
        torch.testing.assert_close(program(*arguments), Model()(*arguments))


def test_each_function_has_its_own_budget_of_compilations():
    assert torch_impl.sample.__code__ is not torch_impl.grid_sample.__code__


@pytest.mark.slow
def test_a_script_does_not_drop_the_imaginary_part():
    image, _, points = tensors()
    with pytest.raises(torch.jit.Error, match="input must be real in a script"):
        torch.jit.script(torch_impl.grid_sample)(image, points)


@pytest.mark.slow
@pytest.mark.parametrize("library", [ref_jax, jax_impl])
def test_jax_transforms(library):
    def function(image, fill, points):
        return library.sample(image, points, fill=fill, mode="cubic")

    with jax.enable_x64(True):
        arguments = tuple(map(jnp.asarray, (IMAGE, FILL, POINTS)))
        check_grads(jax.jit(function), arguments, order=2, eps=1e-6)
        batched = jax.vmap(function, (0, None, None))(arguments[0][None], *arguments[1:])
        assert_allclose(batched[0], function(*arguments))
        assert_allclose(jax.jit(function)(IMAGE, 2j, POINTS), function(IMAGE, 2j, POINTS))
