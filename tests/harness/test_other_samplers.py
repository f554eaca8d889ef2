"""docs/other-samplers.md: its table of checks, and each finding by a direct call and arithmetic."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from crosscheck._judge.findings import OTHER_SIDE
from tests.harness import peer_checks as peers
from tests.harness.helpers import ROOT

ROW = [2.0, 3.0, 7.0, 13.0]


def gradient(function, *at):
    return torch.func.grad(lambda x: function(x).sum())(torch.tensor(at)).tolist()


def in_onnx(function, pixels, x, **options):
    return function(np.float32([[[pixels]]]), np.float32([[[[x, 0]]]]), **options).item()


@pytest.mark.slow
@pytest.mark.parametrize("name", peers.CHECKED)
def test_the_table_in_the_docs_is_what_check_finds(name):
    pytest.importorskip(peers.CHECKED[name].needs)
    pytest.importorskip(peers.CHECKED[name].framework)
    assert peers.row(name) in (ROOT / "docs/other-samplers.md").read_text()


def test_onnx_runtime_only_takes_another_side():
    pytest.importorskip("onnxruntime")
    only = {"mode": ["nearest"], "padding_mode": ["reflection"], "shape": ["regular"]}
    (failure,) = (report := peers.check(peers.RUNTIME, **only)).failures
    assert failure.mismatch.cause == OTHER_SIDE and 'kinks="either"' in report.verdict
    peers.check(peers.RUNTIME, "either", **only).raise_if_failed()


@pytest.mark.slow
def test_no_choice_of_side_excuses_the_decomposition():
    report = peers.check(
        peers.DECOMPOSITION, "either", mode=["bilinear"], padding_mode=["border"], shape=["regular"]
    )
    assert {failure.mismatch.cause for failure in report.failures} == {"wrong gradient with respect to grid"}
    assert "no choice of side gives that" in report.failures[0].message


@pytest.mark.slow
def test_the_tie_and_the_fault_of_onnx_reference_stay_apart(unhurried):
    pytest.importorskip("onnx")
    report = peers.check(peers.REFERENCE, shape=["regular"])
    tie, fault = sorted(report.failures, key=lambda failure: failure.mismatch.cause)
    assert (tie.mismatch.cause, tie.conditions["mode"]) == (OTHER_SIDE, ["nearest"])
    assert (fault.mismatch.cause, fault.conditions["mode"]) == ("wrong output", ["bicubic"])
    assert 'kinks="either"' in tie.shrunk and "1 of 1 elements" in fault.shrunk and "kink" not in fault.shrunk


@pytest.mark.parametrize(("padding", "slope"), [("border", -19.5), ("reflection", 19.5)])
def test_the_decomposition_blends_the_last_pixel_with_zero(padding, slope):
    def sample(function, grid):
        return function(torch.tensor([[[ROW]]]), grid.view(1, 1, 1, 2), "bilinear", padding, True)

    def own_slope(x):
        return gradient(lambda grid: sample(peers.decomposition, grid), x, 0.0)[0]

    assert padding != "border" or own_slope(-1.0) == (3 - 2) * 1.5
    assert own_slope(1.0) == slope and abs(slope) == 13 * 1.5
    assert (own_slope(0.99), own_slope(1.01)) == pytest.approx(
        ((13 - 7) * 1.5, 0 if padding == "border" else -9)
    )
    assert (
        sample(F.grid_sample, torch.tensor([1.0, 0]))
        == sample(peers.decomposition, torch.tensor([1.0, 0]))
        == 13
    )


def test_the_findings_in_onnx():
    pytest.importorskip("onnxruntime")
    cubic = {"mode": "bicubic", "padding_mode": "border", "align_corners": True}
    assert in_onnx(peers.onnx_runtime, [0, 1], 2, **cubic) == (19 + 19 - 3) / 32
    assert in_onnx(peers.onnx_reference, [0, 1], 2, **cubic) == 1

    mirrored = {"padding_mode": "reflection", "align_corners": True}
    assert in_onnx(peers.onnx_runtime, [5], 0, **mirrored) == 5
    with pytest.raises(OverflowError), np.errstate(divide="ignore"):
        in_onnx(peers.onnx_reference, [5], 0, **mirrored)
    empty = np.ones((1, 1, 2, 2), np.float32), np.ones((1, 0, 1, 2), np.float32)
    assert peers.onnx_runtime(*empty).shape == (1, 1, 0, 1)
    with pytest.raises(TypeError):
        peers.onnx_reference(*empty)

    tie = {"mode": "nearest", "padding_mode": "reflection", "align_corners": False}
    assert (
        in_onnx(peers.onnx_runtime, [1, 2], 2, **tie) == in_onnx(peers.onnx_reference, [1, 2], 2, **tie) == 2
    )
    assert F.grid_sample(torch.tensor([[[[1.0, 2]]]]), torch.tensor([[[[2.0, 0]]]]), **tie) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "pixels"), [("jax", [0, 3, 13]), ("torch", [2, 2, 7]), ("tensorflow", [2, 2, 7])]
)
def test_the_ties_of_keras(backend, pixels):
    pytest.importorskip("keras")
    call = f"keras.ops.image.map_coordinates(np.float32({ROW}), np.float32([[-0.5, 0.5, 2.5]]), 0)"
    assert peers.with_keras_on(
        backend, "-c", f"import keras, numpy as np; print([int(v) for v in {call}])"
    ) == str(pixels)


@pytest.mark.slow
def test_the_tie_of_kornia():
    remap = pytest.importorskip("kornia.geometry.transform").remap
    found = remap(
        torch.tensor([[[ROW]]]), torch.tensor([[[-0.5, 0.5, 2.5]]]), torch.zeros(1, 1, 3), "nearest"
    )
    assert found.ravel().tolist() == [2, 2, 7]


@pytest.mark.slow
def test_the_kink_of_dm_pix():
    import jax

    interpolate = pytest.importorskip("dm_pix").flat_nd_linear_interpolate_constant
    slope = jax.grad(lambda x: interpolate(np.float32(ROW), x.reshape(1, 1)).sum())
    assert (slope(np.float32(2.99)), slope(np.float32(3))) == (13 - 7, 0)


@pytest.mark.slow
def test_the_findings_in_interpol():
    grid_pull = pytest.importorskip("interpol").grid_pull

    def at_the_pixels(pixels, order, bound):
        return grid_pull(pixels, torch.arange(4.0)[:, None], order, bound, extrapolate=True, prefilter=True)

    pixels = torch.tensor(ROW, requires_grad=True)
    result = at_the_pixels(pixels, 3, "mirror")
    assert result.tolist() == pytest.approx(ROW)
    assert torch.autograd.grad(result[0], pixels)[0].tolist() == pytest.approx(
        [0.84, 0.31, -0.09, 0.04], abs=0.005
    )
    assert at_the_pixels(torch.ones(4), 3, "zero").tolist() == pytest.approx([5 / 6, 1, 1, 5 / 6])
    assert at_the_pixels(pixels, 3, "nearest").tolist() == pytest.approx(ROW)
    assert at_the_pixels(pixels, 5, "nearest")[3].item() == pytest.approx(13.08, abs=0.005)
    assert grid_pull(pixels, torch.tensor([[-0.5], [0.5], [2.5]]), 0, "zero", extrapolate=True).tolist() == [
        2,
        2,
        7,
    ]
    with pytest.raises(RuntimeError, match="0 elements"):
        grid_pull(pixels, torch.zeros(0, 1))
