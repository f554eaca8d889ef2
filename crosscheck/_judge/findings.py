"""What judging one observation found."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosscheck._core.errors import CrashError, place_of, summarize
from crosscheck._core.probe import Probe


class Measurement(NamedTuple):
    """The worst over the elements of one probe."""

    kind: str
    argument: str
    part: int
    elements: int
    error: float
    relative: float  # the error over the size of the terms behind the element
    share: float  # the error over its limit; above 1 is a mismatch


class Evidence(NamedTuple):
    """Matrices for the HTML report."""

    errors: np.ndarray
    argument: str = ""  # that the two Jacobians are taken with respect to
    expected: np.ndarray | None = None
    actual: np.ndarray | None = None


@dataclass(frozen=True)
class Mismatch:
    cause: str  # short, and the same for mismatches of one kind
    message: str
    probe: Probe | None = None
    index: tuple[int, ...] | None = None  # of the worst element
    expected: float | None = None
    actual: float | None = None
    limit: float = 0.0
    wrong: int = 0  # elements
    coordinate: tuple[float, ...] | None = None  # of the worst element's point, as it was passed
    pixel: tuple[float, ...] | None = None  # the same in pixels and in array order
    points: np.ndarray | None = field(default=None, repr=False)  # all that have a wrong element
    evidence: Evidence | None = field(default=None, repr=False)
    raised: bool = False

    @property
    def kind(self) -> str:
        """The kind of probe that it takes to see it."""
        return self.probe.kind if self.probe else "output"


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Findings add up with `+`."""

    measurements: list[Measurement] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)  # what the function declined
    omitted: list[str] = field(default_factory=list)  # probes that the harness left out, and why

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            measurements=self.measurements + other.measurements,
            mismatches=self.mismatches + other.mismatches,
            unsupported=self.unsupported + other.unsupported,
            omitted=list(dict.fromkeys(self.omitted + other.omitted)),
        )


def mismatched(cause: str, message: str) -> Findings:
    return Findings(mismatches=[Mismatch(cause, message)])


def raised(kind: str, error: Exception, who: str = "") -> Findings:
    """What it means that taking a probe of that `kind` raised `error`."""
    what = ("" if kind == "output" else f"{Probe(kind).describe()}: ") + who
    if isinstance(error, NotImplementedError):
        return Findings(unsupported=[what + "raised " * bool(who) + summarize(error)])
    if isinstance(error, CrashError):
        # Which probe it was is not known, so seeing it again takes them all.
        return Findings(mismatches=[Mismatch("crash", str(error), Probe("gradient"), raised=True)])
    message = f"{what}raised {summarize(error)}" + (f" (at {place})" if (place := place_of(error)) else "")
    return Findings(
        mismatches=[Mismatch(f"{what}raised {type(error).__name__}", message, Probe(kind), raised=True)]
    )
