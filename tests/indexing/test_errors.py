import numpy as np
import pytest

from tests.indexing.libraries import assert_same_error, each_library

z = np.zeros
IMAGE, BATCH, FLOW = z((3, 5, 6)), z((2, 3, 5, 6)), z((5, 6, 2))
IJ = {"indexing": "ij"}

CASES = [
    (ValueError, r"boxes must have shape \(\.\.\., 4\)", "crop", (IMAGE, z(3), (2, 2)), {}),
    (ValueError, r"boxes\[:, None\]", "crop", (BATCH, z((2, 4)), (2, 2)), {}),
    (ValueError, r"\(2, K, 4\)", "crop", (BATCH, z((3, 1, 4)), (2, 2)), {}),
    (ValueError, r"\(4,\) or \(K, 4\)", "crop", (IMAGE, z((1, 1, 4)), (2, 2)), {}),
    (ValueError, "size must hold", "crop", (IMAGE, z(4), (0, 2)), {}),
    (TypeError, "size must be a tuple", "crop", (IMAGE, z(4), 2), {}),
    (TypeError, "boxes must be an array", "crop", (IMAGE, [0, 0, 1, 1], (2, 2)), {}),
    (ValueError, "samples must be", "crop", (IMAGE, z(4), (2, 2)), {"samples": 0}),
    (TypeError, "samples must be", "crop", (IMAGE, z(4), (2, 2)), {"samples": 1.5}),
    (ValueError, "Use 'linear'", "crop", (IMAGE, z(4), (2, 2)), {"mode": "bilinear"}),
    (ValueError, "as many canvases", "paste", (IMAGE, z((3, 2, 2)), z((4, 2))), {}),
    (ValueError, "position must have shape", "paste", (IMAGE, z((3, 2, 2)), 1.0), {}),
    (TypeError, "position must be an array", "paste", (IMAGE, z((3, 2, 2)), "top"), {}),
    (ValueError, "patch must have the batch and channels", "paste", (IMAGE, z((2, 2, 2)), z(2)), {}),
    (ValueError, "alpha must have the patch's", "paste", (IMAGE, z((3, 2, 2)), z(2)), {"alpha": z((5, 6))}),
    (ValueError, r"values must have shape \(3, 4\)", "assign", (IMAGE, z((4, 2)), z((4, 3))), {}),
    (ValueError, r"coords\[None\]", "assign", (BATCH, FLOW, 1.0), {}),
    (ValueError, r"moveaxis\(flow, 1, -1\)", "warp", (BATCH, z((2, 2, 5, 6))), IJ),
    (ValueError, r"moveaxis\(flow, 0, -1\)", "forward_warp", (IMAGE, z((2, 5, 6))), IJ),
    (ValueError, "channels_last=True", "warp", (z((5, 6, 3)), FLOW), IJ),
    (ValueError, "flow must have shape", "warp", (IMAGE, z((4, 6, 2))), IJ),
    (ValueError, "flow must have shape", "warp", (BATCH, z((3, 5, 6, 2))), IJ),
    (ValueError, r"matrix must have shape \(D, D \+ 1\)", "transform", (IMAGE, z((3, 2))), {}),
    (ValueError, "matrix must have shape", "transform", (IMAGE, z(3)), {}),
    (ValueError, "matrix must have shape", "transform", (IMAGE, z((1, 1))), {}),
    (ValueError, "maps 1 spatial axes, as its last column", "transform", (BATCH, z((2, 2))), {}),
    (ValueError, "maps 4 spatial axes", "transform", (IMAGE, z((4, 5))), {}),
    (ValueError, "as many images", "transform", (IMAGE, z((3, 2, 3))), {}),
    (ValueError, "matrix must start with the batch size", "transform", (BATCH, z((3, 2, 3))), {}),
    (ValueError, "spatial axes alone", "transform", (BATCH, z((2, 2, 3)), BATCH.shape), {}),
    (ValueError, "size must hold", "transform", (IMAGE, z((2, 3)), (0, 2)), {}),
    (ValueError, "at least one pixel", "transform", (z((0, 3)), z((2, 3)), (2, 2)), {}),
    (ValueError, "Use 'linear'", "transform", (IMAGE, z((2, 3))), {"mode": "bilinear"}),
    (TypeError, "matrix must hold", "transform", (IMAGE, z((2, 3), bool)), {}),
    (TypeError, "matrix must be an array", "transform", (IMAGE, [[1, 0, 0], [0, 1, 0]]), {}),
    (ValueError, "indexing must be", "forward_warp", (IMAGE, FLOW), {"indexing": "yx"}),
    (ValueError, "Use 'mean'", "forward_warp", (IMAGE, FLOW), {**IJ, "reduce": "average"}),
    (ValueError, "needs importance", "forward_warp", (IMAGE, FLOW), {**IJ, "reduce": "softmax"}),
    (ValueError, "importance needs", "forward_warp", (IMAGE, FLOW), {**IJ, "importance": z((5, 6))}),
    (
        ValueError,
        "importance must have",
        "forward_warp",
        (IMAGE, FLOW),
        {**IJ, "reduce": "softmax", "importance": IMAGE},
    ),
]


@pytest.mark.parametrize(("kind", "words", "name", "args", "options"), CASES)
def test_both_frameworks_raise_the_same_words(kind, words, name, args, options):
    assert_same_error(kind, words, name, *args, **options)


@each_library
@pytest.mark.parametrize("name", ["warp", "forward_warp"])
def test_indexing_is_required(lib, name):
    with pytest.raises(TypeError, match="indexing"):
        lib(name, IMAGE, FLOW)
