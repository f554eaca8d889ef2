"""A 100x100 patch finds its place on a 400x400 canvas by gradient descent, from far away."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from skimage import data
from torch import Tensor

from torch_impl import draw, paste

CANVAS = torch.zeros(3, 400, 400)
PATCH = torch.tensor(data.astronaut()[70:170, 175:275]).permute(2, 0, 1) / 255
START, GOAL = (20.0, 30.0), (251.3, 274.6)


def fit(steps: int = 120) -> Tensor:
    """The position at each step."""
    target, position = paste(CANVAS, PATCH, GOAL), torch.tensor(START, requires_grad=True)
    optimiser = torch.optim.Adam([position], betas=(0.7, 0.9))
    trail = [position.detach().clone()]
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 10 * 1e-3 ** (step / steps) ** 2
        optimiser.zero_grad()
        draw.match_loss(paste(CANVAS, PATCH, position), target).mean().backward()
        optimiser.step()
        trail.append(position.detach().clone())
    return torch.stack(trail)


def main(path: Path, steps: int = 120) -> None:
    trail = fit(steps)
    print(f"goal {GOAL}, found ({trail[-1, 0]:.2f}, {trail[-1, 1]:.2f})")
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    panels = {"Target": torch.tensor(GOAL), "Start": trail[0], "End, and the corner's path": trail[-1]}
    for axes, (title, position) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(paste(CANVAS, PATCH, position).permute(1, 2, 0).clamp(0, 1).numpy())
        axes.set(title=title, xticks=[], yticks=[])
    axes.plot(*trail.numpy().T[::-1], ".-", color="gold", markersize=3, linewidth=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/place_patch.png"))
    main(parser.parse_args().picture)
