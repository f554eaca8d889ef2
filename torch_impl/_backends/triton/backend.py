"""Implements the primitives as launches of the Triton kernels."""

from functools import cache, partial
from typing import Any

import torch
import triton
from torch import Tensor

from gridtruth._kernels.spec import Spec
from torch_impl._backends.interface import Backend
from torch_impl._backends.mesh_settings import Settings
from torch_impl._backends.triton import mesh
from torch_impl._backends.triton.fixed_point import FixedPoint, plan_finish
from torch_impl._backends.triton.launch import INTERPRETED, Buffer
from torch_impl._backends.triton.prefilter import plan_prefilter
from torch_impl._backends.triton.pull import plan_pull
from torch_impl._backends.triton.push import plan_push
from torch_impl._backends.triton.tuning import BACKWARD, FORWARD, Tuning
from torch_impl._tensors.dtypes import compute_dtype


def _buffers(*tensors: Tensor | None) -> list[Any]:
    return [
        None if each is None else Buffer(each.dtype, tuple(each.shape), each.stride()) for each in tensors
    ]


def _numeric(tensor: Tensor) -> Tensor:
    return tensor.view(torch.uint8) if tensor.dtype is torch.bool else tensor


@cache
def _device_refusal(device: torch.device) -> str | None:
    if INTERPRETED and device.type == "cpu":
        return None
    if device.type != "cuda":
        return f"it needs CUDA tensors, or CPU tensors and TRITON_INTERPRET=1; got tensors on {device}"
    major, minor = torch.cuda.get_device_capability(device)
    if major < 8:
        return f"Triton needs compute capability 8.0 or more; {device} has {major}.{minor}"
    return None


class Triton(Backend):
    def __init__(self, forward: Tuning = FORWARD, backward: Tuning = BACKWARD) -> None:
        """`forward` tunes the kernel that gathers, and `backward` the one that scatters."""
        self.forward, self.backward = forward, backward

    def label(self, device: torch.device) -> str:
        return "triton/interpreted" if INTERPRETED else "triton/cuda"

    def refusal(self, device: torch.device, size: tuple[int, ...]) -> str | None:
        if len(size) > 3:
            return f"it serves 1 to 3 spatial axes; got {len(size)}"
        return _device_refusal(device)

    def pull(self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> None:
        tensors = (_numeric(values), _numeric(image), coords, None if fill is None else _numeric(fill))
        plan_pull(*_buffers(*tensors), spec, compute_dtype(image, coords), self.forward)(*tensors)

    def push(self, image: Tensor, values: Tensor, coords: Tensor, spec: Spec) -> None:
        _push(_numeric(values), coords, spec, image.dtype, self.backward, target=image)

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
        compute = compute_dtype(image, coords)
        push = partial(_push, _numeric(grad), coords, spec, compute, self.backward, target=grad_image)
        if grad_coords is None:
            push()
        else:
            push(grad_coords=grad_coords, image=_numeric(image), fill=fill)

    def prefilter(self, lines: Tensor, poles: tuple[float, ...], padding: str) -> None:
        # Each pass goes from one tensor to the other, and the last must end in `lines`.
        source, target = (lines.clone(), lines) if len(poles) % 2 else (lines, torch.empty_like(lines))
        for pole in poles:
            plan_prefilter(*_buffers(lines), pole, padding)(target, source)
            source, target = target, source

    def rasterize(
        self, rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings
    ) -> None:
        mesh.rasterize(rgba, depth, winners, jets, settings)

    def rasterize_gradient(self, gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
        mesh.rasterize_gradient(gradient, jets, weights, settings)


def _push(
    values: Tensor,
    coords: Tensor,
    spec: Spec,
    compute: torch.dtype,
    tuning: Tuning,
    *,
    target: Tensor | None,
    grad_coords: Tensor | None = None,
    image: Tensor | None = None,
    fill: Tensor | None = None,
) -> None:
    """Scatters `values` into `target`, and writes `grad_coords`, which needs the `image` and the `fill`."""

    def launch(
        target: Tensor | None,
        *,
        grad_coords: Tensor | None = None,
        image: Tensor | None = None,
        fill: Tensor | None = None,
        totals: Tensor | None = None,
        fixed: FixedPoint | None = None,
    ) -> None:
        tensors = values, coords, target, grad_coords, image, fill, totals
        plan_push(*_buffers(*tensors), spec, compute, fixed, tuning)(*tensors)

    if target is not None:
        target.zero_()
    if target is None or not torch.are_deterministic_algorithms_enabled():
        launch(target, grad_coords=grad_coords, image=image, fill=fill)
        return
    points_per_plane = values.numel() // (target.shape[0] * target.shape[1])
    fixed = FixedPoint.of(points_per_plane * spec.width ** coords.shape[-1], compute)
    peaks = target.view(torch.int64 if compute is torch.float64 else torch.int32)
    totals = target.new_zeros(target.numel() * fixed.limbs, dtype=torch.int64)
    launch(peaks)
    launch(peaks, grad_coords=grad_coords, image=image, fill=fill, totals=totals, fixed=fixed)
    plan_finish(*_buffers(peaks, totals), fixed)(peaks, totals)


BACKEND = Triton()


def load() -> Backend | str:
    """Returns the backend, or else why Triton cannot start. It needs a C compiler for its launchers."""
    if not INTERPRETED:
        try:
            triton.runtime.driver.active.get_current_target()
        except Exception as error:  # a missing compiler, header or driver library each raise their own type
            return f"Triton cannot start ({error}); it needs a C compiler and Python's headers at run time"
    return BACKEND
