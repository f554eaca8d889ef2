"""An image is a function of position, and has a gradient at every pixel, the last row and column included.

Run: python examples/image_gradient.py [PICTURE]
"""

import sys
from pathlib import Path

import jax
import numpy as np
import torch
from matplotlib.figure import Figure
from skimage import data

import ref_jax
import torch_impl

# Under the default, zeros, the last row and column would see the image drop to 0.
PADDING = "extrapolate"


def in_jax(pixels: np.ndarray, dense: bool) -> dict[str, np.ndarray]:
    coords = ref_jax.pixel_grid(pixels.shape).reshape(-1, 2)

    def image(coords: jax.Array) -> jax.Array:
        return ref_jax.sample(pixels, coords, padding=PADDING)

    results = {
        "values": image(coords),
        "autograd": jax.grad(lambda coords: image(coords).sum())(coords),
        "spatial_gradient": ref_jax.spatial_gradient(pixels, coords, padding=PADDING),
    }
    if dense:
        results["jacrev"] = jax.jacrev(image)(coords).diagonal().T
    return {name: np.asarray(result) for name, result in results.items()}


def in_torch(array: np.ndarray, dense: bool) -> dict[str, np.ndarray]:
    pixels = torch.from_numpy(array)
    coords = torch_impl.pixel_grid(pixels.shape).reshape(-1, 2).requires_grad_()

    def image(coords: torch.Tensor) -> torch.Tensor:
        return torch_impl.sample(pixels, coords, padding=PADDING)

    results = {
        "values": image(coords),
        "autograd": torch.autograd.grad(image(coords).sum(), coords)[0],
        "spatial_gradient": torch_impl.spatial_gradient(pixels, coords, padding=PADDING),
    }
    if dense:
        results["jacrev"] = torch.func.jacrev(image)(coords).diagonal().T
    return {name: result.detach().numpy() for name, result in results.items()}


def gradient(pixels: np.ndarray, dense: bool) -> np.ndarray:
    """The gradient `(H, W, 2)`, once every way of taking it agrees. The dense Jacobian is `(P, P, 2)`."""
    found: dict[str, np.ndarray] = {}
    for framework, results in (("JAX", in_jax(pixels, dense)), ("PyTorch", in_torch(pixels, dense))):
        np.testing.assert_array_equal(results.pop("values"), pixels.ravel())
        found |= {f"{framework} {name}": result for name, result in results.items()}
    first, *others = found.values()
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)
    print(f"  sampling at the pixels returns the image\n  these agree: {', '.join(found)}")
    return first.reshape(*pixels.shape, 2)


def main(picture: Path) -> None:
    print("A 5x5 ramp, image[r, c] = c")
    slopes = gradient(np.tile(np.arange(5, dtype=np.float32), (5, 1)), dense=True)
    for row in slopes:
        print("   ", *(f"({by_row + 0:g}, {by_col + 0:g})" for by_row, by_col in row))

    print("A photograph")
    photograph = data.camera()[60:300, 120:440].astype(np.float32) / 255
    slopes = gradient(photograph, dense=False)
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    panels = figure.subplots(1, 3)
    panels[0].imshow(photograph, cmap="gray")
    for axis in range(2):
        panels[axis + 1].imshow(slopes[..., axis], cmap="RdBu_r", vmin=-0.3, vmax=0.3)
    for panel, title in zip(panels, ("image", "derivative by row", "derivative by column"), strict=True):
        panel.set_title(title)
        panel.set_axis_off()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=90)
    print(f"  drawn in {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "out/image_gradient.png"))
