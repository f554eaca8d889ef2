import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
NO_STRESS = {
    "shape": ["regular"],
    "pixels": ["unit"],
    "points": ["hard"],
    "strides": ["contiguous", "transposed", "sliced"],
    "calls": ["usual"],
}
# One combination of grid_sample's options, whose compiled oracle the tests share.
ONE = {
    "mode": ["bilinear"],
    "padding_mode": ["zeros"],
    "align_corners": [False],
    "ndim": [2],
    **NO_STRESS,
}
ONE_AS_ARGUMENTS = [f"--only={name}={','.join(map(str, values))}" for name, values in ONE.items()]


def python(*arguments, cwd=None) -> subprocess.CompletedProcess:
    """Another interpreter that can import this checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True
    )
