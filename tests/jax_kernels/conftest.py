import jax
import pytest

import jax_impl


@pytest.fixture(autouse=True)
def kernels_in_float64():
    if "cpu" not in jax_impl.backends():
        pytest.skip("the C++ kernels were not built")
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield
