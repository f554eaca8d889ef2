"""The painter behind `torch_impl.draw`. No other backend has one, so it runs whichever is chosen."""

from torch_impl._backends.portable.drawing.painting import paint, paint_gradient

__all__ = ["paint", "paint_gradient"]
