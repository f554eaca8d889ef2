"""The suite, the plugin and the assertion, as an outside project uses them."""

import re
import tomllib
import unittest

import pytest
import torch.nn.functional as F

import crosscheck
from tests.harness.faults import around
from tests.harness.helpers import ONE, ROOT, python

PROJECT = """
import torch.nn.functional as F
import crosscheck

def mine(input, grid, mode, padding_mode, align_corners):
    if mode == "bicubic":
        raise NotImplementedError("bicubic is to come")
    return F.grid_sample(input, grid, mode, "zeros", align_corners)

only = {"mode": ["bilinear", "bicubic"], "align_corners": [False], "ndim": [2], "shape": ["regular"],
        "strides": ["contiguous"]}
test_mine = crosscheck.suite(
    mine, like="grid_sample", framework="torch", only=only, order=0,
    known_failures={"bilinear*reflection": "later"}
)
"""
(PLUGIN,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][
    "pytest11"
].values()


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """Runs pytest in a folder of its own, with no plugins but ours and those asked for."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)

    def run(source, *arguments):
        (tmp_path / "test_port.py").write_text(source)
        return python("-m", "pytest", "-p", PLUGIN, *arguments, cwd=tmp_path).stdout

    return run


def test_one_test_per_case_under_xdist(outside):
    pytest.importorskip("xdist")
    printed = outside(PROJECT, "-p", "xdist", "-n", "2", "-rA", "-k", "float32")
    assert re.search("1 failed, 1 passed, 3 skipped, 1 xfailed", printed), printed
    assert "PASSED test_port.py::test_mine[bilinear-zeros-no_align_corners-2d-float32]" in printed
    assert "bicubic is to come" in printed and "later" in printed
    assert (
        "from test_port import mine" in printed
        and "Its padding is zeros, where border is expected" in printed
    )


def test_the_device_can_be_named_on_the_command_line(outside):
    printed = outside(PROJECT, "--crosscheck-device", "cuda:99", "-k", "bilinear and reflection and float32")
    assert "no device 'cuda:99'" in printed and "1 failed" in printed


def test_neither_the_plugin_nor_a_suite_imports_a_framework(outside):
    source = """
import sys
assert not {"numpy", "jax", "torch"} & set(sys.modules)
import crosscheck
unused = crosscheck.suite(lambda *args, **kwargs: None, like="grid_sample", framework="jax")

def test_unrelated():
    assert not {"jax", "torch", "tensorflow"} & set(sys.modules)
"""
    assert "1 passed" in outside(source)


def test_the_assertion_serves_unittest():
    faulty = around(result=lambda r: r + 1, when=lambda image, _: image.element_size() == 4)
    options = {"like": "grid_sample", "framework": "torch", "only": ONE, "order": 0}

    class Port(unittest.TestCase):
        def test_right(self):
            crosscheck.assert_matches(F.grid_sample, **options)

        def test_known(self):
            crosscheck.assert_matches(faulty, known_failures=["float32"], **options)

        def test_wrong(self):
            crosscheck.assert_matches(lambda *args, **kwargs: None, **options)

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Port).run(result)
    assert (result.testsRun, result.errors) == (3, [])
    assert [test.id().rpartition(".")[2] for test, _ in result.failures] == ["test_wrong"]
