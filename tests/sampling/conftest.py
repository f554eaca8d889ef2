import numpy as np
import pytest
import torch

from tests.sampling.subjects import SUBJECTS


# Each call of jax_impl is a compilation, and its kernels are those of "cpu".
@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name == "jax_impl")) for name in SUBJECTS]
)
def lib(request):
    return SUBJECTS[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
