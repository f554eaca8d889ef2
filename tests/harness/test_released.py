"""Files that version 0.1.0 wrote (commit 5c78431), kept as they were. They must go on opening whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch.nn.functional as F

import crosscheck
from crosscheck._core import documents
from crosscheck._operations import OPERATIONS

RELEASED = Path(__file__).with_name("released")


def assert_holds(new, old, path="the document"):
    """All that `old` has stands in `new`, in the same place and of the same type."""
    assert type(new) is type(old), path
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), path
        for key, value in old.items():
            assert_holds(new[key], value, f"{path}, {key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{path}, {index}")
    elif isinstance(old, np.ndarray):
        np.testing.assert_allclose(new, old, 1e-12, 1e-12, err_msg=path, strict=True)
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=1e-6, abs=1e-5), path
    elif not isinstance(old, str) or " " not in old:  # sentences may be reworded
        assert new == old or path.endswith("gridtruth"), path


@pytest.mark.parametrize("name", ["sample.json", "grid_sample.npz"])
def test_an_export_is_still_judged_whole(name, tmp_path):
    exported = documents.read(RELEASED / name, documents.CASES)
    documents.write(tmp_path / "results.json", {**exported, "format": documents.RESULTS})
    report = crosscheck.check_results(tmp_path / "results.json", RELEASED / name)
    count = len(exported["cases"])
    assert report.passed and not report.omissions
    assert [report.totals[key] for key in ("passed", "gradients", "dense_jacobians")] == [
        count,
        2 * count,
        2 * count,
    ]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("operations/*.npz")), ids=lambda path: path.stem)
def test_an_exported_case_of_each_operation_is_still_judged(path, tmp_path):
    exported = documents.read(path, documents.CASES)
    documents.write(tmp_path / "results.npz", {**exported, "format": documents.RESULTS})
    report = crosscheck.check_results(tmp_path / "results.npz", path)
    assert report.passed and not report.omissions


def test_an_export_has_all_that_it_had(tmp_path):
    only = {option.name: option.values[:1] for option in OPERATIONS["sample"].options}
    crosscheck.export(tmp_path / "a.json", like="sample", only={**only, "ndim": [1], "dtype": ["float32"]})
    assert_holds(
        *(documents.read(p, documents.CASES) for p in (tmp_path / "a.json", RELEASED / "sample.json"))
    )


def test_a_report_has_all_that_it_had():
    def port(input, grid, mode, padding_mode, align_corners):
        if mode == "bicubic":
            raise NotImplementedError("bicubic is to come")
        return F.grid_sample(
            input, grid.flip(-1) if mode == "bilinear" else grid, mode, padding_mode, align_corners
        )

    old = json.loads((RELEASED / "report.json").read_text())
    cases = [entry["case"] for entry in old["cases"]]
    report = crosscheck.check(port, like="grid_sample", framework="torch", cases=cases, order=0)
    assert_holds(json.loads(report.to_json()), old)


def test_a_diagnosis_has_all_that_it_had():
    found = crosscheck.diagnose(lambda i, g: F.grid_sample(i, g, align_corners=True), framework="torch")
    assert_holds(json.loads(found.to_json()), json.loads((RELEASED / "diagnosis.json").read_text()))
