import runpy
from pathlib import Path

from PIL import Image


def test_the_ramp_has_slope_one_at_all_25_pixels(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "image_gradient.py"))
    example["main"](tmp_path / "picture.png")
    printed = capsys.readouterr().out
    assert printed.count("(0, 1)") == 25
    assert "JAX jacrev" in printed
    assert "PyTorch jacrev" in printed
    with Image.open(tmp_path / "picture.png") as picture:
        assert picture.width > picture.height
