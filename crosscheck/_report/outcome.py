"""What one implementation did on one case."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from crosscheck._judge.findings import Measurement, Mismatch


@dataclass(frozen=True)
class Outcome:
    case: str
    operation: str
    options: Mapping[str, Any]
    subject: str  # the implementation, with its backend
    device: str
    kernels: tuple[str, ...] = ()  # that really ran
    shape: tuple[int, ...] = ()  # of the image, or else of the first array
    picture: str | None = None  # that was taken whole
    whole_jacobian: str | None = None  # if the result is a whole picture's Jacobian: its argument
    is_stress: bool = False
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
    def causes_of_wrong_numbers(self) -> set[str]:
        return {mismatch.cause for mismatch in self.mismatches if mismatch.wrong}

    def is_excused_by(self, other: "Outcome", repeat: Callable[[], "Outcome"]) -> bool:
        """Whether wrong numbers are gone in `other`. Those that do not repeat, as in a race, still count."""
        if self.causes_of_wrong_numbers <= other.causes_of_wrong_numbers:
            return False
        return [m.message for m in repeat().mismatches] == [m.message for m in self.mismatches]

    @property
    def status(self) -> str:
        # A case without points has passed if its result is empty in the right shape.
        is_empty = bool(self.measurements) and "shape" in self.options
        return "failed" if self.mismatches else "passed" if self.compared or is_empty else "unsupported"
