"""Resizing. The functions are described in `ref_jax`."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

import ref_jax
from gridtruth import dtypes
from gridtruth.resizing import check_interpolate, check_resize
from jax_impl._backends import in_place_of
from jax_impl._frontend.resizing import resize_image
from ref_jax.arguments import as_array
from ref_jax.resizing import scaled_length


@in_place_of(ref_jax.resize)
def resize(
    image: ArrayLike,
    size: Sequence[int],
    *,
    mode: str = "linear",
    align: str = "half_pixel",
    padding: str | Sequence[str] = "border",
    antialias: bool = False,
    rounding: str = "half_up",
    scale: float | Sequence[float] | None = None,
    channels_last: bool = False,
) -> Array:
    image = as_array("image", image, dtypes.IMAGES)
    request = check_resize(
        image.shape,
        image.dtype.name,
        size,
        mode=mode,
        align=align,
        padding=padding,
        antialias=antialias,
        rounding=rounding,
        scale=scale,
        channels_last=channels_last,
    )
    return resize_image(image, request)


@in_place_of(ref_jax.interpolate)
def interpolate(
    input: ArrayLike,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    channels_last: bool = False,
) -> Array:
    input = as_array("input", input, dtypes.IMAGES)
    request = check_interpolate(
        input.shape,
        input.dtype.name,
        size=size,
        scale_factor=scale_factor,
        mode=mode,
        align_corners=align_corners,
        recompute_scale_factor=recompute_scale_factor,
        antialias=antialias,
        channels_last=channels_last,
        scaled=scaled_length,
    )
    return resize_image(input, request)
