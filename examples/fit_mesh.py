"""A sphere is deformed until its silhouettes match those of another mesh, from twelve sides."""

import argparse
from pathlib import Path

import numpy as np
import torch
import trimesh
from matplotlib.figure import Figure
from torch import Tensor

from torch_impl import Rendering, mesh, soft_rasterize

SIZE = 96
_TURNS, _TILTS = torch.arange(12) * torch.pi / 6, torch.tensor([-0.5, 0.1, 0.7]).repeat(4)
EYES = 4 * torch.stack([_TURNS.sin() * _TILTS.cos(), _TILTS.sin(), _TURNS.cos() * _TILTS.cos()], dim=1)


def aeroplane() -> trimesh.Trimesh:
    """Four ellipsoids, by their radii and centres."""
    parts = [
        ((1.0, 0.2, 0.2), (0, 0, 0)),
        ((0.24, 0.07, 0.95), (0.15, 0, 0)),
        ((0.14, 0.06, 0.4), (-0.8, 0.03, 0)),
        ((0.16, 0.28, 0.06), (-0.78, 0.2, 0)),
    ]
    ball = trimesh.creation.icosphere(3)
    return sum(
        (trimesh.Trimesh(ball.vertices * radii + at, ball.faces) for radii, at in parts), trimesh.Trimesh()
    )


def load(path: Path) -> trimesh.Trimesh:
    """Any file that trimesh reads, moved and scaled into the unit sphere."""
    shape = trimesh.load_mesh(path)
    if not shape.area > 0:
        raise ValueError("it holds no faces with an area")
    shape.apply_translation(-shape.bounds.mean(0))
    return shape.apply_scale(1 / np.linalg.norm(shape.vertices, axis=1).max())


def tensors(shape: trimesh.Trimesh) -> tuple[Tensor, Tensor]:
    # Files wind their faces anticlockwise, and front faces are clockwise.
    return torch.tensor(shape.vertices, dtype=torch.float32), torch.tensor(shape.faces).flip(-1)


def render(vertices: Tensor, faces: Tensor, size: int = SIZE, sigma: float = 1e-12) -> Rendering:
    """From every eye, lit from the camera's upper left. Edges are sharp unless `sigma` says otherwise."""
    seen = mesh.face_vertices(mesh.look_at(vertices, EYES), faces)
    normals = mesh.face_normals(seen.detach())
    light = 0.3 + 0.7 * (normals @ torch.tensor([-0.36, 0.48, -0.8])).clamp(min=0)
    colors = light[..., None, None] * torch.tensor([1.0, 0.6, 0.2])
    projected = mesh.perspective(seen, fov=32)
    return soft_rasterize(
        projected, colors, size, sigma_val=sigma, depth_background=torch.nan, face_normals=normals
    )


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Of two stacks of silhouettes, as a mean over the views."""
    both = (first * second).sum((1, 2))
    return (both / ((first + second).sum((1, 2)) - both)).mean()


def silhouettes(vertices: Tensor, faces: Tensor, size: int = SIZE) -> Tensor:
    return render(vertices, faces, size).depth[:, 0].isfinite().float()


def fit(target: Tensor, steps: int = 300) -> tuple[Tensor, Tensor]:
    """The vertices and faces of a sphere that was fitted to `target`, one silhouette per eye."""
    ball = trimesh.creation.icosphere(3, radius=0.6)
    (start, faces), neighbours = tensors(ball), torch.tensor(ball.face_adjacency)
    # Each step is spread over the surface by the inverse of a Laplacian, which keeps the mesh smooth.
    adjacency = torch.tensor(ball.edges_sparse.toarray(), dtype=torch.float32)
    spread = torch.linalg.inv(torch.eye(len(start)) + 10 * (adjacency.sum(1).diag() - adjacency))
    moves = torch.zeros_like(start, requires_grad=True)
    # Edges sharper than a pixel make the path chaotic, so only a fit that has settled is repeatable. The
    # spreading shortens every step, and it takes a rate this high to reach the wing tips in time.
    optimiser = torch.optim.Adam([moves], 0.12, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        sigma = 1e-4 * 0.05 ** (step / steps)  # soft edges reach further, and sharp ones fit closer
        optimiser.zero_grad()
        vertices = start + spread @ moves
        alpha = render(vertices, faces, target.shape[-1], sigma).rgba[:, 3]
        # Silhouettes cannot tell a fold from a surface, so neighbouring faces are kept alike.
        normals = mesh.face_normals(mesh.face_vertices(vertices, faces))[neighbours]
        creases = (normals[:, 0] - normals[:, 1]).square().sum(1).square().mean()
        (1 - iou(alpha, target) + 0.05 * creases).backward()
        optimiser.step()
        schedule.step()
    return start + spread @ moves.detach(), faces


def main(path: Path, shape: trimesh.Trimesh | None = None, steps: int = 300) -> None:
    goal = tensors(aeroplane() if shape is None else shape)
    fitted = fit(silhouettes(*goal), steps)
    print(f"mean IoU over {len(EYES)} views: {iou(silhouettes(*fitted), silhouettes(*goal)):.3f}")
    rgba, depth, normals = (part[2].movedim(0, -1) for part in render(*fitted, 256))
    panels = {
        "Target": render(*goal, 256).rgba[2].movedim(0, -1).clamp(0, 1),
        "Fitted sphere: RGBA": rgba.clamp(0, 1),
        "Depth": depth,
        "Normals": torch.where(depth.isnan(), 1, (normals * torch.tensor([1, 1, -1]) + 1) / 2).clamp(0, 1),
    }
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        axes.imshow(image.numpy())
        axes.set(title=title, xticks=[], yticks=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/fit_mesh.png"))
    parser.add_argument(
        "--target", type=Path, help="an OBJ, PLY, STL or glTF file; by default, a toy aeroplane"
    )
    options = parser.parse_args()
    try:
        shape = load(options.target) if options.target else None
    except (ValueError, LookupError, NotImplementedError, OSError) as error:
        parser.error(f"cannot use {options.target}: {error}")
    main(options.picture, shape)
