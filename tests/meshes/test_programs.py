"""The example converges, and the benchmark's own code runs and checks what it times."""

import pytest
import torch
import trimesh
from PIL import Image

from benchmarks import meshes
from examples import fit_mesh


def test_the_sphere_comes_to_match_the_silhouettes():
    target = fit_mesh.silhouettes(*fit_mesh.tensors(fit_mesh.aeroplane()), 48)
    before, after = (fit_mesh.silhouettes(*fit_mesh.fit(target, steps), 48) for steps in (0, 100))
    assert fit_mesh.iou(before, target) < 0.5 and fit_mesh.iou(after, target) > 0.9


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_a_file_becomes_a_picture(suffix, tmp_path):
    trimesh.creation.box((20, 40, 40)).apply_translation((500, 0, 0)).export(tmp_path / f"box.{suffix}")
    shape = fit_mesh.load(tmp_path / f"box.{suffix}")
    assert shape.bounds.ravel() == pytest.approx([-1 / 3, -2 / 3, -2 / 3, 1 / 3, 2 / 3, 2 / 3])
    fit_mesh.main(tmp_path / "new" / "picture.png", shape, steps=1)
    with Image.open(tmp_path / "new" / "picture.png") as picture:
        assert picture.convert("HSV").getextrema()[1][1] > 200


def test_the_benchmarks_sphere_is_closed():
    corners = meshes.sphere(3)
    shape = trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners.numpy()))
    shape.merge_vertices(digits_vertex=5)
    assert corners.shape == (180, 3, 3) and shape.is_watertight


def test_the_benchmark_times_only_right_results(capsys):
    meshes.against_oracle(1, 32, rounds=1)
    meshes.scaling((1, 2), 16, rounds=1)
    output = capsys.readouterr().out
    assert "with backward: oracle" in output and "80 faces" in output
    with pytest.raises(SystemExit, match="vertex gradient is off"):
        meshes.check("ours", [torch.ones(2), torch.zeros(2), torch.ones(2)], [torch.ones(2)] * 3)
