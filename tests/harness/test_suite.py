"""The suite, the plugin and the assertion, as an outside project uses them."""

import re
import tomllib
import unittest
from inspect import signature
from xml.etree import ElementTree

import pytest
import torch.nn.functional as F

import crosscheck
from tests.harness.faults import around
from tests.harness.helpers import ONE, ROOT, python

PROJECT = """
from scipy import ndimage
import crosscheck

def mine(input, coordinates, order, mode):
    if order == 3:
        raise NotImplementedError("splines are to come")
    return ndimage.map_coordinates(input, coordinates, order=order, mode="grid-constant")

only = {"order": [1, 3], "mode": ["grid-constant", "nearest", "mirror"], "ndim": [2], "shape": ["regular"],
        "cval": ["zero"], "strides": ["contiguous"], "pixels": ["unit"], "points": ["hard"],
        "calls": ["usual"]}
test_mine = crosscheck.suite(
    mine, like="map_coordinates", framework="numpy", only=only, order=0,
    known_failures={"order1*mirror": "later"}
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


def results(path):
    """By test: how it ended, and its message."""
    tests = ElementTree.parse(path).iter("testcase")
    return {test.get("name"): [(end.tag, end.get("message")) for end in test] for test in tests}


def test_one_test_per_case_and_the_same_results_under_xdist(outside, tmp_path):
    pytest.importorskip("xdist")
    outside(PROJECT, "-k", "float32", "--junitxml", "alone.xml")
    printed = outside(PROJECT, "-k", "float32", "--junitxml", "spread.xml", "-p", "xdist", "-n", "2", "-rA")
    alone = results(tmp_path / "alone.xml")
    assert len(alone) == 6 and results(tmp_path / "spread.xml") == alone
    assert re.search("1 failed, 1 passed, 3 skipped, 1 xfailed", printed), printed
    assert "PASSED test_port.py::test_mine[order1-grid_constant-2d-float32]" in printed
    assert "splines are to come" in printed and "later" in printed
    assert (
        "from test_port import mine" in printed
        and "Its padding is zeros, where border is expected" in printed
    )


def test_the_device_can_be_named_on_the_command_line(outside):
    source = """
import crosscheck
test_mine = crosscheck.suite(lambda *args, **kwargs: None, like="pixel_grid", framework="numpy")
"""
    assert "NumPy runs on device 'cpu' alone; got 'cuda:99'" in outside(
        source, "--crosscheck-device", "cuda:99", "--exitfirst"
    )


def test_suite_takes_the_options_of_check():
    def defaults(function):
        return {name: parameter.default for name, parameter in signature(function).parameters.items()}

    of_suite, of_check = defaults(crosscheck.suite), defaults(crosscheck.check)
    del of_suite["known_failures"], of_check["progress"], of_check["search"]
    assert of_suite == of_check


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
