"""Shapely's area of a shape in each pixel."""

import numpy as np
import pytest
import shapely

SIZE = (19, 26)


def shares(shape, side=1.0, size=SIZE):
    rows, cols = np.indices(size) + 0.5
    squares = shapely.box(rows - side / 2, cols - side / 2, rows + side / 2, cols + side / 2)
    shapely.prepare(shape)
    areas, met = np.zeros(size), shapely.intersects(shape, squares)
    areas[met] = shapely.area(shapely.intersection(squares[met], shape))
    return areas / side**2


def assert_near_the_true_area(found, exact):
    touched = (exact > 0) | (found > 0)
    assert np.abs(found - exact)[touched].mean() < 0.03
    assert found.sum() == pytest.approx(exact.sum(), rel=0.05)
