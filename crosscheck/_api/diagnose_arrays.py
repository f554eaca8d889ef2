"""`diagnose_arrays`: which convention made this output, and why do these two differ?"""

import os
from typing import Any, NamedTuple

import numpy as np

from crosscheck._api.explain import explain
from crosscheck._core.dtypes import dtype_name, is_float
from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.text import one_line
from crosscheck._engine.arguments import to_numpy
from crosscheck._files.arrays import read_array
from crosscheck._files.images import read_array_or_picture
from crosscheck._report.diagnoses import Diagnoses


def diagnose_arrays(image: Any, coords: Any, *outputs: Any) -> Diagnoses:
    """Finds the convention that reproduces each saved output of a sampler, and says why two differ.

    Each argument is any framework's array, or a file as `"FILE"` or `"FILE:KEY"`: `.npy`, `.npz`, `.pt` or
    safetensors. The image and the outputs may also be PNG, TIFF or other picture files, which are not scaled.
    Layouts are found from the shapes and values, and may differ from one output to the next.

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
    names = [f"output {n + 1}" for n in range(len(outputs))] if len(outputs) > 1 else ["the output"]
    inputs = {
        role: _read(role, value)
        for role, value in zip(["image", "coords", *names], (image, coords, *outputs), strict=True)
    }
    pixels, points, *results = (one.array for one in inputs.values())
    if points.dtype.kind in "bc":
        raise UsageError(f"coords must hold real numbers; got {points.dtype}")

    from crosscheck._triage.diagnosis.arrays.procedure import examine

    found = examine(pixels, points, dict(zip(names, results, strict=True)), explain)
    found.inputs += [f"{role.removeprefix('the ')}: {one.reading}" for role, one in inputs.items()]
    return found


class _Input(NamedTuple):
    array: np.ndarray
    reading: str  # where it came from, and how it was read


def _read(role: str, value: Any) -> _Input:
    source, notes = "", tuple[str, ...]()
    if isinstance(value, (str, os.PathLike)):
        source = f"{os.fspath(value)}, "
        array, notes = (read_array(value), ()) if role == "coords" else read_array_or_picture(value)
    else:
        try:
            array = to_numpy(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UsageError(f"{role} must be an array or a file's name: {summarize(error)}") from error
    if not is_float(array) and array.dtype.kind not in "biufc":
        raise UsageError(
            f"{role} must be an array of numbers or a file; got {type(value).__name__} of {array.dtype}"
        )
    if not array.size:
        raise UsageError(f"{role} is empty: its shape is {array.shape}")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return _Input(array, one_line("; ".join([f"{source}{dtype_name(array.dtype)} {array.shape}", *notes])))
