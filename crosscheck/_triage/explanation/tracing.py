"""Follows one point through the oracle. Every number comes from `ref_jax` itself."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import ref_jax
from gridtruth import options
from ref_jax import splines
from ref_jax.conventions import TorchSteps, torch_steps
from ref_jax.kernels import KERNELS
from ref_jax.padding import Axis, fold, is_fill
from ref_jax.point import axis_taps, locate
from ref_jax.summation import at_each_tap


def trace(
    function: str, given: dict[str, Any], mode: str, padding: str, image: Array, point: Array
) -> dict[str, Array]:
    """The arrays of an `Explanation`. `mode` and `padding` say in `sample`'s words what is `given`."""
    size, ndim, kernel = image.shape[1:], len(point), KERNELS[mode]
    fill = jnp.asarray(given.get("fill", 0.0), image.dtype)

    def sampled(point: Array) -> Array:
        if function == "grid_sample":
            return ref_jax.grid_sample(image[None], point[(None,) * (ndim + 1)], **given).ravel()
        return ref_jax.sample(image, point, **given)

    steps = TorchSteps(point, point, point, point)
    if function == "grid_sample":
        steps = torch_steps(point[::-1], jnp.array(size, point.dtype), mode, padding, given["align_corners"])

    (margin,), planes = splines.margins(mode, (padding,), prefilter=True), image
    if mode in options.SPLINES:
        planes = jax.vmap(lambda channel: splines.coefficients(channel, fill, mode, (padding,) * ndim))(image)
    axes = [Axis(length, padding, margin) for length in planes.shape[1:]]
    # The oracle would bound a far position or take periods off it. Its neighbours are shown where it lies.
    whole = jnp.zeros(ndim) if padding == "extrapolate" else jnp.floor(steps.rounded)
    unfolded = axes if padding == "extrapolate" else [axis._replace(padding="border") for axis in axes]
    found = [
        locate(p, axis, kernel, point.dtype) for p, axis in zip(steps.rounded - whole, unfolded, strict=True)
    ]
    cell = jnp.stack([location.cell for location in found]) + whole.astype(int)
    taps = axis_taps(kernel, [location.offset for location in found])
    places, weights = at_each_tap(lambda k, weight: (cell + jnp.array(k), weight), taps)
    indices = jnp.stack([fold(k, axis) for k, axis in zip(places.T, axes, strict=True)], axis=1)
    on_fill = jnp.zeros(len(places), bool)
    for k, axis in zip(places.T, axes, strict=True):
        on_fill |= is_fill(k, axis)
    return {
        "pixel": steps.converted,
        "folded": steps.reflected,
        "clamped": steps.clamped,
        "position": steps.rounded,
        "places": places - margin,
        "indices": indices - margin,
        "on_fill": on_fill,
        "weights": weights,
        "values": jnp.where(on_fill[:, None], fill, planes[(slice(None), *indices.T)].T),
        "result": sampled(point),
        "derivative": jax.jacrev(sampled)(point),
    }
