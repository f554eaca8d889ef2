"""Choosing a backend, and the C++ one's instruction sets, threads and memory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import torch_impl
from benchmarks.timing import peak_memory
from benchmarks.workloads import Workload
from gridtruth.options import MODES
from tests.sampling.subjects import SUBJECTS, to_torch


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


def test_the_default_is_the_fastest_that_can_serve():
    assert torch_impl.backends()[:2] == ["portable", "cpu"]
    for ndim, label in ((3, f"cpu/{torch_impl.instruction_sets()[-1]}"), (4, "portable")):
        with torch_impl.record_kernels() as ran:
            torch_impl.sample(torch.ones([2] * ndim), torch.zeros(ndim))
        assert ran == {label}


def test_only_kernels_that_ran_are_recorded():
    with torch_impl.record_kernels() as ran:
        torch_impl.sample(torch.ones(2), torch.zeros(0, 1))
        torch_impl.spatial_gradient(torch.ones(2), torch.zeros(1), mode="nearest")
    assert ran == set()


def test_a_forced_backend_serves_the_backward_too_or_raises():
    image = torch.ones(2, 2, requires_grad=True)
    with torch_impl.use_backend("portable"):
        value = torch_impl.sample(image, torch.zeros(2))
    with torch_impl.record_kernels() as ran:
        value.backward()
    assert ran == {"portable"}
    with torch_impl.use_backend("cpu"), pytest.raises(torch_impl.BackendError, match="up to 3 spatial axes"):
        torch_impl.sample(torch.ones(2, 2, 2, 2), torch.zeros(4))
    with pytest.raises(ValueError, match="Use 'triton'"), torch_impl.use_backend("cuda"):
        pass
    with pytest.raises(torch_impl.BackendError, match="baseline"), torch_impl.use_backend("cpu", "sve"):
        pass


def test_without_the_extension_one_warning_says_so():
    done = run(
        "import sys; sys.modules['_gridtruth_cpu'] = None\n"
        "import torch, torch_impl, warnings; warnings.simplefilter('always')\n"
        "for p in 0.5, 0.25: print(torch_impl.sample(torch.arange(2.0), torch.tensor([p])).item())\n"
        "print('cpu' in torch_impl.backends(), 'jax' in sys.modules)"
    )
    assert done.stdout.split() == ["0.5", "0.25", "False", "False"]
    assert done.stderr.count("slower portable backend") == 1


def test_the_oracle_loads_no_port_and_keeps_jax_settings():
    done = run("import sys, ref_jax, jax; print('torch' in sys.modules, jax.config.jax_enable_x64)")
    assert done.stdout.split() == ["False", "False"]


@pytest.mark.parametrize("size", [(70,), (19, 41), (9, 8, 21)], ids=["1D", "2D", "3D"])
@pytest.mark.parametrize("mode", MODES)
def test_every_instruction_set_matches_the_oracle(rng, mode, size):
    image = rng.normal(size=(5, *size)).astype(np.float32).astype(float)
    # A smooth path out of the image, so that there are whole vectors inside, on the edge and beyond.
    coords = (
        (np.linspace(0.2, 1.3, 600)[:, None] * size + rng.uniform(-1, 1, (600, len(size))))
        .astype(np.float32)
        .astype(float)
    )
    cotangent = rng.normal(size=(5, 600))

    def function(lib, image, coords):
        return lib.sample(image, coords, mode=mode, fill=0.5, prefilter=len(size) == 1)

    expected = (
        function(SUBJECTS["jax"], image, coords),
        *SUBJECTS["jax"].gradients(function, image, coords, cotangent=cotangent),
    )
    for name in torch_impl.instruction_sets():
        for dtype in (torch.float32, torch.float64):
            planar = torch.tensor(image, dtype=dtype)
            for pixels in (planar, planar.movedim(0, -1).contiguous().movedim(-1, 0)):
                inputs = (
                    pixels.detach().requires_grad_(),
                    torch.tensor(coords, dtype=dtype, requires_grad=True),
                )
                with torch_impl.use_backend("cpu", name), torch_impl.record_kernels() as ran:
                    values = function(torch_impl, *inputs)
                    gradients = torch.autograd.grad(values, inputs, torch.tensor(cotangent, dtype=dtype))
                assert ran == {f"cpu/{name}"}
                for actual, wanted in zip((values.detach(), *gradients), expected, strict=True):
                    assert_allclose(
                        actual, wanted, rtol=0, atol=100 * torch.finfo(dtype).eps * np.abs(wanted).max()
                    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_conversions_are_exact_for_every_value(dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int32).short().view(dtype)
    steps = torch.arange(2**16 - 1.0)[:, None]
    for fraction in (0, 0.25, 0.5):
        blended = (
            every[:-1].double() * (1 - fraction) + every[1:].double() * fraction if fraction else every[:-1]
        ).to(dtype)
        for some in (
            slice(None),
            slice(None, None, 3),
        ):  # with few points, the image is converted as it is read
            values = torch_impl.sample(every, (steps + fraction)[some])
            torch.testing.assert_close(values, blended[some], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("warp", ["rotation", "noise"])
@pytest.mark.parametrize("threads", [2, 7])
def test_the_backward_is_right_and_repeats_its_bits(set_threads, warp, threads):
    image, grid = Workload((1, 3, 1300, 600), warp).build()  # large enough to be walked in strips
    inputs = image.double().requires_grad_(), grid[:, 500:700].double().requires_grad_()
    grad = torch.randn(1, 3, *inputs[1].shape[1:3], generator=torch.Generator().manual_seed(0)).double()
    expected = torch.autograd.grad(F.grid_sample(*inputs, align_corners=False), inputs, grad)
    set_threads(threads)
    first, *others = (torch.autograd.grad(torch_impl.grid_sample(*inputs), inputs, grad) for _ in range(4))
    torch.testing.assert_close(first, expected)
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


def test_calls_from_several_python_threads(set_threads):
    set_threads(2)
    image, grid = Workload((1, 2, 150, 300), "flow").build()

    def gradient(scale, function):
        pixels = (image * scale).requires_grad_()
        return torch.autograd.grad(function(pixels, grid, align_corners=False).square().sum(), pixels)[0]

    with ThreadPoolExecutor(4) as pool:
        ours = list(pool.map(lambda scale: gradient(scale, torch_impl.grid_sample), range(12)))
    torch.testing.assert_close(
        ours, [gradient(scale, F.grid_sample) for scale in range(12)], rtol=1e-3, atol=1e-3
    )


def test_forked_data_loader_workers():
    done = run(
        """
import torch, torch_impl
torch.set_num_threads(2)
image, coords = torch.rand(3, 300, 300), torch_impl.pixel_grid((300, 300))
torch_impl.sample(image, coords)  # so that the parent's threads exist before the fork

def load(threads):
    torch.set_num_threads(threads[0])
    return (torch_impl.sample(image, coords).numpy() == image.numpy()).all()

workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
print(*torch.utils.data.DataLoader([1, 2, 1, 2], collate_fn=load, **workers))
"""
    )
    assert done.stdout.split() == ["True"] * 4


def extra_memory(function):
    function()
    peak = peak_memory(function)
    if peak is None:
        pytest.skip("this system does not report peak memory")
    return peak


@pytest.mark.parametrize(
    "options", [{}, {"mode": "spline3"}, {"mask": torch.ones(64, 64).bool()}], ids=["plain", "spline", "mask"]
)
def test_forward_memory_does_not_grow_with_the_points(options):
    image, coords = torch.rand(64, 64), (torch.rand(2000, 2001, 2) * 64)[:, :-1]
    assert extra_memory(lambda: torch_impl.sample(image, coords, **options)) < 1.25 * 2000 * 2000 * 4


@pytest.mark.parametrize("backend", ["cpu", "portable"])
@pytest.mark.parametrize(
    "options", [{}, {"mode": "spline3"}, {"mask": torch.ones(256, 256)}], ids=["plain", "spline", "mask"]
)
def test_an_expanded_image_is_not_copied_per_item(backend, options):
    images, coords = torch.rand(1, 1, 256, 256).half().expand(1000, -1, -1, -1), torch.rand(1000, 2, 2)
    with torch_impl.use_backend(backend):
        assert extra_memory(lambda: torch_impl.sample(images, coords, **options)) < images.numel() // 4


def test_backward_memory_does_not_grow_with_the_threads(set_threads):
    set_threads(16)
    coords, values = torch.rand(200_000, 2) * 2000, torch.rand(200_000)
    assert extra_memory(lambda: torch_impl.splat(values, coords, (2000, 2000))) < 1.5 * 2000 * 2000 * 4


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.uint8])
def test_a_repeated_small_call_reads_its_own_arguments(rng, dtype):
    for step in range(4):
        pixels = rng.integers(0, 99, (2, 4, 4)).astype(dtype)
        image = to_torch(pixels).transpose(1, 2) if step == 2 else to_torch(pixels)
        expected = pixels[:, 3, step] if step != 2 else pixels[:, step, 3]
        for fill in (1.0, 2.0):
            values = torch_impl.sample(image, torch.tensor([[3.0, step], [9, 9]]), mode="nearest", fill=fill)
            assert values.tolist() == [[float(value), fill] for value in expected]
    grid = torch.zeros(1, 1, 1, 2)
    for scale in (1, 2):
        assert torch_impl.grid_sample(torch.full((1, 1, 2, 2), float(scale)), grid) == scale
    assert torch_impl.grid_sample(torch.ones(1, 1, 2, 2), grid.requires_grad_()).requires_grad


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32])
def test_a_repeated_small_call_gives_the_same_bits(dtype):
    image, grid = Workload((1, 3, 64, 64), "flow").build()
    image = (image * 255).to(dtype)
    assert torch.equal(torch_impl.grid_sample(image, grid), torch_impl.grid_sample(image, grid))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_value_does_not_depend_on_the_points_around_it(mode):
    image, grid = Workload((1, 1, 90, 110), "flow").build()
    grid[0, ::7, 3] = 1 / 110  # a whole pixel, which sends its block down another path
    shifted = torch_impl.grid_sample(image, grid.roll(101, 1), mode).roll(-101, 2)
    assert torch.equal(shifted, torch_impl.grid_sample(image, grid, mode))


def test_a_repeated_call_still_refuses_an_equal_option_of_the_wrong_type():
    image, point = torch.ones(3, 3), torch.ones(2)
    assert torch_impl.sample(image, point, prefilter=True) == 1
    with pytest.raises(TypeError, match="prefilter"):
        torch_impl.sample(image, point, prefilter=1.0)
