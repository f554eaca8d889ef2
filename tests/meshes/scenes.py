import json
from pathlib import Path

import numpy as np
import pytest

GOLDEN = Path(__file__).parents[3] / "shared" / "data" / "softras_golden.json"
SOFT = {
    "sigma_val": 3e-3,
    "gamma_val": 0.05,
    "near": 1.5,
    "far": 3.5,
    "eps": 0.1,
    "background_color": (0.2, 0.5, 1),
}
# Between them, every value of every option. The number is the texture's third axis.
RULES = {
    "defaults": (1, {}),
    "vertex": (3, {"texture_type": "vertex", "aggr_func_alpha": "sum", "fill_back": False}),
    "barycentric": (9, {"dist_func": "barycentric"}),
    "hard rgb": (3, {"texture_type": "vertex", "aggr_func_rgb": "hard", "aggr_func_alpha": "hard"}),
    "hard edges": (4, {"dist_func": "hard"}),
}


def golden_cases():
    if not GOLDEN.exists():
        pytest.skip(f"the Soft Rasterizer's own outputs are not at {GOLDEN}")
    return json.loads(GOLDEN.read_text())["cases"]


def soup(count, texels, batch=2, spread=0.8, seed=0, channels=3):
    """Triangles of both facings that overlap, cross each other, overhang and leave `SOFT`'s depth range."""
    rng = np.random.default_rng(seed)
    middles = rng.uniform((-1, -1, 1.5), (1, 1, 3.5), (batch, count, 1, 3))
    faces = middles + rng.uniform(-spread, spread, (batch, count, 3, 3))
    return faces, rng.random((batch, count, texels, channels))


def centres(size):
    """x and y of each pixel."""
    down, across = ((2 * np.arange(n) + 1 - n) / np.min(size) for n in np.broadcast_to(size, 2))
    return np.meshgrid(across, -down)
