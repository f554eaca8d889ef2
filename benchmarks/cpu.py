"""The measurements of the CPU benchmark. Each checks its results against its peer, and then times both."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

import torch_impl
from benchmarks import peers
from benchmarks.timing import peak_memory, race
from benchmarks.workloads import MODEL_CALLS, WORKLOADS, Workload, in_pixels, rotation

LARGE = Workload((1, 3, 1080, 1920), "flow")


class Row(NamedTuple):
    """Times are in seconds, and memory in bytes."""

    group: str
    workload: str
    ours: float
    peer: float
    our_memory: int | None = None
    peer_memory: int | None = None

    @property
    def speedup(self) -> float:
        return self.peer / self.ours


def check(name: str, ours: Any, theirs: Any, tolerance: float = 1e-3, ties: float = 0.0) -> None:
    """Fails unless the results agree to `tolerance` of their scale, but for a share `ties` of them.

    Float32 places a point on a 2000-pixel axis to 2e-4 pixels, and neighbouring pixels differ by up to 1.
    About that share of the points is within rounding of a tie or a kink, where either side is right.
    """
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        raise SystemExit(f"{name}: our result has shape {ours.shape}, and the peer's {theirs.shape}")
    share = np.mean(~(np.abs(ours - theirs) <= tolerance * np.abs(theirs).max()))
    if share > ties:
        raise SystemExit(f"{name}: {share:.3%} of our results differ from the peer's")


def _with_backward(
    function: Callable[..., Tensor], image: Tensor, positions: Tensor
) -> Callable[[], tuple[Tensor, ...]]:
    inputs = image.detach().requires_grad_(), positions.detach().requires_grad_()
    grad = torch.rand(function(image, positions).shape, generator=torch.Generator().manual_seed(1))
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def _compare(
    group: str, workload: str, ours: Callable[[], Any], peer: Callable[[], Any], seconds: float
) -> Row:
    times = race({"ours": ours, "peer": peer}, seconds)
    return Row(group, workload, times["ours"], times["peer"], peak_memory(ours), peak_memory(peer))


def _against_grid_sample(group: str, workload: Workload, mode: str, seconds: float) -> Iterator[Row]:
    image, grid = workload.build()
    ours, theirs = (
        partial(f, mode=mode, align_corners=False) for f in (torch_impl.grid_sample, F.grid_sample)
    )
    check(workload.name, ours(image, grid), theirs(image, grid), ties=1e-3 if mode == "nearest" else 0.0)
    both = _with_backward(ours, image, grid), _with_backward(theirs, image, grid)
    for our_gradient, their_gradient in zip(both[0](), both[1](), strict=True):
        check(workload.name, our_gradient, their_gradient, ties=1e-3)
    forward = partial(ours, image, grid), partial(theirs, image, grid)
    yield _compare(f"{group} forward", workload.name, *forward, seconds)
    yield _compare(f"{group} with backward", workload.name, *both, seconds)


def against_pytorch(workloads: tuple[Workload, ...], seconds: float) -> Iterator[Row]:
    for workload in workloads:
        for mode in ("bilinear", "nearest", "bicubic")[: 3 if workload.ndim == 2 else 2]:
            yield from _against_grid_sample(f"{workload.ndim}D {mode}", workload, mode, seconds)


def model_calls(workloads: tuple[Workload, ...], seconds: float) -> Iterator[Row]:
    """Compares the calls that networks make with PyTorch's, with both on one thread and both on two."""
    for threads, group in ((1, "models' calls"), (2, "models' calls on two threads")):
        torch.set_num_threads(threads)
        for workload in workloads:
            yield from _against_grid_sample(group, workload, "bilinear", seconds)
    torch.set_num_threads(1)


def against_others(workloads: tuple[Workload, ...], seconds: float) -> Iterator[Row]:
    """Linear forward against SciPy, OpenCV, JAX and a copy; and the oracle against JAX."""
    cv2.setNumThreads(1)
    for workload in workloads:
        image, grid = workload.build()
        ours = partial(torch_impl.grid_sample, image, grid)
        expected = ours()
        contenders: dict[str, Callable[[], Any]] = {
            "SciPy": peers.scipy(image, grid),
            "JAX": peers.jax_map_coordinates(image, grid),
            "oracle": peers.oracle(image, grid),
        }
        for name, contender in contenders.items():
            check(f"{workload.name}, {name}", expected, contender())
        if workload.ndim == 2:
            contenders["OpenCV"] = remap = peers.opencv(image, grid)
            # For some channel counts OpenCV rounds positions to 1/32 pixel.
            theirs = np.stack([np.atleast_3d(item) for item in remap()])
            check(f"{workload.name}, OpenCV", expected.movedim(1, -1), theirs, tolerance=1 / 32)
        # A copy reads and writes, so half of the image, grid and result moves as many bytes.
        contenders["copy"] = torch.rand((image.numel() + grid.numel() + expected.numel()) // 2).clone
        times = race({"ours": ours, **contenders}, seconds, rounds=3)
        for name in ("OpenCV", "SciPy", "JAX", "copy"):
            if name in times:
                yield Row(f"linear forward against {name}", workload.name, times["ours"], times[name])
        times = race({name: contenders[name] for name in ("oracle", "JAX")}, seconds)
        yield Row("ref_jax.sample against JAX", workload.name, times["oracle"], times["JAX"])


def channels_last_rgb(workload: Workload, seconds: float) -> Iterator[Row]:
    cv2.setNumThreads(1)
    for warp in ("rotation", "flow"):
        image, grid = workload._replace(warp=warp).build()
        ours = partial(torch_impl.grid_sample, image.movedim(1, -1).contiguous(), grid, channels_last=True)
        remap = peers.opencv(image, grid)
        check("channels-last RGB", ours(), remap(), tolerance=1 / 32)
        yield _compare(
            "channels-last RGB against cv2.remap", workload._replace(warp=warp).name, ours, remap, seconds
        )


def _grid_and_sample(image: Tensor, theta: Tensor) -> Tensor:
    grid = F.affine_grid(theta, list(image.shape), align_corners=False)
    return F.grid_sample(image, grid, align_corners=False)


def transforms(workloads: tuple[Workload, ...], seconds: float) -> Iterator[Row]:
    """Compares `transform` with PyTorch's two steps, and with OpenCV."""
    cv2.setNumThreads(1)
    ours = partial(torch_impl.transform, indexing="xy")
    for workload in workloads:
        if workload.warp != "rotation" or workload.channels_last:
            continue
        image, theta = workload.build()[0], rotation(workload.shape)
        matrix, name, group = in_pixels(theta, image.shape[2:]), workload.name, "transform against PyTorch"
        check(name, ours(image, matrix), _grid_and_sample(image, theta))
        both = _with_backward(ours, image, matrix), _with_backward(_grid_and_sample, image, theta)
        check(name, both[0]()[0], both[1]()[0])
        forward = partial(ours, image, matrix), partial(_grid_and_sample, image, theta)
        yield _compare(f"{group} forward", name, *forward, seconds)
        yield _compare(f"{group} with backward", name, *both, seconds)
        if workload.ndim != 2 or workload.shape[1] > 4:
            continue
        photos, opencv = image.movedim(1, -1).contiguous(), peers.warp_affine(image, matrix)
        last = partial(ours, photos, matrix, channels_last=True)
        check(name, last(), np.stack([np.atleast_3d(item) for item in opencv()]), tolerance=1 / 32)
        yield _compare("transform against cv2.warpAffine", name, forward[0], opencv, seconds)
        yield _compare("channels-last transform against cv2.warpAffine", name, last, opencv, seconds)


def flows(workload: Workload, seconds: float) -> Iterator[Row]:
    """Compares the two warps with the functions that are given their coords."""
    for channels in (1, workload.shape[1]):
        case = workload._replace(shape=(workload.shape[0], channels, *workload.shape[2:]))
        image, grid = case.build()
        pixels = torch_impl.pixel_grid(image.shape[2:])
        flow = torch_impl.to_pixels(grid, image.shape[2:], False) - pixels
        coords = pixels + flow
        warp, mean = (partial(f, indexing="ij") for f in (torch_impl.warp, torch_impl.forward_warp))
        splat = partial(torch_impl.splat, shape=image.shape)
        weight = splat(torch.ones_like(image), coords)
        check("warp", warp(image, flow), torch_impl.sample(image, coords), tolerance=0)
        check("forward_warp", mean(image, flow) * weight, splat(image, coords), tolerance=1e-6)
        for group, ours, peer in (
            ("warp against sample", warp, torch_impl.sample),
            ("forward_warp against splat", mean, splat),
        ):
            forward = partial(ours, image, flow), partial(peer, image, coords)
            both = _with_backward(ours, image, flow), _with_backward(peer, image, coords)
            yield _compare(group, f"{case.name}, forward", *forward, seconds)
            yield _compare(group, f"{case.name}, with backward", *both, seconds)


def splines(workloads: tuple[Workload, ...], seconds: float) -> Iterator[Row]:
    for workload in (workload for workload in workloads if workload.shape[:2] == (1, 1)):
        image, grid = workload.build()
        plane, rows = image[0, 0], peers.pixel_coordinates(image, grid)[0]
        ours = partial(torch_impl.map_coordinates, plane, torch.from_numpy(rows), 3)
        theirs = partial(ndimage.map_coordinates, plane.numpy(), rows, order=3)
        check(workload.name, ours(), theirs(), tolerance=1e-5)
        yield _compare("order 3 map_coordinates against SciPy", workload.name, ours, theirs, seconds)


def two_threads(workload: Workload, seconds: float) -> Iterator[Row]:
    def on(threads: int, function: Callable[[], Any]) -> Any:
        torch.set_num_threads(threads)
        return function()

    for warp in ("rotation", "flow"):
        image, grid = workload._replace(warp=warp).build()
        passes: dict[str, Callable[[], Any]] = {
            "forward": lambda image=image, grid=grid: [torch_impl.grid_sample(image, grid)],  # type: ignore[misc]
            "with backward": _with_backward(torch_impl.grid_sample, image, grid),
        }
        for name, function in passes.items():
            for two, one in zip(on(2, function), on(1, function), strict=True):
                check("two threads", two, one, tolerance=1e-6)
            pair = partial(on, 2, function), partial(on, 1, function)
            yield _compare(
                f"two threads against one, {name}", workload._replace(warp=warp).name, *pair, 4 * seconds
            )
    torch.set_num_threads(1)


def against_itself(workload: Workload, seconds: float) -> Iterator[Row]:
    """What the Jacobian with respect to coords costs, and how time grows with the points."""
    side = workload.shape[2]
    for warp in ("flow", "noise"):
        for channels in (1, 3):
            square = Workload((1, channels, side, side), warp)
            image, grid = square.build()
            coords = torch_impl.to_pixels(grid, image.shape[2:], False).requires_grad_()
            (summed,) = torch.autograd.grad(torch_impl.sample(image, coords).sum(), coords)
            gradient, sample = (
                partial(f, image, coords.detach()) for f in (torch_impl.spatial_gradient, torch_impl.sample)
            )
            check("spatial_gradient", gradient().sum(1), summed, tolerance=1e-6)
            yield _compare("spatial_gradient against sample", square.name, gradient, sample, seconds)
    image, grid = Workload((1, 1, side, side), "flow").build()
    many = grid.repeat(1, 10, 1, 1)
    forward = partial(torch_impl.grid_sample, image, many), partial(torch_impl.grid_sample, image, grid)
    check("ten times the points", forward[0](), forward[1]().repeat(1, 1, 10, 1), tolerance=0)
    yield _compare("ten times the points against one", "forward", *forward, seconds)
    both = (
        _with_backward(torch_impl.grid_sample, image, many),
        _with_backward(torch_impl.grid_sample, image, grid),
    )
    yield _compare("ten times the points against one", "with backward", *both, seconds)


def tiny_calls(seconds: float) -> Iterator[Row]:
    calls = 200
    image, grid = torch.rand(1, 1, 8, 8), torch.rand(1, 2, 2, 2)
    grid_sample = partial(F.grid_sample, align_corners=False)
    coords = torch_impl.to_pixels(grid[0], (8, 8), False)
    pairs: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "grid_sample": (partial(torch_impl.grid_sample, image, grid), partial(grid_sample, image, grid)),
        "sample": (partial(torch_impl.sample, image[0, 0], coords), partial(grid_sample, image, grid)),
        "grid_sample with backward": (
            _with_backward(torch_impl.grid_sample, image, grid),
            _with_backward(grid_sample, image, grid),
        ),
    }
    for name, (ours, theirs) in pairs.items():
        found, expected = (torch.cat([part.flatten() for part in f()]) for f in (ours, theirs))
        check(name, found, expected, tolerance=1e-6)
        loops = {
            key: partial(lambda f: [f() for _ in range(calls)], f)
            for key, f in (("ours", ours), ("peer", theirs))
        }
        times = race(loops, seconds)
        yield Row("tiny call against F.grid_sample", name, times["ours"] / calls, times["peer"] / calls)


def sections(
    seconds: float,
    workloads: tuple[Workload, ...] = WORKLOADS,
    large: Workload = LARGE,
    models: tuple[Workload, ...] = MODEL_CALLS,
) -> dict[str, Callable[[], Iterator[Row]]]:
    return {
        "models": partial(model_calls, models, seconds),
        "pytorch": partial(against_pytorch, workloads, seconds),
        "others": partial(against_others, workloads, seconds),
        "opencv": partial(channels_last_rgb, large, seconds),
        "transform": partial(transforms, workloads, seconds),
        "flows": partial(flows, large, seconds),
        "splines": partial(splines, workloads, seconds),
        "threads": partial(two_threads, large, seconds),
        "itself": partial(against_itself, large, seconds),
        "tiny": partial(tiny_calls, seconds),
    }
