"""Counts what the compiled kernels do for each point: `python -m tests.ptx.counts`.

Counts can show waste, but they are not times. Each is of PTX instructions, whatever their predicate.
"""

from typing import NamedTuple

import torch

import torch_impl
from tests.ptx.emulation import Started, emulated


class Call(NamedTuple):
    """Describes a call of linear `sample`."""

    image: tuple[int, ...]
    points: tuple[int, ...]  # of each image
    padding: str = "zeros"


class Counts(NamedTuple):
    instructions: float
    loads: float
    atomics: float
    barriers: float

    @classmethod
    def of(cls, launch: Started, points: int) -> "Counts":
        def per_point(prefix: str) -> float:
            return sum(count for name, count in launch.executed.items() if name.startswith(prefix)) / points

        return cls(*map(per_point, ("", "ld.global", "atom.", "bar.")))


class Passes(NamedTuple):
    forward: Counts
    backward: Counts


CALLS = {
    "small": Call((1, 3, 64, 64), (64, 64)),
    "large": Call((1, 3, 64, 64), (128, 256)),
    "large, wrap": Call((1, 3, 64, 64), (128, 256), "wrap"),
    "windows of 9 by 9": Call((405, 3, 5, 7), (9, 9)),
}


def count(call: Call) -> Passes:
    generator = torch.Generator().manual_seed(0)
    image = torch.rand(call.image, generator=generator, requires_grad=True)
    coords = torch.rand(len(image), *call.points, image.ndim - 2, generator=generator)
    coords = (coords * torch.tensor(image.shape[2:])).requires_grad_()
    with emulated() as started, torch_impl.use_backend("triton"):
        values = torch_impl.sample(image, coords, padding=call.padding)
        values.backward(torch.ones_like(values))
    return Passes(*(Counts.of(launch, coords[..., 0].numel()) for launch in started))


if __name__ == "__main__":
    print(f"{'emulated, per point':30}", *(f"{name:>12}" for name in Counts._fields))
    for name, call in CALLS.items():
        for direction, counts in count(call)._asdict().items():
            print(f"{name + ', ' + direction:30}", *(f"{number:12.1f}" for number in counts))
