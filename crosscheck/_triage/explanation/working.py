"""Works a sample in one type, and in the other too where that changes its side of a tie or a kink."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import is_float
from crosscheck._engine.oracle.kept import jax_on_cpu
from crosscheck._triage.explanation.result import Explanation, Sample

_OTHER = {"float32": "float64", "float64": "float32"}


class _Placed(NamedTuple):
    pixel: np.ndarray
    folded: np.ndarray
    clamped: np.ndarray
    position: np.ndarray
    slopes: np.ndarray  # of the position, with respect to the point


def work(sample: Sample, dtype: str) -> Explanation:
    own, other = _place(sample, dtype), _place(sample, _OTHER[dtype])
    worked = _blend(sample, own)
    return (
        worked if _side(sample, own) == _side(sample, other) else replace(worked, other=_blend(sample, other))
    )


def _place(sample: Sample, dtype: str) -> _Placed:
    point = sample.point.astype(dtype)
    if sample.function == "sample":
        return _Placed(point, point, point, point, np.ones_like(point))
    adapter = jax_on_cpu()
    from crosscheck._triage.explanation.tracing import place

    arrays = {"point": point, "lengths": np.array(sample.image.shape[1:])}
    rule = {"mode": sample.mode, "padding": sample.padding, "align_corners": sample.options["align_corners"]}
    return _Placed(*adapter.run(place, Call(arrays, rule)))


def _side(sample: Sample, placed: _Placed) -> list:
    """What decides the value under `nearest`, and the derivative under `linear`. Other kernels are smooth."""
    whole = np.floor(placed.position)
    if sample.mode == "nearest":
        return (whole + (placed.position - whole >= 0.5)).tolist()
    return [whole.tolist(), np.sign(placed.slopes).tolist()] if sample.mode == "linear" else []


def _blend(sample: Sample, placed: _Placed) -> Explanation:
    adapter, dtype = jax_on_cpu(), placed.position.dtype
    from crosscheck._triage.explanation.tracing import blend

    # A pixel that is only copied stays exact, though float32 may not hold it.
    fill = np.array(sample.options.get("fill", 0.0), np.float64 if sample.mode == "nearest" else dtype)
    arrays = {"image": sample.image, "position": placed.position, "fill": fill}
    places, indices, on_fill, weights, values, result, slopes = adapter.run(
        blend, Call(arrays, {"mode": sample.mode, "padding": sample.padding})
    )
    if is_float(sample.image) and sample.image.itemsize == 2:
        result = result.astype(sample.image.dtype).astype(dtype)
    # Where a coordinate is clamped nothing flows, not even NaN.
    derivative = np.where(placed.slopes == 0, 0, slopes) * placed.slopes
    return Explanation(
        **vars(replace(sample, point=sample.point.astype(dtype))),
        pixel=placed.pixel,
        folded=placed.folded,
        clamped=placed.clamped,
        position=placed.position,
        places=places,
        indices=indices,
        on_fill=on_fill,
        weights=weights,
        values=values,
        result=result,
        derivative=derivative[:, ::-1] if sample.function == "grid_sample" else derivative,
    )
