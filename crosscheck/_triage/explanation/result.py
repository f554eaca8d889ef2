"""One worked sample, and the same in words."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from gridtruth.options import SPLINES

_AXES = {1: ("pos",), 2: ("row", "col"), 3: ("depth", "row", "col"), 4: ("time", "depth", "row", "col")}
_MOST_FOLDS = 6


@dataclass(frozen=True, repr=False)
class Sample:
    """What is to be explained."""

    function: str
    options: dict[str, Any]
    mode: str  # these two in `sample`'s names
    padding: str
    image: np.ndarray  # (C, *S)
    counts_up: bool  # whether the image was made from a size
    point: np.ndarray  # as it was given


@dataclass(frozen=True, repr=False)
class Explanation(Sample):
    # The point in pixels and in array order: converted, then folded, then clamped, then rounded.
    pixel: np.ndarray
    folded: np.ndarray
    clamped: np.ndarray
    position: np.ndarray
    # Per tap: where it lies in the extended image, which pixel stands there, and what it adds.
    places: np.ndarray
    indices: np.ndarray
    on_fill: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # (T, C)
    result: np.ndarray  # (C,)
    derivative: np.ndarray  # (C, D), with respect to the point as it was given
    other: "Explanation | None" = None  # in the other type, if that is across a tie or a kink

    @property
    def dtype(self) -> str:
        """The type that it was computed in."""
        return self.position.dtype.name

    @property
    def size(self) -> tuple[int, ...]:
        return self.image.shape[1:]

    @property
    def terms(self) -> np.ndarray:
        return self.weights[:, None] * np.where(self.weights[:, None] == 0, 0, self.values)

    def plot(self, path: str | PathLike[str]) -> None:
        """Draws it, in the format of the path's suffix."""
        from crosscheck._triage.explanation.plotting import plot

        plot(self, path)

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        size = "x".join(map(str, self.size)) + "-pixel" * (len(self.size) == 1)
        image = f"a {size} image" + ", whose pixels count up from 1" * self.counts_up
        stored = self.image.dtype.name
        is_half = stored in ("float16", "bfloat16") and self.mode != "nearest"
        steps = {
            "To pixels": self._conversion(),
            "Folds": self._folds() or ["none"],
            "Neighbours": self._neighbours(),
            "Sum": [f"{self.function} returns {_numbers(self.result)}" + f", rounded to {stored}" * is_half],
            "Derivative": self._derivatives(),
            "Precision": self._precision(),
        }
        shown = [(name, lines) for name, lines in steps.items() if lines]
        blocks = [
            "\n   ".join([f"{number}. {name}", *lines]) for number, (name, lines) in enumerate(shown, 1)
        ]
        heading = f"{self.function}({options}) in {self.dtype}\nat {self._given()} of {image}"
        return "\n\n".join([heading, *blocks])

    __repr__ = __str__

    @property
    def _axes(self) -> tuple[str, ...]:
        return _AXES[len(self.size)]

    @property
    def _components(self) -> tuple[str, ...]:
        return tuple("xyz")[: len(self.size)] if self.function == "grid_sample" else self._axes

    def _given(self) -> str:
        return ", ".join(
            f"{name} = {_exactly(c)}" for name, c in zip(self._components, self.point, strict=True)
        )

    def _conversion(self) -> list[str]:
        if self.function != "grid_sample":
            return []
        formula = (
            "({c} + 1) / 2 * ({n} - 1)" if self.options["align_corners"] else "(({c} + 1) * {n} - 1) / 2"
        )
        rows = zip(
            self._axes[::-1], self._components, self.point, self.size[::-1], self.pixel[::-1], strict=True
        )
        return [
            f"{axis} = {formula.format(c=name, n='n')} = {formula.format(c=_exactly(c), n=n)}"
            f" = {_position(p)}"
            for axis, name, c, n, p in rows
        ]

    def _folds(self) -> list[str]:
        lines = []
        for axis, (name, n) in enumerate(zip(self._axes, self.size, strict=True)):
            stages = [stage[axis] for stage in (self.pixel, self.folded, self.clamped, self.position)]
            if stages[0] != stages[1] and self.mode == "cubic":
                lines.append(f"{name} {_position(stages[0])} is {_position(stages[1])}, less whole periods")
            elif stages[0] != stages[1]:
                lines += [f"{name} {line}" for line in self._reflections(stages[0], stages[1], n)]
                extent = (n - 1) / 2 if self.options["align_corners"] else n / 2
                component = _number((stages[1] - (n - 1) / 2) / (extent or 1))
                lines[-1] += f", which is {self._components[-1 - axis]} = {component}"
            for verb, before, after in zip(
                ("clamped", "rounded (ties to even)"), stages[1:], stages[2:], strict=False
            ):
                lines += [f"{name} {_position(before)} is {verb} to {_position(after)}"] * bool(
                    before != after
                )
            for place, index in dict(
                zip(self.places[:, axis].tolist(), self.indices[:, axis].tolist(), strict=True)
            ).items():
                if place != index:
                    lines += [f"the neighbour at {name} {line}" for line in self._tap_folds(place, index, n)]
        return lines

    def _tap_folds(self, place: int, index: int, n: int) -> list[str]:
        if self.padding in ("reflect", "mirror"):
            return self._reflections(place, index, n)
        fate = {"zeros": "is outside, and reads the fill", "wrap": f"wraps to {index}"}
        return [f"{place} {fate.get(self.padding, f'is clamped to {index}')}"]

    def _reflections(self, start: float, end: float, n: int) -> list[str]:
        """The mirrors on the way from `start` to `end`, which is where the oracle put it."""
        low, high = (0, n - 1) if self.padding == "mirror" else (-0.5, n - 0.5)
        lines: list[str] = []
        while not low <= start <= high and low < high and len(lines) < _MOST_FOLDS:
            edge = low if start < low else high
            lines.append(f"{_position(start)} reflects at {_number(edge)} to {_position(2 * edge - start)}")
            start = 2 * edge - start
        return lines + [f"{_position(start)} folds on to {_position(end)}"] * (
            not lines or not low <= start <= high
        )

    def _neighbours(self) -> list[str]:
        reads = [
            "fill" if fill else _numbers(index, True)
            for fill, index in zip(self.on_fill, self.indices, strict=True)
        ]
        columns = [
            [f"({', '.join(self._axes)})", *(_numbers(place, True) for place in self.places), ""],
            ["reads", *reads, "total"],
            ["weight", *map(_number, self.weights), _number(self.weights.sum())],
            ["coefficient" if self.mode in SPLINES else "value", *map(_numbers, self.values), ""],
            ["product", *map(_numbers, self.terms), _numbers(self.terms.sum(axis=0))],
        ]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        return ["   ".join(cells).rstrip() for cells in zip(*padded, strict=True)]

    def _derivatives(self) -> list[str]:
        lines = [
            f"with respect to {name}: {_numbers(slopes)}"
            for name, slopes in zip(self._components, self.derivative.T, strict=True)
        ]
        weighed = "coefficient" if self.mode in SPLINES else "pixel"
        lines.append(f"with respect to each {weighed}: its weight above")
        whole, within = (
            self.position % 1 == 0,
            (self.position > 0) & (self.position < np.array(self.size) - 1),
        )
        if self.mode == "linear" and (whole & (within | (self.padding != "extrapolate"))).any():
            clamps = self.function == "grid_sample" and self.padding != "zeros"
            lines.append(
                "The point is on a kink, where the slope is the right-hand one"
                + (
                    " at the folded position, times the fold's sign, and 0 where it is clamped."
                    if clamps
                    else "."
                )
            )
        return lines

    def _precision(self) -> list[str]:
        if self.other is None:
            return []
        is_tie = self.mode == "nearest"
        lines = [f"float32 and float64 fall on different sides of a {'tie' if is_tie else 'kink'}:"]
        for side in (self, self.other):
            where = ", ".join(
                f"{axis} {_position(p)}" for axis, p in zip(self._axes, side.pixel, strict=True)
            )
            if is_tie:
                read = "the fill" if side.on_fill[0] else _numbers(side.indices[0], True)
                outcome = f"reads {read} and returns {_numbers(side.result)}"
            else:
                slopes = zip(self._components, side.derivative.T, strict=True)
                outcome = "has slopes of " + " and ".join(f"{_numbers(s)} in {name}" for name, s in slopes)
            lines.append(f"in {side.dtype} the point is at {where}, {outcome}")
        return [*lines, "Within rounding, either side is right."]


def _number(value: float) -> str:
    return f"{value + 0.0:.0f}" if float(value).is_integer() else f"{value + 0.0:.7g}"


def _exactly(value: float) -> str:
    """The fewest digits that give the number back in its own type."""
    return str(value + 0).removesuffix(".0")


def _position(value: float) -> str:
    """A position beside a whole or a half pixel must not look as if it were on it."""
    short = _number(value)
    return _exactly(value) if float(short) % 0.5 == 0 and value % 0.5 != 0 else short


def _numbers(values: Iterable[float], brackets: bool = False) -> str:
    words = [_number(value) for value in values]
    return f"({', '.join(words)})" if brackets or len(words) > 1 else words[0]
