"""Diagnoses, and where their outputs differ, as an HTML page."""

from collections.abc import Sequence
from html import escape

import numpy as np

from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.differences import KINDS, Differences, Map
from crosscheck._report.page import definitions, figure, listing, page, tag

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = {
    "rounding": (240, 228, 66),
    "inside": (0, 158, 115),
    "outside": (0, 114, 178),
    "edges": (213, 94, 0),
    "ties": (204, 121, 167),
    "non-finite": (0, 0, 0),
}
_AGREEING = 235  # the grey of points at which the outputs are equal


def as_html(
    diagnoses: Sequence[Diagnosis], differences: Sequence[Differences], inputs: list[str], passed: bool
) -> str:
    worst = min(differences, key=lambda one: one.agree, default=None)
    title = worst.verdict if worst else diagnoses[0].verdict.partition(" The nearest")[0].removesuffix(":")
    body = [
        tag("h1", title, "passed" if passed else "failed"),
        listing("", inputs),
        *(_differences(one, headed=len(differences) > 1) for one in differences if one.kinds),
        tag("h2", "Conventions"),
        *(
            f"<section>{tag('h3', one.verdict)}{definitions(one.facts)}{listing('', one.notes)}</section>"
            for one in diagnoses
        ),
        *(_explanations(one) for one in differences if one.explanations),
    ]
    return page(title, body)


def _differences(differences: Differences, headed: bool) -> str:
    rows = [
        f'<tr><th scope="row"><span class="key" style="background: rgb{_COLOURS[name]}"></span>'
        f"{escape(name)}</th>{tag('td', f'{tally.count:,}')}{tag('td', KINDS[name])}"
        f"{tag('td', str(tally.worst))}</tr>"
        for name, tally in differences.ranked
    ]
    head = "".join(f'<th scope="col">{name}</th>' for name in ("kind", "points", "meaning", "worst"))
    return (
        tag("h2", differences.verdict if headed else "Where they differ")
        + f'<div class="wide"><table><tr>{head}</tr>{"".join(rows)}</table></div>'
        + f'<p></p><div class="maps">{"".join(map(_map, differences.maps))}</div>'
        + (tag("p", "Their conventions differ in:") + listing("", differences.conventions))
        * bool(differences.conventions)
    )


def _map(drawn: Map) -> str:
    palette = np.array([(0, 0, 0), *(_COLOURS[name] for name in KINDS)])
    grey = np.full(drawn.kinds.shape, _AGREEING) if drawn.background is None else drawn.background
    return figure(
        np.where(drawn.kinds[..., None] > 0, palette[drawn.kinds], grey[..., None]),
        drawn.caption,
        to_scale=True,
    )


def _explanations(differences: Differences) -> str:
    worked = (
        f"<section>{tag('h3', f'Under the convention of {name}')}{tag('pre', text)}</section>"
        for name, text in differences.explanations.items()
    )
    return tag("h2", "The worst point") + tag("p", str(differences.worst)) + "".join(worked)
