"""Random shapes of each kind, as the keyword arguments that draw them."""

import numpy as np

KINDS = ("rectangles", "polygons", "ellipses", "lines", "beziers")


def star(rng, centre, radius, count=7):
    """A simple polygon, most often concave, of either winding."""
    angles = (np.arange(count) + rng.uniform(0, 0.9, count)) * 2 * np.pi / count * rng.choice([-1, 1])
    return centre + radius * rng.uniform(0.2, 1, (count, 1)) * np.stack([np.sin(angles), np.cos(angles)], -1)


def geometry(kind, leading, size, seed=0):
    rng = np.random.default_rng(seed)

    def points(*count):
        return rng.uniform(-0.15, 1.15, (*leading, *count, 2)) * size

    if kind == "rectangles":
        return {"boxes": points(2).reshape(*leading, 4)}
    if kind == "polygons":
        stars = [star(rng, centre, 0.6 * min(size)) for centre in points().reshape(-1, 2)]
        return {"vertices": np.reshape(stars, (*leading, 7, 2))}
    if kind == "ellipses":
        radii = rng.uniform(0.5, 0.5 * min(size), (*leading, 2))
        return {"centers": points(), "radii": radii, "angles": rng.uniform(-4, 4, leading)}
    return {"points" if kind == "lines" else "controls": points(4), "width": rng.uniform(0.2, 3, leading)}


def painted(kind, leading, size, seed=0):
    rng = np.random.default_rng(seed + 1)
    return {
        **geometry(kind, leading, size, seed),
        "colors": rng.uniform(0.2, 1, (*leading, 4)),
        "canvas": rng.random((3, *size)),
        "softness": rng.uniform(0.1, 2, leading),
    }


def degenerate(kind, dtype):
    """Shapes on a lattice so coarse that points coincide and edges lie on pixel borders and centres."""
    rng = np.random.default_rng(0)
    scene = {
        name: rng.choice([0, 4, 4.5, 8.5], array.shape)
        for name, array in geometry(kind, (60, 1), (1, 1)).items()
    }
    first = next(iter(scene.values()))
    first[:2], first[2:4] = 4.5, 0
    first[4:8] *= 1e-20
    first[8:12] += 1e-6 * rng.normal(size=first[8:12].shape)
    first[12:16] *= 1e30
    first[16:18, :, -1] = np.inf
    return {name: array.astype(dtype) for name, array in scene.items()}
