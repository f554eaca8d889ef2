"""Each example converges, in fewer steps than it takes for its picture, and runs as a script would."""

from importlib import import_module

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import mse_loss

from examples import find_crop, fit_strokes, place_patch, predict_rectangles, register_images, zone_plate
from torch_impl import forward_warp, warp


def test_the_network_learns_corners_from_pixels():
    assert predict_rectangles.evaluate(predict_rectangles.BoxReader())[2] > 30
    assert predict_rectangles.evaluate(predict_rectangles.train(80))[2] < 1.5


def test_the_patch_finds_its_place():
    torch.testing.assert_close(place_patch.fit(80)[-1], torch.tensor(place_patch.GOAL), atol=0.1, rtol=0)


def test_the_box_finds_its_region():
    torch.testing.assert_close(find_crop.fit(60), torch.tensor(find_crop.GOAL), atol=0.1, rtol=0)


def test_the_strokes_come_to_show_the_picture():
    target = fit_strokes.TARGET
    flat_color = mse_loss(target.mean((1, 2), keepdim=True).expand_as(target), target)
    before, after = (mse_loss(image, target) for image in fit_strokes.fit(40))
    assert before > flat_color > 5 * after


def test_the_flow_is_near_the_measured_one_and_serves_both_warps():
    flow, left, right = register_images.fit(100), register_images.LEFT, register_images.RIGHT
    assert register_images.flow_error(0 * flow) > 10
    assert register_images.flow_error(flow) < 1
    pushed = forward_warp(left, flow, indexing="xy", fill=torch.nan)
    assert 0.01 < pushed.isnan().float().mean() < 0.15
    for difference in (pushed - right, warp(right, flow, indexing="xy", padding="border") - left):
        assert difference.abs().nanmean() < 0.4 * (left - right).abs().mean()


@pytest.mark.parametrize(
    "name", ["predict_rectangles", "place_patch", "find_crop", "fit_strokes", "register_images"]
)
def test_each_writes_its_picture(name, tmp_path):
    import_module(f"examples.{name}").main(tmp_path / "new" / "picture.png", steps=1)
    with Image.open(tmp_path / "new" / "picture.png") as picture:
        assert picture.convert("L").getextrema()[0] < 128


def test_antialiasing_turns_the_finest_rings_grey(tmp_path):
    zone_plate.main(tmp_path / "plate.png")
    with Image.open(tmp_path / "plate.png") as picture:
        band = np.asarray(picture)[8:40]
    assert band[:, 8:248].std() > 50 and band[:, -248:-8].std() < 2
