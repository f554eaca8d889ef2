"""The oracle's samplers, evaluated point by point.

`ref_jax` lifts its formula for one point with `vmap`, which makes a new program of every shape and option.
Here NumPy does the lifting, around the same functions of one point. A test compares the two.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from crosscheck._core.call import Call
from crosscheck._engine.oracle.kept import OracleFunction, jax_on_cpu
from crosscheck._frameworks.base import Adapter, Arrays, Cotangents, Pullback
from gridtruth.options import SPLINES

if TYPE_CHECKING:
    from crosscheck._engine.oracle.lifting import Lifted

OPERATIONS = ("sample", "spatial_gradient", "splat", "spline_filter", "grid_sample", "map_coordinates")
_LONGEST_FILTERED = 2048  # The prefilter's matrix grows with the square of an axis.


def serves(name: str, call: Call) -> bool:
    if name not in OPERATIONS:
        return False
    arguments = call.arguments
    spline = arguments.get("mode") in SPLINES or (name == "map_coordinates" and arguments.get("order", 3) > 1)
    filters = spline and arguments.get("prefilter", True)
    if not filters and name != "splat":
        return True
    # A matrix would carry NaN farther than the recursive filter does, and `splat` has its own rule for it.
    quantities = [arguments[key] for key in ("image", "input", "values", "fill", "cval") if key in arguments]
    longest = max(arguments.get("shape") or quantities[0].shape)
    return all(np.isfinite(one).all() for one in quantities) and not (filters and longest > _LONGEST_FILTERED)


class Pointwise(Adapter):
    def shapes(self, function: Callable, call: Call) -> list[np.ndarray]:
        lifted = _lift(function, call)
        return [np.broadcast_to(np.zeros((), lifted.dtype), lifted.shape)]

    def run(self, function: Callable, call: Call) -> list[np.ndarray]:
        return [_lift(function, call).value()]

    def pullback(self, function: Callable, call: Call, cotangents: Cotangents) -> Pullback:
        lifted = _lift(function, call)
        gradients = lifted.pull_back(np.asarray(cotangents[0]))
        return Pullback([lifted.value()], {name: gradients[name] for name in sorted(call.differentiable)})

    def pushforward(self, function: Callable, call: Call, tangents: Arrays) -> list[np.ndarray]:
        return [_lift(function, call).push_forward(tangents)]

    def second(self, function: Callable, call: Call, cotangents: Cotangents, tangents: Arrays) -> Arrays:
        products = _lift(function, call).second(np.asarray(cotangents[0]), tangents)
        return {name: products[name] for name in sorted(tangents)}


def _lift(function: Callable, call: Call) -> "Lifted":
    assert isinstance(function, OracleFunction)
    jax_on_cpu()
    from crosscheck._engine.oracle.lifting import lift

    return lift(function.name, call.arguments)
