"""Rasterizing as an operator: allocates the results and hands them to a backend."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gridtruth.meshes import Numbers, Rules
from torch_impl._backends import BackendError, choose, forced, portable, running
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
        backend = portable.BACKEND
    return running(backend, faces.device)


def _settings(size: int, options: Sequence[Any]) -> Settings:
    return Settings.of(size, Rules(*options[:-1]), Numbers(*options[-1]))


def _empty(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    batch, size = faces.shape[0], arguments[-1]
    winners = faces.new_empty(batch, 1, size, size, dtype=torch.int32)
    return faces.new_empty(batch, 4, size, size), faces.new_empty(batch, 1, size, size), winners


def _render(faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    results, settings = _empty(faces, *arguments), _settings(arguments[-1], arguments[:-1])
    if len(faces):
        _backend(faces, settings.size).rasterize(*results, faces.contiguous(), settings)
    return results


def _gradient(faces: Tensor, weights: Tensor, *options: Any) -> Tensor:
    gradient, settings = faces.new_empty(len(faces), *faces.shape[2:]), _settings(weights.shape[-1], options)
    if gradient.numel():
        backend = _backend(faces, settings.size)
        backend.rasterize_gradient(gradient, faces.contiguous(), weights.contiguous(), settings)
    return gradient


jets.register(
    jets.Renderer(
        "rasterize",
        options="str dist_func, str rgb, str alpha, str texture_type, bool fill_back, float[] numbers",
        extent="SymInt size",
        results="(Tensor, Tensor, Tensor)",
        extent_of=lambda picture: (picture.shape[-1],),
        render=_render,
        empty=_empty,
        gradient=_gradient,
    )
)


def rasterize(faces: Tensor, size: int, rules: Rules, numbers: Numbers) -> tuple[Tensor, Tensor, Tensor]:
    """For faces `(B, F, G)`: RGBA, depth, and each pixel's winner or -1. Only RGBA has a derivative."""
    return OPS.rasterize.default(faces.unsqueeze(1), *rules, list(numbers), size)
