"""The conventions that a saved output is held against, the likeliest first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product

from crosscheck._triage.diagnosis import units
from crosscheck._triage.diagnosis.convention import EDGES, KERNELS, STEPS, Convention, Edge
from crosscheck._triage.diagnosis.units import PIXELS, Flow
from gridtruth.options import SPLINES

PLAIN_EDGES = tuple(edge for edge in EDGES if not edge.note)


def positions(ndim: int, may_be_flow: bool) -> list[Convention]:
    """Every way in which points become pixels."""
    ij, xy, known = tuple(range(ndim)), tuple(range(ndim))[::-1], units.known(ndim)
    corners, edges = (next(one for one in known if one.align_corners is flag) for flag in (True, False))
    found = [Convention(xy, edges), Convention(xy, corners), Convention(ij), Convention(xy)]
    if may_be_flow:
        y_up = tuple(-1 if axis == ndim - 2 else 1 for axis in ij)
        signs = ((1,) * ndim, (-1,) * ndim, y_up)
        found += [
            Convention(ij, flow=Flow(order, sign, one))
            for one, sign, order in product(units.OF_FLOWS, signs, (xy, ij))
        ]
        # A warp normalizes its positions for grid_sample, and that is where it goes wrong.
        mismatched = [one for one in known if "align_corners" in (one.mistake or "")]
        found += [
            Convention(ij, one, flow=Flow(order, sign))
            for one, sign, order in product(mismatched, signs[:2], (xy, ij))
        ]
    found += [Convention(order, one) for one in known for order in (xy, ij)]
    found += [Convention(order, one) for one in (PIXELS, edges, corners) for order in permutations(ij)]
    return list(dict.fromkeys(found))


def simplest(convention: Convention) -> Iterator[Convention]:
    """Enough kernels and edges to tell whether the positions are right."""
    for mode, edge in product(("linear", "nearest"), PLAIN_EDGES):
        yield replace(convention, mode=mode, edge=edge)


def kernels(convention: Convention) -> Iterator[Convention]:
    return (replace(convention, mode=mode, prefilter=prefilter) for mode, prefilter in KERNELS)


def edges(convention: Convention) -> Iterator[Convention]:
    return (replace(convention, edge=edge, fill=0.0) for edge in EDGES)


def kernels_and_edges(convention: Convention) -> Iterator[Convention]:
    return (both for one in kernels(convention) for both in edges(one))


def edges_by_axis(convention: Convention) -> Iterator[Convention]:
    now, ndim = convention.edge.padding, len(convention.order)
    paddings = now if isinstance(now, tuple) else (now,) * ndim
    for axis, edge in product(range(ndim), PLAIN_EDGES):
        changed = (*paddings[:axis], str(edge.padding), *paddings[axis + 1 :])
        if len(set(changed)) > 1:
            yield replace(convention, edge=Edge(changed), fill=0.0)


def steps(convention: Convention) -> Iterator[Convention]:
    choices = STEPS[:1] if convention.mode in ("nearest", *SPLINES) else STEPS
    return (replace(convention, steps=count, truncates=truncates) for count, truncates in choices)


def is_usual(convention: Convention) -> bool:
    """Whether its points or its flow are as some library takes them."""
    flow = convention.flow
    is_odd_flow = flow is not None and (flow.units.kind == "other" or len(set(flow.signs)) > 1)
    return convention.units.kind != "other" and convention.indexing is not None and not is_odd_flow


def oddities(convention: Convention) -> int:
    """In how many ways it is unlike what most libraries do."""
    odd = (
        not is_usual(convention),
        convention.edge not in PLAIN_EDGES,
        convention.fill,
        convention.steps,
        not convention.prefilter,
    )
    return sum(map(bool, odd))
