"""Runs a primitive on real tensors: allocates its results and hands them to a backend."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec, parse
from gridtruth._kernels.weights import POLES
from torch_impl._backends import choose, run
from torch_impl._backends.interface import Backend
from torch_impl._tensors.dtypes import compute_dtype
from torch_impl._tensors.positions import flow_coords, matrix_coords, matrix_gradient


def _allocate(like: Tensor, shape: Sequence[int], dtype: torch.dtype, channel_axis: int) -> Tensor:
    """Returns a dense tensor `(N, C, ...)` whose channels lie in memory where `channel_axis` would."""
    if channel_axis == 1:
        return like.new_empty(shape, dtype=dtype)
    order = [0, *range(2, channel_axis + 1), 1, *range(channel_axis + 1, len(shape))]
    return torch.empty_permuted(shape, order, dtype=dtype, device=like.device)


def empty_values(
    image: Tensor, coords: Tensor, spec: Spec, dtype: torch.dtype, size: Sequence[int] = ()
) -> Tensor:
    """Allocates the result of a `pull`. Where the coords are matrices, `size` is their grid's."""
    image_shape, (batch, *points, ndim) = image.shape, coords.shape
    points = list(size) if spec.matrix else points
    shape = [batch if image_shape[0] == 1 else image_shape[0], image_shape[1], *points]
    if spec.gradient:
        shape.append(ndim)
    return _allocate(image, shape, dtype, 1 + len(points) if spec.channels_last else 1)


def _empty_image(values: Tensor, coords: Tensor, shape: Sequence[int], spec: Spec) -> Tensor:
    return _allocate(
        values, shape, compute_dtype(values, coords), len(shape) - 1 if spec.channels_last else 1
    )


def empty_grad_image(image: Tensor, dtype: torch.dtype) -> Tensor:
    if image.stride(1) == 1 and image.shape[1] > 1:
        return _allocate(image, image.shape, dtype, image.ndim - 1)
    return torch.empty_like(image, dtype=dtype, memory_format=torch.contiguous_format)


def _cast_fill(fill: Tensor | None, image: Tensor, coords: Tensor, dtype: torch.dtype) -> Tensor | None:
    return (
        None if fill is None else fill.to(compute_dtype(image, coords) if dtype.is_floating_point else dtype)
    )


def as_coords(coords: Tensor, spec: Spec, size: Sequence[int], dtype: torch.dtype) -> tuple[Tensor, Spec]:
    """Computes the coords of a flow or of matrices, for a backend whose kernels do not."""
    if spec.matrix:
        return matrix_coords(coords, size, xy=spec.xy), spec._replace(matrix=False)
    if spec.flow:
        return flow_coords(coords, xy=spec.xy, dtype=dtype), spec._replace(flow=False)
    return coords, spec


def pull(
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
    dtype: torch.dtype,
    size: Sequence[int] = (),
) -> Tensor:
    backend = choose(image.device, image.shape[2:])
    if not backend.maps_grids:
        coords, spec = as_coords(coords, spec, size, compute_dtype(image, coords))
    values = empty_values(image, coords, spec, dtype, size)
    if values.numel():
        fill = _cast_fill(fill, image, coords, dtype)
        parts = zip(values.unbind(-1), spec.parts(), strict=True) if spec.gradient else [(values, spec)]
        for part, part_spec in parts:
            if part_spec.vanishes:
                part.zero_()
            else:
                run(backend, image.device, Backend.pull, part, image, coords, fill, part_spec)
    return values


def masked_pull(
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    mask: Tensor,
    spec: Spec,
    dtype: torch.dtype,
    size: Sequence[int] = (),
) -> Tensor | None:
    """Returns the masked values from one kernel, or None if the backend has no such kernel."""
    backend = choose(image.device, image.shape[2:])
    if not backend.fuses_mask:
        return None
    if not backend.maps_grids:
        coords, spec = as_coords(coords, spec, size, compute_dtype(image, coords))
    values = empty_values(image, coords, spec, dtype, size)
    if values.numel():
        fill = _cast_fill(fill, image, coords, dtype)
        run(backend, image.device, Backend.masked_pull, values, image, coords, fill, mask, spec)
    return values


def push(values: Tensor, coords: Tensor, shape: Sequence[int], spec: Spec) -> Tensor:
    backend = choose(values.device, tuple(shape[2:]))
    image = _empty_image(values, coords, shape, spec)
    if spec.vanishes or not values.numel():
        return image.zero_()
    if not backend.maps_grids:
        coords, spec = as_coords(coords, spec, (), image.dtype)
    run(backend, image.device, Backend.push, image, values, coords, spec)
    return image


def pull_backward(
    grad: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
    wants_image: bool,
    wants_coords: bool,
) -> tuple[Tensor, Tensor]:
    """Returns the gradients of a `pull` of order 0 from one kernel. An unwanted one comes back empty."""
    backend, compute = choose(image.device, image.shape[2:]), compute_dtype(image, coords)
    if (spec.flow or spec.matrix) and not backend.maps_grids:
        points, of_points = as_coords(coords, spec, grad.shape[2:], compute)
        of_image, of_coords = pull_backward(grad, image, points, fill, of_points, wants_image, wants_coords)
        if spec.matrix and wants_coords:
            of_coords = matrix_gradient(of_coords, coords, xy=spec.xy)
        return of_image, of_coords.to(coords.dtype)
    grad_image = empty_grad_image(image, compute) if wants_image else None
    shared = coords.shape[0] != grad.shape[0]
    grad_coords = None
    if wants_coords and spec.width > 1 and grad.numel():
        grad_coords = coords.new_empty((grad.shape[0], *coords.shape[1:]), dtype=compute if shared else None)
    if not grad.numel() and grad_image is not None:
        grad_image.zero_()
    elif grad_image is not None or grad_coords is not None:
        fill = _cast_fill(fill, image, coords, compute)
        run(
            backend,
            image.device,
            Backend.pull_backward,
            grad_image,
            grad_coords,
            grad,
            image,
            coords,
            fill,
            spec,
        )
    if grad_coords is None:
        grad_coords = coords.new_zeros(coords.shape if wants_coords else 0)
    elif shared:
        grad_coords = grad_coords.sum(0, keepdim=True).to(coords.dtype)
    if grad_image is None:
        return image.new_empty(0), grad_coords
    return (grad_image if compute is image.dtype else grad_image.to(image.dtype)), grad_coords


def _empty_gradients(
    grad: Tensor,
    image: Tensor,
    coords: Tensor,
    fill: Tensor | None,
    spec: Spec,
    wants_image: bool,
    wants_coords: bool,
) -> tuple[Tensor, Tensor]:
    grad_image = empty_grad_image(image, image.dtype) if wants_image else image.new_empty(0)
    return grad_image, coords.new_empty(coords.shape if wants_coords else 0)


def prefilter(image: Tensor, mode: str, paddings: str, transposed: bool) -> Tensor:
    backend = choose(image.device, image.shape[2:])
    result = image.clone(memory_format=torch.contiguous_format)
    for axis, padding in enumerate(paddings.split(","), start=2):
        length = image.shape[axis]
        if length == 1 or not result.numel():
            continue
        lines = result.view(-1, length, image.shape[axis + 1 :].numel())
        # The filter is a symmetric matrix, but for the end pixels under `mirror`, which count half.
        reweigh = transposed and padding == "mirror"
        if reweigh:
            lines[:, :: length - 1].mul_(2)
        run(backend, image.device, Backend.prefilter, lines, POLES[mode], padding)
        if reweigh:
            lines[:, :: length - 1].mul_(0.5)
    return result


def _parsing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turns a function of a `Spec` into one of its text."""
    position = list(inspect.signature(function).parameters).index("spec")
    return lambda *args: function(*args[:position], parse(args[position]), *args[position + 1 :])


def register(library: torch.library.Library) -> None:
    kernels: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
        "pull": (
            _parsing(pull),
            lambda image, coords, fill, spec, dtype: empty_values(image, coords, parse(spec), dtype),
        ),
        "push": (_parsing(push), _parsing(_empty_image)),
        "pull_backward": (_parsing(pull_backward), _parsing(_empty_gradients)),
        "prefilter": (prefilter, lambda image, *options: image.new_empty(image.shape)),
    }
    for name, (real, fake) in kernels.items():
        library.impl(name, real, "CompositeExplicitAutograd")
        torch.library.register_fake(f"gridtruth::{name}", fake, lib=library)
