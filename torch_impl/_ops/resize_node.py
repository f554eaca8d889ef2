"""Gives either ONNX exporter one `Resize` node for `interpolate`, where ONNX has its rule."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth.resizing import Rule
from torch_impl._standard.resizing import resize

_ONNX_ALIGNS = {"half_pixel": "half_pixel", "corners": "align_corners", "asymmetric": "asymmetric"}
_ONNX_MODES = {"nearest": "nearest", "linear": "linear", "cubic": "cubic", "catmull_rom": "cubic"}
_ANTIALIAS_OPSET = 18


def as_node(images: Tensor, size: Sequence[Any], rule: Rule) -> Tensor:
    """Works as `resize` does for a rule of `interpolate`, and falls back on it."""
    attributes = _onnx_attributes(rule)
    is_onnx = "onnx" in torch.__dict__ and torch.onnx.is_in_onnx_export()
    if (
        not is_onnx
        or attributes is None
        or images.dtype not in (torch.float32, torch.float16, torch.bfloat16)
    ):
        return resize(images, size, rule)
    shape = [*images.shape[:2], *size]
    if rule.scale:
        extent = torch.tensor([1.0, 1.0, *rule.scale], dtype=torch.float32)
    else:
        extent = torch.cat([torch.zeros(1, dtype=torch.int64) + length for length in shape])
    if not torch.jit.is_tracing():
        inputs = [images.float(), None, *([extent] if rule.scale else [None, extent])]
        node = torch.onnx.ops.symbolic("Resize", inputs, attributes, dtype=torch.float32, shape=shape)
    elif rule.antialias and _traced_opset() < _ANTIALIAS_OPSET:
        return resize(images, size, rule)
    else:
        node = _TracedNode.apply(images.float(), extent, rule, tuple([int(length) for length in size]))
    return node.to(images.dtype)


def _onnx_attributes(rule: Rule) -> dict[str, Any] | None:
    mode = _ONNX_MODES.get(rule.mode)
    # ONNX Runtime has cubic kernels and antialiasing for images, and not for lines or volumes.
    if (
        mode is None
        or rule.align not in _ONNX_ALIGNS
        or ((mode == "cubic" or rule.antialias) and len(rule.padding) != 2)
    ):
        return None
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": _ONNX_ALIGNS[rule.align]}
    if mode == "nearest":
        attributes["nearest_mode"] = "floor" if rule.align == "asymmetric" else "round_prefer_ceil"
    if mode == "cubic":
        attributes["cubic_coeff_a"] = -0.75 if rule.mode == "cubic" else -0.5
    return {**attributes, "antialias": 1, "exclude_outside": 1} if rule.antialias else attributes


def _traced_opset() -> int:
    from torch.onnx._internal.torchscript_exporter._globals import GLOBALS

    return GLOBALS.export_onnx_opset_version


class _TracedNode(torch.autograd.Function):
    """The older exporter takes a node from `symbolic`, and runs `forward` only to go on tracing."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, extent: Tensor, rule: Rule, size: tuple[int, ...]) -> Tensor:
        # The exporter fails on a traced body that reads lengths, and has no use for one.
        state = torch._C._get_tracing_state()
        torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
        try:
            values = resize(images, size, rule)
        finally:
            torch._C._set_tracing_state(state)  # type: ignore[attr-defined]
        return values.clone()

    @staticmethod
    def symbolic(graph: Any, images: Any, extent: Any, rule: Rule, size: tuple[int, ...]) -> Any:
        from torch.onnx._internal.torchscript_exporter.symbolic_helper import (
            _optional_input_placeholder_tensor,
        )

        def absent() -> Any:
            if _traced_opset() >= 13:
                return _optional_input_placeholder_tensor(graph)
            return graph.op("Constant", value_t=torch.zeros(0))

        suffixes = {str: "s", float: "f", int: "i"}
        attributes = {
            f"{name}_{suffixes[type(value)]}": value for name, value in (_onnx_attributes(rule) or {}).items()
        }
        return graph.op(
            "Resize", images, absent(), *([extent] if rule.scale else [absent(), extent]), **attributes
        )
