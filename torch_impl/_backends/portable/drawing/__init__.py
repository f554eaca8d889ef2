"""Paints the shapes of `torch_impl.draw`. No other backend has a painter, so this one always runs."""

from torch_impl._backends.portable.drawing.painting import paint, paint_gradient

__all__ = ["paint", "paint_gradient"]
