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
        strides={
            "transposed": "{name} = {name}.permute({backwards}).contiguous().permute({backwards})",
            "sliced": "{name} = torch.stack([torch.ones_like({name}), {name}], -1)[..., 1]",
        },
    ),
    can_crash=True,
)
