"""A size or count past its limit is refused at once, in the same words everywhere, and none within it is."""

from operator import attrgetter

import jax
import numpy as np
import pytest
import torch

import jax_impl
import ref_jax
import torch_impl
from tests.sampling.subjects import SUBJECTS, to_torch

IMAGE, BATCH = np.ones((3, 4, 5), np.float32), np.ones((8, 3, 4, 5), np.float32)
BOX, COORDS, SHIFT = np.float32([0, 0, 4, 5]), np.zeros((6, 2), np.float32), np.eye(2, 3, dtype=np.float32)
CURVE = np.float32([[[0, 0], [3, 1], [0, 3]]])
HUGE, LARGE = (10**6, 10**6), (2**18, 2**18)  # The second is too much only with a batch.
ELEMENTS = r"must ask for at most 2\*\*38 elements"


def cube(ndim, length=2):
    """An image that counts along its last axis, and the point in its middle."""
    image = np.broadcast_to(np.arange(length, dtype=np.float32), (length,) * ndim)
    return image, np.full(ndim, (length - 1) / 2, np.float32)


PAST_THE_LIMIT = [
    ("resize", (IMAGE, HUGE), {}, f"size {ELEMENTS}"),
    ("resize", (BATCH, LARGE), {}, rf"size {ELEMENTS}.*shape \(8, 3, 262144, 262144\)"),
    ("resize", (IMAGE, (99, 99)), {"scale": 2**-24, "antialias": True}, r"scale must .* 2\*\*28 weights"),
    ("resize", (IMAGE, (9, 9)), {"scale": 1e-7, "antialias": True, "mode": "lanczos5"}, "scale must"),
    ("map_coordinates", (*cube(6), 3, "nearest"), {}, "mode must .* 5 axes of 'nearest'.*got 6"),
    ("interpolate", (BATCH, 10**6), {}, f"size {ELEMENTS}"),
    ("interpolate", (BATCH[:0], 10**6), {}, f"size {ELEMENTS}"),
    ("interpolate", (BATCH,), {"scale_factor": 1e5}, f"scale_factor {ELEMENTS}.*got 100000.0"),
    ("splat", (COORDS[:, 0], COORDS, HUGE), {}, f"shape {ELEMENTS}"),
    ("pixel_grid", (HUGE,), {}, f"size {ELEMENTS}"),
    ("affine_grid", (SHIFT[None], (1, 1, *HUGE)), {}, f"size {ELEMENTS}"),
    ("transform", (BATCH, SHIFT, LARGE), {}, f"size {ELEMENTS}"),
    ("crop", (IMAGE, np.tile(BOX, (9, 1)), LARGE), {}, f"size {ELEMENTS}"),
    ("crop", (IMAGE, BOX, (999, 999)), {"samples": 999}, f"samples {ELEMENTS}"),
    ("crop", (IMAGE, BOX, (2, 2)), {"samples": 10**8}, r"samples must .* 2\*\*26 points along one axis"),
    ("crop", (IMAGE, BOX, (2, 2)), {"samples": (10**5, 10**6)}, r"samples .* 2\*\*32 .*100000 by 1000000"),
    ("sample", cube(15, 1), {"mode": "cubic"}, r"coords must .* 2\*\*28 taps.*15 axes"),
    ("map_coordinates", (IMAGE, [[[[0]]] * 5000, [[0]] * 5000, [0] * 5000]), {}, f"coordinates {ELEMENTS}"),
    ("map_coordinates", (*cube(11, 1), 5), {}, r"coordinates must .* 2\*\*28 taps.*11 axes"),
]


@pytest.mark.parametrize(("name", "args", "options", "words"), PAST_THE_LIMIT)
def test_past_a_limit(name, args, options, words):
    messages = set()
    for subject in SUBJECTS.values():
        with pytest.raises(ValueError, match=words) as error:
            subject.call(name, *args, **options)
        messages.add(str(error.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("name", "args", "options", "words"),
    [
        ("draw.beziers", (CURVE, (4, 4)), {"segments": 10**9}, r"segments must .* 2\*\*24 chords"),
        ("draw.lines", (CURVE, HUGE), {}, f"size {ELEMENTS}"),
        ("draw.rectangles", (np.tile(BOX, (9, 1, 1)), LARGE), {}, f"size {ELEMENTS}"),
        ("resize", (cube(6)[0], (3,) * 6), {"mode": "spline3"}, "padding must .* 5 axes.*got 6"),
    ],
)
def test_past_a_limit_where_tensorflow_has_no_such_call(name, args, options, words):
    messages = set()
    for library in (ref_jax, jax_impl, torch_impl):
        with pytest.raises(ValueError, match=words) as error:
            attrgetter(name)(library)(*(map(to_torch, args) if library is torch_impl else args), **options)
        messages.add(str(error.value))
    assert len(messages) == 1


@pytest.mark.parametrize("library", [ref_jax, jax_impl])
def test_too_many_axes_for_jax(library):
    with pytest.raises(ValueError, match=r"padding must ask for at most 5 axes.*got 6"):
        library.sample(*cube(6), mode="spline3")
    image, point = cube(12)
    for call in (
        lambda: library.sample(image, point),
        lambda: library.taps(image.shape, point),
        lambda: library.splat(np.float32(1), point, image.shape),
        lambda: library.map_coordinates(image, point, order=1),
    ):
        with pytest.raises(ValueError, match=r"coord\w+ must ask for at most 11 spatial axes.*got 12"):
            call()


def test_too_many_axes_for_tensorflow():
    tf_impl = pytest.importorskip("tf_impl", exc_type=ImportError)
    with pytest.raises(ValueError, match=r"coords must ask for at most 16 spatial axes.*got 17"):
        tf_impl.sample(*cube(17, 1))


def test_what_is_quick_in_many_axes_is_not_refused():
    assert ref_jax.sample(*cube(12), mode="nearest") == 1
    assert SUBJECTS["cpu"].sample(*cube(12)) == 0.5
    assert SUBJECTS["cpu"].sample(cube(6)[0], np.ones(6), mode="spline3") == pytest.approx(1, abs=1e-5)
    assert SUBJECTS["cpu"].spline_filter(cube(15, 1)[0], 15, mode="spline3", padding="wrap").ndim == 15


def test_the_channels_in_the_size_of_an_affine_grid_are_not_allocated(lib):
    assert lib.affine_grid(SHIFT[None], (1, 2**40, 2, 2)).shape == (1, 2, 2, 2)


def test_the_largest_result_is_accepted():
    size = (2**19, 2**19)
    assert torch_impl.resize(torch.empty(4, 5, device="meta"), size).shape == size
    assert jax.eval_shape(lambda: ref_jax.splat(COORDS[:, 0], COORDS, size)).shape == size


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_a_limit_puts_no_bound_on_a_symbolic_batch(strict):
    class Model(torch.nn.Module):
        def forward(self, images):
            resized = torch_impl.resize(images, (6, 7), scale=0.5, antialias=True)
            return torch_impl.crop(resized, torch.tensor([[[0.0, 0, 4, 5]]]), (2, 2), samples=(2, 3))

    images, batch = torch.rand(3, 2, 4, 5), torch.export.Dim("batch")
    program = torch.export.export(Model(), (images,), dynamic_shapes=({0: batch},), strict=strict)
    assert torch.equal(program.module()(images[:2]), Model()(images[:2]))
