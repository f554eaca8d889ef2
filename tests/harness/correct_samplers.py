"""Right samplers, each written in its own way. `check` must raise no alarm over any of them."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F


class Sampler(NamedTuple):
    function: Callable
    framework: str
    options: dict[str, Any]  # of `check`


SAMPLERS: dict[str, Sampler] = {}


def _sampler(framework, like="grid_sample", kinks="exact", backward=None, **only):
    def register(function):
        options = {"like": like, "kinks": kinks, "backward": backward, "only": only}
        SAMPLERS[function.__name__] = Sampler(function, framework, options)
        return function

    return register


def _keys(distance):
    """The cubic convolution kernel with a = -0.75, as a polynomial in the distance."""
    d = distance.abs()
    return torch.where(d <= 1, 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2)


def _fold(index, n, padding_mode, align_corners):
    if padding_mode != "reflection":
        return index.clamp(0, n - 1)
    period = max(2 * n - 2, 1) if align_corners else 2 * n
    index = index % period
    return torch.where(index < n, index, period - index - int(not align_corners))


@_sampler("torch", kinks="either")
def gather(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    """One flat gather for each corner. It folds whole indices, where PyTorch folds the coordinate."""
    axes = []
    for x, n in zip(grid.flatten(1, -2).flip(-1).unbind(-1), input.shape[2:], strict=True):
        x = (x + 1) * (n - 1) / 2 if align_corners else (x + 1) * n / 2 - 0.5
        low = x.detach().floor()
        if mode == "nearest":
            taps = [((x.detach() + 0.5).floor(), 1 + 0 * x)]
        elif mode == "bilinear":
            taps = [(low, low + 1 - x), (low + 1, x - low)]
        else:
            taps = [(low + step, _keys(x - low - step)) for step in range(-1, 3)]
        if padding_mode == "zeros":
            taps = [(i, weight * ((i >= 0) & (i < n))) for i, weight in taps]
        axes.append([(_fold(i.long(), n, padding_mode, align_corners), weight, n) for i, weight in taps])
    total = 0
    for corner in itertools.product(*axes):
        flat, product = 0, 1
        for index, weight, n in corner:
            flat, product = flat * n + index, product * weight
        total = (
            total
            + input.flatten(2).gather(2, flat[:, None].expand(-1, input.shape[1], -1)) * product[:, None]
        )
    return total.reshape(*input.shape[:2], *grid.shape[1:-1])


@_sampler("torch", mode=["bilinear"], padding_mode=["zeros"], align_corners=[True])
def one_hot(input, grid):
    """A matrix for each axis, with the conversion written as a division by the pixel's width."""
    matrices = []
    for x, n in zip(grid.flatten(1, -2).flip(-1).unbind(-1), input.shape[2:], strict=True):
        x = ((x + 1) / (2 / (n - 1)) if n > 1 else 0 * x)[..., None]
        low, pixels = x.floor(), torch.arange(n)
        matrices.append((low == pixels) * (1 - (x - low)) + (low + 1 == pixels) * (x - low))
    longest_first = sorted(range(len(matrices)), key=lambda axis: -input.shape[2 + axis])
    axes, values = "nc" + "xyz"[: len(matrices)], input
    for axis in longest_first:
        left = axes.replace("xyz"[axis], "").replace("p", "") + "p"
        values, axes = torch.einsum(f"{axes},np{'xyz'[axis]}->{left}", values, matrices[axis]), left
    return values.reshape(*input.shape[:2], *grid.shape[1:-1])


@_sampler("torch", kinks="either", mode=["bilinear"], padding_mode=["zeros", "border"], ndim=[2])
def padded_copy(input, grid, padding_mode="zeros", align_corners=False):
    """Nested `lerp`s in a channels-last copy with a margin, so that no index needs a test."""
    padded = F.pad(input, (2, 2, 2, 2), "constant" if padding_mode == "zeros" else "replicate").movedim(1, -1)
    size = grid.new_tensor(input.shape[:1:-1])
    points = torch.addcmul((size - 1) / 2, grid, (size - int(align_corners)) / 2)
    points = torch.minimum(points.clamp(min=-1.5), size + 0.5)
    high = points.ceil()
    (x, y), (s, t) = (high.long() + 2).unbind(-1), (high - points).split(1, -1)
    item = torch.arange(len(input))[:, None, None]
    below, above = (padded[item, row, x].lerp(padded[item, row, x - 1], s) for row in (y, y - 1))
    return below.lerp(above, t).movedim(-1, 1)


@_sampler("torch", mode=["bilinear"], padding_mode=["zeros"])
def in_place(input, grid, align_corners=False):
    """Converts its own copy of the grid in place, and adds into its result."""
    size = grid.new_tensor(input.shape[2:])
    points = grid.flip(-1)
    points += 1
    points.mul_(size - int(align_corners)).sub_(int(not align_corners)).div_(2)
    low = points.detach().floor()
    points -= low
    item = torch.arange(len(input)).view(-1, *[1] * len(size))
    result = input.new_zeros(*grid.shape[:-1], input.shape[1])
    for corner in itertools.product((0, 1), repeat=len(size)):
        index = low + low.new_tensor(corner)
        values = input[item, :, *index.clamp(0 * size, size - 1).long().unbind(-1)]
        values.masked_fill_(((index < 0) | (index >= size)).any(-1, keepdim=True), 0)
        result += values * math.prod(
            t if c else 1 - t for c, t in zip(corner, points.split(1, -1), strict=True)
        )
    return result.movedim(-1, 1)


@_sampler("torch")
def reentrant_checkpoint(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    """Its backward pass works only under `.backward()`, and not under `torch.autograd.grad`."""
    from torch.utils.checkpoint import checkpoint

    arguments = input, grid, mode, padding_mode, align_corners
    if not (input.requires_grad or grid.requires_grad):
        return F.grid_sample(*arguments)
    return checkpoint(F.grid_sample, *arguments, use_reentrant=True)


@_sampler("torch", kinks="either", padding_mode=["border"])
def our_sample(input, grid, mode="bilinear", align_corners=False):
    """`sample` in pixel units, whose slope at the edge and whose ties are not those of `grid_sample`."""
    import torch_impl

    points = torch_impl.to_pixels(grid, input.shape[2:], align_corners=align_corners)
    return torch_impl.sample(input, points, mode=mode.removeprefix("bi"), padding="border")


@_sampler("jax", kinks="either", mode=["bilinear", "nearest"], padding_mode=["reflection"])
def vmapped_map_coordinates(input, grid, mode="bilinear", align_corners=False):
    """JAX's own sampler of one plane, which rounds ties away from zero."""
    import jax

    padding = "mirror" if align_corners else "reflect"

    def plane(pixels, points):
        margin = 0 if align_corners else 0.5
        coordinates = [
            (0.5 * points[..., -1 - axis] + 0.5) * (n - 1 + 2 * margin) - margin
            for axis, n in enumerate(pixels.shape)
        ]
        # JAX's mirror has a period of 0 on an axis of one pixel.
        pixels = jax.numpy.pad(pixels, [(0, int(n == 1)) for n in pixels.shape], "edge")
        return jax.scipy.ndimage.map_coordinates(pixels, coordinates, int(mode == "bilinear"), padding)

    return jax.vmap(jax.vmap(plane, (0, None)))(input, grid)


@_sampler("jax", like="map_coordinates", order=[1], mode=["grid-wrap"])
def sliced_patches(input, coordinates):
    """A loop over the points, which cuts a patch for each and halves it axis by axis."""
    import jax
    import jax.numpy as jnp

    wrapped = jnp.pad(input, (0, 1), "wrap")

    def point(position):
        whole, fraction = jnp.divmod(position, 1)
        start = whole.astype(int) % jnp.array(input.shape)
        patch = jax.lax.dynamic_slice(wrapped, start, (2,) * input.ndim)
        for t in fraction:
            patch = patch[0] + t * (patch[1] - patch[0])
        return patch

    points = coordinates.reshape(input.ndim, math.prod(coordinates.shape[1:])).T
    return jax.vmap(point)(points).reshape(coordinates.shape[1:])


@_sampler("tensorflow", kinks="either", mode=["bilinear"], padding_mode=["border"], ndim=[2])
def gather_nd(input, grid, align_corners=False):
    """In the manner of TensorFlow's optical-flow warps: it clips the cell, and then the fraction."""
    import tensorflow as tf

    pixels = tf.transpose(input, [0, 2, 3, 1])
    last = tf.cast(tf.shape(pixels)[1:3] - 1, grid.dtype)
    points = grid[..., ::-1] * (last if align_corners else last + 1) * 0.5 + last * 0.5
    low = tf.clip_by_value(tf.floor(points), 0, tf.maximum(last - 1, 0))
    t = tf.clip_by_value(points - low, 0, 1)

    def at(*step):
        return tf.gather_nd(pixels, tf.cast(tf.minimum(low + step, last), tf.int64), batch_dims=1)

    top, bottom = (at(row, 0) + t[..., 1:] * (at(row, 1) - at(row, 0)) for row in (0, 1))
    return tf.transpose(top + t[..., :1] * (bottom - top), [0, 3, 1, 2])


def _sparse_matrix(shape, points, slope_along=None):
    """The matrix that takes the pixels to the samples, or to their slopes along one axis."""
    from scipy import sparse

    points = points.reshape(len(shape), -1).T.astype(np.float64)
    steps = np.array(list(np.ndindex((2,) * len(shape))))[:, None]
    corners = np.floor(points) + steps
    weights = 1 - np.abs(points - corners)
    if slope_along is not None:
        weights[..., slope_along] = 2 * steps[..., slope_along] - 1
    corner, row = np.nonzero(((corners >= 0) & (corners < shape)).all(-1))
    columns = np.ravel_multi_index(corners[corner, row].astype(int).T, shape)
    return sparse.coo_array(
        (weights.prod(-1)[corner, row], (row, columns)), (len(points), math.prod(shape))
    ).tocsr()


def _transposed_product(cotangent, input, coordinates):
    to_input = _sparse_matrix(input.shape, coordinates).T @ cotangent.ravel()
    slopes = [_sparse_matrix(input.shape, coordinates, axis) @ input.ravel() for axis in range(input.ndim)]
    to_coordinates = np.reshape(slopes, coordinates.shape) * cotangent
    return to_input.reshape(input.shape).astype(input.dtype), to_coordinates.astype(coordinates.dtype)


@_sampler(
    "numpy",
    like="map_coordinates",
    backward=_transposed_product,
    order=[1],
    mode=["grid-constant"],
    cval=["zero"],
)
def sparse_product(input, coordinates):
    """One sparse matrix in float64, with a hand-written backward pass."""
    values = _sparse_matrix(input.shape, coordinates) @ input.ravel()
    return values.reshape(coordinates.shape[1:]).astype(input.dtype)


@_sampler("numpy", kinks="either", mode=["bilinear", "nearest"], padding_mode=["border"])
def grid_interpolator(input, grid, mode="bilinear", align_corners=False):
    """Never converts to pixels: it searches the centres of the pixels, in normalized units."""
    from scipy.interpolate import RegularGridInterpolator

    centres = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in input.shape[2:]]
    points = np.clip(grid[..., ::-1], [axis[0] for axis in centres], [axis[-1] for axis in centres])
    items = [
        RegularGridInterpolator(centres, np.moveaxis(pixels, 0, -1), mode.removeprefix("bi"))(own)
        for pixels, own in zip(input, points, strict=True)
    ]
    return np.moveaxis(items, -1, 1).astype(input.dtype)


@_sampler("torch", like="affine_grid")
def sum_of_ramps(theta, size, align_corners=False):
    """Adds one broadcast ramp for each axis, with no base grid and no matrix product."""
    ndim = len(size) - 2
    columns = theta.reshape(len(theta), *[1] * ndim, ndim, ndim + 1).unbind(-1)
    grid = columns[-1]
    for axis, n in enumerate(reversed(size[2:])):
        ramp = (2 * torch.arange(n, dtype=theta.dtype) - (n - 1)) / max(n - align_corners, 1)
        grid = grid + ramp.view(n, *[1] * (axis + 1)) * columns[axis]
    return grid
