"""The report as one self-contained HTML page. All text goes through `escape`, and there is no script."""

from base64 import b64encode
from html import escape
from io import BytesIO

import numpy as np

from crosscheck._core.dtypes import largest
from crosscheck._core.text import one_line
from crosscheck._report import text
from crosscheck._report.grouping import Failure, counted
from crosscheck._report.report import Report, Row

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; color: white; padding: .7rem 1rem; border-radius: .4rem; }
h1.passed { background: var(--good); } h1.failed { background: var(--bad); }
h2 { font-size: 1.15rem; margin-top: 2rem; } h3 { font-size: 1rem; margin: 0 0 .5rem; }
p, li, h3, dd { overflow-wrap: anywhere; } small, figcaption, dt { opacity: .75; }
.wide { overflow-x: auto; } table { border-collapse: collapse; }
th, td { border: 1px solid var(--line); padding: .3rem .7rem; text-align: left; }
td.passed { background: #1a7f3722; } td.failed { background: #cf222e33; }
section { border: 1px solid var(--line); border-radius: .4rem; padding: 1rem; margin: 1rem 0; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3rem 1rem; }
dd { margin: 0; white-space: pre-wrap; font: .85rem/1.6 monospace; }
.maps { display: grid; grid-template-columns: repeat(auto-fit, minmax(14rem, 1fr)); gap: 1rem; }
figure { margin: 0; } figcaption { font-size: .85rem; }
img { width: 100%; height: 13rem; image-rendering: pixelated; border: 1px solid var(--line); }
pre { background: #8881; padding: .7rem; overflow-x: auto; font-size: .85rem; }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_NEGATIVE, _POSITIVE, _NOT_FINITE = (33, 102, 172), (178, 24, 43), (0, 0, 0)


def as_html(report: Report) -> str:
    body = [
        _tag("h1", report.verdict, "passed" if report.passed else "failed"),
        _tag("p", one_line(report.title)),
        _listing(
            "", [*report.inputs, *text.summary(report), *(report.coverage.lines if report.coverage else [])]
        ),
        _matrix(report),
        _tag("h2", "Failures") if report.failures else "",
        *(_failure(failure, number) for number, failure in enumerate(report.failures)),
        _listing("Unsupported", list(map(str, report.unsupported))),
        _listing("Not checked", report.omissions),
    ]
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{_tag('title', report.verdict)}<style>{_STYLE}</style>"
    )
    return "\n".join(
        ['<!doctype html>\n<html lang="en">', f"<head>{head}</head>", "<body>", *body, "</body></html>\n"]
    )


def _tag(name: str, content: str, style: str = "") -> str:
    return (
        f'<{name} class="{style}">{escape(content)}</{name}>'
        if style
        else f"<{name}>{escape(content)}</{name}>"
    )


def _listing(heading: str, lines: list[str]) -> str:
    items = "".join(_tag("li", one_line(line)) for line in lines)
    return (_tag("h2", heading) if heading else "") + f"<ul>{items}</ul>" if lines else ""


def _matrix(report: Report) -> str:
    rows = {(row.operation, row.subject, row.device): row for row in report.rows}
    columns = list(dict.fromkeys(key[1:] for key in rows))
    head = "".join(
        f'<th scope="col">{escape(name)}<br>{_tag("small", device)}</th>' for name, device in columns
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
    result = _tag("b", text.result(row))
    if row.status == "failed":
        result = f'<a href="#failure-{keys.index((row.operation, row.subject, row.device))}">{result}</a>'
    limit = "over the limit" if row.status == "failed" else f"{text.share(row.worst('share'))} of the limit"
    details = [counted(len(row.outcomes), "case"), *[limit] * (row.status != "unsupported"), *row.kernels]
    return f'<td class="{row.status}">{result}<br>{_tag("small", ", ".join(details))}</td>'


def _failure(failure: Failure, number: int) -> str:
    facts = "".join(_tag("dt", name) + _tag("dd", content) for name, content in failure.sections.items())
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
    cases = f"<details><summary>All failing cases</summary>{_listing('', failure.cases)}</details>"
    return (
        f'<section id="failure-{number}">{_tag("h3", failure.title)}<dl>{facts}</dl>'
        f'<div class="maps">{"".join(figures)}</div>{_tag("pre", failure.snippet) if failure.snippet else ""}'
        f"{cases}</section>"
    )


def _figure(matrix: np.ndarray, scale: float, caption: str) -> str:
    from PIL import Image

    finite = np.isfinite(matrix)
    # The root keeps small entries visible beside large ones.
    strength = np.sqrt(np.abs(np.where(finite, matrix, 0)) / (scale or 1))[..., None]
    colours = 255 + strength * (np.where((matrix < 0)[..., None], _NEGATIVE, _POSITIVE) - 255)
    png = BytesIO()
    Image.fromarray(np.where(finite[..., None], colours, _NOT_FINITE).astype(np.uint8)).save(png, "PNG")
    caption += "" if finite.all() else "; black is not finite"
    source = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}">{_tag("figcaption", caption)}</figure>'
