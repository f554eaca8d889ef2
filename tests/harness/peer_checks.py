"""Other libraries' samplers, dressed as ours. Run as a module, this prints what `check` finds in them."""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import crosscheck
from crosscheck._judge.findings import OTHER_SIDE
from tests.harness.helpers import python
from tests.harness.peers import onnx_model, onnx_session

_ONNX_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
_KERAS_MODES = {"grid-constant": "constant", "grid-wrap": "wrap"}
# For what compiles each shape anew, or loops in Python over every row for every point.
_FEW_SHAPES = {"shape": ["regular", "portrait", "one_pixel", "no_points"]}
_PADDINGS = ["grid-constant", "nearest", "reflect", "mirror", "grid-wrap"]


def decomposition(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    from torch._decomp.decompositions import grid_sampler_2d

    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return grid_sampler_2d(input, grid, modes.index(mode), paddings.index(padding_mode), align_corners)


@cache
def _evaluator(dtype, **attributes):
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(onnx_model(dtype, **attributes))


def _onnx(runner, input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    attributes = {
        "mode": _ONNX_MODES[mode],
        "padding_mode": padding_mode,
        "align_corners": int(align_corners),
    }
    return runner(input.dtype.name, **attributes).run(None, {"X": input, "G": grid})[0]


def onnx_reference(input, grid, **options):
    return _onnx(_evaluator, input, grid, **options)


def onnx_runtime(input, grid, **options):
    return _onnx(onnx_session, input, grid, **options)


def keras(input, coordinates, order, mode, cval=0.0):
    from keras.ops.image import map_coordinates

    return map_coordinates(input, coordinates, order, _KERAS_MODES.get(mode, mode), cval)


def kornia(input, coordinates, order, mode):
    from kornia.geometry.transform import remap

    padding = {"grid-constant": "zeros", "nearest": "border"}.get(mode, "reflection")
    y, x = coordinates.flatten(1)[:, None, None]
    result = remap(input[None, None], x, y, ("nearest", "bilinear")[order], padding, mode == "mirror")
    return result.reshape(coordinates.shape[1:])


def dm_pix(input, coordinates, mode, cval=0.0):
    import dm_pix

    if mode == "nearest":
        return dm_pix.flat_nd_linear_interpolate(input, coordinates)
    return dm_pix.flat_nd_linear_interpolate_constant(input, coordinates, cval=cval)


def interpol(input, coordinates, order, mode, prefilter=True):
    from interpol import grid_pull

    bound = {"grid-constant": "zero", "grid-wrap": "wrap"}.get(mode, mode)
    grid = coordinates.flatten(1).T.reshape(*[1] * (input.ndim - 1), coordinates[0].numel(), input.ndim)
    return grid_pull(input, grid, order, bound, extrapolate=True, prefilter=prefilter).reshape(
        coordinates.shape[1:]
    )


class Checked(NamedTuple):
    needs: str
    function: Callable
    framework: str
    like: str
    only: dict[str, Any]


def _keras(backend, **only):
    return Checked("keras", keras, backend, "map_coordinates", {"order": [0, 1], "mode": _PADDINGS, **only})


DECOMPOSITION = "PyTorch's decomposition `grid_sampler_2d`"
REFERENCE, RUNTIME = "`GridSample` of `onnx.reference`", "`GridSample` of ONNX Runtime"
CHECKED = {
    DECOMPOSITION: Checked("torch", decomposition, "torch", "grid_sample", {}),
    REFERENCE: Checked("onnx", onnx_reference, "numpy", "grid_sample", _FEW_SHAPES),
    RUNTIME: Checked("onnxruntime", onnx_runtime, "numpy", "grid_sample", {}),
    "Keras's `map_coordinates` on JAX": _keras("jax", **_FEW_SHAPES),
    "Keras's `map_coordinates` on PyTorch": _keras("torch"),
    "Keras's `map_coordinates` on TensorFlow": _keras("tensorflow", **_FEW_SHAPES),
    "kornia's `remap`": Checked(
        "kornia",
        kornia,
        "torch",
        "map_coordinates",
        {"order": [0, 1], "mode": _PADDINGS[:-1], "cval": ["zero"]},
    ),
    "dm-pix's `flat_nd_linear_interpolate`": Checked(
        "dm_pix",
        dm_pix,
        "jax",
        "map_coordinates",
        {"order": [1], "mode": ["nearest", "constant"], **_FEW_SHAPES},
    ),
    "torch-interpol's `grid_pull`": Checked(
        "interpol", interpol, "torch", "map_coordinates", {"mode": _PADDINGS, "cval": ["zero"], **_FEW_SHAPES}
    ),
}
HEADER = "| Sampler | Checked as | Another side | Other failures |\n|---|---|---|---|"


def check(name: str, kinks: str = "exact", **only: Any) -> crosscheck.Report:
    peer = CHECKED[name]
    only = {"ndim": [2], "dtype": ["float32"], **peer.only, **only}
    order = int(peer.framework != "numpy")  # ONNX has no derivatives.
    with np.errstate(all="ignore"):
        return crosscheck.check(
            peer.function, like=peer.like, framework=peer.framework, only=only, order=order, kinks=kinks
        )


def row(name: str) -> str:
    peer = CHECKED[name]
    if peer.needs == "keras" and os.environ.get("KERAS_BACKEND") != peer.framework:
        return with_keras_on(peer.framework, "-m", "tests.harness.peer_checks", name)
    report = check(name)
    assert not report.unsupported, report
    causes = {failure.mismatch.cause for failure in report.failures}
    others = "; ".join(sorted(causes - {OTHER_SIDE})) or "none"
    return f"| {name} | `{peer.like}` | {'yes' if OTHER_SIDE in causes else 'no'} | {others} |"


def with_keras_on(backend: str, *arguments: str) -> str:
    """The last line that another interpreter prints. Keras takes its backend when it is imported."""
    with mock.patch.dict(os.environ, KERAS_BACKEND=backend):
        finished = python(*arguments)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.splitlines()[-1]


if __name__ == "__main__":
    print(HEADER)
    for name in sys.argv[1:] or CHECKED:
        print(row(name), flush=True)
