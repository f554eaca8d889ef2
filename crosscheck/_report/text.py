"""The report as plain text."""

from crosscheck._core.text import one_line
from crosscheck._report.grouping import counted
from crosscheck._report.report import Report, Row

_PRECISIONS = ("float64", "float32", "16-bit")
_MOST_FAILURES = 12
_MOST_ROWS = 10  # that leave the rest of a report room on one screen
_COUNTED = {
    "outputs": "output",
    "gradients": "gradient",
    "dense_jacobians": "dense Jacobian",
    "whole_image_jacobians": "whole-image Jacobian",
    "forward_derivatives": "forward-mode derivative",
    "second_derivatives": "second derivative",
    "finite_differences": "finite-difference estimate",
}


def figure(value: float | None) -> str:
    return "-" if value is None else "0" if value == 0 else f"{value:.0e}"


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}" if value < 10 else "over"


def result(row: Row) -> str:
    return {"failed": f"{row.count('failed')} FAILED", "passed": "ok"}.get(row.status, row.status)


def _by_implementation(report: Report) -> list[Row]:
    """One row for all of an implementation's operations."""
    merged: dict[tuple[str, str], list[Row]] = {}
    for row in report.rows:
        merged.setdefault((row.subject, row.device), []).append(row)
    return [
        Row(str(len(rows)), subject, device, [outcome for row in rows for outcome in row.outcomes])
        for (subject, device), rows in merged.items()
    ]


def table(report: Report, brief: bool) -> list[str]:
    rows = _by_implementation(report) if brief else report.rows
    names = [row.operation for row in rows]
    changes = [name if name != before else "" for name, before in zip(names, ["", *names], strict=False)]
    columns = {
        **({} if brief else {"operation": changes}),
        "on": [row.subject for row in rows],
        "device": [row.device for row in rows],
        "kernel": [", ".join(row.kernels) or "-" for row in rows],
        **({"operations": names} if brief else {}),
        "cases": [str(len(row.outcomes) - row.count("unsupported")) for row in rows],
        **{name: [figure(row.worst("relative", name)) for row in rows] for name in _PRECISIONS},
        "of limit": [share(row.worst("share")) for row in rows],
        "result": [result(row) for row in rows],
    }
    # The verdict names the device.
    if len(report.devices) == 1:
        del columns["device"]
    shown = [[name, *cells] for name, cells in columns.items() if set(cells) != {"-"}]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in shown]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def summary(report: Report) -> list[str]:
    totals = report.totals
    counts = ", ".join(counted(totals[key], noun) for key, noun in _COUNTED.items() if totals[key])
    lines = [f"Compared: {counts}."] if counts else []
    if near := totals["points_near_kinks"]:
        where = "on or beside" if report.settings.get("kinks") == "either" else "within rounding of"
        lines.append(f"{counted(near, 'point')} lay {where} a tie or a kink, where either side passes.")
    if precision := report.settings.get("precision"):
        lines.append(f"Precision, as you have set it: {precision}.")
    return lines


def as_text(report: Report, verbose: bool) -> str:
    brief = not verbose and len(report.rows) > _MOST_ROWS
    hidden = 0 if verbose else len(report.failures) - _MOST_FAILURES
    legend = "Errors are the worst in each row, relative to the size of the terms."
    sections = [
        [report.title, *(f"  {line}" for line in report.inputs)],
        table(report, brief) if report.outcomes else [],
        [f"{legend} --verbose shows each operation.", *summary(report)[:1]]
        if brief
        else [legend, *summary(report)],
        *(str(failure).split("\n") for failure in report.failures[: None if verbose else _MOST_FAILURES]),
        [f"{hidden} more groups of failures are under --verbose, and in the reports."] if hidden > 0 else [],
        [] if brief else _listing("Unsupported:", list(map(str, report.unsupported))),
        _listing("Not checked:", report.omissions),
        report.coverage.lines if report.coverage else [],
        [report.verdict],
    ]
    # Names, paths and reasons come from users, and none may add a line or move the cursor.
    return "\n\n".join("\n".join(map(one_line, lines)) for lines in sections if lines)


def _listing(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []
