"""PyTorch."""

from crosscheck._frameworks.base import Dialect, Framework

TORCH = Framework(
    name="torch",
    aliases=("pytorch",),
    dialect=Dialect(
        imports="import torch",
        array="torch.tensor({values}, dtype=torch.{dtype}{device})",
        gradient="{name}.requires_grad_()\nloss = {loss} + 0 * {name}.sum()\n"
        "(gradient,) = torch.autograd.grad(loss, {name})",
        strided="{name} = {name}.new_ones({length})"
        ".as_strided({name}.shape, {strides}, {offset}).copy_({name})",
    ),
    survives_fork=True,
)
