"""What only a GPU can show."""

import pytest
import torch
import torch.nn.functional as F

import torch_impl
from tests.gpu_rules import test_host_copies, test_unsigned
from tests.triton_backend.oracle import assert_close, assert_same_bits, deterministic, random

pytestmark = pytest.mark.cuda


def _inputs(device="cuda", seed=0):
    """Enough points for boxes, and many on each pixel."""
    grid = random(2, 300, 400, 2, seed=seed + 1) / 2
    return random(2, 3, 16, 32, seed=seed).to(device), grid.to(device)


def _step(image, grid):
    """Values and gradients, through each of the kernels."""
    image, grid = image.detach().requires_grad_(), grid.detach().requires_grad_()
    warped = torch_impl.grid_sample(image, grid)
    smooth = torch_impl.sample(image, 8 * grid, mode="spline3", padding=("zeros", "wrap"), fill=[1.0, 2, 3])
    splatted = torch_impl.splat(warped.detach(), 8 * grid.detach(), image.shape)
    return warped.detach(), splatted, *torch.autograd.grad((warped * smooth).sum(), (image, grid))


def _assert_same_step(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_bits(ours, theirs)


def test_cuda_tensors_use_triton_by_default():
    with torch_impl.record_kernels() as ran:
        _step(*_inputs())
    assert ran == {"triton/cuda"}, ran


def test_four_axes_use_portable():
    with torch_impl.record_kernels() as ran:
        assert torch_impl.sample(torch.ones(2, 2, 2, 2).cuda(), torch.ones(4).cuda()) == 1
    assert ran == {"portable"}, ran


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("size", "channels"), [((512, 1024), 3), ((128, 256), 40), ((32, 64, 128), 2)])
def test_large_images_equal_pytorch(size, channels, channels_last):
    image = random(2, *size, channels).movedim(-1, 1)
    image = (image if channels_last else image.contiguous()).cuda()
    grid = ((random(2, *size, len(size), seed=1) * 2048).round() / 4096).cuda()  # converts exactly
    cotangent = random(2, channels, *size, seed=2).cuda()

    def results(function, dtype):
        inputs = [tensor.to(dtype).detach().requires_grad_() for tensor in (image, grid)]
        warped = function(*inputs, align_corners=False)
        return warped.detach(), *torch.autograd.grad(warped, inputs, cotangent.to(dtype))

    expected = results(F.grid_sample, torch.float64)
    for ours, theirs in zip(results(torch_impl.grid_sample, torch.float32), expected, strict=True):
        assert_close(ours, theirs.cpu(), torch.float32)


def test_kernels_follow_the_current_stream():
    image, grid = _inputs()
    with deterministic():
        expected, late = _step(image, grid), torch.zeros_like(image)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            _step(late, grid)  # fills this stream's memory pool, as allocating could synchronise
            torch.cuda._sleep(10**9)  # a kernel on another stream would run meanwhile, and read zeros
            actual = _step(late.copy_(image), grid)
        torch.cuda.synchronize()
    _assert_same_step(actual, expected)


def test_kernels_run_on_the_device_of_the_tensors():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    with deterministic():
        expected, actual = _step(*_inputs("cuda:0")), _step(*_inputs("cuda:1"))
    assert torch.cuda.current_device() == 0 and all(tensor.device.index == 1 for tensor in actual)
    _assert_same_step(actual, expected)


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_tensors_on_different_devices_are_an_error(other):
    if other != "cpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    with pytest.raises(ValueError, match=f"grid must be on the device of input, cuda:0; got {other}"):
        torch_impl.grid_sample(_inputs()[0], _inputs(other)[1])


@pytest.mark.parametrize("repeatable", [False, True])
def test_nothing_waits_for_the_host(repeatable):
    inputs = _inputs()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with deterministic(repeatable):
            results = _step(*inputs)
        with pytest.raises(RuntimeError, match="synchroniz"):
            results[0].cpu()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_cuda_graph_replays_on_new_inputs(repeatable):
    inputs, fresh, graph = _inputs(), _inputs(seed=7), torch.cuda.CUDAGraph()
    with deterministic(repeatable):
        expected = _step(*fresh)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph):
            actual = _step(*inputs)
    for tensor, new in zip(inputs, fresh, strict=True):
        tensor.copy_(new)
    graph.replay()
    graph.replay()  # sums must start again from zero
    if repeatable:
        _assert_same_step(actual, expected)
    # Otherwise the few thousand shares of a pixel come in any order, and each addition may round.
    for ours, theirs in zip(actual, expected, strict=True):
        bound = 4096 * torch.finfo(torch.float32).eps * theirs.abs().max().item()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)


@pytest.mark.parametrize("name", test_host_copies.NAMES)
def test_numbers_and_cpu_scalars_can_be_captured(name):
    call, graph = test_host_copies.calls("cuda")[name], torch.cuda.CUDAGraph()
    expected = call().cpu()
    with torch.cuda.graph(graph):
        actual = call()
    graph.replay()
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=0, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize("backend", ["portable", "triton"])
@pytest.mark.parametrize("name", test_unsigned.CALLS)
def test_wide_unsigned_types(name, backend):
    call, inputs = test_unsigned.CALLS[name], test_unsigned.INPUTS
    with torch_impl.use_backend("portable"):
        expected = call(*inputs).double()
    with torch_impl.use_backend(backend):
        actual = call(*[tensor.to("cuda", torch.uint32) for tensor in inputs])
    assert_close(actual.double(), expected, torch.float32)


def test_every_run_gives_the_same_bits():
    inputs = _inputs()
    with deterministic():
        first = _step(*inputs)
        for _ in range(20):
            _assert_same_step(_step(*inputs), first)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_narrows_nothing(dtype):
    stripes = (torch.arange(8192, device="cuda") % 2).to(dtype)
    coords = torch.tensor([[8000.25]], device="cuda", requires_grad=True)
    with torch.autocast("cuda", dtype):
        half, single = torch_impl.sample(stripes, coords), torch_impl.sample(stripes.float(), coords)
    assert (half.dtype, single.dtype) == (dtype, torch.float32)
    assert half.item() == single.item() == 0.25
    assert torch.autograd.grad(half.sum(), coords)[0].item() == 1


def _need_memory(gibibytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gibibytes * 2**30:
        pytest.skip(f"needs {gibibytes} GiB of free GPU memory")


@pytest.mark.parametrize("repeatable", [False, True])
def test_splat_into_over_2_to_the_31_elements(repeatable):
    _need_memory(28 if repeatable else 10)
    values, coords = torch.tensor([8.0]).cuda(), torch.tensor([[2.0**16, 2**15 - 1.25]]).cuda()
    with deterministic(repeatable):
        image = torch_impl.splat(values, coords, (2**16 + 1, 2**15))
    assert image[-1, -2:].tolist() == [2, 6] and image.sum().item() == 8 and image.min().item() == 0
    del image
    torch.cuda.empty_cache()


def test_over_2_to_the_31_points():
    _need_memory(4)
    rows = (torch.arange(2**16 + 1, device="cuda") % 251).float()
    coords = rows[:, None, None].expand(-1, 2**15, 1)
    result = torch_impl.sample(torch.arange(251, device="cuda").byte(), coords, mode="nearest")
    assert torch.equal(result.amin(1), rows.byte()) and torch.equal(result.amax(1), rows.byte())
