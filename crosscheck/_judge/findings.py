"""What judging one observation found."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosscheck._core.errors import (
    CrashError,
    HangError,
    SideEffectError,
    is_from_framework,
    place_of,
    summarize,
)
from crosscheck._core.probe import Probe

CRASH, TIMEOUT, SIDE_EFFECT, OTHER_SIDE = "crash", "timeout", "side effect", "another side at ties or kinks"
EITHER_HINT = 'kinks="either" (--kinks either) accepts that'
NO_BACKWARD_HINT = (
    "For a kernel without a backward pass, order=0 (--order 0) checks the values alone, "
    "and backward= (--backward) takes one written by hand"
)
_NO_BACKWARD = re.compile(
    r"derivative|differentia|backward|jvp|vjp|gradient|requires grad|Tracer", re.IGNORECASE
)
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|OOM when allocating", re.IGNORECASE)


class Measurement(NamedTuple):
    """The worst over the elements of one probe."""

    kind: str
    argument: str
    part: int
    elements: int
    error: float
    relative: float  # the error over the size of the terms behind the element
    share: float  # the error over its limit; above 1 is a mismatch
    estimated: bool = False  # whether finite differences stood in for the function's own derivative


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
    way: str = ""  # of calling, if the usual one does not show it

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


def raised(
    kind: str,
    error: Exception,
    who: str = "",
    *,
    way: str = "",
    is_framework: bool = False,
    is_small: bool = False,
) -> Findings:
    """What it means that taking a probe of that `kind` raised `error`.

    If the function `is_framework`'s own, what the framework declines is what the function declines.
    """
    what = ("" if kind == "output" else f"{Probe(kind).describe()}: ") + (f"{way}: " if way else "") + who
    lacks_backward = kind == "gradient" and _NO_BACKWARD.search(str(error)) is not None
    hint = f". {NO_BACKWARD_HINT}" * (lacks_backward and not who)
    if not is_small and (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
        return Findings(unsupported=[f"{what}it ran out of memory"])
    if isinstance(error, NotImplementedError):
        if is_framework or lacks_backward or kind in ("forward", "second") or not is_from_framework(error):
            return Findings(
                unsupported=[
                    what + "raised " * bool(who) + summarize(error).removesuffix("." * bool(hint)) + hint
                ]
            )
        hint = (
            ". The framework raised it. To decline a case, raise NotImplementedError in the function itself"
        )
    # Which probe it was is not known, so seeing it again takes them all.
    if isinstance(error, (CrashError, HangError)):
        cause = CRASH if isinstance(error, CrashError) else TIMEOUT
        return Findings(mismatches=[Mismatch(cause, str(error), Probe("gradient"), raised=True)])
    if isinstance(error, SideEffectError):
        return Findings(mismatches=[Mismatch(SIDE_EFFECT, f"{what}it {error}", Probe(kind), way=way)])
    message = f"{what}raised {summarize(error)}" + (f" (at {place})" if (place := place_of(error)) else "")
    cause = f"{what}raised {type(error).__name__}"
    return Findings(mismatches=[Mismatch(cause, message + hint, Probe(kind), raised=True, way=way)])
