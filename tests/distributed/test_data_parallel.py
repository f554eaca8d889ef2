"""The port under `DistributedDataParallel`: two processes train as one does on the whole batch."""

import os
import socket
from datetime import timedelta

import pytest
import torch
from torch import distributed, multiprocessing, nn

from torch_impl import affine_grid, crop, draw, grid_sample, paste, warp

SIZE, PROCESSES = (10, 12), 2


class Network(nn.Module):
    """Predicts positions, and holds a trainable image, patch and flow that the batch shares."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3 * SIZE[0] * SIZE[1], 18)
        self.atlas, self.patch, self.flow = (
            nn.Parameter(torch.rand(shape)) for shape in ((1, 3, 6, 6), (3, 4, 4), (*SIZE, 2))
        )

    def forward(self, images):
        theta, boxes, position, curve = self.head(images.flatten(1)).split([6, 4, 2, 6], dim=1)
        grid = affine_grid(theta.view(-1, 2, 3), images.shape, align_corners=False)
        picture = grid_sample(self.atlas, grid, "bicubic", align_corners=False)
        picture = picture + crop(images, boxes[:, None] + torch.tensor([1, 1, 8, 9]), SIZE)[:, 0]
        picture = paste(warp(picture, self.flow, indexing="xy"), self.patch, 3 + position)
        return draw.beziers(5 + 6 * curve.view(-1, 1, 3, 2), SIZE, colors=(1, 0, 0), canvas=picture)


def train(share=slice(None), wrap=lambda network: network):
    """The parameters' gradients at each step."""
    torch.manual_seed(0)
    network, batches = Network().double(), torch.rand(3, 4, 3, *SIZE, dtype=torch.float64)
    model, gradients = wrap(network), []
    for images in batches[:, share]:
        model.zero_grad()
        (model(images) - images).square().mean().backward()
        gradients.append([parameter.grad.clone() for parameter in network.parameters()])
        for parameter in network.parameters():
            parameter.detach().sub_(0.01 * parameter.grad)
    return gradients


def worker(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name for _, name in socket.if_nameindex() if name in ("lo", "lo0")
    )
    distributed.init_process_group(
        "gloo", (folder / "meeting").as_uri(), timedelta(minutes=2), world_size=PROCESSES, rank=rank
    )
    torch.save(
        train(slice(rank, None, PROCESSES), nn.parallel.DistributedDataParallel), folder / f"{rank}.pt"
    )
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available() or not distributed.is_gloo_available(), reason="no gloo")
def test_two_processes_take_the_steps_of_one(tmp_path):
    multiprocessing.spawn(worker, (tmp_path,), PROCESSES)
    expected = train()
    assert all(gradient.abs().max() > 1e-4 for step in expected for gradient in step)
    for rank in range(PROCESSES):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), expected, rtol=1e-9, atol=1e-12)
