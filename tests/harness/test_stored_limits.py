"""A small file of cases or results cannot make the harness allocate much."""

import json
from pathlib import Path

import numpy as np
import pytest

import crosscheck
from crosscheck._core import documents

RELEASED = Path(__file__).with_name("released") / "operations"


@pytest.mark.parametrize("kind", [documents.CASES, documents.RESULTS])
@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ([{"shape": [10**6, 10**6], "data": [0]}], "over the limit"),
        ([{"shape": [10**12, 0], "data": []}], "over the limit"),
        ([{"shape": [2**29], "entry": "x"}] * 3, "hold 1,610,612,736 values, over the limit"),
        ([{"shape": [2**29], "entry": "x"}, {"shape": [-(2**29)], "entry": "x"}], "has the shape"),
        ([{"shape": [2], "entry": "x"}], r"2 numbers is stored as x, of shape \(5,\)"),
    ],
)
def test_claimed_shapes_are_checked_first(tmp_path, kind, arrays, words):
    cases = [{"id": "a", "arrays": [{"dtype": "float32", **array} for array in arrays]}]
    text = json.dumps({"format": kind, "version": 1, "cases": cases})
    np.savez(tmp_path / "a.npz", manifest=np.frombuffer(text.encode(), np.uint8), x=np.zeros(5))
    with pytest.raises(crosscheck.UsageError, match=words):
        documents.read(tmp_path / "a.npz", kind)


def test_a_huge_type_and_a_huge_file_are_refused(tmp_path):
    cases = [{"id": "a", "image": {"dtype": "U500000000", "shape": [9], "data": [0] * 9}}]
    (path := tmp_path / "a.json").write_text(
        json.dumps({"format": documents.CASES, "version": 1, "cases": cases})
    )
    with pytest.raises(crosscheck.UsageError, match="has the type U500000000"):
        documents.read(path, documents.CASES)
    with open(path, "wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(crosscheck.UsageError, match="over the limit of 2 GiB"):
        documents.read(path, documents.CASES)


@pytest.mark.parametrize(
    ("operation", "change", "words"),
    [
        ("pixel_grid", {"size": [10**4, 10**4]}, "not of the shapes"),
        ("draw.beziers", {"segments": 10**6}, "segments are over the limit of 256"),
    ],
)
def test_a_case_cannot_ask_for_more_than_it_holds(tmp_path, operation, change, words):
    exported = documents.read(RELEASED / f"{operation}.npz", documents.CASES)
    exported["cases"][0]["arguments"].update(change)
    documents.write(tmp_path / "cases.npz", exported)
    documents.write(tmp_path / "results.npz", {**exported, "format": documents.RESULTS})
    with pytest.raises(crosscheck.UsageError, match=words):
        crosscheck.check_results(tmp_path / "results.npz", tmp_path / "cases.npz")
