"""A trainable crop box finds the region of a photograph that a thumbnail shows."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage import data
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, mse_loss

from torch_impl import crop

PHOTO = torch.tensor(data.astronaut()[:360]).permute(2, 0, 1) / 255
START, GOAL = (20.0, 110.0, 200.0, 330.0), (70.0, 170.0, 166.0, 266.0)
THUMBNAIL = adaptive_avg_pool2d(PHOTO[:, 70:166, 170:266], 32)


def fit(steps: int = 80) -> Tensor:
    """The box after `steps` at each level of detail. Few cells, each averaging many samples, see far."""
    box = torch.tensor(START, requires_grad=True)
    for cells, rate in ((4, 4.0), (8, 2.0), (32, 0.5)):
        target, optimiser = (
            adaptive_avg_pool2d(THUMBNAIL, cells),
            torch.optim.Adam([box], rate, betas=(0.8, 0.9)),
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            optimiser.zero_grad()
            mse_loss(
                crop(PHOTO, box, (cells, cells), samples=96 // cells, padding="border"), target
            ).backward()
            optimiser.step()
            schedule.step()
    return box.detach()


def main(path: Path, steps: int = 80) -> None:
    box = fit(steps)
    print(f"goal {GOAL}, found {tuple(round(edge, 2) for edge in box.tolist())}")
    figure = Figure(figsize=(8, 2.7), layout="constrained")
    photo, *others = figure.subplots(1, 3, width_ratios=[1.5, 1, 1])
    panels = {
        "Start (dashed) and end": PHOTO,
        "Thumbnail": THUMBNAIL,
        "Crop found": crop(PHOTO, box, (32, 32), samples=3),
    }
    for axes, (title, image) in zip((photo, *others), panels.items(), strict=True):
        axes.imshow(image.permute(1, 2, 0).numpy(), extent=(0, image.shape[2], image.shape[1], 0))
        axes.set(title=title, xticks=[], yticks=[])
    for (top, left, bottom, right), style in ((START, "--"), (box.tolist(), "-")):
        photo.add_patch(
            Rectangle((left, top), right - left, bottom - top, fill=False, color="cyan", linestyle=style)
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/find_crop.png"))
    main(parser.parse_args().picture)
