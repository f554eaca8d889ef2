"""A small CNN predicts the flow between two views of a scene, which then warps each into the other.

The flow says where each pixel of the left view lies in the right one. Backward warping reads from there and
gives every pixel a value: this is what `grid_sample` does. Forward warping writes to there, and leaves holes.
"""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from skimage import data
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from torch_impl import forward_warp, warp

SHRINK = 4
*_VIEWS, _DISPARITY = (torch.tensor(array[:496, :736]) for array in data.stereo_motorcycle())
LEFT, RIGHT = (avg_pool2d(view.permute(2, 0, 1)[None] / 255, SHRINK) for view in _VIEWS)
TRUE_SHIFT = -avg_pool2d(_DISPARITY[None], SHRINK) / SHRINK  # measured, and used only to judge the result


def fit(steps: int = 300) -> Tensor:
    """The flow `(1, H, W, 2)`, as `(x, y)`."""
    torch.manual_seed(0)
    layers: list[nn.Module] = [nn.Conv2d(6, 24, 4, stride=2, padding=1), nn.GELU()]
    for dilation in (1, 2, 4, 8):
        layers += [nn.Conv2d(24, 24, 3, padding=dilation, dilation=dilation), nn.GroupNorm(4, 24), nn.GELU()]
    network = nn.Sequential(*layers, nn.Conv2d(24, 2, 3, padding=1))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        flow = interpolate(network(torch.cat([LEFT, RIGHT], dim=1) - 0.5), scale_factor=2, mode="bilinear")
        shrink = 2 ** max(3 - 5 * step // steps, 0)  # coarse to fine, as a pixel sees only its neighbours
        left, right, coarse = (avg_pool2d(part, shrink) for part in (LEFT, RIGHT, flow / shrink))
        mismatch = (warp(right, coarse.movedim(1, -1), indexing="xy", padding="border") - left).abs().mean()
        roughness = flow.diff(dim=2).abs().mean() + flow.diff(dim=3).abs().mean()
        optimiser.zero_grad()
        (mismatch + 0.05 * roughness).backward()
        optimiser.step()
        schedule.step()
    return flow.detach().movedim(1, -1)


def flow_error(flow: Tensor) -> float:
    """The median distance in pixels from the measured flow, where there is one."""
    distances = torch.hypot(flow[..., 0] - TRUE_SHIFT, flow[..., 1])
    return distances[TRUE_SHIFT.isfinite()].median().item()


def main(path: Path, steps: int = 300) -> None:
    flow = fit(steps)
    print(f"median error of the flow: {flow_error(0 * flow):.2f} pixels before, {flow_error(flow):.2f} after")
    # What moves farther is nearer to the cameras, and so wins where pixels collide.
    pushed = forward_warp(
        LEFT, flow, indexing="xy", reduce="softmax", importance=-flow[..., 0], fill=(1, 0, 1)
    )
    panels = {
        "Left view": LEFT,
        "Right view": RIGHT,
        "Both, unregistered": (LEFT + RIGHT) / 2,
        "warp(right), as grid_sample does": warp(RIGHT, flow, indexing="xy", padding="border"),
        "forward_warp(left), holes in magenta": pushed,
        "Predicted flow, x": (-flow[None, ..., 0] / 16).expand(1, 3, -1, -1),
    }
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.imshow(image[0].permute(1, 2, 0).clamp(0, 1).numpy())
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/register_images.png"))
    main(parser.parse_args().picture)
