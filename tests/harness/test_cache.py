"""The oracle's answers between processes. Whatever happens to them costs time, never a verdict."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch.nn.functional as F

import crosscheck
import ref_jax
from crosscheck._engine.oracle.store import Store
from tests.harness.helpers import ONE, ROOT, python

check = partial(crosscheck.check, like="grid_sample", framework="torch", only=ONE)
KEYS = [f"{number:064x}" for number in range(100)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSCHECK_CACHE", str(tmp_path / "kept answers"))
    return tmp_path / "kept answers"


@pytest.mark.slow
def test_a_new_process_needs_no_jax_until_the_source_changes(folder, tmp_path):
    script = """
import json, os, sys, crosscheck
from scipy.ndimage import map_coordinates
before = dict(os.environ)
cases = ["map_coordinates-1d"]
report = crosscheck.check(map_coordinates, like="map_coordinates", framework="numpy", cases=cases)
print(json.dumps([report.passed, "jax" in sys.modules, before == dict(os.environ)]))
"""

    def passed_and_imported():
        finished = python("-c", script, cwd=tmp_path)
        assert finished.returncode == 0, finished.stderr
        passed, imported, environment_kept = json.loads(finished.stdout)
        assert environment_kept
        return passed, imported

    shutil.copytree(ROOT / "ref_jax", tmp_path / "ref_jax", ignore=shutil.ignore_patterns("__pycache__"))
    # An editable install's import hook would find the checkout before the copy.
    script = (
        "import sys\nsys.meta_path[:] = [f for f in sys.meta_path if 'ScikitBuild' not in type(f).__name__]"
        + script
    )
    assert [passed_and_imported(), passed_and_imported()] == [(True, True), (True, False)]
    kernels = tmp_path / "ref_jax" / "kernels.py"
    kernels.write_text(kernels.read_text().replace("(1 - abs(x)).value", "2 * (1 - abs(x)).value"))
    assert passed_and_imported() == (False, True)


def exchange(paths):
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)


def each(change):
    return lambda paths: [path.write_bytes(change(path.read_bytes())) for path in paths]


@pytest.mark.parametrize(
    "damage",
    [
        each(lambda content: b""),
        each(lambda content: content[:-9]),
        each(lambda content: content[:-2] + bytes([content[-2] ^ 64]) + content[-1:]),
        exchange,
        lambda paths: [(path.unlink(), path.mkdir()) for path in paths],
    ],
    ids=["emptied", "cut short", "one bit", "exchanged", "folders"],
)
def test_damage_changes_no_report(folder, damage):
    first = check(F.grid_sample)
    damage(sorted(folder.iterdir()))
    assert first.passed and check(F.grid_sample).to_json() == first.to_json()


def test_a_folder_that_cannot_be_written_and_none_at_all(folder, monkeypatch, tmp_path):
    folder.write_text("a file")
    assert check(F.grid_sample).passed
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CROSSCHECK_CACHE", "off")
    assert check(F.grid_sample).passed and list(tmp_path.iterdir()) == [folder]
    monkeypatch.delenv("CROSSCHECK_CACHE")
    assert check(F.grid_sample).passed and list((tmp_path / "gridtruth").iterdir())


def test_a_replaced_function_is_run_and_leaves_nothing_behind(folder, monkeypatch):
    run, sample = partial(crosscheck.run, cases=["to_pixels-float32"]), ref_jax.to_pixels
    assert run().passed
    with monkeypatch.context() as patch:
        patch.setattr(
            ref_jax, "to_pixels", lambda grid, *rest: sample(grid, *rest) + (grid.dtype == np.float32)
        )
        assert [failure.subject for failure in run().failures] == ["jax"]
    assert run().passed


def test_arrays_come_back_bit_for_bit(tmp_path):
    sparse = np.zeros((40, 50))
    sparse[3, :3] = -0.0, np.nan, 1e-320
    arrays = {
        "sparse": sparse,
        "half": np.arange(6).astype(ml_dtypes.bfloat16).reshape(2, 3).T,
        "scalar": np.array(True),
        "empty": np.zeros((0, 3), np.int32),
    }
    Store(tmp_path).put(KEYS[0], arrays)
    found = Store(tmp_path).get(KEYS[0])
    assert [(n, a.dtype, a.shape, a.tobytes()) for n, a in found.items()] == [
        (n, a.dtype, a.shape, a.tobytes()) for n, a in arrays.items()
    ]
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < sparse.nbytes / 4


def test_it_is_bounded_and_removes_the_least_used_of_its_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("the user's")
    os.utime(tmp_path / "notes.txt", (0, 0))
    store = Store(tmp_path, most_bytes=200_000)
    for age, key in enumerate(KEYS):
        store.put(key, {"0": np.ones(1000)})
        os.utime(tmp_path / f"{key}.answer", (age + 1, age + 1))
        assert store.get(KEYS[0]) is not None
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert store.get(KEYS[1]) is None and store.get(KEYS[-1]) and (tmp_path / "notes.txt").exists()


def test_writers_side_by_side_never_show_half_an_answer(tmp_path):
    def write_and_read(number):
        store = Store(tmp_path)
        store.put(KEYS[0], {"0": np.full(100_000, number + 1)})
        return len(set(store.get(KEYS[0])["0"].tolist()))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {1}
    assert len(list(tmp_path.iterdir())) == 1
