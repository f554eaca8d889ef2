"""`diagnose(kind="resize")`, and the table that it generates."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from typer.testing import CliRunner

import crosscheck
import torch_impl
from benchmarks.resizers import RESIZERS, table
from crosscheck.cli import app
from tests.resizing.test_against_others import OPTIONS, PACKAGES

diagnose = partial(crosscheck.diagnose, framework="numpy", kind="resize")
DEFAULTS = {
    "mode": "linear",
    "align": "half_pixel",
    "padding": "border",
    "antialias": False,
    "rounding": "half_up",
}
DEPARTURES = {"TensorFlow 2 `bicubic`": "rounded", "OpenCV `AREA`": "one axis alone"}


def ours(image, size, **options):
    return torch_impl.resize(torch.tensor(image), size, **options).numpy()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("JAX" in name)) for name in OPTIONS]
)
def test_each_library_is_named(name):
    pytest.importorskip(PACKAGES.get(name.split()[0], "numpy"))
    found = diagnose(RESIZERS[name])
    assert found.options == DEFAULTS | OPTIONS[name]
    assert found.matches == (name not in DEPARTURES)
    assert found.matches or DEPARTURES[name] in found.notes[0]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "lanczos4", "align": "asymmetric", "padding": "wrap", "antialias": True},
        {"mode": "spline4", "padding": "zeros"},
        {"mode": "nearest", "align": "corners", "rounding": "half_down"},
        {"mode": "catmull_rom", "padding": "reflect"},
    ],
    ids=str,
)
def test_rules_that_no_library_has(options):
    found = diagnose(partial(ours, **options))
    assert found.matches and not found.notes and found.options == DEFAULTS | options


def test_the_layout_and_the_order_of_the_size_are_found():
    def resizer(image, size):
        return F.interpolate(image.permute(0, 4, 1, 2, 3), size[::-1], mode="trilinear").permute(
            0, 2, 3, 4, 1
        )

    found = diagnose(resizer, framework="torch")
    assert (found.kind, found.ndim, found.image_layout, found.matches) == (
        "resize",
        3,
        "(N, D, H, W, C)",
        True,
    )
    assert found.equivalent == "resize(image, size[::-1], channels_last=True)"
    assert "width first" in str(found)


@pytest.mark.parametrize(
    ("resizer", "words"),
    [
        (RESIZERS["PyTorch `area`"], 'interpolate(image, size, mode="area")'),
        (RESIZERS["scikit-image `resize`"], "only when it shrinks"),
        (lambda image, size: ours(image, size) / 255, "weights sum to about 0.00392"),
        (
            lambda image, size: ours(ours(image, (size[0], image.shape[1])), size, mode="cubic"),
            "one axis alone",
        ),
    ],
)
def test_it_says_where_the_nearest_rule_departs(resizer, words):
    found = diagnose(resizer)
    assert not found.matches and words in " ".join(found.notes)


def test_what_is_no_resizer_is_refused():
    with pytest.raises(crosscheck.UsageError, match=r"must be fn\(image, size\)"):
        diagnose(lambda image, size: np.zeros(3))
    with pytest.raises(crosscheck.UsageError, match="kind must be"):
        diagnose(ours, kind="resizer")


def test_the_command():
    result = CliRunner().invoke(
        app, ["diagnose", "skimage.transform:resize", "--framework", "numpy", "--kind", "resize"]
    )
    assert result.exit_code == 1 and "only when it shrinks" in result.output


@pytest.mark.slow
def test_the_docs_hold_the_generated_table():
    for package in PACKAGES.values():
        pytest.importorskip(package)
    assert table() in (Path(__file__).parents[2] / "docs" / "resizing.md").read_text()
