"""One case in a file of cases: written from its expected answers, and read back from its arrays alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from crosscheck._core.capacity import MOST_REPEATS
from crosscheck._core.dtypes import epsilon, finite_magnitudes, largest
from crosscheck._core.errors import UsageError, summarize
from crosscheck._core.probe import Probe, make_request
from crosscheck._engine import oracle
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.limits import Tolerance
from crosscheck._operations.operation import Operation

FIELDS = {"output": "outputs", "gradient": "gradients", "jacobian": "jacobians"}


def stored_dtype(probe: Probe, expectation: Expectation) -> str:
    """The type in which a right implementation returns that probe."""
    call = expectation.call
    if probe.argument:
        return call.arrays[probe.argument].dtype.name
    declared = call.result_dtypes[probe.part] if call.result_dtypes else None
    return declared or expectation.answers.outputs[probe.part].dtype.name


def expected_probes(expectation: Expectation) -> list[Probe]:
    call = expectation.call
    wanted = ("", *call.differentiable)
    return [p for p in expectation.answers.values if p.argument in wanted and p.kind not in call.unspecified]


def write_case(case: str, expectation: Expectation) -> dict[str, Any]:
    call, request = expectation.call, expectation.request
    entry: dict[str, Any] = {
        "id": case,
        "arguments": call.arguments,
        "output_dtypes": [
            stored_dtype(Probe("output", part=i), expectation) for i in range(len(request.shapes))
        ],
        "cotangents": request.cotangents if request.order and call.differentiable else None,
        "near_kink": None,
        **{name: [] for name in FIELDS.values()},
    }
    if request.off_kinks is not None and not request.off_kinks.all():
        entry["near_kink"] = np.broadcast_to(~request.off_kinks, request.shapes[-1])
    for probe in expected_probes(expectation):
        value, stored = expectation.answers.values[probe], stored_dtype(probe, expectation)
        rtol = (call.accuracy.relative + epsilon(stored)) * bool(epsilon(stored))
        limit = Tolerance().limits(probe, call, expectation.answers, stored).limit * bool(epsilon(stored))
        rtol *= not (call.accuracy.exact and probe.kind == "output")
        atol = largest(limit - rtol * finite_magnitudes(value))
        by = {"by": probe.argument} if probe.argument else {}
        entry[FIELDS[probe.kind]].append(
            {"part": probe.part, **by, "value": value, "rtol": rtol, "atol": atol}
        )
    return entry


def read_case(
    operation: Operation, entry: dict[str, Any], order: int, where: str, *, either: bool
) -> Expectation:
    """The oracle's answers for the stored arguments and cotangents.

    They are taken anew, since they know more than the file: each element's limit, and either side of a kink.
    The id plays no part, so a file outlives any change to the cases.
    """
    try:
        stored = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in entry["arguments"].items()
        }
        for name in ("segments", "samples"):
            if np.max(stored.get(name, 0)) > MOST_REPEATS:
                raise ValueError(f"its {name} are over the limit of {MOST_REPEATS}")
        call = replace(operation.call(stored), dense=bool(entry.get("jacobians")))
        call = call.on_either_side() if either else call
        parts = oracle.result_like(operation.name, call)
        # An argument such as `size` could ask for far more than the file holds.
        if {item["part"]: item["value"].shape for item in entry["outputs"]} != dict(
            enumerate(p.shape for p in parts)
        ):
            raise ValueError(f"its outputs are not of the shapes {[part.shape for part in parts]}")
        request = make_request(call, parts, order, np.random.default_rng(0))
        if entry.get("cotangents"):
            pairs = zip(entry["cotangents"], request.shapes, strict=True)
            cotangents = [c if c is None else c.astype(np.float64).reshape(shape) for c, shape in pairs]
            request = replace(request, cotangents=cotangents)
        expectation = oracle.answer(operation.name, call, request)
        changed = [item for item in entry["outputs"] if not _agrees(item, expectation)]
    except (AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        reason = summarize(error.__cause__ or error)
        raise UsageError(
            f"{where} is not a whole case of {operation.name} ({reason}); export it again"
        ) from error
    if changed:
        raise UsageError(
            f"{where} was changed: its outputs do not follow from its arguments; export it again"
        )
    return expectation


def _agrees(item: dict[str, Any], expectation: Expectation) -> bool:
    """Whether a stored output is the oracle's, within the limit that the file itself gives."""
    right = expectation.answers.outputs[item["part"]]
    close = np.isclose(item["value"].astype(np.float64), right, item["rtol"], item["atol"], equal_nan=True)
    off_kinks = expectation.request.off_kinks
    if off_kinks is not None and not off_kinks.all():
        close |= ~off_kinks  # The machine that exported it may have rounded to the other side.
    return bool(np.all(close))
