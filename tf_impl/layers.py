"""Keras layers that can be saved, and whose positions mixed precision does not narrow."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from tensorflow import Tensor

from gridtruth import dtypes, options, shapes
from tf_impl import dropins, kernels, sampling
from tf_impl.arguments import as_tensor, widen

__all__ = ["AffineGrid", "GridSample", "Sample"]

_PACKAGES = {"jax": "ref_jax", "torch": "torch_impl"}  # for each other backend of Keras
_saveable = keras.saving.register_keras_serializable(package="gridtruth")


def _each(fill: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Converts the values of a fill that are of this kind."""
    return keras.tree.map_structure(lambda value: convert(value) if isinstance(value, kind) else value, fill)


class _Layer(keras.layers.Layer):
    """Holds a function's options. Inputs keep their types, whatever the policy."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            package = _PACKAGES.get(backend)
            raise RuntimeError(
                f"tf_impl.layers.{type(self).__name__} needs Keras's TensorFlow backend; got {backend!r}. "
                + (
                    f"Call {package} in a layer of your own, as docs/export.md shows, or set "
                    if package
                    else "Set "
                )
                + "KERAS_BACKEND=tensorflow"
            )
        super().__init__(**{**kwargs, "autocast": False})
        self._settings = tuple(settings.items())  # Keras would wrap a dict or a list, to track it

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._settings)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.options}


@_saveable
class Sample(_Layer):
    """Interpolates an image at positions in pixels: `tf_impl.sample` as a layer.

    Args:
        mode: The kernel: `"nearest"`, `"linear"`, `"cubic"` or `"catmull_rom"`.
        padding: `"zeros"`, `"border"`, `"reflect"`, `"mirror"`, `"wrap"` or `"extrapolate"`. One name, or a
            tuple with one per axis.
        fill: What lies outside the image under `"zeros"`: a number, or one number per channel.
        indexing: `"ij"` if positions are in array order, as `(row, col)`, or `"xy"` if they are reversed.
        channels_last: True if channels come last, in the image and in the result.
        **kwargs: Those of any Keras layer, such as `name`.

    Call arguments:
        image: `(N, C, *S)`: floats, complex numbers, integers or bools, with `D` spatial axes `S`.
        coords: `(N, *P, D)`: positions in pixels, where the centre of pixel `i` is `i`.
        valid: Optionally, `(N, *S)` bools or weights: the `mask` of `sample`.

    Returns:
        When called, `(N, C, *P)`, in the type that `sample` gives.

    Example:
        >>> import tensorflow as tf
        >>> import tf_impl
        >>> layer = tf_impl.layers.Sample(padding="border", channels_last=True)
        >>> layer(tf.ones((2, 8, 8, 3)), tf.zeros((2, 5, 2))).shape
        TensorShape([2, 5, 3])
    """

    def __init__(
        self,
        *,
        mode: str = "linear",
        padding: str | Sequence[str] = "zeros",
        fill: complex | Sequence[complex] | np.ndarray = 0.0,
        indexing: str = "ij",
        channels_last: bool = False,
        **kwargs: Any,
    ) -> None:
        per_axis = isinstance(padding, (tuple, list))
        options.check_rule(mode, padding, len(padding) if per_axis else 1)
        kernels.check_mode(mode)
        options.check_indexing(indexing)
        fill = fill.tolist() if isinstance(fill, (np.ndarray, np.generic)) else fill
        dtypes.check_fill_numbers("fill", _each(fill, complex, lambda number: number.real), "float64")
        settings = {
            "mode": mode,
            "padding": tuple(padding) if per_axis else padding,
            "fill": tuple(fill) if isinstance(fill, (tuple, list)) else fill,
            "indexing": indexing,
            "channels_last": options.check_flag("channels_last", channels_last),
        }
        super().__init__(settings, **kwargs)

    def get_config(self) -> dict[str, Any]:
        # JSON has no complex numbers.
        return {**super().get_config(), "fill": _each(self.options["fill"], complex, str)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Sample":
        return super().from_config({**config, "fill": _each(config.get("fill", 0.0), str, complex)})

    def call(self, image: Tensor, coords: Tensor, valid: Tensor | None = None) -> Tensor:
        # Keras keeps the name `mask` for its own masks, and fills that argument by itself.
        return sampling.sample(image, coords, mask=valid, **self.options)


@_saveable
class GridSample(_Layer):
    """Samples images at normalized positions: `tf_impl.grid_sample` as a layer.

    Args:
        mode: `"bilinear"`, `"nearest"` or `"bicubic"`.
        padding_mode: What lies outside the image: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: True if -1 and 1 are the centres of the first and last pixels. If False or None, they
            are those pixels' outer edges.
        channels_last: True if channels come last, in the image and in the result.
        **kwargs: Those of any Keras layer, such as `name`.

    Call arguments:
        image: `(N, C, H, W)` or `(N, C, D, H, W)`: floats, complex numbers, integers or bools.
        grid: `(N, H_out, W_out, 2)` or `(N, D_out, H_out, W_out, 3)`: positions from -1 to 1 in the order
            `(x, y[, z])`.

    Returns:
        When called, `(N, C, H_out, W_out)` or `(N, C, D_out, H_out, W_out)`, in the type that `grid_sample`
        gives.

    Example:
        >>> import keras
        >>> from tf_impl.layers import AffineGrid, GridSample
        >>> images, theta = keras.Input((None, None, 3)), keras.Input((2, 3))
        >>> GridSample(channels_last=True)(images, AffineGrid((32, 32))(theta)).shape
        (None, 32, 32, 3)
    """

    def __init__(
        self,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool | None = None,
        *,
        channels_last: bool = False,
        **kwargs: Any,
    ) -> None:
        settings = {
            "mode": mode,
            "padding_mode": padding_mode,
            "align_corners": options.check_grid_sample_options(mode, padding_mode, align_corners),
            "channels_last": options.check_flag("channels_last", channels_last),
        }
        super().__init__(settings, **kwargs)

    def call(self, image: Tensor, grid: Tensor) -> Tensor:
        return dropins.grid_sample(image, grid, **self.options)


@_saveable
class AffineGrid(_Layer):
    """Makes the grid of an affine map: `tf_impl.affine_grid` as a layer. `GridSample` has an example.

    Args:
        size: The grid's spatial shape alone, as integers: `(H, W)` or `(D, H, W)`.
        align_corners: As in `GridSample`, which should be given the same.
        **kwargs: Those of any Keras layer, such as `name`.

    Call arguments:
        theta: `(N, 2, 3)` or `(N, 3, 4)` floats. Each matrix maps a normalized `(x, y[, z], 1)` of the result
            to the position to read.

    Returns:
        When called, `(N, H, W, 2)` or `(N, D, H, W, 3)`, in float32 or wider.
    """

    def __init__(self, size: Sequence[int], align_corners: bool | None = None, **kwargs: Any) -> None:
        size = shapes.check_size("size", size)
        if len(size) not in (2, 3):
            raise ValueError(f"size must be (H, W) or (D, H, W), the spatial axes alone; got {size}")
        super().__init__(
            {"size": size, "align_corners": options.check_align_corners(align_corners)}, **kwargs
        )

    def call(self, theta: Tensor) -> Tensor:
        theta = widen(as_tensor("theta", theta, dtypes.FLOATS))
        return dropins.affine_grid(theta, (None, None, *self.options["size"]), self.options["align_corners"])
