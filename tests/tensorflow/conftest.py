from importlib.util import find_spec

import numpy as np
import pytest

collect_ignore_glob = [] if find_spec("tensorflow") else ["test_*.py"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="package", autouse=True)
def xla_without_jax_flags():
    """TensorFlow's own XLA reads `XLA_FLAGS` once, and aborts on a flag that only JAX's knows."""
    import tensorflow as tf

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XLA_FLAGS", raising=False)
        tf.function(tf.negative, autograph=False, jit_compile=True)(tf.ones(1))
