"""When the backend is chosen, and what is said when it cannot be."""

import sys
import warnings
from unittest import mock

import pytest
import torch

import torch_impl
from torch_impl import _backends


def _forget_choices():
    for cached in (_backends._load, _backends._default, _backends._load_or_warn):
        cached.cache_clear()


@pytest.mark.parametrize("missing", ["Triton", "a C compiler"])
def test_cuda_falls_back_to_portable_with_one_warning(missing):
    import triton

    import torch_impl._backends.triton

    failing = mock.PropertyMock(side_effect=RuntimeError("Failed to find C compiler"))
    lack, reason = {
        "Triton": (mock.patch.dict(sys.modules, triton=None), "Triton cannot be imported"),
        "a C compiler": (mock.patch.object(type(triton.runtime.driver), "active", failing), "C compiler"),
    }[missing]
    _forget_choices()
    try:
        with lack, mock.patch("torch.cuda.is_available", return_value=True):
            with warnings.catch_warnings(record=True) as caught, torch_impl.record_kernels() as ran:
                warnings.simplefilter("always")
                for index in (0, 0, 1):
                    device = torch.device("cuda", index)
                    _backends.running(_backends.choose(device, (4, 4)), device)
            assert "triton" not in torch_impl.backends()
            with pytest.raises(torch_impl.BackendError, match=reason), torch_impl.use_backend("triton"):
                pass
    finally:
        _forget_choices()
    messages = [str(warning.message) for warning in caught]
    assert ran == {"portable"}
    assert len(messages) == 1 and "portable" in messages[0] and reason in messages[0], messages


def test_compiled_kernels_refuse_cpu_tensors():
    from torch_impl._backends.triton import BACKEND

    with pytest.raises(torch_impl.BackendError, match="needs CUDA tensors"), _backends.forcing(BACKEND):
        torch_impl.sample(torch.ones(3), torch.ones(1, 1))


def test_four_axes_are_refused(device):
    assert torch_impl.sample(torch.ones(2, 2, 2, device=device), torch.ones(3, device=device)) == 1
    with pytest.raises(torch_impl.BackendError, match="1 to 3 spatial axes; got 4"):
        torch_impl.sample(torch.ones(2, 2, 2, 2, device=device), torch.ones(4, device=device))
