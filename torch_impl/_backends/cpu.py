"""The C++ backend: describes tensors to the extension built from `csrc/`."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gridtruth._kernels.lowering import lower
from gridtruth._kernels.spec import FOLDS, UNITS, Spec
from gridtruth.dtypes import PIXELS
from gridtruth.meshes import ALPHA_RULES, DISTANCES
from gridtruth.options import PADDINGS
from torch_impl._backends.interface import Backend
from torch_impl._backends.meshes.settings import Settings
from torch_impl._tensors.dtypes import compute_dtype

try:
    import _gridtruth_cpu as native
except ImportError as error:
    native, _IMPORT_ERROR = None, str(error)

_DTYPE_CODES = {getattr(torch, name): code for code, name in enumerate(PIXELS)}


def instruction_sets() -> list[str]:
    return [] if native is None else native.instruction_sets()


def load() -> "Cpu | str":
    if native is None:
        return f"its C++ extension is missing ({_IMPORT_ERROR}); reinstall with GCC 12 or Clang at hand"
    return Cpu(instruction_sets()[-1])


@cache
def _compile(spec: Spec) -> Any:
    axes = [
        (
            PADDINGS.index(axis.padding),
            axis.order,
            axis.margin,
            axis.component,
            axis.allows_infinity,
            axis.weights,
            axis.slopes,
        )
        for axis in lower(spec)
    ]
    return native.make_spec(spec.width, UNITS.index(spec.units), FOLDS.index(spec.fold), spec.tangent, axes)


def _geometry(tensor: Tensor) -> tuple[int, torch.Size, tuple[int, ...]]:
    return _DTYPE_CODES[tensor.dtype], tensor.shape, tensor.stride()


def _buffer(tensor: Tensor | None) -> tuple[Any, ...] | None:
    if tensor is None:
        return None
    if not tensor.is_cpu:
        raise ValueError(f"all tensors must be on the CPU, as the first is; got one on {tensor.device}")
    return tensor.data_ptr(), *_geometry(tensor)


def repays_converting(image: Tensor, coords: Tensor) -> bool:
    """Whether there are points enough to copy the image into the compute type, which is read in runs."""
    many = 2 * math.prod(coords.shape[1:-1]) >= math.prod(image.shape[2:])
    return many and image.dtype is not compute_dtype(image, coords)


def _readable(image: Tensor, coords: Tensor) -> Tensor:
    if not repays_converting(image, coords):
        return image
    return (image[:1] if image.stride(0) == 0 else image).to(compute_dtype(image, coords))


class Cpu(Backend):
    fuses_mask = True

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

    def _run(self, kernel: Any, spec: Spec, *tensors: Tensor | None) -> None:
        kernel(self.instruction_set, torch.get_num_threads(), _compile(spec), *map(_buffer, tensors))

    def pull(self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> None:
        image = _readable(image, coords) if values.is_floating_point() else image
        self._run(native.forward, spec, values, image, coords, fill, None)

    def bind_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec
    ) -> Callable[[Tensor, Tensor, Tensor], None]:
        """`pull` for any values, image and coords that lie in memory as these do."""
        compiled, instruction_set = _compile(spec), self.instruction_set
        of_values, of_image, of_coords = map(_geometry, (values, image, coords))

        def pull(values: Tensor, image: Tensor, coords: Tensor) -> None:
            native.forward(
                instruction_set,
                torch.get_num_threads(),
                compiled,
                (values.data_ptr(), *of_values),
                (image.data_ptr(), *of_image),
                (coords.data_ptr(), *of_coords),
                _buffer(fill),
                None,
            )

        return pull

    def masked_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, mask: Tensor, spec: Spec
    ) -> None:
        self._run(native.forward, spec, values, _readable(image, coords), coords, fill, mask)

    def push(self, image: Tensor, values: Tensor, coords: Tensor, spec: Spec) -> None:
        self._run(native.backward, spec, values, None, coords, None, image, None)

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
        pixels = None if grad_coords is None else _readable(image, coords)
        self._run(native.backward, spec, grad, pixels, coords, fill, grad_image, grad_coords)

    def prefilter(self, lines: Tensor, poles: tuple[float, ...], padding: str) -> None:
        threads = torch.get_num_threads()
        native.prefilter(self.instruction_set, threads, _buffer(lines), poles, PADDINGS.index(padding))

    def _run_mesh(self, kernel: Any, jets: Tensor, settings: Settings, *tensors: Tensor) -> None:
        rules = settings.rules
        codes = (
            DISTANCES.index(rules.dist_func),
            ALPHA_RULES.index(rules.aggr_func_alpha),
            rules.aggr_func_rgb == "hard",
            rules.fill_back,
            settings.texture_side(jets.shape[-1]),
        )
        inputs = jets.new_tensor([settings.constants]), jets[:, 0] if jets.numel() else None
        kernel(self.instruction_set, torch.get_num_threads(), codes, *map(_buffer, (*inputs, *tensors)))

    def rasterize(
        self, rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings
    ) -> None:
        self._run_mesh(native.rasterize, jets, settings, rgba, depth, winners)

    def rasterize_gradient(self, gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
        self._run_mesh(native.rasterize_gradient, jets, settings, weights, gradient)
