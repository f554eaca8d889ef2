"""The C++ side of XLA's calls: its declarations, its refusals and its threads."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import jax_impl
from gridtruth._kernels.lowering import encode
from gridtruth._kernels.spec import Spec
from tests.jax_kernels.calls import assert_as_the_oracle, uniform, with_gradients

# For each of our structures: XLA's name for it, and for those of its fields whose names differ.
STRUCTURES = {
    "Version": ("Api_Version", "major=major_version minor=minor_version"),
    "Metadata": ("Metadata", "version=api_version traits state_type=state_type_id"),
    "MetadataExtension": (
        "Metadata_Extension",
        "base.type=extension_base.type base.next=extension_base.next metadata",
    ),
    "Buffer": ("Buffer", "type=dtype data rank shape=dims"),
    "Buffers": ("Args", "count=size kinds=types items=args"),
    "Text": ("ByteSpan", "data=ptr length=len"),
    "Array": ("Array", "type=dtype count=size data"),
    "Attributes": ("Attrs", "count=size kinds=types names items=attrs"),
    "NewError": ("Error_Create_Args", "message code=errc"),
    "OldError": ("Error_Destroy_Args", "error"),
    "Schedule": ("ThreadPool_Schedule_Args", "context=ctx work=task data"),
    "CountThreads": ("ThreadPool_NumThreads_Args", "context=ctx count=num_threads"),
    "Api": (
        "Api",
        "create_error=XLA_FFI_Error_Create destroy_error=XLA_FFI_Error_Destroy "
        "schedule=XLA_FFI_ThreadPool_Schedule count_threads=XLA_FFI_ThreadPool_NumThreads",
    ),
    "CallFrame": (
        "CallFrame",
        "header.extension=extension_start api context=ctx stage arguments=args results=rets attributes=attrs",
    ),
}
CONSTANTS = {
    "kMajor": "API_MAJOR",
    "kMetadataExtension": "Extension_Metadata",
    "kExecuteStage": "ExecutionStage_EXECUTE",
    "kBuffer": "ArgType_BUFFER",
    "kArrayAttribute": "AttrType_ARRAY",
    "kInvalidArgument": "Error_Code_INVALID_ARGUMENT",
    "kResourceExhausted": "Error_Code_RESOURCE_EXHAUSTED",
    "kInternal": "Error_Code_INTERNAL",
    **{f"k{kind}{bits}": f"DataType_{kind}{bits}" for kind in "SU" for bits in (8, 16, 32, 64)},
    **{f"k{name}": f"DataType_{name.upper()}" for name in ("Pred", "F16", "BF16", "F32", "F64")},
}


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_our_declarations_agree_with_the_installed_header():
    claims = [f"int(ours::{ours}) == int(XLA_FFI_{theirs})" for ours, theirs in CONSTANTS.items()]
    claims.append("ours::kMinor <= XLA_FFI_API_MINOR")
    for ours, (theirs, fields) in STRUCTURES.items():
        for names in (field.split("=") for field in fields.split()):
            claims.append(f"offsetof(ours::{ours}, {names[0]}) == offsetof(XLA_FFI_{theirs}, {names[-1]})")
    source = '#include "xla/abi.h"\n#include "xla/ffi/api/c_api.h"\nnamespace ours = gridtruth::xla::abi;\n'
    folders = [f"-I{folder}" for folder in (Path(__file__).parents[2] / "csrc", jax.ffi.include_dir())]
    source += "".join(f"static_assert({claim});\n" for claim in claims)
    command = ["c++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def floats(*shape):
    return np.ones(shape, np.float32)


LINEAR = Spec("linear", ("zeros", "zeros"), order=(0, 0))
IMAGE, COORDS, VALUES = floats(2, 3, 4, 5), floats(2, 6, 2), floats(2, 3, 6)
SHARED = {"spec": encode(LINEAR), "batch_axes": 1, "channels_last": 0, "components_first": 0, "has_fill": 0}


def words(numbers):
    return np.array(numbers)[..., None].view(np.uint32)


# This band averages the first two of three pixels.
BAND, RESIZED = [words([[0, 1]]), words([[0.5, 0.5]])], floats(2, 1, 6)
GOOD = {
    "forward": {"arguments": [IMAGE, COORDS], "results": [VALUES], **SHARED},
    "backward": {
        "arguments": [VALUES, COORDS, IMAGE],
        "results": [IMAGE, COORDS],
        "to_image": 1,
        "to_coords": 1,
        **SHARED,
    },
    "prefilter": {"arguments": [VALUES], "results": [VALUES], "poles": [-0.25], "padding": 3},
    "resize": {"arguments": [VALUES, *BAND], "results": [RESIZED], "digest": [0], "transposed": 0},
}


def call(target, **changes):
    numbers = {"instruction_set": 0, **GOOD[target], **changes}
    arguments, results = numbers.pop("arguments"), numbers.pop("results")
    attributes = {
        name: value if isinstance(value, str) else np.array(value, np.float64, ndmin=1)
        for name, value in numbers.items()
        if value is not None
    }
    return jax.block_until_ready(jax.ffi.ffi_call(f"gridtruth_{target}", results)(*arguments, **attributes))


@pytest.mark.parametrize("target", GOOD)
def test_the_calls_that_are_spoilt_below_are_good(target):
    assert all(np.isfinite(result).all() for result in call(target))


@pytest.mark.parametrize(
    ("target", "changes", "words"),
    [
        ("forward", {"arguments": [IMAGE]}, "a buffer is missing"),
        ("forward", {"arguments": [IMAGE, COORDS, COORDS]}, "too many buffers"),
        ("forward", {"arguments": [IMAGE[0], COORDS[:1]], "results": [floats(3, 3, 6)]}, "wrong rank"),
        ("forward", {"arguments": [IMAGE, floats(2, 5, 2)]}, "numbers of points differ"),
        ("forward", {"arguments": [IMAGE, floats(2, 6, 1)]}, "channels differ"),
        ("forward", {"arguments": [IMAGE, floats(3, 6, 2)]}, "batch sizes differ"),
        ("forward", {"arguments": [IMAGE, floats()]}, "too few axes"),
        ("forward", {"arguments": [floats(2, 2, 4, 5), COORDS]}, "wrong shape"),
        ("forward", {"arguments": [floats(2, 3, 0, 5), COORDS]}, "a buffer is empty"),
        ("forward", {"arguments": [IMAGE, COORDS.astype(np.int8)]}, "coords must be floating"),
        ("forward", {"arguments": [IMAGE.astype(np.complex64), COORDS]}, "no kernel reads"),
        ("forward", {"arguments": [IMAGE, COORDS, floats(1, 2)], "has_fill": 1}, "wrong shape"),
        ("forward", {"results": [VALUES[:1]]}, "lacks part of the batch"),
        ("forward", {"results": [VALUES.astype(np.int8)]}, "only nearest gives integers"),
        ("forward", {"spec": encode(LINEAR)[:-1]}, "spec is too short"),
        ("forward", {"spec": [4, *encode(LINEAR)[1:]]}, "no such kernel"),
        ("forward", {"spec": [np.nan]}, "no such kernel"),
        ("forward", {"spec": encode(LINEAR._replace(matrix=True))}, "not a grid"),
        ("forward", {"spec": encode(LINEAR._replace(grown=True))}, "no longer than its margins"),
        ("forward", {"spec": "linear"}, "not an array of float64"),
        ("forward", {"spec": None}, "attribute is missing"),
        ("forward", {"batch_axes": 3}, "too few axes|batch sizes differ"),
        ("forward", {"instruction_set": 9}, "lacks the instruction set"),
        ("backward", {"results": [floats(2, 3, 4, 4), COORDS]}, "sizes differ"),
        ("backward", {"results": [IMAGE.astype(np.float16), COORDS]}, "32 or 64 bits"),
        ("backward", {"results": [IMAGE, COORDS[:1]]}, "lacks part of the batch"),
        ("backward", {"results": [IMAGE, COORDS.astype(np.int8)]}, "wrong type"),
        ("prefilter", {"results": [VALUES[:1]]}, "unlike the lines"),
        ("prefilter", {"poles": [-0.25] * 3}, "at most two poles"),
        ("prefilter", {"poles": [1.0]}, "no spline has such a pole"),
        ("prefilter", {"padding": 0}, "must be periodic"),
        ("resize", {"arguments": [VALUES]}, "a buffer is missing"),
        ("resize", {"arguments": [VALUES, *BAND, *BAND]}, "too many buffers"),
        ("resize", {"arguments": [floats()], "results": [floats()]}, "unlike the images"),
        ("resize", {"results": [floats(2, 1, 5)]}, "unlike the images"),
        ("resize", {"results": [floats(2, 2, 6)]}, "does not fit its axis"),
        ("resize", {"arguments": [VALUES, BAND[0], words([[1.0]])]}, "does not fit its axis"),
        ("resize", {"arguments": [RESIZED, *BAND]}, "lies outside its axis"),
        (
            "resize",
            {"arguments": [VALUES.astype(np.int8), *BAND], "results": [RESIZED.astype(np.int8)]},
            "takes float32 or float64",
        ),
        ("resize", {"instruction_set": 9}, "lacks the instruction set"),
    ],
)
def test_a_bad_call_is_an_error(target, changes, words):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=words):
        call(target, **changes)


LARGE = uniform(1, 3, 96, 128), uniform(1, 200, 160, 2, high=1)


def test_a_call_that_is_large_enough_for_threads():
    assert_as_the_oracle(lambda lib, *arrays: lib.grid_sample(*arrays), *LARGE, transform=with_gradients)


def test_callers_that_fill_the_pool_do_not_wait_for_each_other():
    """XLA runs independent kernels side by side, each of which asks the same pool for helpers."""

    @jax.jit
    def steps(image, grid):
        return [with_gradients(jax_impl.grid_sample)(image, grid / n)[1][0].sum() for n in range(1, 9)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: np.array(steps(*LARGE)), range(4)))
    assert all(np.array_equal(one, found[0]) for one in found)
