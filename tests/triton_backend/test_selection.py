"""When the backend is chosen, and what is said when it cannot be."""

import sys
import warnings
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

import torch_impl
from tests.triton_backend.oracle import assert_same_bits, random
from torch_impl import _backends


def _forget_choices():
    for cached in (_backends._load, _backends._default, _backends._load_or_warn):
        cached.cache_clear()


@contextmanager
def _without_knobs():
    """Makes Triton look like a release before 3.4 to the backend, which is imported anew."""
    with mock.patch.dict(sys.modules), mock.patch("triton.knobs", None):
        for name in [name for name in sys.modules if name.startswith("torch_impl._backends.triton")]:
            del sys.modules[name]
        yield


@pytest.mark.parametrize("missing", ["Triton", "a name in Triton", "a C compiler"])
def test_cuda_falls_back_to_portable_with_one_warning(missing):
    import triton

    import torch_impl._backends.triton

    failing = mock.PropertyMock(side_effect=RuntimeError("Failed to find C compiler"))
    lack, reason = {
        "Triton": (mock.patch.dict(sys.modules, triton=None), "Triton cannot be imported"),
        "a name in Triton": (_without_knobs(), "the kernels do not load with Triton"),
        "a C compiler": (mock.patch.object(type(triton.runtime.driver), "active", failing), "C compiler"),
    }[missing]
    _forget_choices()
    try:
        with lack, mock.patch("torch.cuda.is_available", return_value=True):
            with warnings.catch_warnings(record=True) as caught, torch_impl.record_kernels() as ran:
                warnings.simplefilter("always")
                for index in (0, 0, 1):
                    device = torch.device("cuda", index)
                    _backends.record(_backends.choose(device, (4, 4)), device)
            assert "triton" not in torch_impl.backends()
            with pytest.raises(torch_impl.BackendError, match=reason), torch_impl.use_backend("triton"):
                pass
    finally:
        _forget_choices()
    messages = [str(warning.message) for warning in caught]
    assert ran == {"portable"}
    assert len(messages) == 1 and "portable" in messages[0] and reason in messages[0], messages


@pytest.mark.parametrize(("capability", "label"), [((7, 5), "portable"), ((8, 0), "triton/cuda")], ids=str)
def test_triton_needs_compute_capability_8(capability, label):
    from torch_impl._backends.triton import BACKEND, backend

    device = torch.device("cuda", 99)
    with (
        mock.patch.object(_backends, "_default", return_value=BACKEND),
        mock.patch.object(backend, "_device_refusal", backend._device_refusal.__wrapped__),
        mock.patch("torch.cuda.get_device_capability", return_value=capability),
    ):
        assert _backends.choose(device, (4, 4)).label(device) == label


@contextmanager
def _failing_at(step):
    """Makes Triton the default for CPU tensors, with kernels that all fail. Yields the compiler's mock."""
    from torch_impl._backends.triton import BACKEND, backend, launch

    build, error = mock.MagicMock(), RuntimeError(f"no luck {step}")
    load = build.return_value.__getitem__
    {"compiling": build, "loading": load, "starting": load.return_value}[step].side_effect = error
    with (
        mock.patch.multiple(launch, build=build, _compile=launch._compile.__wrapped__, _failures={}),
        mock.patch.object(launch.Launch, "__call__", lambda self, *tensors: self._start(99, *tensors)),
        mock.patch.multiple(_backends, _default=lambda device: BACKEND, _failed=set()),
        mock.patch.object(backend, "_device_refusal", return_value=None),
    ):
        yield build


def _through_every_kernel():
    image, coords = random(2, 4, 5).requires_grad_(), (2 * random(6, 2, seed=1)).requires_grad_()
    faces = (random(1, 2, 3, 3) + torch.tensor([0, 0, 5])).requires_grad_()
    values = torch_impl.sample(image, coords, mode="spline5")
    rgba = torch_impl.soft_rasterize(faces, torch.ones(1, 2, 1, 3), 4, sigma_val=0.1).rgba
    splatted = torch_impl.splat(values, coords, image.shape)
    return values, rgba, *torch.autograd.grad(splatted.square().sum() + rgba.sum(), (image, coords, faces))


@pytest.mark.parametrize("step", ["compiling", "loading", "starting"])
def test_a_kernel_that_fails_is_replaced_by_portable_with_one_warning(step):
    with torch_impl.use_backend("portable"):
        expected = _through_every_kernel()
    with _failing_at(step) as build, torch_impl.record_kernels() as ran, pytest.warns() as caught:
        _through_every_kernel()
        attempts = build.call_count
        actual = _through_every_kernel()
    assert ran == {"portable"} and build.call_count == attempts >= 6
    (message,) = [str(warning.message) for warning in caught]
    assert "slower portable backend" in message and f"no luck {step}" in message, message
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_bits(ours, theirs)


def test_a_forced_kernel_that_fails_is_an_error():
    from torch_impl._backends.triton import BACKEND

    words = "pull_kernel cannot be compiled or started .* no luck compiling"
    with (
        _failing_at("compiling"),
        _backends.forcing(BACKEND),
        pytest.raises(torch_impl.BackendError, match=words),
    ):
        torch_impl.sample(torch.ones(3), torch.ones(1, 1))


def test_compiled_kernels_refuse_cpu_tensors():
    from torch_impl._backends.triton import BACKEND

    with pytest.raises(torch_impl.BackendError, match="needs CUDA tensors"), _backends.forcing(BACKEND):
        torch_impl.sample(torch.ones(3), torch.ones(1, 1))


def test_four_axes_are_refused(device):
    assert torch_impl.sample(torch.ones(2, 2, 2, device=device), torch.ones(3, device=device)) == 1
    with pytest.raises(torch_impl.BackendError, match="1 to 3 spatial axes; got 4"):
        torch_impl.sample(torch.ones(2, 2, 2, 2, device=device), torch.ones(4, device=device))
