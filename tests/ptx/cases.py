"""Lists the calls that the emulator runs, and the faults that it must catch."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from math import inf, nan
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_impl

HALF, BRAIN, SINGLE, DOUBLE = torch.float16, torch.bfloat16, torch.float32, torch.float64
# Ties, edges, the limits of the integer types, and what is not a number at all.
AWKWARD = [0.0, -0.0, 0.5, 1.5, 2.5, -0.5, -1.0, 1.0, -1e-30, 1e-42, -77.25, 1234.5, 2.0**24, -(2.0**31)]
AWKWARD += [2.0**31, 3e9, -5e12, 2.0**63, -1e19, 1e30, 3e38, -3e38, inf, -inf, nan]


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    inputs: tuple[Tensor, ...]
    native: Callable[..., Tensor] | None = None  # PyTorch's own function, where it applies
    backward: bool = True
    deterministic: bool = False
    slack: float = 1  # multiplies the tolerance


def noise(*shape: int, dtype: torch.dtype = SINGLE) -> Tensor:
    return torch.randn(shape, dtype=DOUBLE).to(dtype)


def spread(low: float, high: float, *shape: int, dtype: torch.dtype = SINGLE) -> Tensor:
    return (low + (high - low) * torch.rand(shape, dtype=DOUBLE)).to(dtype)


def awkward(coords: Tensor, values: list[float] = AWKWARD) -> Tensor:
    """Puts each value on each axis, one to a point."""
    points = coords.view(-1, coords.shape[-1])
    places = torch.randperm(len(points))[: len(values) * points.shape[1]].view(-1, len(values))
    for axis, chosen in enumerate(places):
        points[chosen, axis] = torch.tensor(values, dtype=DOUBLE).to(coords.dtype)
    return coords


def pixels(*shape: int, dtype: torch.dtype = SINGLE) -> Tensor:
    return awkward(spread(-6, 16, *shape, dtype=dtype))


def grid_cases(name: str, image: Tensor, shape: tuple[int, ...], *options: Any) -> Iterator[Case]:
    """PyTorch is a second reference on ordinary points. On awkward ones its own results are arbitrary."""

    def native(image: Tensor, grid: Tensor) -> Tensor:
        wide = torch.promote_types(image.dtype, SINGLE)
        batch = image.to(wide).expand(len(grid), *image.shape[1:])
        return torch.nn.functional.grid_sample(batch, grid.to(wide), *options).to(image.dtype)

    def ours(image: Tensor, grid: Tensor) -> Tensor:
        return torch_impl.grid_sample(image, grid, *options)

    name, grid = f"grid_sample {name}", spread(-1.6, 1.6, *shape, dtype=image.dtype)
    large = grid[..., 0].numel() >= 2**15
    # PyTorch rounds positions differently, which shows on a wide image.
    yield Case(name, ours, (image, grid), native, slack=3 if image.shape[-1] > 64 else 1)
    if not large:
        yield Case(f"{name}, awkward", ours, (image, awkward(grid.clone())))


def sampling_cases() -> Iterator[Case]:
    def sample(name: str, image: Tensor, coords: Tensor, *, backward: bool = True, **options: Any) -> Case:
        return Case(f"sample {name}", partial(torch_impl.sample, **options), (image, coords), None, backward)

    def scipy(name: str, image: Tensor, *options: Any) -> Case:
        coords = pixels(90, image.ndim, dtype=image.dtype).T
        return Case(
            f"map_coordinates {name}", lambda *a: torch_impl.map_coordinates(*a, *options), (image, coords)
        )

    photo, grid = noise(2, 3, 9, 11), (2, 7, 13, 2)
    yield from grid_cases("2D linear zeros", photo, grid, "bilinear", "zeros", False)
    yield from grid_cases("2D nearest border", photo, grid, "nearest", "border", True)
    yield from grid_cases("2D cubic reflection", photo, grid, "bicubic", "reflection", False)
    volume = noise(1, 2, 4, 5, 6, dtype=DOUBLE)
    yield from grid_cases("3D float64 shared image", volume, (2, 3, 4, 5, 3), "bilinear", "reflection", True)
    yield from grid_cases("float16", photo.to(HALF), grid, "bilinear", "border", False)
    features = noise(2, 12, 9, 11, dtype=BRAIN).contiguous(memory_format=torch.channels_last)
    yield from grid_cases("bfloat16 channels last", features, grid, "bilinear", "zeros", True)
    large = noise(1, 3, 33, 65)
    yield from grid_cases("34,571 points", large, (1, 181, 191, 2), "bilinear", "zeros", False)
    yield from grid_cases("528,525 points", large, (1, 725, 729, 2), "bilinear", "zeros", False)

    windows, features = noise(450, 1, 5, 7), noise(1, 17, 9, 11)
    yield from grid_cases("36,450 points in windows", windows, (450, 9, 9, 2), "bilinear", "zeros", True)
    yield from grid_cases(
        "32,800 points on 4 lanes", features, (1, 1, 32800, 2), "bilinear", "reflection", True
    )

    yield sample("1D, 130 channels", noise(130, 9), pixels(45, 1), padding="border")
    yield sample("1D linear wrap", noise(3, 10), pixels(77, 1), padding="wrap")
    yield sample("1D, 70 channels", noise(70, 9), pixels(45, 1), mode="catmull_rom", padding="mirror")
    yield sample("extrapolate", photo, spread(-6, 16, 2, 45, 2), padding="extrapolate")
    # Where its terms overflow, the order of the sum decides between a number, an infinity and NaN.
    far = awkward(spread(-6, 16, 2, 45, 2), [value for value in AWKWARD if abs(value) != 3e38])
    yield sample("extrapolate, awkward", photo, far, backward=False, padding="extrapolate")
    volume, mixed = noise(2, 9, 8, 7), ("zeros", "reflect", "border")
    yield sample("3D cubic, mixed paddings", volume, pixels(150, 3), mode="cubic", padding=mixed, fill=0.7)
    yield sample("spline3 prefiltered", photo, pixels(2, 45, 2), mode="spline3", padding=("mirror", "zeros"))
    signal, positions = noise(2, 11, dtype=DOUBLE), awkward(pixels(60, 1, dtype=DOUBLE), [1e300, -1.7e308])
    yield sample("spline4 float64 wrap", signal, positions, mode="spline4", padding="wrap")
    octets = spread(0, 256, 3, 9, 11).byte()
    yield sample("uint8 nearest", octets, pixels(90, 2), mode="nearest", fill=200)
    yield sample("uint8 linear", octets, pixels(90, 2), padding="border")
    yield sample("bool nearest", noise(3, 9, 11) > 0, pixels(90, 2), mode="nearest", padding="reflect")
    strided = noise(2, 7, 23, 29)[:, 1::2, 3::2, 1::3].transpose(2, 3)
    yield sample("odd strides, shared coords", strided, pixels(1, 90, 2).repeat(1, 1, 2)[..., 1:3])
    spotted = awkward(noise(3, 9, 11, 1), [inf, -inf, nan] * 3)[..., 0]
    yield sample("non-finite pixels", spotted, pixels(200, 2).round(), backward=False)
    interleaved, points = noise(2, 9, 11, 9, dtype=HALF), pixels(2, 127, 131, 2)
    yield sample("33,274 points, float16", interleaved, points, padding="wrap", channels_last=True)
    # Only the pages that are touched take memory.
    vast = torch.empty(2**31 + 2**24, dtype=torch.uint8).as_strided((2, 9, 11), (1, 2**28 + 1, 2))
    yield sample("64-bit offsets", vast.copy_(spread(0, 256, 2, 9, 11)), pixels(90, 2), padding="mirror")
    yield sample("mask", photo, pixels(2, 45, 2), mask=noise(2, 9, 11) > -0.5)

    yield scipy("order 1 constant", noise(9, 11), 1, "constant", 2.5)
    yield scipy("order 0 mirror", noise(9, 11), 0, "mirror")
    yield scipy("order 3 wrap float64", noise(11, dtype=DOUBLE), 3, "wrap")

    gradient = partial(torch_impl.spatial_gradient, mode="cubic", padding="border")
    yield Case("spatial_gradient cubic", gradient, (noise(3, 11), pixels(90, 1)))
    yield Case(
        "spatial_gradient linear", torch_impl.spatial_gradient, (photo, pixels(2, 45, 2)), backward=False
    )
    splat = partial(torch_impl.splat, shape=(3, 9, 11))
    yield Case("splat", splat, (noise(3, 300), pixels(300, 2)))
    yield Case("deterministic backward", torch_impl.sample, (photo, pixels(2, 150, 2)), deterministic=True)
    splat = partial(torch_impl.splat, shape=(3, 40), padding="reflect")
    values = awkward(noise(3, 90, 1, dtype=DOUBLE), [inf, -inf, nan, 1e300, -1e-300] * 2)[..., 0]
    inputs = (values, pixels(90, 1, dtype=DOUBLE))
    yield Case("deterministic splat, float64, non-finite", splat, inputs, backward=False, deterministic=True)


def mesh_cases() -> Iterator[Case]:
    def mesh(name: str, texels: int, dtype: torch.dtype, channels: int = 3, **options: Any) -> Case:
        """Faces that overlap, overhang and leave the depth range, more to a tile than it takes at a time."""
        middles = spread(-1, 1, 2, 20, 1, 3, dtype=dtype) + torch.tensor([0, 0, 2.5])
        faces = middles + spread(-0.8, 0.8, 2, 20, 3, 3, dtype=dtype)
        soft = {"sigma_val": 3e-3, "gamma_val": 0.05, "near": 1.5, "far": 3.5, "eps": 0.1}
        picture = {"image_size": 11, "background_color": (0.2, 0.5, 1, 0.7, 0.1)[:channels]}
        render = partial(torch_impl.soft_rasterize, **{**picture, **soft, **options})
        textures = spread(0, 1, 2, 20, texels, channels, dtype=dtype)
        return Case(f"soft_rasterize {name}", render, (faces, textures), slack=4)

    yield mesh("float32 texels", 4, SINGLE)
    hard = {"dist_func": "barycentric", "aggr_func_rgb": "hard", "aggr_func_alpha": "sum", "fill_back": False}
    yield mesh("float32 vertex colours, hard", 3, SINGLE, texture_type="vertex", **hard)
    yield mesh("float64 deterministic", 4, DOUBLE)._replace(deterministic=True)
    yield mesh("float32 wide, five channels", 3, SINGLE, 5, image_size=(6, 13), texture_type="vertex")
    yield mesh("float32 tall, one channel, maps", 4, SINGLE, 1, image_size=(13, 6), differentiable_maps=True)


@cache
def all_cases() -> dict[str, Case]:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return {case.name: case for case in (*sampling_cases(), *mesh_cases())}


class PlantedFault(NamedTuple):
    """The first match of `pattern` is replaced in each kernel of `case`, which must then fail."""

    pattern: str
    replacement: str
    case: str = "grid_sample 2D linear zeros"


FAULTS = {
    "floor made truncation": PlantedFault(r"cvt\.rmi\.f32", "cvt.rzi.f32"),
    "a NaN test inverted": PlantedFault(r"setp\.num\.f32", "setp.nan.f32"),
    "an atomic sum made an exchange": PlantedFault(r"relaxed\.add\.f32", "relaxed.exch.b32"),
    "a store unmasked": PlantedFault(r"@%p\d+ st\.global", "st.global"),
    "a barrier removed": PlantedFault(r"(?s)(st\.shared.*?)bar\.sync\s+0;", r"\1", "sample 1D, 70 channels"),
}
