"""A small network learns to read off rectangles' corners. It never sees one: its only loss is on pixels."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from torch_impl import draw

SIZE = (300, 600)
COLORS = torch.eye(3)  # a red, a green and a blue rectangle, painted in that order


class BoxReader(nn.Module):
    """Marks the rows and columns that each rectangle spans. Their mean is its centre, their count a side."""

    def __init__(self) -> None:
        super().__init__()
        self.scores = nn.Sequential(nn.Conv1d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv1d(32, len(COLORS), 1))

    def forward(self, images: Tensor) -> Tensor:
        corners = []
        for profile in (images.amax(3), images.amax(2)):
            marks = self.scores(2 * profile - 1).sigmoid()
            side = marks.sum(-1)
            centre = (marks * (torch.arange(marks.shape[-1]) + 0.5)).sum(-1) / (side + 1e-6)
            corners.append(torch.stack([centre - side / 2, centre + side / 2], dim=-1))
        return torch.stack(corners, dim=-1).flatten(2)


def random_boxes(batch: int) -> Tensor:
    sides = 40 + 120 * torch.rand(batch, len(COLORS), 2)
    low = (torch.tensor(SIZE) - sides) * torch.rand_like(sides)
    return torch.cat([low, low + sides], dim=-1)


def train(steps: int = 200, seed: int = 0) -> BoxReader:
    torch.manual_seed(seed)
    network = BoxReader()
    optimiser = torch.optim.Adam(network.parameters(), 0.06, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        images = draw.rectangles(random_boxes(2), SIZE, colors=COLORS)
        redrawn = draw.rectangles(network(images), SIZE, colors=COLORS)
        optimiser.zero_grad()
        draw.match_loss(redrawn, images).mean().backward()
        optimiser.step()
        schedule.step()
    return network


def evaluate(network: BoxReader) -> tuple[Tensor, Tensor, float]:
    """Fresh canvases, the boxes read from them, and the median error of a coordinate in pixels."""
    truth = random_boxes(16)
    images = draw.rectangles(truth, SIZE, colors=COLORS)
    boxes = network(images).detach()
    return images, boxes, (boxes - truth).abs().median().item()


def main(path: Path, steps: int = 200) -> None:
    images, boxes, error = evaluate(train(steps))
    print(f"median error of a corner on fresh canvases: {error:.2f} pixels")
    outlines = boxes[:3, :, [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]].unflatten(2, (5, 2))
    marked = draw.lines(outlines, SIZE, width=3.0, colors=(1, 1, 1), canvas=images[:3])
    figure = Figure(figsize=(9, 1.9), layout="constrained")
    figure.suptitle("Fresh canvases, with the predicted boxes in white")
    for axes, image in zip(figure.subplots(1, 3), marked, strict=True):
        axes.imshow(image.permute(1, 2, 0).clamp(0, 1).numpy())
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/predict_rectangles.png"))
    main(parser.parse_args().picture)
