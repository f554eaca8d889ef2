"""Makes painting an operator."""

from collections.abc import Sequence

from torch import Tensor

from torch_impl._backends.portable import drawing
from torch_impl._ops import jets
from torch_impl._ops.library import OPS, frozen

jets.register(
    jets.Renderer(
        "paint",
        public_name="A shape of torch_impl.draw",
        options="str kind",
        extent="SymInt channels, SymInt[] size",
        results="Tensor",
        extent_of=lambda picture: (picture.shape[1], picture.shape[2:]),
        render=drawing.paint,
        empty=lambda shapes, kind, channels, size: shapes.new_empty(shapes.shape[0], channels, *size),
        gradient=drawing.paint_gradient,
    )
)


def paint(shapes: Tensor, kind: str, channels: int, size: Sequence[int]) -> Tensor:
    """Paints shapes `(N, K, G)` over black, giving `(N, channels, *size)`.

    `drawing.painting` describes the `G` numbers of a shape.
    """
    return OPS.paint.default(shapes.unsqueeze(1), kind, channels, frozen(size))
