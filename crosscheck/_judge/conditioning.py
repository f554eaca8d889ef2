"""The limit for a function of which nothing is known: what rounding its arguments does to its answers."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import epsilon, finite_magnitudes, is_float, largest
from crosscheck._judge.observation import Observation

_SENSITIVITIES = 8  # how many times the effect of rounding the arguments is allowed


def nudge(call: Call, sign: int) -> Call:
    """Every floating argument moved by about one rounding."""
    factor = 1 + sign * epsilon(call.accuracy.compute)
    with np.errstate(over="ignore"):
        moved = {
            n: np.asarray(a.astype(np.float64) * factor).astype(a.dtype)
            for n, a in call.arrays.items()
            if is_float(a)
        }
    return call.with_arrays(moved)


def with_conditioning(base: Observation, nudged: Sequence[Observation], call: Call) -> Observation:
    """Adds to the limit what rounding the arguments alone does to the reference's own answers."""
    eps, uncertainty = epsilon(call.accuracy.compute), dict(base.uncertainty)
    size = max((largest(array) for array in call.arrays.values() if is_float(array)), default=0.0)
    for probe, value in base.values.items():
        if not (
            is_float(value)
            and value.size
            and all(np.shape(n.values.get(probe, [])) == value.shape for n in nudged)
        ):
            continue
        with np.errstate(invalid="ignore"):
            # At a tie or a kink one direction jumps. The other one says what rounding does.
            effect = np.minimum(
                *(finite_magnitudes(n.values.get(probe, value) - value.astype(float)) for n in nudged)
            )
        # The cap keeps a reference that is random, or chaotic, from excusing everything.
        cap = (
            sqrt(eps) * (finite_magnitudes(value) + finite_magnitudes(value).mean())
            + call.accuracy.relative * size
        )
        allowance = np.minimum(_SENSITIVITIES * (effect + effect.mean()), cap)
        if probe.argument:
            # A derivative that should be 0 comes out as rounding noise, on the scale of result over argument.
            # Large arguments do not lessen it: they saturate, and the slope is a difference, as in 1 - tanh².
            slope = max(map(largest, base.outputs)) / min(largest(call.arrays[probe.argument]) or 1.0, 1.0)
            passes = 2 if probe.kind == "second" else 1
            allowance = allowance + 4 * passes * eps * min(slope, 1.0)
        uncertainty[probe] = uncertainty.get(probe, 0.0) + allowance
    return replace(base, uncertainty=uncertainty)
