import numpy as np
import pytest

from tests.indexing.libraries import assert_same_error

z = np.zeros
BOXES, SIZE = z((2, 3, 4)), (5, 6)

CASES = [
    (ValueError, r"pass boxes\[None\]", "rectangles", (z(4), SIZE), {}),
    (ValueError, r"boxes must have shape \(\.\.\., K, 4\)", "rectangles", (z((3, 5)), SIZE), {}),
    (TypeError, "boxes must be an array", "rectangles", ([0, 0, 1, 1], SIZE), {}),
    (TypeError, "boxes must hold", "rectangles", (z((1, 4), bool), SIZE), {}),
    (ValueError, r"size must be \(H, W\)", "rectangles", (BOXES, (3, 5, 6)), {}),
    (TypeError, "size must be a tuple", "rectangles", (BOXES, 5), {}),
    (ValueError, "colors must have shape", "rectangles", (BOXES, SIZE), {"colors": z((3, 2))}),
    (ValueError, "colors must have leading axes", "rectangles", (BOXES, SIZE), {"colors": z((2, 3))}),
    (TypeError, "colors must be an array", "rectangles", (BOXES, SIZE), {"colors": "red"}),
    (ValueError, "canvas needs colors", "rectangles", (BOXES, SIZE), {"canvas": z((3, 5, 6))}),
    (
        ValueError,
        "canvas must have shape",
        "rectangles",
        (BOXES, SIZE),
        {"colors": z(3), "canvas": z((5, 6, 3))},
    ),
    (ValueError, r"\(3, 1, 1\)", "rectangles", (BOXES, (5, 3)), {"colors": z(3), "canvas": (1, 1, 0)}),
    (
        ValueError,
        "canvas must have leading",
        "rectangles",
        (BOXES, SIZE),
        {"colors": z(3), "canvas": z((4, 3, 5, 6))},
    ),
    (ValueError, "softness must be at least 0", "rectangles", (BOXES, SIZE), {"softness": -1}),
    (ValueError, "indexing must be", "rectangles", (BOXES, SIZE), {"indexing": "yx"}),
    (ValueError, "V >= 3", "polygons", (z((1, 2, 2)), SIZE), {}),
    (ValueError, r"pass vertices\[None\]", "polygons", (z((3, 2)), SIZE), {}),
    (ValueError, "radii must have shape", "ellipses", (z((3, 2)), z(3), SIZE), {}),
    (ValueError, "angles must have leading", "ellipses", (z((3, 2)), z(2), SIZE), {"angles": z(2)}),
    (ValueError, "V >= 2", "lines", (z((1, 1, 2)), SIZE), {}),
    (ValueError, "width must be at least 0", "lines", (z((1, 2, 2)), SIZE), {"width": float("nan")}),
    (ValueError, "antialias must be one of", "lines", (z((1, 2, 2)), SIZE), {"antialias": "box"}),
    (TypeError, "antialias must be a string", "beziers", (z((1, 3, 2)), SIZE), {"antialias": True}),
    (ValueError, "controls must have shape", "beziers", (z((1, 5, 2)), SIZE), {}),
    (ValueError, "segments must be", "beziers", (z((1, 4, 2)), SIZE), {"segments": 0}),
    (ValueError, "image must have shape", "match_loss", (z(4), z(4)), {}),
    (ValueError, "target must have shape", "match_loss", (z((4, 5)), z((5, 4))), {}),
    (ValueError, "target must have leading", "match_loss", (z((2, 4, 5)), z((3, 4, 5))), {}),
]


@pytest.mark.parametrize(("kind", "words", "name", "args", "options"), CASES)
def test_both_frameworks_raise_the_same_words(kind, words, name, args, options):
    assert_same_error(kind, words, f"draw.{name}", *args, **options)
