"""A file of results: one of its cases as a subject, and the keys that it should not have."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from crosscheck._core.call import Call
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.errors import UsageError
from crosscheck._core.probe import Probe, Request
from crosscheck._core.text import label
from crosscheck._engine.exported import FIELDS, expected_probes, stored_dtype
from crosscheck._judge.expectation import Expectation
from crosscheck._judge.findings import Findings, Mismatch, mismatched
from crosscheck._judge.observation import Observation
from gridtruth.dtypes import FLOATS

_FILE_KEYS = ("format", "version", "name", "device", "cases")
_CASE_KEYS = ("id", "unsupported", *FIELDS.values())
_ITEM_KEYS = ("part", "by", "value")
# A port may write its results into a copy of the export.
_EXPORTED_KEYS = {
    _FILE_KEYS: ("gridtruth", "operation", "seed", "order", "kinks"),
    _CASE_KEYS: ("arguments", "output_dtypes", "cotangents", "near_kink"),
    _ITEM_KEYS: ("rtol", "atol"),
}
_LONGEST_REASON = 400
_MOST_KEYS = 5  # that a verdict names


def unknown_keys(results: dict[str, Any]) -> list[str]:
    """A sentence for the verdict, if the file has keys that are not read: they may be misspelt ones."""
    cases = results["cases"]
    lists = [case[field] for case in cases for field in FIELDS.values() if isinstance(case.get(field), list)]
    items = [item for listed in lists for item in listed if isinstance(item, dict)]
    found: dict[str, str] = {}
    for known, objects in ((_CASE_KEYS, cases), (_ITEM_KEYS, items), (_FILE_KEYS, [results])):
        for key in dict.fromkeys(key for one in objects for key in one):
            if key not in (*known, *_EXPORTED_KEYS[known]):
                meant = "".join(f' (did you mean "{word}"?)' for word in get_close_matches(key, known, n=1))
                found.setdefault(key, f'"{label(key)}"{meant}')
    named = list(found.values())[:_MOST_KEYS]
    more = f" and {len(found) - len(named)} more" * (len(found) > len(named))
    return [f"Unknown keys in the results were ignored: {', '.join(named)}{more}"] if found else []


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    title: str
    device: str
    answer: dict[str, Any] | None  # None if the file has no entry for the case
    expectation: Expectation
    where: str  # the file and the case, for errors

    def observe(self, call: Call, request: Request) -> Observation:
        if self.answer is None:
            reason = 'the file has no entry for it; to leave a case out, give it "unsupported"'
            return Observation(findings=mismatched("no result", reason))
        if self.answer.get("unsupported"):
            return Observation(
                findings=Findings(unsupported=[label(str(self.answer["unsupported"]), _LONGEST_REASON)])
            )
        seen = _observation(self.answer, self.expectation, self.where)
        wrong = _wrong_shapes(seen, self.expectation)
        return Observation(findings=Findings(mismatches=wrong)) if wrong else seen


def _observation(answer: dict[str, Any], expectation: Expectation, where: str) -> Observation:
    seen, wanted = Observation(), expected_probes(expectation)
    for kind, field in FIELDS.items():
        items = answer.get(field) or []
        if not isinstance(items, list) or not all(
            isinstance(i, dict) and isinstance(i.get("value"), np.ndarray) for i in items
        ):
            raise UsageError(
                f'{where}: "{field}" must be a list of objects whose "value" has a "shape" and "data"'
            )
        for item in items:
            probe = Probe(kind, item.get("by", ""), item.get("part", 0))
            if probe not in wanted:
                asked = ", ".join(probe.describe(2) for probe in wanted)
                raise UsageError(f"{where} gives the {probe.describe(2)}, but the export asks for: {asked}")
            if probe in seen.values:
                raise UsageError(f"{where} gives the {probe.describe(2)} twice")
            seen.values[probe] = _as_stored(item["value"], stored_dtype(probe, expectation))
    outputs = [probe for probe in wanted if probe.kind == "output"]
    if any(probe not in seen.values for probe in outputs):
        raise UsageError(f'{where} needs {len(outputs)} "outputs", or "unsupported"')
    seen.outputs = [seen.values[probe] for probe in outputs]
    seen.findings = Findings(
        omitted=[f"no {probe.describe()} in the results" for probe in wanted if probe not in seen.values]
    )
    return seen


def _as_stored(value: np.ndarray, dtype: str) -> np.ndarray:
    """Numbers take the case's type, unless that would round a wrong integer to a right one."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = value.astype(numpy_dtype(dtype))
    return converted if dtype in FLOATS or np.array_equal(converted, value) else value


def _wrong_shapes(seen: Observation, expectation: Expectation) -> list[Mismatch]:
    return [
        Mismatch("wrong shape", f"the {probe.describe()} has shape {value.shape}; expected shape {shape}")
        for probe, value in seen.values.items()
        if value.shape != (shape := expectation.answers.values[probe].shape)
    ]
