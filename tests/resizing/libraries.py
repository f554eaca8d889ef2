"""Our implementations as functions of NumPy arrays, and the lengths that they are tried on."""

from contextlib import nullcontext
from importlib import import_module
from itertools import product

import jax
import numpy as np
import pytest
import torch

import ref_jax
import torch_impl


def in_jax(name, image, *args, **options):
    with jax.enable_x64(True):
        return np.asarray(getattr(ref_jax, name)(image, *args, **options))


def in_torch(name, image, *args, backend=(), device="cpu", **options):
    with torch_impl.use_backend(*backend) if backend else nullcontext():
        return getattr(torch_impl, name)(torch.tensor(image, device=device), *args, **options).cpu().numpy()


def in_portable(*args, **options):
    return in_torch(*args, backend=("portable",), **options)


def in_cuda(*args, **options):
    return in_torch(*args, device="cuda", **options)


def in_tensorflow(name, image, *args, **options):
    pytest.importorskip("tensorflow")
    return getattr(import_module("tf_impl"), name)(image, *args, **options).numpy()


LIBRARIES = [in_jax, in_torch, in_portable, in_tensorflow]
each_library = pytest.mark.parametrize("ours", [*LIBRARIES, pytest.param(in_cuda, marks=pytest.mark.cuda)])

_LENGTHS = list(product((1, 2, 3, 5, 8, 13, 22, 37), repeat=2))
# Each axis meets every pair of those lengths, as the shapes of an image and of its result.
SHAPES = [
    tuple(zip(rows, columns, strict=True))
    for rows, columns in zip(_LENGTHS, _LENGTHS[27:] + _LENGTHS[:27], strict=True)
]
FEW_SHAPES = [((8, 37), (22, 5))]

# JAX compiles for each shape, so only PyTorch meets them all in `make test`.
each_library_and_shapes = pytest.mark.parametrize(
    ("ours", "shapes"),
    [
        pytest.param(in_torch, SHAPES, id="torch"),
        *(pytest.param(ours, FEW_SHAPES, id=ours.__name__) for ours in (in_jax, in_portable, in_tensorflow)),
        *(
            pytest.param(ours, SHAPES, id=f"{ours.__name__}-all", marks=pytest.mark.slow)
            for ours in (in_jax, in_portable, in_tensorflow)
        ),
    ],
)


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(shape).uniform(0, 255 if dtype == np.uint8 else 1, shape).astype(dtype)
