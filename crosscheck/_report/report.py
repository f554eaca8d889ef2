"""The report: its verdict, its rows and its JSON."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

from crosscheck._core.files import jsonable, version, write_atomically
from crosscheck._core.text import one_line
from crosscheck._judge.findings import EITHER_HINT, OTHER_SIDE
from crosscheck._report.coverage import Coverage
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.grouping import (
    Failure,
    Unsupported,
    by_row,
    counted,
    group_failures,
    group_unsupported,
)
from crosscheck._report.outcome import Outcome

FORMAT, VERSION = "gridtruth-report", 1


class MismatchError(AssertionError):
    """Raised by `Report.raise_if_failed`. Test runners count it as a failure, not as an error."""


@dataclass(frozen=True)
class Row:
    """One operation on one implementation and device."""

    operation: str
    subject: str
    device: str
    outcomes: list[Outcome]

    @property
    def kernels(self) -> list[str]:
        return sorted({kernel for outcome in self.outcomes for kernel in outcome.kernels})

    def count(self, status: str) -> int:
        return sum(outcome.status == status for outcome in self.outcomes)

    @property
    def status(self) -> str:
        return next(status for status in ("failed", "passed", "unsupported") if self.count(status))

    def worst(self, figure: str, precision: str | None = None) -> float | None:
        """The largest `error`, `relative` or `share`, over the cases of that precision or over all."""
        chosen = [outcome for outcome in self.outcomes if precision in (None, outcome.precision)]
        return max((getattr(m, figure) for outcome in chosen for m in outcome.measurements), default=None)


@dataclass(frozen=True, repr=False)
class Report:
    """What a comparison found. Printing it gives the table, the failures and what was not checked."""

    title: str
    outcomes: list[Outcome]
    inputs: list[str] = field(default_factory=list)  # the pictures that were used
    not_checked: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    # The failures with their snippets and diagnoses, where the outcomes were investigated.
    investigated: list[Failure] | None = field(default=None, kw_only=True)
    remarks: list[str] = field(default_factory=list, kw_only=True)  # sentences that the verdict ends with

    @property
    def passed(self) -> bool:
        """True if something was compared and nothing differed."""
        return not self.failures and any(outcome.compared for outcome in self.outcomes)

    @cached_property
    def failures(self) -> list[Failure]:
        """The mismatches, grouped by cause, the largest group first."""
        return group_failures(self.outcomes) if self.investigated is None else self.investigated

    @cached_property
    def unsupported(self) -> list[Unsupported]:
        """What raised `NotImplementedError`, grouped by its message."""
        return group_unsupported(self.outcomes)

    @property
    def diagnosis(self) -> Diagnosis | None:
        """For a failed `check` of a sampler: the convention that it follows where most cases fail."""
        return next((failure.diagnosis for failure in self.failures if failure.diagnosis), None)

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(outcome.device for outcome in self.outcomes))

    @property
    def rows(self) -> list[Row]:
        return [Row(*key, outcomes) for key, outcomes in by_row(self.outcomes).items()]

    @property
    def omissions(self) -> list[str]:
        """All that was not checked, and why."""
        omitted = Counter(reason for outcome in self.outcomes for reason in outcome.omitted)
        return [*self.not_checked, *(f"{reason} [{counted(n, 'case')}]" for reason, n in omitted.items())]

    @cached_property
    def coverage(self) -> Coverage | None:
        """For a `check`: what was exercised and what was not, by option, and the largest image."""
        return Coverage.of(self.settings["like"], self.outcomes) if "like" in self.settings else None

    @property
    def totals(self) -> dict[str, int]:
        statuses = Counter(outcome.status for outcome in self.outcomes)
        measured = [m for outcome in self.outcomes for m in outcome.measurements if m.elements]
        kinds = Counter(m.kind for m in measured if not m.estimated)
        return {
            "cases": len(self.outcomes),
            **{status: statuses[status] for status in ("passed", "failed", "unsupported")},
            "outputs": kinds["output"],
            "gradients": kinds["gradient"],
            "dense_jacobians": kinds["jacobian"],
            "whole_image_jacobians": sum(bool(o.whole_jacobian and o.compared) for o in self.outcomes),
            "forward_derivatives": kinds["forward"],
            "second_derivatives": kinds["second"],
            "finite_differences": sum(m.estimated for m in measured),
            "points_near_kinks": sum(outcome.near_kinks for outcome in self.outcomes if outcome.compared),
        }

    @property
    def verdict(self) -> str:
        """One line. Its counts are all out of every case, declined ones included."""
        return one_line(". ".join([self._counts, *(remark.removesuffix(".") for remark in self.remarks)]))

    @property
    def _counts(self) -> str:
        totals, devices = self.totals, " and ".join(self.devices)
        if self.failures:
            sides = all(failure.mismatch.cause == OTHER_SIDE for failure in self.failures)
            where = f", but only at ties or kinks: {EITHER_HINT}" * sides
            return f"FAILED: {totals['failed']} of {totals['cases']} cases differ on {devices}{where}"
        if not self.passed:
            return "FAILED: nothing was compared"
        partly = sum(outcome.compared and bool(outcome.unsupported) for outcome in self.outcomes)
        counts = {"unsupported": totals["unsupported"], "with unsupported derivatives": partly}
        declined = "; ".join(f"{count} {words}" for words, count in counts.items() if count)
        largest = "x".join(map(str, self.coverage.largest)) if self.coverage else ""
        extent = f", on inputs up to {largest}" * bool(largest) + f" ({declined})" * bool(declined)
        return f"PASSED: {totals['passed']} of {totals['cases']} cases agree on {devices}{extent}"

    def raise_if_failed(self) -> None:
        __tracebackhide__ = True
        if not self.passed:
            raise MismatchError(f"{self.verdict}\n\n{self}")

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, verbose: bool = False) -> str:
        """The report in plain text. Unless `verbose`, a long table has one row per implementation."""
        from crosscheck._report.text import as_text

        return as_text(self, verbose)

    def __repr__(self) -> str:
        return f"<Report of {one_line(self.title)}: {self.verdict}>"

    def __bool__(self) -> bool:
        """`assert check(...)` must not pass by default."""
        return self.passed

    def to_html(self, path: str | PathLike[str]) -> None:
        """Writes one self-contained page."""
        from crosscheck._report.html import as_html

        write_atomically(path, as_html(self).encode(errors="backslashreplace"))

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The report as JSON text, which is also written to `path` if one is given."""
        text = json.dumps(jsonable(self._document()), indent=1, allow_nan=False) + "\n"
        if path is not None:
            write_atomically(path, text.encode())
        return text

    def _document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "version": VERSION,
            "gridtruth": version(),
            "title": self.title,
            "passed": self.passed,
            "verdict": self.verdict,
            "devices": self.devices,
            "settings": self.settings,
            "inputs": self.inputs,
            "totals": self.totals,
            "coverage": self.coverage and vars(self.coverage),
            "not_checked": self.omissions,
            "rows": [
                {
                    **_fields(row, "operation subject device kernels status"),
                    "cases": len(row.outcomes),
                    **{f"worst_{figure}": row.worst(figure) for figure in ("error", "relative", "share")},
                }
                for row in self.rows
            ],
            "failures": [
                {
                    **_fields(
                        failure, "title operation subject device conditions cases replay shrunk snippet"
                    ),
                    "case": failure.example.case,
                    **_fields(failure.mismatch, "cause message index coordinate pixel expected actual wrong"),
                    "diagnosis": failure.diagnosis and failure.diagnosis.to_dict(),
                }
                for failure in self.failures
            ],
            "unsupported": [vars(entry) for entry in self.unsupported],
            "cases": [
                {
                    **_fields(outcome, "case operation options subject device kernels status near_kinks"),
                    "measurements": [measurement._asdict() for measurement in outcome.measurements],
                    "mismatches": [mismatch.message for mismatch in outcome.mismatches],
                }
                for outcome in self.outcomes
            ],
        }


def _fields(value: Any, names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names.split()}
