"""Under `vmap`, the mapped axis joins the channels, the points or the batch, whichever copies no image."""

from typing import Any

import torch
from torch import Tensor

from torch_impl._ops.library import OPS


def _in_front(tensor: Tensor, dim: int | None, length: int) -> Tensor:
    return tensor.expand(length, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def _into_channels(tensor: Tensor) -> Tensor:
    """Reshapes `(B, N, C, ...)` to `(N, B * C, ...)`."""
    return tensor.transpose(0, 1).flatten(1, 2)


def _into_batch(tensor: Tensor, batch: int) -> Tensor:
    """Reshapes `(B, N or 1, ...)` to `(B * N, ...)`."""
    return tensor.expand(-1, batch, *tensor.shape[2:]).flatten(0, 1)


def _pull(
    info: Any, dims: tuple[Any, ...], image: Tensor, coords: Tensor, fill: Tensor | None, *options: Any
) -> tuple[Tensor, int]:
    image_dim, coords_dim, fill_dim = dims[:3]
    if image_dim is None and fill_dim is None:
        return OPS.pull.default(image, coords.movedim(coords_dim, 1), fill, *options), 2
    length = info.batch_size
    image = _in_front(image, image_dim, length)
    batch, channels = image.shape[1:3]
    fill = None if fill is None else _in_front(fill, fill_dim, length)
    if coords_dim is None:
        fill = None if fill is None else _into_channels(fill)
        values = OPS.pull.default(_into_channels(image), coords, fill, *options)
        return values.unflatten(1, (length, channels)), 1
    coords = coords.movedim(coords_dim, 0)
    fill = None if fill is None else _into_batch(fill, batch)
    if batch == 1:
        # The coords' own batch axis passes for one of points.
        return OPS.pull.default(image[:, 0], coords, fill, *options).transpose(1, 2), 0
    values = OPS.pull.default(image.flatten(0, 1), _into_batch(coords, batch), fill, *options)
    return values.unflatten(0, (length, batch)), 0


def _push(
    info: Any, dims: tuple[Any, ...], values: Tensor, coords: Tensor, shape: list[int], spec: str
) -> tuple[Tensor, int]:
    length, (batch, channels, *size) = info.batch_size, shape
    values_dim, coords_dim = dims[:2]
    values = _in_front(values, values_dim, length)
    if coords_dim is None:
        image = OPS.push.default(_into_channels(values), coords, (batch, length * channels, *size), spec)
        return image.unflatten(1, (length, channels)), 1
    coords = coords.movedim(coords_dim, 0)
    if batch == 1:
        coords = coords.expand(-1, values.shape[1], *coords.shape[2:])
        image = OPS.push.default(values.transpose(1, 2), coords, (length, channels, *size), spec)
        return image.unsqueeze(1), 0
    image = OPS.push.default(
        values.flatten(0, 1), _into_batch(coords, batch), (length * batch, channels, *size), spec
    )
    return image.unflatten(0, (length, batch)), 0


def _prefilter(info: Any, dims: tuple[Any, ...], image: Tensor, *options: Any) -> tuple[Tensor, int]:
    image = image.movedim(dims[0], 0)
    return OPS.prefilter.default(image.flatten(0, 1), *options).unflatten(0, image.shape[:2]), 0


def register(library: torch.library.Library) -> None:
    torch.library.register_vmap("gridtruth::pull", _pull, lib=library)
    torch.library.register_vmap("gridtruth::push", _push, lib=library)
    torch.library.register_vmap("gridtruth::prefilter", _prefilter, lib=library)
