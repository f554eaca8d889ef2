"""Defines what a backend provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gridtruth._kernels.spec import Spec
from gridtruth.resizing import Rule
from torch_impl._backends import gathered_resize
from torch_impl._backends.mesh_settings import Settings
from torch_impl._tensors.dtypes import compute_dtype

# A bound `pull` takes the values to write, the image and the coords.
BoundPull = Callable[[Tensor, Tensor, Tensor], None]
# A bound `resize` takes the result to write, and the images.
BoundResize = Callable[[Tensor, Tensor], None]


class KernelError(RuntimeError):
    """A kernel could not be compiled, loaded or started here. The call's inputs are unchanged."""


class Backend(ABC):
    """A backend's kernels write into tensors that the caller has allocated, and has not initialised.

    An image is `(N, C, *S)`, coords are floats `(N, *P, D)`, and values are `(N, C, *P)`. The batch axis
    of an image, a fill, a mask or coords may have length 1, and is then shared. Every tensor may have any
    strides, and none is empty. Arithmetic is in `compute_dtype` of the image (or values) and coords.
    A spec here never has `gradient` set, and never `vanishes`.
    """

    # This says whether there is a `masked_pull`. Without one, a mask costs two pulls and temporaries.
    fuses_mask = False
    # This says whether a spec may have `flow` or `matrix` set. Otherwise the coords are computed beforehand.
    maps_grids = False

    @abstractmethod
    def label(self, device: torch.device) -> str:
        """Returns the name that `record_kernels` reports."""

    @abstractmethod
    def refusal(self, device: torch.device, size: tuple[int, ...]) -> str | None:
        """Returns why this backend cannot serve an image of this spatial shape, or None if it can."""

    @abstractmethod
    def pull(self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec) -> None:
        """Writes the interpolant's derivative of order `spec.order` into `values`.

        `fill` is `(N, C)` in the compute type, or None for 0. If `values` is not floating, the mode is
        `nearest`, `image` and `fill` have its type, and pixels are copied.
        """

    @abstractmethod
    def push(self, image: Tensor, values: Tensor, coords: Tensor, spec: Spec) -> None:
        """Writes the adjoint of `pull` into `image`, which is dense and has the compute type."""

    @abstractmethod
    def prefilter(self, lines: Tensor, poles: tuple[float, ...], padding: str) -> None:
        """Filters contiguous float32 or float64 `(A, n, B)` in place along `n`, under a periodic padding."""

    def has_resize(self, dtype: torch.dtype) -> bool:
        """Tells whether its `resize` is a kernel of its own for this type. If not, `portable` serves."""
        return False

    def resize(
        self, result: Tensor, images: Tensor, rule: Rule, axes: Sequence[int], transposed: bool
    ) -> None:
        """Resizes these spatial axes of `images` to those of `result`, or applies the adjoint of the way
        back.

        Both are float32 or float64, or under `nearest` wide signed integers. `result` is dense, with its
        channels first or last in memory. This version is tensor operations.
        """
        gathered_resize.resize(result, images, rule, axes, transposed)

    def bind_resize(self, result: Tensor, images: Tensor, rule: Rule, transposed: bool) -> BoundResize | None:
        """Prepares a `resize` of all axes for tensors laid out as these are, or else returns None."""
        return None

    def bind_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, spec: Spec
    ) -> BoundPull | None:
        """Prepares this `pull` for any tensors that lie in memory as these do, or else returns None."""
        return None

    def masked_pull(
        self, values: Tensor, image: Tensor, coords: Tensor, fill: Tensor | None, mask: Tensor, spec: Spec
    ) -> None:
        """Writes floating `values` of order 0, with the weights renormalised by `mask`, `(N, 1, *S)`."""
        raise NotImplementedError(f"{type(self).__name__} has no fused mask")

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
        """Writes the wanted gradients of a `pull` of order 0. `grad_coords` has the full batch, `N`."""
        if grad_image is not None:
            self.push(grad_image, grad, coords, spec)
        if grad_coords is not None:
            slopes = torch.empty(grad.shape, dtype=compute_dtype(image, coords), device=grad.device)
            for component in range(coords.shape[-1]):
                self.pull(slopes, image, coords, fill, spec.derivative(component))
                grad_coords[..., component] = torch.where(slopes == 0, 0, slopes * grad).sum(1)

    @abstractmethod
    def rasterize(
        self, rgba: Tensor, depth: Tensor, winners: Tensor, jets: Tensor, settings: Settings
    ) -> None:
        """Renders faces `(B, 1, F, G)`. All is contiguous and float32 or float64, but for int32 `winners`.

        `F` may be 0. Only `portable` is given jets with directions.
        """

    @abstractmethod
    def rasterize_gradient(self, gradient: Tensor, jets: Tensor, weights: Tensor, settings: Settings) -> None:
        """Writes the gradient `(B, F, G)` of `sum(weights * rgba)`."""
