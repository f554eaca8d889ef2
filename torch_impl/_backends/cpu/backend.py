"""Implements the primitives as calls of the C++ kernels."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from gridtruth.options import PADDINGS
from gridtruth.resizing import Rule
from torch_impl._backends.cpu import mesh, resizing
from torch_impl._backends.cpu.extension import (
    IMPORT_ERROR,
    buffer,
    geometry,
    instruction_sets,
    native,
    native_spec,
)
from torch_impl._backends.interface import Backend, BoundPull, BoundResize
from torch_impl._backends.mesh_settings import Settings
from torch_impl._tensors.dtypes import compute_dtype

_FEW_PIXELS = 2**10


def _has_gaps(image: Tensor) -> bool:
    """Tells whether no pixel has a neighbour in memory, as in a part of a complex image. That is slow."""
    steps = [step for length, step in zip(image.shape[1:], image.stride()[1:], strict=True) if length > 1]
    return min(steps, default=1) > 1 and math.prod(image.shape[2:]) > _FEW_PIXELS


def _repays_converting(image: Tensor, coords: Tensor, values: Tensor) -> bool:
    """Tells whether enough points are read to repay a dense copy of the image in the compute type."""
    if image.dtype is compute_dtype(image, coords) and (image.stride(-1) == 1 or not _has_gaps(image)):
        return False
    return 2 * math.prod(values.shape[2:]) >= math.prod(image.shape[2:])


def _readable(image: Tensor, coords: Tensor, values: Tensor) -> Tensor:
    if not _repays_converting(image, coords, values):
        return image
    return (image[:1] if image.stride(0) == 0 else image).to(compute_dtype(image, coords), copy=True)


class Cpu(Backend):
    fuses_mask = True
    maps_grids = True

    def __init__(self, instruction_set: str) -> None:
        self.name = f"cpu/{instruction_set}"
        self.instruction_set = instruction_sets().index(instruction_set)

    def label(self, device: torch.device) -> str:
        return self.name

    def refusal(self, device: torch.device, size: tuple[int, ...]) -> str | None:
        if device.type != "cpu":
            return f"the tensors are on {device}"
        if len(size) > native.MAX_AXES or max(size) > native.MAX_LENGTH:
            limit = f"{native.MAX_AXES} spatial axes of up to {native.MAX_LENGTH} pixels"
            return f"it takes up to {limit}; got {tuple(size)}"
        return None

    def _forward(
        self,
        spec: Spec,
        values: Tensor,
        image: Tensor,
        coords: Tensor,
        *,
        fill: Tensor | None,
        mask: Tensor | None = None,
    ) -> None:
        coords = coords.contiguous() if spec.matrix else coords
        buffers = map(buffer, (values, image, coords, fill, mask))
        native.forward(self.instruction_set, torch.get_num_threads(), native_spec(spec), *buffers)

    def _backward(
        self,
        spec: Spec,
        values: Tensor,
        coords: Tensor,
        *,
        grad_image: Tensor | None,
        grad_coords: Tensor | None = None,
        image: Tensor | None = None,
        fill: Tensor | None = None,
    ) -> None:
        coords = coords.contiguous() if spec.matrix else coords
        buffers = map(buffer, (values, image, coords, fill, grad_image, grad_coords))
        native.backward(self.instruction_set, torch.get_num_threads(), native_spec(spec), *buffers)

    def pull(self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> None:
        image = _readable(image, coords, values) if values.is_floating_point() else image
        self._forward(spec, values, image, coords, fill=fill)

    def bind_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec
    ) -> BoundPull | None:
        if values.is_floating_point() and spec.width > 1 and _repays_converting(image, coords, values):
            return None  # `pull` converts the image first, and the same call must give the same bits
        compiled, instruction_set = native_spec(spec), self.instruction_set
        of_values, of_image, of_coords = map(geometry, (values, image, coords))

        def pull(values: Tensor, image: Tensor, coords: Tensor) -> None:
            native.forward(
                instruction_set,
                torch.get_num_threads(),
                compiled,
                (values.data_ptr(), *of_values),
                (image.data_ptr(), *of_image),
                (coords.data_ptr(), *of_coords),
                buffer(fill),
                None,
            )

        return pull

    def masked_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, mask: Tensor, spec: Spec
    ) -> None:
        self._forward(spec, values, _readable(image, coords, values), coords, fill=fill, mask=mask)

    def push(self, image: Tensor, values: Tensor, coords: Tensor, spec: Spec) -> None:
        self._backward(spec, values, coords, grad_image=image)

    def pull_backward(
        self,
        grad_image: Tensor | None,
        grad_coords: Tensor | None,
        grad: Tensor,
        image: Tensor,
        coords: Tensor,
        fill: Tensor | None,
        spec: Spec,
    ) -> None:
        pixels = None if grad_coords is None else _readable(image, coords, grad)
        self._backward(
            spec, grad, coords, image=pixels, fill=fill, grad_image=grad_image, grad_coords=grad_coords
        )

    def prefilter(self, lines: Tensor, poles: tuple[float, ...], padding: str) -> None:
        threads = torch.get_num_threads()
        native.prefilter(self.instruction_set, threads, buffer(lines), poles, PADDINGS.index(padding))

    def has_resize(self, dtype: torch.dtype) -> bool:
        return dtype.is_floating_point

    def resize(
        self, result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool
    ) -> None:
        resizing.resize(self.instruction_set, result, images, rule, axes, transposed)

    def bind_resize(self, result: Tensor, images: Tensor, rule: Rule, transposed: bool) -> BoundResize | None:
        return resizing.bind(self.instruction_set, result, images, rule, transposed)

    def rasterize(
        self, rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings
    ) -> None:
        mesh.run(native.rasterize, self.instruction_set, jets, settings, rgba, depth, winners)

    def rasterize_gradient(self, gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
        mesh.run(native.rasterize_gradient, self.instruction_set, jets, settings, weights, gradient)


def load(instruction_set: str | None = None) -> Backend | str:
    """Returns the backend, by default on the fastest instruction set, or else why it is not usable here."""
    if native is None:
        return f"its C++ extension is missing ({IMPORT_ERROR}); reinstall with GCC 12 or Clang at hand"
    return _instance(instruction_set or instruction_sets()[-1])


@cache
def _instance(instruction_set: str) -> Cpu:
    """Keeps one backend per instruction set, since the cache of small calls is keyed by the backend."""
    return Cpu(instruction_set)
