"""The kernels compile for real GPUs, and into the instructions that their exactness rests on."""

import re

import pytest

pytest.importorskip("triton")

from tests.triton_backend.specimens import (
    ARCHITECTURES,
    MESH_SPECIMENS,
    SPECIMENS,
    Specimen,
    compile_for,
    launches,
)

TARGETS = [pytest.param(one, marks=[pytest.mark.slow] * (one != max(ARCHITECTURES))) for one in ARCHITECTURES]
# Approximate or flushing arithmetic, and any float division: none is needed, and `%` would bring one.
_INEXACT = re.compile(r"\b\S*\.(?:ftz|approx)\b\S*|\bdiv\.\S*f(?:32|64)\b")
# Without a rounding mode, the assembler may contract these.
_CONTRACTIBLE = re.compile(r"\b(?:add|sub|mul)\.f(?:32|64)\s")


@pytest.mark.parametrize("architecture", TARGETS, ids="sm_{}".format)
@pytest.mark.parametrize("name", SPECIMENS)
def test_compiles(name, architecture):
    planned = launches(SPECIMENS[name])
    assert planned
    for launch in planned:
        compiled = compile_for(launch, architecture)
        instructions = re.sub(r"\batom\.\S+", "", compiled.ptx)
        assert f".target sm_{architecture}" in compiled.ptx
        assert compiled.spilled_bytes == 0, compiled[1:]
        assert not _INEXACT.findall(instructions), _INEXACT.findall(instructions)
        assert not _CONTRACTIBLE.findall(instructions)


@pytest.mark.parametrize(
    "architecture",
    [pytest.param(ARCHITECTURES[0], marks=pytest.mark.slow), ARCHITECTURES[1]],
    ids="sm_{}".format,
)
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (s.channels != 3)) for n, s in MESH_SPECIMENS.items()]
)
def test_the_rasterizer_compiles(name, architecture):
    """It may divide and exponentiate approximately, but contraction would open cracks along shared edges."""
    forward, backward = launches(MESH_SPECIMENS[name])
    for launch in (forward, backward):
        compiled = compile_for(launch, architecture)
        assert f".target sm_{architecture}" in compiled.ptx
        assert compiled.spilled_bytes == 0, compiled[1:]
        assert not _CONTRACTIBLE.findall(re.sub(r"\batom\.\S+", "", compiled.ptx))


def test_the_specimens_hold_every_option():
    from gridtruth._kernels.spec import FOLDS, UNITS
    from gridtruth.options import MODES, PADDINGS

    specimens = SPECIMENS.values()
    options = [dict(specimen.options) for specimen in specimens]
    assert {specimen.mode for specimen in specimens} == set(MODES)
    assert {padding for specimen in specimens for padding in specimen.padding.split(",")} == set(PADDINGS)
    assert {option.get("fold", "none") for option in options} == set(FOLDS)
    assert {option.get("units", "pixels") for option in options} == set(UNITS)


@pytest.mark.parametrize(
    "shapes",
    [[(1, 1, 1, 1), (2, 3, 16, 16), (5, 7, 1, 33)], [(1, 3, 1024, 1024), (1, 4, 1080, 1921)]],
    ids=str,
)
def test_other_shapes_share_the_compiled_kernel(shapes):
    assert len({launches(Specimen("backward", shape, "linear", "zeros"))[0].source for shape in shapes}) == 1
