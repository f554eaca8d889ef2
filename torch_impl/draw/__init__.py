"""Drawing, differentiable in every position, width and colour, and a loss that finds shapes from afar."""

from torch_impl.draw.loss import match_loss
from torch_impl.draw.shapes import beziers, ellipses, lines, polygons, rectangles

__all__ = ["beziers", "ellipses", "lines", "match_loss", "polygons", "rectangles"]
