"""Checks a drawing's arguments, and packs each shape into one row of numbers for the operator."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor

from gridtruth import drawing as rules
from gridtruth import dtypes, options
from gridtruth.indexing import is_numbers
from torch_impl import _ops
from torch_impl._frontend.arguments import check_tensor
from torch_impl._frontend.operands import as_operand, check_operand
from torch_impl._tensors.clamping import closed_clamp
from torch_impl._tensors.division import divide
from torch_impl._tensors.dtypes import DTYPES

Operand = Tensor | float | Sequence[Tensor | float]


def _chords(controls: Tensor, segments: int) -> Tensor:
    """Flattens Bézier curves `(..., 3 or 4, 2)` into polylines `(..., segments + 1, 2)`."""
    t = divide(torch.arange(segments + 1, device=controls.device, dtype=controls.dtype), segments).unsqueeze(
        1
    )
    s = 1 - t
    weights = (2 * s * t, t * t) if controls.shape[-2] == 3 else (3 * s * s * t, 3 * s * t * t, t * t * t)
    # Offsets from the first control keep equal coordinates equal. Autocast would narrow a matmul.
    first, *others = controls.unsqueeze(-2).unbind(-3)
    points = first
    for weight, control in zip(weights, others, strict=True):
        points = points + weight * (control - first)
    return points


def _columns(name: str, values: Tensor, xy: bool, segments: int) -> Tensor:
    """Returns an argument as `(..., K, numbers)`, in array order and within the limits. NaN stays NaN."""
    if name in ("width", "softness"):
        return closed_clamp(values, 0, rules.FARTHEST).unsqueeze(-1) + int(name == "softness")
    values = values.clamp(-rules.FARTHEST, rules.FARTHEST)
    if name == "angles":
        return values.unsqueeze(-1)
    if name == "radii":
        values = values.expand(*values.shape[:-1], 2)
    if rules.PARTS[name].axes == 1:
        values = values.unflatten(-1, (values.shape[-1] // 2, 2))
    values = values.flip(-1) if xy else values
    return (_chords(values, segments) if name == "controls" else values).flatten(-2)


def draw(
    kind: str,
    geometry: dict[str, Any],
    size: Sequence[int],
    colors: Operand | None,
    canvas: Operand | None,
    softness: Operand,
    indexing: str,
    *,
    segments: int = 1,
) -> Tensor:
    optional = {name: value for name, value in (("colors", colors), ("canvas", canvas)) if value is not None}
    given, types = {**geometry, "softness": softness, **optional}, {}
    first_name, first = next(iter(geometry.items()))
    check_tensor(first_name, first, dtypes.POSITIONS)
    for name, value in given.items():
        rules.check_number(name, value)
        dtype = check_operand(
            name, value, dtypes.PIXELS if name in optional else dtypes.POSITIONS, first_name, first
        )
        if isinstance(value, Tensor) or not is_numbers(value):
            types[name] = dtype
    compute, result = rules.scene_dtypes(types)
    tensors = {name: as_operand(value, DTYPES[compute], first.device) for name, value in given.items()}
    scene = rules.scene_layout({name: tuple(tensor.shape) for name, tensor in tensors.items()}, size)
    xy = options.check_indexing(indexing)

    # White on black is the coverage: the result without colours, or how much of a canvas is hidden.
    white = tensors["softness"].new_ones(1)
    columns = [] if colors is None else [tensors["colors"][..., :3]]
    columns += [white] if colors is None or canvas is not None else []
    channels = sum([column.shape[-1] for column in columns])
    columns += [
        tensors["colors"][..., 3:] if colors is not None and tensors["colors"].shape[-1] == 4 else white
    ]
    columns += [_columns(name, tensors[name], xy, segments) for name in ("softness", *geometry)]
    shapes = torch.cat([column.expand(*scene.batch, scene.shapes, -1) for column in columns], dim=-1)
    shapes = shapes.reshape(prod(scene.batch), scene.shapes, shapes.shape[-1])

    images = _ops.paint(shapes, kind, channels, scene.size).view(*scene.batch, channels, *scene.size)
    if canvas is not None:
        ink, hidden = images.split([3, 1], dim=-3)
        images = torch.addcmul(ink, tensors["canvas"], 1 - hidden)
    return (images.squeeze(-3) if colors is None else images).to(DTYPES[result])
