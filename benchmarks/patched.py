"""Times others' models as they are and under `torch_impl.patched()`: `python -m benchmarks.patched`."""

from collections.abc import Callable

import torch
from kornia.geometry import ImageRegistrator
from monai.networks.nets import VoxelMorph

import torch_impl
from benchmarks.timing import cpu_name, race


def _voxelmorph() -> Callable[[], object]:
    model, volumes = VoxelMorph(), torch.rand(2, 1, 1, 64, 64, 64)
    return lambda: model(*volumes)[0].square().mean().backward()


def _registration() -> Callable[[], object]:
    images = torch.rand(2, 1, 3, 512, 512)
    registrator = ImageRegistrator("homography", num_iterations=5, tolerance=0.0)
    return lambda: registrator.register(*images)


def _other_calls() -> Callable[[], object]:
    number = torch.ones(1)
    return lambda: [number + number for _ in range(1000)]


JOBS = {
    "MONAI's VoxelMorph, one training step on 64³": _voxelmorph,
    "kornia's ImageRegistrator, 5 steps a level on 3×512×512": _registration,  # noqa: RUF001
    "1,000 additions of one number": _other_calls,
}


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    print(f"{cpu_name()}, one thread, torch {torch.__version__}\n")
    print("| | As it is | Patched | Speed-up |\n|---|---|---|---|")
    for name, build in JOBS.items():
        job = build()
        times = race({"before": job, "after": torch_impl.patched()(job)})
        before, after = times["before"], times["after"]
        print(f"| {name} | {1e3 * before:.1f} ms | {1e3 * after:.1f} ms | {before / after:.2f} |")


if __name__ == "__main__":
    main()
