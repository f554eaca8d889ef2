"""Makes rasterizing an operator, which allocates the results and hands them to a backend."""

from typing import Any

import torch
from torch import Tensor

from gridtruth.meshes import Numbers, RenderModes, Size
from torch_impl._backends import BackendError, choose, forced, portable, run
from torch_impl._backends.interface import Backend
from torch_impl._backends.mesh_settings import Settings
from torch_impl._ops import jets
from torch_impl._ops.library import OPS


class FirstOrderOnly(BackendError, NotImplementedError):
    """A forced backend was asked for a derivative that only `portable` has."""


def _backend(faces: Tensor, size: Size) -> Backend:
    backend = choose(faces.device, size)
    if faces.shape[1] > 1 and backend is not portable.BACKEND:
        if forced.get():
            raise FirstOrderOnly(
                f"the forced backend {backend.label(faces.device)} has no forward mode or second derivatives "
                "of soft_rasterize. Force 'portable', or no backend"
            )
        return portable.BACKEND
    return backend


def _options(*arguments: Any) -> tuple[RenderModes, Numbers]:
    """Gathers the options that the schemas spell out. The background's channels are the last numbers."""
    *modes, numbers = arguments[: len(RenderModes._fields) + 1]
    scalars = len(Numbers._fields) - 1
    return RenderModes(*modes), Numbers._make([*numbers[:scalars], tuple(numbers[scalars:])])


def _empty(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    extent, channels = arguments[len(RenderModes._fields) + 1 :], len(_options(*arguments)[1].background)
    batch, size = faces.shape[0], (extent[0], extent[-1])
    winners = faces.new_empty(batch, 1, *size, dtype=torch.int32)
    return faces.new_empty(batch, channels + 1, *size), faces.new_empty(batch, 1, *size), winners


def _size(picture: Tensor) -> Size:
    return picture.shape[-2], picture.shape[-1]


def _render(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    results = _empty(faces, *arguments)
    if len(faces):
        size = _size(results[0])
        backend, settings = _backend(faces, size), Settings.of(size, *_options(*arguments))
        run(backend, faces.device, Backend.rasterize, *results, faces.contiguous(), settings)
    return results


def _gradient(faces: Tensor, weights: Tensor, *options: Any) -> Tensor:
    gradient, size = faces.new_empty(len(faces), *faces.shape[2:]), _size(weights)
    if gradient.numel():
        backend, settings = _backend(faces, size), Settings.of(size, *_options(*options))
        faces, weights = faces.contiguous(), weights.contiguous()
        run(backend, faces.device, Backend.rasterize_gradient, gradient, faces, weights, settings)
    return gradient


_SQUARE = jets.Renderer(
    "rasterize",
    public_name="torch_impl.soft_rasterize",
    options="str dist_func, str rgb, str alpha, str texture_type, bool fill_back, float[] numbers",
    extent="SymInt size",
    results="(Tensor, Tensor, Tensor)",
    extent_of=lambda picture: (picture.shape[-1],),
    render=_render,
    empty=_empty,
    gradient=_gradient,
)
# Saved programs hold the schema with one side, so two sides take an operator of their own.
jets.register(_SQUARE)
jets.register(
    _SQUARE._replace(name="rasterize_rectangle", extent="SymInt height, SymInt width", extent_of=_size)
)


def rasterize(
    faces: Tensor, size: Size, modes: RenderModes, numbers: Numbers
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the colours and alpha, the depth, and each pixel's winner or -1, for faces `(B, F, G)`.

    Only the first has a derivative.
    """
    (height, width), arguments = size, (faces.unsqueeze(1), *modes, [*numbers[:-1], *numbers.background])
    if height == width:
        return OPS.rasterize.default(*arguments, width)
    return OPS.rasterize_rectangle.default(*arguments, height, width)
