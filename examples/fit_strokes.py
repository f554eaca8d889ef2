"""Bézier strokes are fitted to a picture: their control points, widths, colours and opacities."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from skimage import data
from torch import Tensor
from torch.nn.functional import avg_pool2d, mse_loss

from torch_impl import draw

TARGET = avg_pool2d(torch.tensor(data.astronaut()[:320, 64:384]).permute(2, 0, 1) / 255, 2)


def fit(steps: int = 150, count: int = 400) -> tuple[Tensor, Tensor]:
    """The painting before and after."""
    torch.manual_seed(0)
    size = TARGET.shape[1:]
    controls = (torch.rand(count, 1, 2) * size[0] + 5 * torch.randn(count, 4, 2)).requires_grad_()
    widths, colors = torch.full((count,), 4.0, requires_grad=True), torch.rand(count, 4, requires_grad=True)
    groups = [
        {"params": [part], "lr": rate} for part, rate in ((controls, 1.0), (widths, 0.3), (colors, 0.05))
    ]
    optimiser = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def paint() -> Tensor:
        return draw.beziers(controls, size, width=widths, segments=8, colors=colors, canvas=0.5)

    before = paint().detach()
    for _ in range(steps):
        optimiser.zero_grad()
        mse_loss(paint(), TARGET).backward()
        optimiser.step()
        schedule.step()
        widths.detach().clamp_(0.5, 12)
        colors.detach().clamp_(0, 1)
    return before, paint().detach()


def main(path: Path, steps: int = 150) -> None:
    before, after = fit(steps)
    print(f"mean squared error {mse_loss(before, TARGET):.4f} before, {mse_loss(after, TARGET):.4f} after")
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    panels = {"Target": TARGET, "400 random strokes": before, "Fitted": after}
    for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(image.permute(1, 2, 0).clamp(0, 1).numpy())
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/fit_strokes.png"))
    main(parser.parse_args().picture)
