"""The same bilinear sampling, under zero padding, by each of the other libraries."""

from collections.abc import Callable
from typing import Any

import cv2
import jax
import numpy as np
from jax.scipy import ndimage as jax_ndimage
from scipy import ndimage
from torch import Tensor

import ref_jax


def pixel_coordinates(image: Tensor, grid: Tensor) -> np.ndarray:
    """A normalized grid as `(N, D, *P)` pixel coordinates in array order."""
    lengths = np.array(image.shape[2:], np.float32)
    return np.ascontiguousarray(np.moveaxis((grid.numpy()[..., ::-1] + 1) * (lengths / 2) - 0.5, -1, 1))


def opencv(image: Tensor, grid: Tensor) -> Callable[[], list[np.ndarray]]:
    """Gives a list of `(H, W, C)`, from a channels-last copy of the image."""
    images = image.movedim(1, -1).contiguous().numpy()
    maps = [np.ascontiguousarray(np.moveaxis(rows[::-1], 0, -1)) for rows in pixel_coordinates(image, grid)]
    return lambda: [
        cv2.remap(item, xy, None, cv2.INTER_LINEAR) for item, xy in zip(images, maps, strict=True)
    ]


def warp_affine(image: Tensor, matrices: Tensor) -> Callable[[], list[np.ndarray]]:
    """Gives a list of `(H, W, C)`, from a channels-last copy of the image."""
    pairs = list(zip(image.movedim(1, -1).contiguous().numpy(), matrices.numpy(), strict=True))
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, tuple(image.shape[:1:-1])
    return lambda: [cv2.warpAffine(item, matrix, size, flags=flags) for item, matrix in pairs]


def scipy(image: Tensor, grid: Tensor) -> Callable[[], list[list[np.ndarray]]]:
    pairs = list(zip(image.numpy(), pixel_coordinates(image, grid), strict=True))
    return lambda: [
        [ndimage.map_coordinates(plane, rows, order=1, mode="grid-constant") for plane in item]
        for item, rows in pairs
    ]


def _jitted(function: Callable[..., Any], *arrays: np.ndarray) -> Callable[[], jax.Array]:
    compiled, arguments = jax.jit(function), jax.device_put(arrays)
    return lambda: compiled(*arguments).block_until_ready()


def jax_map_coordinates(image: Tensor, grid: Tensor) -> Callable[[], jax.Array]:
    in_item = jax.vmap(
        lambda plane, rows: jax_ndimage.map_coordinates(plane, list(rows), 1), in_axes=(0, None)
    )
    return _jitted(jax.vmap(in_item), image.numpy(), pixel_coordinates(image, grid))


def oracle(image: Tensor, grid: Tensor) -> Callable[[], jax.Array]:
    return _jitted(ref_jax.sample, image.numpy(), np.moveaxis(pixel_coordinates(image, grid), 1, -1))
