"""`spatial_gradient`, `taps` and `splat` as the derivatives of `sample` that they claim to be."""

from dataclasses import replace
from math import prod

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.probe import Probe, Request
from crosscheck._operations.operation import Identity, Parts
from gridtruth.options import SPLINES


def _size(call: Call) -> tuple[int, ...]:
    assert call.positions is not None
    return call.positions.size


def _owners(call: Call, shape: tuple[int, ...]) -> np.ndarray:
    assert call.positions is not None and call.positions.owners is not None
    return np.broadcast_to(call.positions.owners, shape).ravel()


def _keep(call: Call, *names: str) -> dict:
    return {name: value for name, value in call.kwargs.items() if name in names}


def _scatter_slopes(call: Call, parts: Parts) -> np.ndarray:
    """`spatial_gradient`'s result as the dense Jacobian with respect to coords."""
    (slopes,), coords = parts, call.args["coords"]
    owners = _owners(call, slopes.shape[:-1])
    dense = np.zeros((len(owners), prod(coords.shape[:-1]), coords.shape[-1]), slopes.dtype)
    dense[np.arange(len(owners)), owners] = slopes.reshape(len(owners), -1)
    return dense.reshape(*slopes.shape[:-1], *coords.shape)


def _taps_call(call: Call, request: Request) -> Call | None:
    if "mask" in call.kwargs or (call.kwargs["mode"] in SPLINES and call.kwargs.get("prefilter", True)):
        return None
    args = {"size": _size(call), "coords": call.args["coords"]}
    return replace(call, args=args, kwargs=_keep(call, "mode", "padding", "indexing"), wrt=())


def _flat_indices(call: Call, indices: np.ndarray) -> np.ndarray:
    """Indices `(*P, T, D)` as flat ones, `(points, T)`. Raises if one is outside the image."""
    size = _size(call)
    components = np.moveaxis(indices.reshape(-1, *indices.shape[-2:]), -1, 0)
    components = components[::-1] if call.kwargs.get("indexing") == "xy" else components
    if ((components < 0) | (components >= np.reshape(size, (-1, 1, 1)))).any():
        raise ValueError(f"a tap's index lies outside the image of size {size}")
    return np.ravel_multi_index(tuple(components), size)


def _scatter_taps(call: Call, parts: Parts) -> np.ndarray:
    """`taps`' result as the dense Jacobian with respect to the image."""
    (indices, weights), image, size = parts, call.args["image"], _size(call)
    flat = _flat_indices(call, indices)
    per_point = np.zeros((len(flat), prod(size)), weights.dtype)
    np.add.at(per_point, (np.arange(len(flat))[:, None], flat), weights.reshape(flat.shape))

    # Each plane of the result has the same rows, on its own plane of the image.
    channels_last = call.kwargs.get("channels_last") and image.ndim > len(size)
    elements = np.arange(image.size).reshape(image.shape)
    elements = np.moveaxis(elements, -1, -1 - len(size)) if channels_last else elements
    lead = elements.shape[: -len(size)]
    starts = np.arange(prod(lead)).reshape(lead)
    assert call.positions is not None and call.positions.owners is not None
    batched = len(lead) == 2 and weights.ndim > 2
    spread = (1,) * (weights.ndim - 1 - batched)
    planes = (
        starts.reshape(*lead[:-1], *spread, *lead[-1:]) if channels_last else starts.reshape(*lead, *spread)
    )
    planes, owners = np.broadcast_arrays(planes, call.positions.owners)
    dense = np.zeros((planes.size, image.size), weights.dtype)
    columns = elements.reshape(prod(lead), -1)[planes.ravel()]
    dense[np.arange(planes.size)[:, None], columns] = per_point[owners.ravel()]
    return dense.reshape(*planes.shape, *image.shape)


def _splat_call(call: Call, request: Request) -> Call | None:
    if "mask" in call.kwargs or not call.kwargs.get("prefilter", True) or request.cotangents[0] is None:
        return None
    values = request.cotangents[0].astype(numpy_dtype(str(call.result_dtypes[0])))
    args = {"values": values, "coords": call.args["coords"], "shape": call.args["image"].shape}
    return replace(
        call, args=args, kwargs=_keep(call, "mode", "padding", "indexing", "channels_last"), wrt=()
    )


IDENTITIES = (
    Identity(
        "spatial_gradient",
        Probe("jacobian", "coords"),
        lambda call, _: replace(call, wrt=()),
        _scatter_slopes,
    ),
    Identity("taps", Probe("jacobian", "image"), _taps_call, _scatter_taps),
    Identity("splat", Probe("gradient", "image"), _splat_call, lambda _, parts: parts[0]),
)


def align_taps(call: Call, expected: Parts, actual: Parts) -> tuple[Parts, Parts]:
    """Two results of `taps` as sparse Jacobians: the total weight on each pixel that either one names."""
    from scipy.sparse import csr_array

    flat = [_flat_indices(call, indices) for indices, _ in (expected, actual)]
    count, taps = flat[0].shape
    named = np.concatenate(flat, axis=1).ravel()

    def totals(indices: np.ndarray, weights: np.ndarray) -> Parts:
        entries = (weights.ravel().copy(), indices.ravel(), np.arange(count + 1) * taps)
        matrix = csr_array(entries, shape=(count, prod(_size(call))))
        found = matrix[np.repeat(np.arange(count), 2 * taps), named]
        return [np.zeros(0), found.reshape(*weights.shape[:-1], 2 * taps)]

    return totals(flat[0], expected[1]), totals(flat[1], actual[1])
