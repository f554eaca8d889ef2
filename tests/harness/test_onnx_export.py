import numpy as np
import pytest

import crosscheck
from tests.harness.helpers import ONE, ONE_AS_ARGUMENTS

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def node_tests(folder):
    """The tests as ONNX's own loader finds them, with their limits."""
    from onnx.backend.test.loader import load_model_tests

    return sorted(load_model_tests(str(folder.parent), folder.name), key=lambda test: test.name)


def agrees(test, **attributes):
    """Whether ONNX Runtime passes the test, with these attributes of the node changed."""
    model = onnx.load(f"{test.model_dir}/model.onnx")
    onnx.checker.check_model(model, full_check=True)
    for attribute in model.graph.node[0].attribute:
        if attribute.name in attributes:
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, attributes[attribute.name]))
    *inputs, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(f"{test.model_dir}/test_data_set_0/{name}.pb"))
        for name in ("input_0", "input_1", "output_0")
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (actual,) = session.run(None, {v.name: array for v, array in zip(model.graph.input, inputs, strict=True)})
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    return np.allclose(actual, expected, test.rtol, test.atol)


@pytest.mark.parametrize(
    "options",
    [
        ["--like", "grid_sample", "--only", "ndim=2", "--dtype", "float32"],
        ["--only", "shape=regular", "--only", "mode=bilinear", "--only", "ndim=3", "--dtype", "float64"],
        ["--like", "affine_grid", "--only", "shape=column", "--dtype", "float32"],
        *(pytest.param(["--seed", seed], marks=pytest.mark.slow) for seed in range(3)),
    ],
    ids=lambda options: " ".join(map(str, options)),
)
def test_onnx_runtime_passes_the_node_tests(command, tmp_path, options):
    finished = command("export", "tests", "--onnx", *options)
    tests = node_tests(tmp_path / "tests")
    assert finished.code == 0 and f"Wrote {len(tests)} ONNX node tests to tests" in finished.out
    operations = {options[1]} if "--like" in options else {"grid_sample", "affine_grid"}
    assert {test.name[5:16] for test in tests} == operations
    assert [test.name for test in tests if not agrees(test)] == []


@pytest.mark.parametrize("like", ["grid_sample", "affine_grid"])
def test_a_wrong_attribute_fails_them(tmp_path, like):
    only = {
        name: ONE[name]
        for name in ONE
        if like == "grid_sample" or name in ("align_corners", "ndim", "shape", "pixels")
    }
    count = crosscheck.export(tmp_path / "tests", like=like, onnx=True, only=only)
    tests = node_tests(tmp_path / "tests")
    assert len(tests) == count > 0
    assert all(agrees(test) and not agrees(test, align_corners=1) for test in tests)


def test_exact_ties_stay_where_onnx_defines_them(tmp_path):
    only = {**ONE, "mode": ["nearest"], "padding_mode": ["border", "reflection"]}
    crosscheck.export(tmp_path / "tests", like="grid_sample", onnx=True, only=only, dtypes=["float32"])
    outside = dict.fromkeys(only["padding_mode"], 0)
    inside = dict(outside)
    for test in node_tests(tmp_path / "tests"):
        image, grid = (onnx.load_tensor(f"{test.model_dir}/test_data_set_0/input_{i}.pb") for i in (0, 1))
        width, padding = image.dims[-1], test.name.split("_")[4]
        columns = ((onnx.numpy_helper.to_array(grid)[..., 0] + 1) * width - 1) / 2
        ties = columns[columns % 1 == 0.5]
        inside[padding] += np.sum((ties > 0) & (ties < width - 1))
        outside[padding] += np.sum((ties < 0) | (ties > width - 1))
    assert all(inside.values()) and outside["border"] and not outside["reflection"]


def test_what_onnx_cannot_hold_is_refused(refused, tmp_path):
    (tmp_path / "file").touch()
    assert "need a folder" in refused("export", "file", "--onnx")
    assert "no folder missing" in refused("export", "missing/tests", "--onnx")
    assert "grid_sample and affine_grid; got 'sample'" in refused(
        "export", "tests", "--onnx", "--like", "sample"
    )
    assert "channels first" in refused("export", "tests", "--onnx", "--channels-last", *ONE_AS_ARGUMENTS)
    assert "no option 'colour'" in refused("export", "tests", "--onnx", "--only", "colour=red")
    assert not (tmp_path / "tests").exists()


def test_without_onnx_the_extra_is_named(refused, monkeypatch):
    monkeypatch.setattr("crosscheck._engine.onnx_tests.find_spec", lambda name: None)
    assert "gridtruth[onnx]" in refused("export", "tests", "--onnx")
