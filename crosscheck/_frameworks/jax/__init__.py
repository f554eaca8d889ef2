"""JAX."""

from crosscheck._frameworks.base import Dialect, Framework

JAX = Framework(
    name="jax",
    dialect=Dialect(
        imports='import jax\nimport jax.numpy as jnp\n\njax.config.update("jax_enable_x64", {wide})',
        array="jnp.array({values}, jnp.{dtype})",
        gradient="gradient = jax.grad(lambda {name}: {loss})({name})",
    ),
    compiles=True,
    # JAX would reserve most of a GPU, and on import it would set the log level for good.
    environment={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_CPP_MIN_LOG_LEVEL": "1"},
)
