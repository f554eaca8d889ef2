import numpy as np
import pytest

from tests.sampling.subjects import SUBJECTS


@pytest.fixture(params=SUBJECTS)
def lib(request):
    return SUBJECTS[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
