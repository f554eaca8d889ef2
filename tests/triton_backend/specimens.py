"""Calls that between them reach every branch of the kernels, and their compilation without a GPU.

`python -m tests.triton_backend.specimens` prints each kernel's registers, spills and compile time.
"""

import re
import subprocess
import tempfile
import time
from typing import NamedTuple
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from gridtruth._kernels.spec import Spec
from gridtruth.meshes import RenderModes, check_numbers
from torch_impl._backends import forcing
from torch_impl._backends.triton import BACKEND, launch
from torch_impl._ops import execute
from torch_impl._ops.rasterizing import rasterize

ARCHITECTURES = (80, 90)


class Specimen(NamedTuple):
    operation: str  # pull, push, backward, grad_coords or prefilter
    shape: tuple[int, ...]
    mode: str
    padding: str  # one, or one per axis
    dtype: torch.dtype = torch.float32
    coords_dtype: torch.dtype = torch.float32
    options: tuple[tuple[str, object], ...] = ()  # of the Spec
    points: tuple[int, ...] | None = None
    fill: bool = False
    interleaved: bool = False
    deterministic: bool = False


def _with(**options):
    return tuple(options.items())


PHOTO, FEATURES, VOLUME, SIGNAL = (1, 3, 1080, 1920), (4, 64, 128, 128), (1, 1, 128, 128, 128), (2, 3, 5000)
CENTERS = _with(units="centers", xy=True)
HALF, BRAIN, DOUBLE = torch.float16, torch.bfloat16, torch.float64

SPECIMENS = {
    "photo": Specimen("pull", PHOTO, "linear", "zeros", options=CENTERS),
    "photo backward": Specimen("backward", PHOTO, "linear", "zeros", options=CENTERS),
    "photo repeatable": Specimen("backward", PHOTO, "linear", "zeros", options=CENTERS, deterministic=True),
    "features": Specimen(
        "pull", FEATURES, "linear", "border", HALF, options=_with(units="corners", fold="clamp")
    ),
    "features interleaved": Specimen("backward", FEATURES, "linear", "zeros", BRAIN, BRAIN, interleaved=True),
    "features, coords only": Specimen("grad_coords", FEATURES, "linear", "extrapolate,zeros", fill=True),
    "volume": Specimen("pull", VOLUME, "linear", "zeros", options=CENTERS),
    "volume backward": Specimen("backward", VOLUME, "linear", "zeros", options=CENTERS),
    "bicubic": Specimen("pull", PHOTO, "cubic", "reflect", BRAIN, options=CENTERS),
    "quintic volume": Specimen(
        "backward", VOLUME, "spline5", "zeros,wrap,border", DOUBLE, options=_with(grown=True), fill=True
    ),
    "second derivative": Specimen("pull", VOLUME, "spline2", "mirror", options=_with(order=(0, 2, 1))),
    "reflection": Specimen(
        "pull", SIGNAL, "nearest", "reflect", options=_with(units="centers", fold="reflect", tangent=True)
    ),
    "mirror": Specimen(
        "push", SIGNAL, "linear", "mirror", options=_with(units="corners", fold="mirror", order=(1,))
    ),
    "labels": Specimen("pull", SIGNAL, "nearest", "mirror", torch.int64, options=_with(fold="scipy_mirror")),
    "bool": Specimen("pull", SIGNAL, "nearest", "mirror", torch.bool, options=_with(fold="cut"), fill=True),
    "bytes": Specimen("pull", SIGNAL, "spline4", "mirror", torch.uint8, options=_with(fold="scipy_wrap")),
    "repeatable double": Specimen("push", SIGNAL, "catmull_rom", "wrap", DOUBLE, DOUBLE, deterministic=True),
    "huge": Specimen("pull", (1, 2, 2**16, 2**15), "linear", "wrap,zeros", HALF, points=(), fill=True),
    "huge backward": Specimen("backward", (3, 1, 2**31 + 9), "linear", "reflect", points=(2, 3, 4, 5)),
    "prefilter": Specimen("prefilter", PHOTO, "spline3", "mirror,wrap"),
    "huge prefilter": Specimen("prefilter", (1, 2, 2**31), "spline5", "reflect", DOUBLE),
}


class MeshSpecimen(NamedTuple):
    modes: RenderModes
    texels: int
    dtype: torch.dtype = torch.float32
    deterministic: bool = False
    channels: int = 3


MESH_SPECIMENS = {
    "mesh": MeshSpecimen(RenderModes("euclidean", "softmax", "prod", "surface", True), 1),
    "mesh of vertex colours": MeshSpecimen(RenderModes("barycentric", "hard", "sum", "vertex", False), 3),
    "mesh of four channels": MeshSpecimen(
        RenderModes("euclidean", "softmax", "prod", "vertex", True), 3, channels=4
    ),
    "mesh of texels": MeshSpecimen(RenderModes("hard", "softmax", "hard", "surface", True), 4),
    "repeatable double mesh": MeshSpecimen(
        RenderModes("euclidean", "softmax", "prod", "surface", True), 4, DOUBLE, True
    ),
}


def _render(specimen):
    """Forward and backward, on the CPU, since binning reads the faces."""
    faces = torch.ones(
        1, 2, 9 + specimen.channels * specimen.texels, dtype=specimen.dtype, requires_grad=True
    )
    numbers = check_numbers(1, 100, 1e-3, 1e-5, 1e-4, 1e-4, None, (0.0,) * specimen.channels)
    rasterize(faces, (16, 16), specimen.modes, numbers)[0].sum().backward()


def _call(specimen):
    (batch, channels, *size), dtype = specimen.shape, specimen.dtype
    ndim, points = len(size), size if specimen.points is None else specimen.points
    paddings = tuple(specimen.padding.split(","))
    spec = Spec(specimen.mode, paddings * (ndim // len(paddings)), (0,) * ndim)._replace(
        **dict(specimen.options)
    )
    with torch.device("meta"):
        image = torch.empty(specimen.shape, dtype=dtype)
        coords = torch.empty((batch, *points, ndim), dtype=specimen.coords_dtype)
        values = torch.empty((batch, channels, *points), dtype=dtype)
        fill = torch.empty(1, channels) if specimen.fill else None
    if specimen.interleaved:
        image = image.contiguous(memory_format=torch.channels_last)
    if specimen.operation == "pull":
        exact = dtype.is_floating_point or specimen.mode == "nearest"
        execute.pull(image, coords, fill, spec, dtype if exact else torch.float32)
    elif specimen.operation == "push":
        execute.push(values, coords, specimen.shape, spec)
    elif specimen.operation == "prefilter":
        execute.prefilter(image, specimen.mode, specimen.padding, transposed=False)
    else:
        execute.pull_backward(
            values, image, coords, fill, spec, wants_image=specimen.operation == "backward", wants_coords=True
        )


def launches(specimen):
    """What the backend would start for a specimen. A sampler's tensors are meta ones, of any size."""
    with (
        mock.patch.object(launch.Launch, "__call__", autospec=True) as started,
        mock.patch.object(BACKEND, "refusal", return_value=None),
        mock.patch("torch.are_deterministic_algorithms_enabled", return_value=specimen.deterministic),
        forcing(BACKEND),
    ):
        (_render if isinstance(specimen, MeshSpecimen) else _call)(specimen)
    return [call.args[0] for call in started.call_args_list]


class Compiled(NamedTuple):
    ptx: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def compile_for(planned, architecture):
    kernel = launch.build(planned.source, GPUTarget("cuda", architecture, 32))
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    return Compiled(kernel.asm["ptx"], int(registers), int(stack), kernel.metadata.shared)


if __name__ == "__main__":
    for name, specimen in {**SPECIMENS, **MESH_SPECIMENS}.items():
        for planned in launches(specimen):
            start = time.perf_counter()
            _, registers, spilled, shared = compile_for(planned, ARCHITECTURES[-1])
            print(
                f"{name:22} {planned.source.kernel.__name__:25} {registers:3} registers "
                f"{spilled:4} bytes spilled {shared:5} bytes shared {time.perf_counter() - start:5.1f} s"
            )
