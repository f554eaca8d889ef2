"""Holds what a function gave against what was expected, probe by probe and element by element."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from crosscheck.call import Call
from crosscheck.dtypes import epsilon, finite_magnitudes, is_float
from crosscheck.errors import CrashError, place_of, summarize
from crosscheck.operations.operation import Parts
from crosscheck.oracle import Expectation
from crosscheck.probes import Observation, Probe
from crosscheck.report.outcome import Evidence, Measurement, Mismatch, Outcome
from crosscheck.tolerance import Tolerance

_EVIDENCE_SIDE = 320


@dataclass(frozen=True)
class Judge:
    tolerance: Tolerance = field(default_factory=Tolerance)
    align: Callable[[Call, Parts, Parts], tuple[Parts, Parts]] | None = None
    widens: bool = False  # whether a result may have a wider type than expected, as is NumPy's habit

    def judge(self, outcome: Outcome, expectation: Expectation, seen: Observation) -> Outcome:
        """Fills in `outcome`. Where a probe fails, those that follow from it are not reported as well."""
        outcome.near_kinks, outcome.omitted = expectation.near_kinks, list(dict.fromkeys(seen.omitted))
        for kind, error in seen.errors.items():
            record_error(outcome, kind, error)
        if "output" in seen.errors:
            return outcome
        outcome.mismatches += self._form(expectation, seen)
        if any(m.cause == "wrong shape" for m in outcome.mismatches) or any(
            map(np.iscomplexobj, seen.outputs)
        ):
            return outcome
        if self.align:
            try:
                expectation, seen = self._aligned(expectation, seen)
            except ValueError as error:
                outcome.mismatches.append(Mismatch("wrong output", str(error)))
                return outcome
        self.measure(outcome, expectation, seen)
        if not outcome.mismatches:
            outcome.mismatches += _connections(expectation.base, seen)
        return outcome

    def measure(self, outcome: Outcome, expectation: Expectation, seen: Observation) -> None:
        failed: set[tuple[str, int]] = set()
        parts = len(expectation.request.shapes)
        halves = any(is_float(array) and array.itemsize == 2 for array in expectation.call.arrays.values())
        outcome.precision = "16-bit" if halves else expectation.call.accuracy.compute
        for probe in sorted(seen.values, key=lambda probe: _ORDER.index(probe.kind)):
            if probe not in expectation.base.values or probe.kind in expectation.call.unspecified:
                continue
            expected, error, share, scale, limit = self._compare(probe, expectation, seen)
            # A finite difference across a jump is huge, and says nothing of the function's own error.
            own = np.maximum(error - seen.uncertainty.get(probe, 0.0), 0)
            worst = (float(array.max(initial=0.0)) for array in (own, _ratio(own, scale), share))
            measurement = Measurement(probe.kind, probe.argument, probe.part, share.size, *worst)
            outcome.measurements.append(measurement)
            if measurement.share <= 1:
                continue
            follows = ("", probe.part) in failed or (probe.argument, probe.part) in failed
            if not follows and not (failed and probe.kind in ("forward", "second")):
                actual = seen.values[probe]
                outcome.mismatches.append(
                    _mismatch(probe, parts, expectation, expected, actual, error, limit)
                )
            failed.add((probe.argument, probe.part))
        if outcome.mismatches:
            _attach_jacobians(outcome, expectation, seen)

    def _form(self, expectation: Expectation, seen: Observation) -> list[Mismatch]:
        wanted, got = expectation.request.shapes, [part.shape for part in seen.outputs]
        if got != wanted:
            shown = [shapes[0] if len(shapes) == 1 else shapes for shapes in (got, wanted)]
            return [Mismatch("wrong shape", "the result has shape {}; expected shape {}".format(*shown))]
        return [
            Mismatch("wrong dtype", f"the result has dtype {part.dtype.name}; expected {dtype}")
            for part, dtype in zip(seen.outputs, expectation.call.result_dtypes, strict=False)
            if dtype not in (None, part.dtype.name) and not (self.widens and part.dtype == np.float64)
        ]

    def _aligned(self, expectation: Expectation, seen: Observation) -> tuple[Expectation, Observation]:
        assert self.align is not None

        def with_outputs(observation: Observation, parts: Parts) -> Observation:
            outputs = {Probe("output", part=index): part for index, part in enumerate(parts)}
            return replace(observation, values={**observation.values, **outputs})

        expected, actual = self.align(expectation.call, expectation.base.outputs, seen.outputs)
        return replace(expectation, base=with_outputs(expectation.base, expected)), with_outputs(seen, actual)

    def _compare(self, probe: Probe, expectation: Expectation, seen: Observation) -> tuple[np.ndarray, ...]:
        """Per element: what is expected, the error, its share of the limit, the terms' scale, the limit."""
        best = self._against(probe, expectation.call, expectation.base, seen)
        sides: Iterable[Observation] = expectation.sides() if (best[2] > 1).any() else ()
        for side in sides:
            other = self._against(probe, expectation.call, side, seen)
            best = tuple(np.where(other[2] < best[2], new, old) for new, old in zip(other, best, strict=True))
            if not (best[2] > 1).any():
                break
        return best

    def _against(
        self, probe: Probe, call: Call, right: Observation, seen: Observation
    ) -> tuple[np.ndarray, ...]:
        expected, actual = right.values[probe], seen.values[probe]
        if not (is_float(expected) or is_float(actual)):
            error = np.where(expected == actual, 0, np.abs(expected.astype(float) - actual).clip(1))
            return (
                expected,
                error,
                np.where(error > 0, np.inf, 0.0),
                np.ones(error.shape),
                np.zeros(error.shape),
            )
        stored = max(expected.dtype.name, actual.dtype.name, key=epsilon)
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
        limit, scale = limits(probe, call, right, self.tolerance, stored)
        limit = limit + seen.uncertainty.get(probe, 0.0) + right.uncertainty.get(probe, 0.0)
        with np.errstate(invalid="ignore", over="ignore"):
            error = np.abs(actual - expected)
        if not np.isfinite(error).all():
            # Whether a derivative that is not finite is NaN or infinite is not specified.
            both = ~np.isfinite(expected) & ~np.isfinite(actual)
            same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
            agree = same if probe.kind == "output" and not call.is_derivative else both
            error = np.where(np.isfinite(error), error, np.where(agree, 0, np.inf))
        return expected, error, _ratio(error, limit), scale, limit


_ORDER = ("output", "gradient", "jacobian", "forward", "second")


def limits(
    probe: Probe, call: Call, right: Observation, tolerance: Tolerance, stored: str
) -> tuple[np.ndarray, np.ndarray]:
    """Per element of a probe, the largest error that passes and the scale of the terms behind it."""
    sizes, accuracy = finite_magnitudes(right.values[probe]), call.accuracy
    along = [(name,) for name in call.wrt] if probe.kind in ("forward", "second") else [()]
    floor = max(accuracy.floor(sizes, (probe.argument, *other)) for other in along)
    scale = floor + sizes + (finite_magnitudes(right.loads[probe]) if probe in right.loads else 0.0)
    return tolerance.limit(accuracy, sizes, scale, stored), scale


def record_error(outcome: Outcome, kind: str, error: Exception, who: str = "") -> None:
    what = ("" if kind == "output" else f"{Probe(kind).describe()}: ") + who
    if isinstance(error, NotImplementedError):
        outcome.unsupported.append(what + "raised " * bool(who) + summarize(error))
    elif isinstance(error, CrashError):
        # Which probe it was is not known, so seeing it again takes them all.
        outcome.mismatches.append(Mismatch("crash", str(error), Probe("gradient"), raised=True))
    else:
        cause, message = f"{what}raised {type(error).__name__}", f"{what}raised {summarize(error)}"
        message += f" (at {place})" if (place := place_of(error)) else ""
        outcome.mismatches.append(Mismatch(cause, message, Probe(kind), raised=True))


def _ratio(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(error == 0, 0.0, np.where(np.isinf(error), np.inf, error / size))


def _connections(right: Observation, seen: Observation) -> list[Mismatch]:
    return [
        Mismatch(
            f"gradient of part {part} on one side only",
            f"part {part} has {'a' if connected else 'no'} gradient, but the reference's has "
            + ("none" if connected else "one"),
        )
        for part, connected in seen.connected.items()
        if right.connected.get(part, connected) != connected
    ]


def _mismatch(
    probe: Probe,
    parts: int,
    expectation: Expectation,
    expected: np.ndarray,
    actual: np.ndarray,
    error: np.ndarray,
    bounds: np.ndarray,
) -> Mismatch:
    call, name = expectation.call, probe.describe(parts)
    share = _ratio(error, bounds)
    wrong = np.flatnonzero(share > 1)
    # The first of the worst, so that among infinite shares the largest error is named.
    worst = int(wrong[np.lexsort((-error.ravel()[wrong], -share.ravel()[wrong]))[0]])
    index = tuple(int(i) for i in np.unravel_index(worst, share.shape))
    mismatch = Mismatch(
        f"wrong {name}", "", probe, index, expected[index].item(), np.asarray(actual[index]).item()
    )
    mismatch.wrong, mismatch.evidence = (
        len(wrong),
        Evidence(_thumbnail(_error_map(probe, expectation, error))),
    )
    where = ""
    points = _points_of(probe, expectation, wrong, worst, share.shape)
    if points is not None and call.positions is not None:
        argument = call.arrays[call.positions.argument]
        mismatch.points = np.unique(points[1:])
        mismatch.coordinate = tuple(call.positions.components(argument)[points[0]].tolist())
        mismatch.pixel = tuple(call.positions.pixels(argument)[points[0]].tolist())
        where = f", {call.positions.argument} {_numbers(mismatch.coordinate)}"
        where += (
            f" = pixel {_numbers(mismatch.pixel)}" if str(mismatch.pixel) != str(mismatch.coordinate) else ""
        )
        where += f" of {'x'.join(map(str, call.positions.size))}"
    dropped = probe.kind != "output" and not np.any(actual)
    mismatch.limit = float(np.asarray(bounds)[index])
    limit = f", limit {mismatch.limit:.2g}" if np.isfinite(share[index]) else ""
    mismatch.message = (
        f"{name} at {list(index)}{where}: expected {mismatch.expected!r}, got {mismatch.actual!r} "
        f"(error {error[index]:.2g}{limit}); {len(wrong)} of {share.size} elements differ"
        + ("; no gradient flows at all" if dropped else "")
    )
    return mismatch


def _numbers(values: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:.9g}' for value in values)})"


def _points_of(
    probe: Probe, expectation: Expectation, wrong: np.ndarray, worst: int, shape: tuple[int, ...]
) -> np.ndarray | None:
    """The point behind the `worst` element of a probe, then behind each `wrong` one, if there is one."""
    positions, elements = expectation.call.positions, np.concatenate([[worst], wrong])
    if positions is None:
        return None
    argument = expectation.call.arrays[positions.argument]
    if probe.kind in ("gradient", "second") or positions.owners is None:
        return (
            positions.point_of(elements % argument.size, argument.shape)
            if probe.argument == positions.argument
            else None
        )
    result = shape[: len(expectation.request.shapes[probe.part])]
    return np.broadcast_to(positions.owners, result).flat[elements // prod(shape[len(result) :])]


def _error_map(probe: Probe, expectation: Expectation, error: np.ndarray) -> np.ndarray:
    """The error as a matrix: a Jacobian as itself, the rest along their two longest axes."""
    if probe.kind == "jacobian":
        return error.reshape(prod(expectation.request.shapes[probe.part]), -1)
    error = np.atleast_2d(error)
    return error.max(axis=tuple(np.argsort(error.shape, kind="stable")[:-2]))


def _thumbnail(matrix: np.ndarray) -> np.ndarray:
    """At most `_EVIDENCE_SIDE` a side, each cell the most extreme of its block."""
    matrix = matrix.astype(np.float64)
    for axis, length in enumerate(matrix.shape):
        starts = np.arange(0, length, -(-length // _EVIDENCE_SIDE))
        high, low = np.maximum.reduceat(matrix, starts, axis), np.minimum.reduceat(matrix, starts, axis)
        matrix = np.where(-low > high, low, high)
    with np.errstate(over="ignore"):
        return matrix.astype(np.float32)


def _attach_jacobians(outcome: Outcome, expectation: Expectation, seen: Observation) -> None:
    """Gives each mismatch the Jacobians by its own argument, or else those that differ most."""
    dense = [m for m in outcome.measurements if m.kind == "jacobian" and m.elements]
    for mismatch in outcome.mismatches:
        if dense and mismatch.probe is not None and mismatch.evidence is not None:
            own = mismatch.probe.argument
            best = max(dense, key=lambda m: (m.argument == own, m.share > 1, -m.elements))
            probe, rows = (
                Probe("jacobian", best.argument, best.part),
                prod(expectation.request.shapes[best.part]),
            )
            pair = [_thumbnail(side.values[probe].reshape(rows, -1)) for side in (expectation.base, seen)]
            mismatch.evidence = Evidence(mismatch.evidence.errors, best.argument, *pair)
