"""JAX primitives over the C++ kernels, with their rules for every transform."""

from jax_impl._ops.plan import Plan, Resizing, as_coords, is_defined
from jax_impl._ops.prefilter import prefilter
from jax_impl._ops.resizing import resize
from jax_impl._ops.sampler import pull, push

__all__ = ["Plan", "Resizing", "as_coords", "is_defined", "prefilter", "pull", "push", "resize"]
