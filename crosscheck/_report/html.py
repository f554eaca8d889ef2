"""The report as an HTML page."""

from html import escape

import numpy as np

from crosscheck._core.dtypes import largest
from crosscheck._core.text import one_line
from crosscheck._report import text
from crosscheck._report.grouping import Failure, counted
from crosscheck._report.page import definitions, figure, listing, page, tag
from crosscheck._report.report import Report, Row

_NEGATIVE, _POSITIVE, _NOT_FINITE = (33, 102, 172), (178, 24, 43), (0, 0, 0)


def as_html(report: Report) -> str:
    body = [
        tag("h1", report.verdict, "passed" if report.passed else "failed"),
        tag("p", one_line(report.title)),
        listing(
            "", [*report.inputs, *text.summary(report), *(report.coverage.lines if report.coverage else [])]
        ),
        _matrix(report),
        tag("h2", "Failures") if report.failures else "",
        *(_failure(failure, number) for number, failure in enumerate(report.failures)),
        listing("Unsupported", list(map(str, report.unsupported))),
        listing("Not checked", report.omissions),
    ]
    return page(report.verdict, body)


def _matrix(report: Report) -> str:
    rows = {(row.operation, row.subject, row.device): row for row in report.rows}
    columns = list(dict.fromkeys(key[1:] for key in rows))
    head = "".join(
        f'<th scope="col">{escape(name)}<br>{tag("small", device)}</th>' for name, device in columns
    )
    lines = [
        f'<tr><th scope="row">{escape(operation)}</th>'
        + "".join(_cell(report, rows.get((operation, *column))) for column in columns)
        + "</tr>"
        for operation in dict.fromkeys(key[0] for key in rows)
    ]
    table = f'<table><tr><th scope="col">operation</th>{head}</tr>{"".join(lines)}</table>'
    return f'<div class="wide">{table}</div>'


def _cell(report: Report, row: Row | None) -> str:
    if row is None:
        return "<td>-</td>"
    keys = [(failure.operation, failure.subject, failure.device) for failure in report.failures]
    result = tag("b", text.result(row))
    if row.status == "failed":
        result = f'<a href="#failure-{keys.index((row.operation, row.subject, row.device))}">{result}</a>'
    limit = "over the limit" if row.status == "failed" else f"{text.share(row.worst('share'))} of the limit"
    details = [counted(len(row.outcomes), "case"), *[limit] * (row.status != "unsupported"), *row.kernels]
    return f'<td class="{row.status}">{result}<br>{tag("small", ", ".join(details))}</td>'


def _failure(failure: Failure, number: int) -> str:
    figures = []
    if (evidence := failure.mismatch.evidence) is not None:
        worst = largest(evidence.errors)
        caption = f"Error of the {failure.mismatch.cause.removeprefix('wrong ')}: white is 0, red {worst:.2g}"
        figures.append(_figure(evidence.errors, worst, caption))
        if evidence.expected is not None and evidence.actual is not None:
            scale = max(largest(evidence.expected), largest(evidence.actual))
            for whose, matrix in (("Expected", evidence.expected), ("Actual", evidence.actual)):
                what = f"{whose} Jacobian with respect to {evidence.argument}"
                caption = f"{what}: blue {-scale:.2g}, red {scale:.2g}"
                figures.append(_figure(matrix, scale, caption))
    cases = f"<details><summary>All failing cases</summary>{listing('', failure.cases)}</details>"
    return (
        f'<section id="failure-{number}">{tag("h3", failure.title)}{definitions(failure.sections)}'
        f'<div class="maps">{"".join(figures)}</div>{tag("pre", failure.snippet) if failure.snippet else ""}'
        f"{cases}</section>"
    )


def _figure(matrix: np.ndarray, scale: float, caption: str) -> str:
    finite = np.isfinite(matrix)
    # The root keeps small entries visible beside large ones.
    strength = np.sqrt(np.abs(np.where(finite, matrix, 0)) / (scale or 1))[..., None]
    colours = 255 + strength * (np.where((matrix < 0)[..., None], _NEGATIVE, _POSITIVE) - 255)
    caption += "" if finite.all() else "; black is not finite"
    return figure(np.where(finite[..., None], colours, _NOT_FINITE), caption)
