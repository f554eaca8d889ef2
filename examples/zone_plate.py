"""Shrinks a zone plate with and without antialiasing: `python examples/zone_plate.py [FILE]`."""

import sys

import torch
from PIL import Image

import torch_impl


def main(path: str = "zone_plate.png") -> None:
    # The rings get finer outwards, up to the finest that 1,024 pixels can hold.
    radii = (torch_impl.pixel_grid((1024, 1024)) - 511.5).square().sum(-1)
    plate = 0.5 + 0.5 * torch.cos(torch.pi * radii / 1448)
    panels = [
        torch_impl.resize(plate, (256, 256), mode="lanczos3", antialias=smooth) for smooth in (False, True)
    ]
    picture = torch.cat([panels[0], torch.ones(256, 16), panels[1]], 1)
    Image.fromarray((255 * picture.clamp(0, 1)).round().byte().numpy()).save(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
