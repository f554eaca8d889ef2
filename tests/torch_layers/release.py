"""What a release of `torch_impl` leaves in its users' files, and the script that recorded it in `released/`.

To record another release, run this file with that release on `PYTHONPATH`, and give it a new folder.
"""

import inspect
import json
import pickle
import sys
from pathlib import Path

import torch

import torch_impl
from torch_impl import draw, mesh

OPERATORS = (
    "pull",
    "push",
    "pull_backward",
    "prefilter",
    "paint",
    "paint_gradient",
    "rasterize",
    "rasterize_gradient",
)


class Program(torch.nn.Module):
    """Calls every forward operator, with every unit, fold and flag that a `Spec`'s text can hold."""

    def forward(self, image, grid, faces):
        coords = grid * 3
        rows = coords[0].movedim(-1, 0)
        return (
            torch_impl.sample(image, coords, mode="spline3", padding=("wrap", "mirror"), indexing="xy"),
            torch_impl.sample(image, coords, mask=image[0, 0] > 0.2),
            torch_impl.spatial_gradient(image, coords, mode="cubic", fill=0.5, channels_last=True),
            torch_impl.splat(grid[None, ..., 0], coords, (1, 1, 4, 5)),
            torch_impl.grid_sample(image, grid, "bilinear", "border", True),
            torch_impl.grid_sample(image, grid, "nearest", "reflection", False),
            torch_impl.grid_sample(image, grid, "bilinear", "reflection", True),
            torch_impl.map_coordinates(image[0, 0], rows, 1, "constant"),
            torch_impl.map_coordinates(image[0, 0], rows, 1, "wrap"),
            torch_impl.map_coordinates(image[0, 0], rows, 0, "mirror"),
            draw.polygons(coords, (4, 5)),
            torch_impl.taps((4,), coords[..., :1]),
            torch_impl.soft_rasterize(faces, faces.abs(), 4, sigma_val=1e-2, texture_type="vertex"),
        )


def public_objects():
    """Every public function and class, by the name under which it is imported."""
    named = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (torch_impl, draw, mesh)
        for name in package.__all__
    }
    return {name: value for name, value in named.items() if not inspect.ismodule(value)}


def signature(value):
    """The parameters' names, kinds and defaults."""
    if isinstance(value, type) and issubclass(value, Exception):
        return value.__base__.__name__
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def schema(operator):
    return str(getattr(torch.ops.gridtruth, operator).default._schema)


def results_and_gradients(program, inputs):
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    results = program(*leaves)
    tensors = torch.utils._pytree.tree_leaves(results)
    gradients = torch.autograd.grad(sum(tensor.square().sum() for tensor in tensors), leaves)
    return torch.utils._pytree.tree_map(torch.detach, results), gradients


def record(folder):
    torch.manual_seed(0)
    faces = torch.rand(1, 2, 3, 3) * 2 + torch.tensor([-1, -1, 2])
    inputs = torch.rand(1, 2, 4, 5).double(), torch.rand(1, 2, 3, 2).double() * 3 - 1.5, faces.double()
    program = torch.export.export(Program(), inputs)
    for node in program.graph.nodes:
        # These hold the paths of the machine that records, and most of the file's bytes.
        for key in ("stack_trace", "from_node", "nn_module_stack", "source_fn_stack", "torch_fn"):
            node.meta.pop(key, None)
    torch.export.save(program, folder / "program.pt2")
    torch.save((inputs, results_and_gradients(Program(), inputs)), folder / "results.pt")
    (folder / "objects.pickle").write_bytes(pickle.dumps(public_objects()))
    interface = {
        "torch": str(torch.__version__).partition("+")[0],
        "signatures": {name: signature(value) for name, value in public_objects().items()},
        "modules": {name: value.__module__ for name, value in public_objects().items()},
        "schemas": {operator: schema(operator) for operator in OPERATORS},
    }
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
