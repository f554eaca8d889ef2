"""Drawing that is differentiable in every position, width and colour, and a loss that reaches from afar."""

from ref_jax.draw.loss import match_loss
from ref_jax.draw.shapes import beziers, ellipses, lines, polygons, rectangles

__all__ = ["beziers", "ellipses", "lines", "match_loss", "polygons", "rectangles"]
