"""Cases as ONNX node tests: a folder each, with a model of one node, its inputs and the right output."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crosscheck._cases.case import Case
from crosscheck._core.call import Call
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.errors import UsageError
from crosscheck._core.files import version, write_atomically
from crosscheck._engine import oracle
from crosscheck._engine.exported import write_case


class _Operator(NamedTuple):
    name: str
    inputs: tuple[str, str]
    output: str


OPERATORS = {
    "grid_sample": _Operator(name="GridSample", inputs=("X", "grid"), output="Y"),
    "affine_grid": _Operator(name="AffineGrid", inputs=("theta", "size"), output="grid"),
}
_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}
# ONNX has no other layout, and does not say what NaN, infinity or an overflow gives.
_PLAIN_OPTIONS = ("layout", "channels_last", "inputs")


def check_folder(path: str | PathLike[str]) -> None:
    """Raises now, rather than after a long run, if node tests cannot be written there."""
    if find_spec("onnx") is None:
        raise UsageError("writing ONNX node tests needs the onnx package: pip install 'gridtruth[onnx]'")
    if Path(path).exists() and not Path(path).is_dir():
        raise UsageError(f"cannot write {path}: ONNX node tests need a folder, and it is a file")
    if not Path(path).parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {Path(path).parent}")


def is_defined(case: Case) -> bool:
    """Whether ONNX defines the case's result."""
    options, defaults = case.options, case.operation.defaults
    if any(options.get(name) != defaults.get(name) for name in _PLAIN_OPTIONS):
        return False
    if case.name == "affine_grid" and options["align_corners"] and 1 in case.call().args["size"][2:]:
        return False  # One pixel cannot lie at both -1 and 1. PyTorch puts it at 0, and ONNX Runtime at -1.
    # ONNX gives blended integers their own type, where ours are floating.
    return "float" in options["dtype"] or options.get("mode") == "nearest"


def node_test(case: Case) -> Mapping[str, bytes]:
    """The files of one test, by their paths."""
    from onnx import numpy_helper

    call, operator = _off_open_ties(case), OPERATORS[case.name]
    entry = write_case(case.id, oracle.expect(case, call, order=0))
    (expected,), (dtype,) = entry["outputs"], entry["output_dtypes"]
    inputs = [a if isinstance(a, np.ndarray) else np.array(a, np.int64) for a in call.args.values()]
    tensors = list(map(numpy_helper.from_array, inputs, operator.inputs))
    output = numpy_helper.from_array(expected["value"].astype(numpy_dtype(dtype)), operator.output)
    files = {
        "model.onnx": _model(case, call, tensors, output).SerializeToString(),
        "data.json": json.dumps({name: float(expected[name]) for name in ("rtol", "atol")}).encode() + b"\n",
        **{f"test_data_set_0/input_{i}.pb": tensor.SerializeToString() for i, tensor in enumerate(tensors)},
        "test_data_set_0/output_0.pb": output.SerializeToString(),
    }
    return {f"test_{case.id.replace('-', '_')}/{name}": content for name, content in files.items()}


def write_files(folder: str | PathLike[str], files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = Path(folder, name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write {path.parent}: {str(error.strerror).lower()}") from error
        write_atomically(path, content)


def _off_open_ties(case: Case) -> Call:
    """The case's call, with points a quarter pixel on where either of two pixels would be right.

    A runner knows one answer. ONNX rounds a tie to even, but does not say whether before or after reflecting.
    """
    call = case.call()
    if (positions := call.positions) is None or not positions.jumps:
        return call
    grid = call.arrays[positions.argument]
    pixels = positions.pixels(grid)
    ties = positions.near_kinks(grid, call.accuracy.compute) & (np.round(2 * pixels) % 2 == 1)
    if case.options["padding_mode"] == "reflection":
        ties |= (pixels % 1 == 0.5) & ((pixels < 0) | (pixels > np.subtract(positions.size, 1)))
    moved = positions.encode(pixels + 0.25).reshape(grid.shape).astype(grid.dtype)
    return call.with_arrays({positions.argument: np.where(ties[:, ::-1].reshape(grid.shape), moved, grid)})


def _model(case: Case, call: Call, inputs: list[Any], output: Any) -> Any:
    from onnx import helper

    def described(tensor: Any) -> Any:
        return helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))

    operator = OPERATORS[case.name]
    attributes: dict[str, Any] = {"align_corners": int(call.kwargs["align_corners"])}
    if "mode" in call.kwargs:
        attributes |= {"mode": _MODES[call.kwargs["mode"]], "padding_mode": call.kwargs["padding_mode"]}
    node = helper.make_node(operator.name, operator.inputs, [operator.output], **attributes)
    graph = helper.make_graph([node], case.id, list(map(described, inputs)), [described(output)])
    # The oldest versions that have the operator and the type reach the most runtimes.
    opsets = [helper.make_opsetid("", 22 if case.options["dtype"] == "bfloat16" else 20)]
    return helper.make_model_gen_version(
        graph, opset_imports=opsets, producer_name="gridtruth", producer_version=version()
    )
