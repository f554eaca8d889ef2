"""`diagnose_arrays`: which convention made this output, and why do these two differ?"""

import os
from typing import Any

import numpy as np

from crosscheck._api.explain import explain
from crosscheck._core.dtypes import dtype_name, is_float
from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.text import one_line
from crosscheck._files.arrays import read_array
from crosscheck._report.diagnoses import Diagnoses


def diagnose_arrays(image: Any, coords: Any, *outputs: Any) -> Diagnoses:
    """Finds the convention that reproduces each saved output of a sampler, and says why two differ.

    Each argument is any framework's array, or a file as `"FILE"` or `"FILE:KEY"`: `.npy`, `.npz`, `.pt` or
    safetensors. Layouts are found from the shapes and values, and may differ from one output to the next.

    Args:
        image: what was sampled, in 2D or 3D, with or without a batch and channels.
        coords: the grid, points or flow that it was sampled at, in any usual units.
        *outputs: one result or more.

    Returns:
        A list with one `Diagnosis` for each output, whose notes name what the data cannot settle. Its
        `differences` sort the points at which each later output departs from the first. Print it to read it
        all, or call `to_html(path)` to see where those points lie.

    Raises:
        UsageError: if a file cannot be read, or the shapes do not belong together.

    Example:
        >>> import crosscheck
        >>> import torch
        >>> from torch.nn.functional import grid_sample
        >>> image, grid = torch.rand(1, 3, 20, 30), 3 * torch.rand(1, 16, 24, 2) - 1.5
        >>> outputs = [grid_sample(image, grid, "bilinear", name, True) for name in ("zeros", "border")]
        >>> found = crosscheck.diagnose_arrays(image, grid, *outputs)
        >>> [one.padding for one in found], found.differences[0].counts["inside"]
        (['zeros', 'border'], 0)
    """
    if not outputs:
        raise UsageError("give at least one output, after the image and the coords")
    roles = [
        "image",
        "coords",
        *(f"output {n + 1}" if len(outputs) > 1 else "the output" for n in range(len(outputs))),
    ]
    given = dict(zip(roles, (image, coords, *outputs), strict=True))
    arrays = {role: _array(role, value) for role, value in given.items()}
    if arrays["coords"].dtype.kind in "bc":
        raise UsageError(f"coords must hold real numbers; got {arrays['coords'].dtype}")

    from crosscheck._triage.diagnosis.arrays.procedure import examine

    found = examine(arrays["image"], arrays["coords"], {role: arrays[role] for role in roles[2:]}, explain)
    for role, array in arrays.items():
        source = f"{one_line(os.fspath(given[role]))}, " if _is_file(given[role]) else ""
        found.inputs.append(f"{role.removeprefix('the ')}: {source}{dtype_name(array.dtype)} {array.shape}")
    return found


def to_numpy(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        from crosscheck._frameworks.torch.adapter import _to_numpy

        return _to_numpy(value, copy=False)
    return np.asarray(value)


def _is_file(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


def _array(role: str, value: Any) -> np.ndarray:
    if _is_file(value):
        array = read_array(value)
    else:
        try:
            array = to_numpy(value)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{role} must be an array or a file's name: {summarize(error)}") from error
    if not is_float(array) and array.dtype.kind not in "biufc":
        raise UsageError(
            f"{role} must be an array of numbers or a file; got {type(value).__name__} of {array.dtype}"
        )
    if not array.size:
        raise UsageError(f"{role} is empty: its shape is {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
