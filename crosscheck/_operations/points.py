"""Where a case's points lie. All are in pixels and in array order."""

from itertools import product
from math import prod

import numpy as np

from crosscheck._core.dtypes import epsilon
from crosscheck._core.window import Window

PLACES = (
    "edge",
    "far",
    "remote",
    "very_remote",
    "inside",
    "outside",
    "lattice",
    "near_lattice",
    "smooth",
    "repeated",
)
_RADIUS = 3  # of the widest kernel
_SLAB = 8  # slices in a row, of a sparse image


def hard_points(size: tuple[int, ...], count: int, compute: str, rng: np.random.Generator) -> np.ndarray:
    """Edges, corners, ties, kinks and points far outside, then random ones up to `count`, shuffled."""
    last = np.array(size) - 1.0
    groups = [_on_kinks(size, epsilon(compute), rng)]
    for axis, length in enumerate(size):
        # The other axes stay inside, where `zeros` does not hide what this one does.
        places = _around_an_axis(length)
        groups.append(rng.uniform(0, last, (len(places), len(size))))
        groups[-1][:, axis] = places
    corners = rng.permutation(list(product((0, 1), repeat=len(size))))[:4]
    groups += [corners * last, corners * (last + 0.75) - 0.375]
    spare = max(count - sum(map(len, groups)), 0)
    groups.append(rng.uniform(0, last, ((spare + 1) // 2, len(size))))
    groups.append(rng.uniform(-2, last + 2, (spare // 2, len(size))))
    points = np.concatenate(groups)
    return points.take(rng.permutation(len(points))[:count], axis=0)


def _around_an_axis(n: int) -> list[float]:
    edges = [0, n - 1, -0.5, n - 0.5, -1, n, -0.3, n - 0.8, -1.5, n + 0.5]
    # On the second fold of `mirror`, and between one and three images away, in either phase.
    far = [2 * (n - 1), -n - 1.3, 2 * n + 1.7, -2 * n - 2.5]
    return [*edges, *far]


def _on_kinks(size: tuple[int, ...], eps: float, rng: np.random.Generator) -> np.ndarray:
    """Inside on every axis: ties beside even and odd pixels, whole pixels, and their closest neighbours."""
    columns = []
    for n in size:
        exact = np.minimum([0.5, 1.5, n - 1.5, 1, n - 2], n - 1).clip(0)
        columns.append([*rng.permutation(exact), 0.5 - eps * n / 2, -eps / 64])
    return np.array(columns).T


def placed(
    places: str, size: tuple[int, ...], shape: tuple[int, ...], saturates: bool, rng: np.random.Generator
) -> np.ndarray:
    """Points `(*shape, D)`, for one of `PLACES`. Where they need more room, the second axis grows."""
    last, count = np.array(size) - 1.0, prod(shape)
    if places in ("lattice", "near_lattice", "smooth"):
        return _lattice(places, size, shape, rng)
    if places == "inside":
        # Where the image allows, not even a wide kernel reaches an edge.
        margin = np.minimum(_RADIUS, last * 0.4)
        points = rng.uniform(margin, last - margin, (count, len(size)))
    elif places == "outside":
        beyond = rng.uniform(0.6, 1.5 + _RADIUS, (count, len(size)))
        points = np.where(rng.random(beyond.shape) < 0.5, -beyond, last + beyond)
    elif places == "repeated":
        few = rng.uniform(0, last, (3, len(size)))
        points = few[np.sort(rng.integers(3, size=count))]
    else:
        lists = {"edge": _near_edges, "far": _far_away, "remote": _remote, "very_remote": _very_remote}[
            places
        ]
        columns = [lists(length, saturates, rng) for length in size]
        points = np.concatenate([*_along_each_axis(columns, last, rng), _in_corners(columns, rng)])
        if count:
            shape = (shape[0], max(shape[1], -(-len(points) * shape[1] // count)), *shape[2:])
        spare = rng.uniform(0, last, (max(prod(shape) - len(points), 0), len(size)))
        points = rng.permutation(np.concatenate([points, spare]))[: prod(shape)]
    return points.reshape(*shape, len(size))


def _near_edges(n: int, saturates: bool, rng: np.random.Generator) -> np.ndarray:
    """Around both edges, out to the widest kernel's radius: in each half-pixel band, and between them."""
    bounds = np.arange(-_RADIUS - 1, _RADIUS, 0.5)
    offsets = np.concatenate([bounds, bounds + rng.uniform(0.1, 0.4, len(bounds))])
    return np.concatenate([offsets, n - 1 - offsets])


def _far_away(n: int, saturates: bool, rng: np.random.Generator) -> np.ndarray:
    images = np.array([1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17, 32, 33])
    return (np.concatenate([images, -1 - images]) + rng.uniform(0.1, 0.9, 2 * len(images))) * n - 0.5


def _remote(n: int, saturates: bool, rng: np.random.Generator) -> np.ndarray:
    """Past what narrow integers hold. Under a fold, rounding so far out would hide every fault."""
    starts = np.array([2**7, 2**8, 2**10, 101 * min(n, 64), *([2**15, 2**16] if saturates else [2**12])])
    return np.concatenate([starts, -starts]) + rng.uniform(0, n - 1, 2 * len(starts))


def _very_remote(n: int, saturates: bool, rng: np.random.Generator) -> np.ndarray:
    """Past what fixed point holds. A right fold may take a step for each image on the way, so less far."""
    starts = 2.0 ** np.array([17, 19, 20, 23, 24] if saturates else [13, 15])
    return np.concatenate([starts, -starts]) + rng.uniform(0, n - 1, 2 * len(starts))


def _along_each_axis(
    columns: list[np.ndarray], last: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """The other axes stay inside, where `zeros` does not hide what this one does."""
    groups = [rng.uniform(0, last, (len(column), len(last))) for column in columns]
    for axis, column in enumerate(columns):
        groups[axis][:, axis] = column
    return groups


def _in_corners(columns: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Points that take one of the places on every axis at once, the same one or not, toward each corner."""
    halves = [np.array_split(column, 2) for column in columns]
    return np.concatenate(
        [
            np.stack([half if alike else rng.permutation(half) for half in corner], axis=-1)[::-1][
                :: 2 - alike
            ]
            for corner in product(*halves)
            for alike in (True, False)
        ]
    )


def _lattice(
    places: str, size: tuple[int, ...], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """The grid of a resize, which is the identity for a result of the image's size, or one close to it."""
    counts = (*[1] * len(size), *shape[1:])[-len(size) :]
    axes = [(np.arange(count) + 0.5) * n / max(count, 1) - 0.5 for n, count in zip(size, counts, strict=True)]
    grid = np.resize(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1), (*shape, len(size)))
    if places == "near_lattice":
        return grid + rng.uniform(1e-3, 3e-3, grid.shape) * rng.choice([-1, 1], grid.shape)
    if places == "smooth":
        per_item = (shape[0], *[1] * (len(shape) - 1), len(size))
        turned = 0.1 * np.roll(grid, 1, axis=-1) + 0.3 * np.sin(grid[..., ::-1])
        return grid * rng.uniform(0.8, 1.1, per_item) + turned + rng.uniform(-1, 1, per_item)
    return grid


def in_slabs(
    size: tuple[int, ...], shape: tuple[int, ...], rng: np.random.Generator, *, past_edges: bool
) -> tuple[Window, np.ndarray]:
    """Slabs at both ends of each long axis and across its middle, and points `(*shape, D)` within them."""
    kept, columns = [], []
    for axis, n in enumerate(size):
        starts = np.array([n - _SLAB, n - _SLAB, (n - _SLAB) // 2, 0])
        kept.append(np.unique((starts[:, None] + np.arange(_SLAB)).clip(0, n - 1)))
        # Most points lie at the far end, and the last one does on every axis.
        slabs = rng.permutation(np.resize(starts, prod(shape)))
        slabs[-1] = starts[0]
        column = slabs + rng.uniform(2, _SLAB - 3, len(slabs))
        if past_edges:
            # These lie beyond the last pixel, just short of it, and where the axis would be cut in two.
            places = n - rng.uniform(0.6, 0.9), n - rng.uniform(1.01, 1.05), n // 2 - rng.uniform(0.2, 0.8)
            own = column[axis :: len(size)][: len(places)]
            own[:] = places[: len(own)]
        columns.append(column if n > 3 * _SLAB else rng.uniform(0, n - 1, len(slabs)))
    return Window(size, tuple(kept)), np.stack(columns, axis=-1).reshape(*shape, len(size))
