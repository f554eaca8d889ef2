"""What the batches share.

A fault is written as `body(x, p, op)`: the image (or theta), the positions (or size), and the correct
function bound to the caller's options. `Batch` gives it the signature of the function that it imitates.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy import ndimage

import ref_jax
import torch_impl


class Fault(NamedTuple):
    kind: str
    function: Callable
    like: str
    only: dict[str, list]
    framework: str


class Op:
    """A correct function with its options, which read as attributes and may be overridden in a call."""

    def __init__(self, base, **options):
        self.base, self.options = base, options
        vars(self).update(options)

    def __call__(self, x, p, **overrides):
        return self.base(x, p, **self.options | overrides)


def _grid_sample(body, base):
    def function(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
        op = Op(base, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners))
        return body(input, grid, op)

    return function


def _affine_grid(body, base):
    def function(theta, size, align_corners=None):
        return body(theta, list(size), Op(base, align_corners=bool(align_corners)))

    return function


def _sample(body, base):
    """The body always sees an `(N, C, *S)` image and `(N or 1, *P, D)` coords in array order."""

    def function(
        image,
        coords,
        *,
        mode="linear",
        padding="zeros",
        fill=0.0,
        mask=None,
        prefilter=True,
        indexing="ij",
        channels_last=False,
    ):
        op = Op(base, mode=mode, padding=padding, fill=fill, mask=mask, prefilter=prefilter)
        ndim = coords.shape[-1]
        missing = 2 + ndim - image.ndim
        if channels_last or indexing != "ij" or missing < 0:
            return op(image, coords, indexing=indexing, channels_last=channels_last)
        if coords.ndim == 1:
            return function(image, coords[None], **op.options)[..., 0]
        if missing:
            return body(image[(None,) * missing], coords[None], op)[(0,) * missing]
        return body(image, coords[None] if coords.ndim == 2 else coords, op)

    return function


def _map_coordinates(body, base):
    def function(input, coordinates, order=3, mode="constant", cval=0.0, prefilter=True):
        return body(input, coordinates, Op(base, order=order, mode=mode, cval=cval, prefilter=prefilter))

    return function


_SIGNATURES = {
    "grid_sample": (_grid_sample, ("mode", "padding_mode")),
    "affine_grid": (_affine_grid, ()),
    "sample": (_sample, ("mode", "padding")),
    "map_coordinates": (_map_coordinates, ("order", "mode")),
}


def base_of(like, framework):
    """The correct function that a fault wraps."""
    if framework == "torch":
        return getattr(F if like in ("grid_sample", "affine_grid") else torch_impl, like)
    return getattr(ref_jax if framework == "jax" else ndimage, like)


class Batch:
    """A decorator that files faults in `faults`. With `whole`, the body has the signature already."""

    def __init__(self):
        self.faults: dict[str, Fault] = {}

    def __call__(self, kind, like, *options, ndim=2, dtype="float32", framework="torch", whole=False):
        sign, names = _SIGNATURES[like]
        only = {name: [value] for name, value in zip(names, options, strict=True)}
        only |= {"dtype": [dtype], "ndim": [ndim]}

        def register(body):
            function = body if whole else sign(body, base_of(like, framework))
            for name in ("__name__", "__qualname__", "__module__", "__doc__"):
                setattr(function, name, getattr(body, name))
            self.faults[body.__name__] = Fault(kind, function, like, only, framework)
            return function

        return register


def require(condition):
    """Decline, as a kernel does what it was not written for."""
    if not condition:
        raise NotImplementedError("this kernel does not support these arguments")


def graft(value, gradient):
    """The values of one tensor with the derivatives of another."""
    return value.detach() + (gradient - gradient.detach())


def on_grad(t, change):
    """`t`, with `change` applied to the cotangent that flows back through it."""
    if not (t.requires_grad and torch.is_grad_enabled()):
        return t
    t = t.view_as(t)
    t.register_hook(lambda g: None if g is None else change(g))
    return t


def misread(t, strides=None, offset=None):
    """`t` as read with other strides or another offset, kept within its storage."""
    strides = t.stride() if strides is None else tuple(strides)
    offset = t.storage_offset() if offset is None else offset
    if not t.numel() or (strides, offset) == (t.stride(), t.storage_offset()):
        return t
    memory = t.detach().as_strided((t.untyped_storage().nbytes() // t.element_size(),), (1,), 0)
    index = torch.tensor(offset, device=t.device)
    for n, stride in zip(t.shape, strides, strict=True):
        index = index[..., None] + stride * torch.arange(n, device=t.device)
    return graft(memory[index % len(memory)], t)


def dense_strides(t):
    """The strides that `t` would have if it were contiguous."""
    return torch.empty(t.shape, device="meta").stride()


def along(t, axis):
    """The indices along one axis of `t`, shaped to broadcast against it."""
    return torch.arange(t.shape[axis], device=t.device).reshape(-1, *[1] * (t.ndim - 1 - axis % t.ndim))


def point_index(out):
    """The flat index of each point of an `(N, C, *P)` result."""
    return torch.arange(out.shape[2:].numel(), device=out.device).reshape(out.shape[2:])


def lengths(x, p):
    """The lengths of the spatial axes of `x` in array order, one for each component of `p`."""
    return p.new_tensor(x.shape[-p.shape[-1] :])


def pixels(x, grid, op):
    """A normalized grid in pixels, still in `(x, y[, z])` order."""
    n = lengths(x, grid).flip(0)
    return (grid + 1) / 2 * (n - 1) if op.align_corners else ((grid + 1) * n - 1) / 2
