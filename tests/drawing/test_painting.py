"""Colours, order, batches and types."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils._python_dispatch import TorchDispatchMode

from tests.drawing.scenes import KINDS, geometry, painted
from tests.indexing.libraries import JAX, TORCH, each_library, normal
from torch_impl import draw
from torch_impl._backends.portable.drawing import painting, search

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_library
def test_whole_boxes_are_slice_assignments_in_order(lib):
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.integers(0, 50, (30, 2, 2)), axis=1).reshape(30, 4)
    colors, canvas = rng.random((30, 3), "float32"), rng.random((3, 45, 50), "float32")
    expected = canvas.copy()
    for (top, left, bottom, right), color in zip(boxes, colors, strict=True):
        expected[:, top:bottom, left:right] = color[:, None, None]
    found = lib("draw.rectangles", boxes, (45, 50), colors=colors)
    assert_array_equal(found, np.where(expected == canvas, 0, expected))
    assert_array_equal(lib("draw.rectangles", boxes, (45, 50), colors=colors, canvas=canvas), expected)


@each_library
def test_infinite_box_is_an_open_slice(lib):
    box = np.array([[2.25, -np.inf, np.inf, np.inf]], "float32")
    assert_array_equal(lib("draw.rectangles", box, (4, 2)), [[0, 0], [0, 0], [0.75, 0.75], [1, 1]])
    assert_array_equal(lib.gradients("draw.rectangles", box, (4, 2))[0], [[-2, 0, 0, 0]])


@each_library
def test_opacity_and_coverage(lib):
    boxes = np.array([[0, 0, 1, 0.5], [0, 0, 0.5, 0.5]])
    assert lib("draw.rectangles", boxes, (1, 1)).item() == 1 - 0.5 * 0.75
    found = lib("draw.rectangles", boxes, (1, 1), colors=np.array([[1, 0, 0, 0.8], [0, 1, 0, 1]]), canvas=0.5)
    assert_allclose(found.ravel(), [0.7 * 0.75, 0.3 * 0.75 + 0.25, 0.3 * 0.75])


@each_library
def test_arguments_broadcast(lib):
    centers, canvases = geometry("ellipses", (3,), (6, 7))["centers"], normal(2, 1, 3, 1, 1)
    found = lib("draw.ellipses", centers, 2.0, (6, 7), colors=(1, 0.5, 0), canvas=canvases)
    cover = lib("draw.ellipses", centers, np.full((3, 2), 2.0), (6, 7))
    assert found.shape == (2, 1, 3, 6, 7)
    assert_allclose(found, canvases * (1 - cover) + np.reshape([1, 0.5, 0], (3, 1, 1)) * cover, atol=1e-14)


@each_library
@each_kind
def test_xy_reverses_positions_alone(lib, kind):
    scene = geometry(kind, (3,), (6, 9))
    swapped = {
        name: array.reshape(3, -1, 2)[..., ::-1].reshape(array.shape) if array.ndim > 1 else array
        for name, array in scene.items()
    }
    found = lib(f"draw.{kind}", size=(6, 9), indexing="xy", **swapped)
    assert_allclose(found, TORCH(f"draw.{kind}", size=(6, 9), **scene), atol=1e-13)


@each_library
@each_kind
def test_no_shapes_and_no_canvases(lib, kind):
    scene = painted(kind, (2, 0), (4, 5))
    assert_array_equal(lib(f"draw.{kind}", size=(4, 5), **scene), [scene["canvas"]] * 2)
    assert_array_equal(lib.gradients(f"draw.{kind}", size=(4, 5), **scene)["canvas"], 2)
    assert lib(f"draw.{kind}", size=(4, 5), **geometry(kind, (0, 2), (4, 5))).shape == (0, 4, 5)


@each_library
@pytest.mark.parametrize(
    ("boxes", "canvas", "result"),
    [("int32", None, "float32"), ("float16", None, "float16"), ("float32", "float16", "float16")],
)
def test_types_and_that_half_is_computed_in_float32(lib, boxes, canvas, result):
    options = {"colors": (1, 1, 1), "canvas": np.zeros((), canvas)} if canvas else {}
    found = lib("draw.rectangles", np.array([[0, 0, 1, 3000]], boxes), (1, 3002), **options)
    assert found.dtype == result
    assert_array_equal(found.reshape(-1, 3002)[0, -4:], [1, 1, 0, 0])


@each_kind
def test_binning_loses_nothing(kind, monkeypatch):
    """Over many tiles, groups of canvases and chunks of the search, against the dense oracle."""
    monkeypatch.setattr(painting, "_CPU_PIXELS", 2 * 37 * 50)
    monkeypatch.setattr(search, "_CPU_DISTANCES", 1000)
    scene = painted(kind, (3, 6), (37, 50))
    scene["softness"] = scene["softness"] ** 4
    options = {"size": (37, 50), **scene}
    assert_allclose(TORCH(f"draw.{kind}", **options), JAX(f"draw.{kind}", **options), atol=1e-11)
    found, expected = (
        lib.gradients(f"draw.{kind}", weights=normal(3, 3, 37, 50), **options) for lib in (TORCH, JAX)
    )
    for name in scene:
        assert_allclose(found[name], expected[name], atol=1e-9, err_msg=name)


@each_kind
def test_work_follows_the_touched_area(kind):
    """The same shapes on a canvas 256 times as large take the same number of elements to paint."""

    class Count(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.elements += result.numel() if torch.is_tensor(result) else 0
            return result

    captured, counts = [], []
    scene = {name: torch.tensor(array) for name, array in geometry(kind, (20,), (24, 24)).items()}

    class Capture(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.gridtruth.paint.default:
                captured.extend(args)
            return function(*args, **(kwargs or {}))

    with Capture():
        getattr(draw, kind)(size=(64, 64), **scene)
    jets, name, channels, _ = captured
    for side in (64, 1024):
        with Count() as count:
            painting.Plan(jets[:, 0], name, channels, (side, side)).paint(jets[:, 0])
        counts.append(count.elements)
    assert counts[0] == counts[1] > 0
