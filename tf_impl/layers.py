"""Keras layers that can be saved, and whose positions mixed precision does not narrow."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from tensorflow import Tensor

from gridtruth import dtypes, options, shapes
from tf_impl import dropins, kernels, sampling
from tf_impl.arguments import as_tensor, widen

_saveable = keras.saving.register_keras_serializable(package="gridtruth")


class _Layer(keras.layers.Layer):
    """Holds a function's options. Inputs keep their types, whatever the policy."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self._settings = tuple(settings.items())  # Keras would wrap a dict or a list, to track it

    @property
    def options(self) -> dict[str, Any]:
        return dict(self._settings)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.options}


@_saveable
class Sample(_Layer):
    """`sample` as `layer(image, coords)`, or `layer(image, coords, valid)` with `sample`'s mask."""

    def __init__(
        self,
        *,
        mode: str = "linear",
        padding: str | Sequence[str] = "zeros",
        fill: float | Sequence[float] | np.ndarray = 0.0,
        indexing: str = "ij",
        channels_last: bool = False,
        **kwargs: Any,
    ) -> None:
        per_axis = isinstance(padding, (tuple, list))
        options.check_rule(mode, padding, len(padding) if per_axis else 1)
        kernels.check_mode(mode)
        options.check_indexing(indexing)
        fill = fill.tolist() if isinstance(fill, (np.ndarray, np.generic)) else fill
        dtypes.check_fill_numbers("fill", fill, "float64")
        settings = {
            "mode": mode,
            "padding": tuple(padding) if per_axis else padding,
            "fill": tuple(fill) if isinstance(fill, (tuple, list)) else fill,
            "indexing": indexing,
            "channels_last": options.check_flag("channels_last", channels_last),
        }
        super().__init__(settings, **kwargs)

    def call(self, image: Tensor, coords: Tensor, valid: Tensor | None = None) -> Tensor:
        # Keras keeps the name `mask` for its own masks, and fills that argument by itself.
        return sampling.sample(image, coords, mask=valid, **self.options)


@_saveable
class GridSample(_Layer):
    """`grid_sample` as `layer(image, grid)`."""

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
    """`affine_grid` as `layer(theta)`, for the spatial shape `size`. The grid is float32 or wider."""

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
