"""`export`: the cases of `check` with their right answers, for a port that has no Python."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import numpy as np

from crosscheck import oracle
from crosscheck.cases.case import Case, Only
from crosscheck.cases.selection import select_cases
from crosscheck.comparison import limits
from crosscheck.dtypes import epsilon, finite_magnitudes, largest
from crosscheck.errors import UsageError
from crosscheck.exchange import container
from crosscheck.files import check_writable, version
from crosscheck.oracle import Expectation
from crosscheck.probes import Probe
from crosscheck.tolerance import Tolerance

FIELDS = {"output": "outputs", "gradient": "gradients", "jacobian": "jacobians"}


def export(
    *paths: str | PathLike[str],
    like: str,
    level: str = "core",
    only: Only | None = None,
    dtypes: Sequence[Any] | None = None,
    order: int = 1,
    channels_last: bool = False,
    seed: int = 0,
    progress: Callable[[int, int, str], None] = lambda *_: None,
) -> int:
    """Writes the cases to each path, as JSON or `.npz` by its suffix, and returns their number.

    The options are those of `check`. `order` is 0 for outputs alone, or 1 for gradients and Jacobians too.
    """
    if not paths or order not in (0, 1):
        raise UsageError(
            f"export needs a path, and an order of 0 or 1; got {len(paths)} paths and order {order!r}"
        )
    for path in paths:
        container.check_suffix(path)
        check_writable(path)
    cases = select_cases(like, level, only, dtypes, channels_last, seed)
    cases = [case for case in cases if case.options.get("strides", "contiguous") == "contiguous"]
    if not cases:
        raise UsageError("only: a file has no strides, so it holds the contiguous cases alone")
    entries = []
    for case, expectation in zip(
        cases, oracle.expect_all([(case, case.call()) for case in cases], order), strict=True
    ):
        entries.append(_entry(case, expectation))
        progress(len(entries), len(cases), case.id)
    header = {"format": container.CASES, "version": container.VERSION, "gridtruth": version()}
    for path in paths:
        container.write(path, {**header, "operation": like, "seed": seed, "order": order, "cases": entries})
    return len(entries)


def stored_dtype(probe: Probe, expectation: Expectation) -> str:
    """The type in which a right implementation returns that probe."""
    call = expectation.call
    if probe.argument:
        return call.arrays[probe.argument].dtype.name
    declared = call.result_dtypes[probe.part] if call.result_dtypes else None
    return declared or expectation.base.outputs[probe.part].dtype.name


def expected_probes(expectation: Expectation) -> list[Probe]:
    call = expectation.call
    wanted = ("", *call.differentiable)
    return [p for p in expectation.base.values if p.argument in wanted and p.kind not in call.unspecified]


def _entry(case: Case, expectation: Expectation) -> dict[str, Any]:
    call, request = expectation.call, expectation.request
    entry: dict[str, Any] = {
        "id": case.id,
        "arguments": call.arguments,
        "output_dtypes": [
            stored_dtype(Probe("output", part=i), expectation) for i in range(len(request.shapes))
        ],
        "cotangents": request.cotangents if request.order and call.differentiable else None,
        "near_kink": None,
        **{name: [] for name in FIELDS.values()},
    }
    if request.steady is not None and not request.steady.all():
        entry["near_kink"] = np.broadcast_to(~request.steady, request.shapes[-1])
    for probe in expected_probes(expectation):
        value, stored = expectation.base.values[probe], stored_dtype(probe, expectation)
        rtol = (call.accuracy.relative + epsilon(stored)) * bool(epsilon(stored))
        limit = limits(probe, call, expectation.base, Tolerance(), stored)[0] * bool(epsilon(stored))
        atol = largest(limit - rtol * finite_magnitudes(value))
        by = {"by": probe.argument} if probe.argument else {}
        entry[FIELDS[probe.kind]].append(
            {"part": probe.part, **by, "value": value, "rtol": rtol, "atol": atol}
        )
    return entry
