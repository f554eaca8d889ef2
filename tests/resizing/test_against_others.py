"""`resize` does what each library does, under the options that docs/resizing.md gives for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.resizers import RESIZERS
from tests.resizing.libraries import FEW_SHAPES, each_library_and_shapes, in_tensorflow, noise

SMOOTHED = {"antialias": True, "padding": "renormalize"}
ROWS = [
    (
        {"mode": "nearest", "align": "asymmetric", "rounding": "floor"},
        ["PyTorch `nearest`", "TensorFlow 1 `nearest`", "OpenCV `NEAREST`"],
    ),
    (
        {"mode": "nearest"},
        ["PyTorch `nearest-exact`", "TensorFlow 2 `nearest`", "JAX `nearest`", "Pillow `NEAREST`"],
    ),
    ({"mode": "nearest", "rounding": "half_down"}, ["ONNX `nearest`"]),
    ({}, ["PyTorch `bilinear`", "TensorFlow 2 `bilinear`", "OpenCV `LINEAR`", "ONNX `linear`"]),
    ({"align": "corners"}, ["PyTorch `bilinear`, `align_corners`", "SciPy `zoom`, order 1"]),
    ({"mode": "cubic", "align": "corners"}, ["PyTorch `bicubic`, `align_corners`"]),
    ({"align": "asymmetric"}, ["TensorFlow 1 `bilinear`"]),
    ({"mode": "cubic"}, ["PyTorch `bicubic`", "OpenCV `CUBIC`", "ONNX `cubic`"]),
    (
        {"mode": "catmull_rom", "padding": "renormalize"},
        ["TensorFlow 2 `bicubic`", "JAX `cubic`, no `antialias`"],
    ),
    (
        SMOOTHED,
        [
            "JAX `linear`",
            "Pillow `BILINEAR`",
            "PyTorch `bilinear`, `antialias`",
            "TensorFlow 2 `bilinear`, `antialias`",
        ],
    ),
    (
        {"mode": "catmull_rom", **SMOOTHED},
        [
            "JAX `cubic`",
            "Pillow `BICUBIC`",
            "PyTorch `bicubic`, `antialias`",
            "TensorFlow 2 `bicubic`, `antialias`",
        ],
    ),
    (
        {"mode": "lanczos3", **SMOOTHED},
        [
            "JAX `lanczos3`",
            "Pillow `LANCZOS`",
            "PyTorch `lanczos`, `antialias`",
            "TensorFlow 2 `lanczos3`, `antialias`",
        ],
    ),
    ({"mode": "lanczos5", **SMOOTHED}, ["JAX `lanczos5`", "TensorFlow 2 `lanczos5`, `antialias`"]),
    ({"antialias": True}, ["ONNX `linear`, `antialias`"]),
    ({"mode": "cubic", "antialias": True}, ["ONNX `cubic`, `antialias`"]),
    ({"mode": "area"}, ["TensorFlow 2 `area`", "OpenCV `AREA`"]),
    ({"mode": "lanczos4"}, ["OpenCV `LANCZOS4`"]),
    ({"mode": "spline3", "align": "corners", "padding": "mirror"}, ["SciPy `zoom`, order 3"]),
]
OPTIONS = {name: options for options, names in ROWS for name in names}
PACKAGES = {"TensorFlow": "tensorflow", "OpenCV": "cv2", "ONNX": "onnxruntime"}


def off_ties(options, lengths, size):
    """Which pixels of the result no tie decides. The libraries leave ties to the rounding of floats."""
    rows, columns = (
        (np.arange(m) * n % m if "align" in options else (2 * np.arange(m) + 1) * n % (2 * m)) != 0
        # A step that is a short binary fraction is exact in floats, and so are its ties.
        if n * 64 % m
        else np.ones(m, bool)
        for n, m in zip(lengths, size, strict=True)
    )
    return rows[:, None] & columns


@each_library_and_shapes
@pytest.mark.parametrize("name", OPTIONS)
def test_a_library_is_reproduced(name, ours, shapes, request):
    options, library = OPTIONS[name], name.split()[0]
    pytest.importorskip(PACKAGES.get(library, "numpy"))
    if ours is in_tensorflow and options.get("mode") == "spline3":
        pytest.skip("tf_impl has no splines")
    if library == "JAX" and not request.node.get_closest_marker("slow"):
        shapes = FEW_SHAPES
    for lengths, size in shapes:
        if name == "OpenCV `AREA`":  # It has another rule once either axis grows.
            lengths, size = np.maximum(lengths, size).tolist(), np.minimum(lengths, size).tolist()
        if library == "PyTorch" and options.get("antialias") and size[1] == 1:
            lengths, size = (
                lengths[::-1],
                size[::-1],
            )  # It is wrong about a single column: see docs/resizing.md.
        image = noise(*lengths, dtype=np.float32)
        found, expected = ours("resize", image, size, **options), RESIZERS[name](image, tuple(size))
        assert found.shape == expected.shape and found.dtype == np.float32
        where = off_ties(options, lengths, size) if options.get("mode") == "nearest" else ...
        # The libraries' positions are float32, up to 37. TensorFlow's bicubic rounds them to 1/1024.
        limit = 2e-3 if name == "TensorFlow 2 `bicubic`" else 1e-5
        assert_allclose(found[where], expected[where], rtol=0, atol=limit, err_msg=f"{lengths} to {size}")
