import numpy as np
import pytest
import torch

from tests.sampling.subjects import SUBJECTS


@pytest.fixture(params=SUBJECTS)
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
