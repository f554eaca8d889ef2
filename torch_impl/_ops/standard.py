"""Gives each operator its form in `_standard`, under the operator's own arguments."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec, parse
from torch_impl._ops.execute import as_coords
from torch_impl._ops.exporting import refuse
from torch_impl._standard import primitives
from torch_impl._standard.taps import Rule
from torch_impl._tensors.dtypes import compute_dtype


def _parsed(spec: Spec | str) -> Spec:
    return parse(spec) if isinstance(spec, str) else spec


def _rule(spec: Spec) -> Rule:
    if any(spec.order) and (spec.units != "pixels" or spec.fold != "none"):
        refuse("A stored derivative of torch_impl.grid_sample or map_coordinates")
    return Rule(
        mode=spec.mode,
        padding=list(spec.padding),
        order=list(spec.order),
        margin=[spec.margin(axis) for axis in range(len(spec.padding))],
        units=spec.units,
        fold=spec.fold,
        xy=spec.xy,
    )


def pull(
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec | str,
    dtype: torch.dtype,
    size: Sequence[int] = (),
) -> Tensor:
    """Stands for `transform` too, whose `size` it takes."""
    coords, spec = as_coords(coords, _parsed(spec), size, compute_dtype(image, coords))
    if spec.gradient:
        return torch.stack([pull(image, coords, fill, part, dtype) for part in spec.parts()], dim=-1)
    undefined = 0.0 if spec.tangent or any(spec.order) else math.nan
    return primitives.pull(image, coords, fill, _rule(spec), dtype, undefined)


def push(values: Tensor, coords: Tensor, shape: Sequence[int], spec: Spec | str) -> Tensor:
    coords, spec = as_coords(coords, _parsed(spec), (), compute_dtype(values, coords))
    return primitives.push(values, coords, list(shape), _rule(spec))


def prefilter(image: Tensor, mode: str, paddings: str, transposed: bool) -> Tensor:
    return primitives.prefilter(image, mode, paddings.split(","), transposed)
