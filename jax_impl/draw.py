"""Differentiable drawing, which is `ref_jax`'s on every device."""

from ref_jax.draw import beziers, ellipses, lines, match_loss, polygons, rectangles

__all__ = ["beziers", "ellipses", "lines", "match_loss", "polygons", "rectangles"]
