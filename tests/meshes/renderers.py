"""Each implementation behind one NumPy interface, so that a test is written once."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import torch

import torch_impl


class Torch:
    def __init__(self, *backend, device="cpu"):
        self.forced, self.device = (
            partial(torch_impl.use_backend, *backend) if backend else nullcontext,
            device,
        )

    def _tensor(self, value):
        return torch.tensor(value, device=self.device) if isinstance(value, np.ndarray) else value

    def __call__(self, faces, textures, *args, **options):
        options = {name: self._tensor(value) for name, value in options.items()}
        with self.forced():
            parts = torch_impl.soft_rasterize(self._tensor(faces), self._tensor(textures), *args, **options)
        return torch_impl.Rendering(*(part.cpu().numpy() for part in parts))

    def gradients(self, faces, textures, size, **options):
        """RGBA, then the gradients of a fixed weighted sum of it."""
        inputs = [self._tensor(array).requires_grad_() for array in (faces, textures)]
        with self.forced():
            rgba = torch_impl.soft_rasterize(*inputs, size, **options).rgba
        found = torch.autograd.grad(rgba, inputs, self._tensor(weights(rgba.shape, faces.dtype)))
        return [part.detach().cpu().numpy() for part in (rgba, *found)]


class Jax:
    def __call__(self, faces, *args, **options):
        import jax

        import ref_jax

        with jax.enable_x64(getattr(faces, "dtype", None) == np.float64):
            return ref_jax.Rendering(*map(np.asarray, ref_jax.soft_rasterize(faces, *args, **options)))

    def gradients(self, faces, textures, size, **options):
        import jax

        import ref_jax

        with jax.enable_x64(faces.dtype == np.float64):
            rgba, pull_back = jax.vjp(
                lambda *a: ref_jax.soft_rasterize(*a, size, **options).rgba, faces, textures
            )
            return [np.asarray(part) for part in (rgba, *pull_back(weights(rgba.shape, faces.dtype)))]


def weights(shape, dtype):
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(dtype)


PORTS = {
    "portable": Torch("portable"),
    **{name: Torch("cpu", name) for name in torch_impl.instruction_sets()},
}
RENDERERS = {"jax": Jax(), **PORTS}
