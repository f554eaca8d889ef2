"""Makes rasterizing an operator, which allocates the results and hands them to a backend."""

from typing import Any

import torch
from torch import Tensor

from gridtruth.meshes import Numbers, RenderModes
from torch_impl._backends import BackendError, choose, forced, portable, run
from torch_impl._backends.interface import Backend
from torch_impl._backends.mesh_settings import Settings
from torch_impl._ops import jets
from torch_impl._ops.library import OPS


class FirstOrderOnly(BackendError, NotImplementedError):
    """A forced backend was asked for a derivative that only `portable` has."""


def _backend(faces: Tensor, size: int) -> Backend:
    backend = choose(faces.device, (size, size))
    if faces.shape[1] > 1 and backend is not portable.BACKEND:
        if forced.get():
            raise FirstOrderOnly(
                f"the forced backend {backend.label(faces.device)} has no forward mode or second derivatives "
                "of soft_rasterize. Force 'portable', or no backend"
            )
        return portable.BACKEND
    return backend


def _settings(size: int, *options: Any) -> Settings:
    """Gathers the options that the schema spells out."""
    *modes, numbers = options
    return Settings.of(size, RenderModes(*modes), Numbers(*numbers))


def _empty(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    *_, size = arguments
    batch = faces.shape[0]
    winners = faces.new_empty(batch, 1, size, size, dtype=torch.int32)
    return faces.new_empty(batch, 4, size, size), faces.new_empty(batch, 1, size, size), winners


def _render(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    *options, size = arguments
    results = _empty(faces, size)
    if len(faces):
        backend, settings = _backend(faces, size), _settings(size, *options)
        run(backend, faces.device, Backend.rasterize, *results, faces.contiguous(), settings)
    return results


def _gradient(faces: Tensor, weights: Tensor, *options: Any) -> Tensor:
    gradient, size = faces.new_empty(len(faces), *faces.shape[2:]), weights.shape[-1]
    if gradient.numel():
        backend, settings = _backend(faces, size), _settings(size, *options)
        faces, weights = faces.contiguous(), weights.contiguous()
        run(backend, faces.device, Backend.rasterize_gradient, gradient, faces, weights, settings)
    return gradient


jets.register(
    jets.Renderer(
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
)


def rasterize(
    faces: Tensor, size: int, modes: RenderModes, numbers: Numbers
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the RGBA, the depth and each pixel's winner or -1, for faces `(B, F, G)`.

    Only the RGBA has a derivative.
    """
    return OPS.rasterize.default(faces.unsqueeze(1), *modes, list(numbers), size)
