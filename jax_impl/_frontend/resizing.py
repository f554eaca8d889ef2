"""Takes a checked call of `resize` or `interpolate` to the primitive."""

from functools import partial

import jax
from jax import Array

from gridtruth import dtypes
from gridtruth._kernels.spec import Spec
from gridtruth.options import SPLINES
from gridtruth.resizing import Request
from jax_impl import _ops
from jax_impl._backends import choose_kernels
from jax_impl._frontend import splines
from jax_impl._ops import Plan, Resizing
from ref_jax.arguments import from_batch, to_batch
from ref_jax.resizing import resize_checked


def resize_image(image: Array, request: Request) -> Array:
    if request.dtype not in dtypes.FLOATS:
        return resize_checked(image, request)  # The kernel computes in floats.
    layout = request.layout
    return _resize(image, request, choose_kernels(layout.size, image.shape, layout.result_shape))


@partial(jax.jit, static_argnames=["request", "instruction_set"])
def _resize(image: Array, request: Request, instruction_set: int) -> Array:
    layout, rule, dtype = request
    compute = dtypes.compute_dtype(dtype)
    image = image.astype(compute)
    if rule.mode in SPLINES:
        spec = Spec(rule.mode, rule.padding, order=(0,) * len(rule.padding), grown=True)
        filtering = Plan(spec, layout.size, compute, instruction_set)
        image = from_batch(splines.coefficients(to_batch(image, layout), None, filtering), layout)
    first = layout.leading - bool(layout.channels_last and layout.leading)
    plan = Resizing(rule, layout.size, layout.points, first, instruction_set)
    return _ops.resize(image, plan).astype(dtype)
