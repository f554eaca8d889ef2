"""Each mode is a table that all backends read: one polynomial per tap, in the position `t` within a cell.

A kernel of `K` taps has degree `K - 1`. With `K` even, `t = p - floor(p)`; with `K` odd, cells are centred
on pixels and `t` is the fraction of `p + 0.5`. The first tap lies `(K - 1) // 2` pixels before the cell's.
"""

import math

Table = tuple[tuple[float, ...], ...]  # [tap][power of t]


def _keys(a: float) -> Table:
    return (
        (0, a, -2 * a, a),
        (1, 0, -a - 3, a + 2),
        (0, -a, 2 * a + 3, -a - 2),
        (0, 0, a, -a),
    )


def _bspline(degree: int) -> Table:
    """Expands the B-spline's sum of truncated powers, in integers."""

    def coefficient(piece: int, power: int) -> float:
        total = sum(
            (-1) ** knot * math.comb(degree + 1, knot) * (piece - knot) ** (degree - power)
            for knot in range(piece + 1)
        )
        return total * math.comb(degree, power) / math.factorial(degree)

    powers = range(degree + 1)
    return tuple(tuple(coefficient(degree - tap, power) for power in powers) for tap in powers)


TABLES: dict[str, Table] = {
    "nearest": _bspline(0),
    "linear": _bspline(1),
    "cubic": _keys(-0.75),
    "catmull_rom": _keys(-0.5),
    **{f"spline{degree}": _bspline(degree) for degree in (2, 3, 4, 5)},
}

# These are the poles of the recursive filters that turn pixels into a spline's coefficients.
POLES: dict[str, tuple[float, ...]] = {
    "spline2": (-0.17157287525380990240,),
    "spline3": (-0.26794919243112270647,),
    "spline4": (-0.36134122590022017709, -0.013725429297339121360),
    "spline5": (-0.43057534709997379185, -0.043096288203264653823),
}


def derivative(mode: str, order: int) -> Table:
    """Returns the table of a derivative of the weights, which is still `K` by `K`."""
    table = TABLES[mode]
    for _ in range(order):
        table = tuple([(*[power * row[power] for power in range(1, len(row))], 0) for row in table])
    return table
