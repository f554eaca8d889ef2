"""What one implementation did on one case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crosscheck.probes import Probe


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
    argument: str = ""  # of the two Jacobians
    expected: np.ndarray | None = None
    actual: np.ndarray | None = None


@dataclass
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


@dataclass
class Outcome:
    case: str
    operation: str
    options: Mapping[str, Any]
    subject: str  # the implementation, with its backend
    device: str
    kernels: tuple[str, ...] = ()  # that really ran
    picture: str | None = None  # that was taken whole
    whole_jacobian: str | None = None  # if the result is a whole picture's Jacobian: by which argument
    precision: str = "float64"  # float64, float32 or 16-bit
    near_kinks: int = 0
    measurements: list[Measurement] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)  # probes that the harness left out, and why

    @property
    def compared(self) -> bool:
        outputs = [measurement for measurement in self.measurements if measurement.kind == "output"]
        return any(measurement.elements for measurement in outputs or self.measurements)

    @property
    def status(self) -> str:
        return "failed" if self.mismatches else "passed" if self.compared else "unsupported"
