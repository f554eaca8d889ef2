"""What `diagnose` found, and the same in plain words."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from crosscheck._core.files import jsonable

FORMAT, VERSION = "gridtruth-diagnosis", 1


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """When `matches` is false, the fields hold the closest fit, and `notes` say where it departs."""

    mode: str
    padding: str | tuple[str, ...]  # per axis if the axes differ
    fill: float
    indexing: str  # "ij" or "xy"
    units: str  # "pixel", "normalized" or "other"
    align_corners: bool | None
    matches: bool  # whether this convention reproduces the function on fresh random inputs
    notes: list[str] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)  # short names of the known porting mistakes among them
    image_layout: str = ""
    points_layout: str = ""
    prefilter: bool = True
    ties: str | None = None  # for `nearest`: "up", "down", "to even", "away from zero" or "mixed"
    gradients: dict[str, str] = field(default_factory=dict)  # by argument: right, zero, none or wrong
    equivalent: str = ""  # the call of ours that does the same, or comes closest
    error: float = 0.0  # what is left unexplained by the fields and notes, on pixels of magnitude 1
    device: str = "cpu"
    kind: str = "points"  # or "resize"
    ndim: int = 2
    options: dict[str, Any] = field(default_factory=dict)  # for a resizer: the keywords of our `resize`

    @property
    def _resizer_facts(self) -> dict[str, str]:
        order = "width first" if self.indexing == "xy" else "in array order"
        return {
            "layout": f"image {self.image_layout}, size {order}",
            "alignment": self.options["align"],
            "kernel": self.mode,
            "antialias": "yes" if self.options["antialias"] else "no",
            "edge": self.options["padding"],
            **({"rounding": self.options["rounding"]} if self.mode == "nearest" else {}),
            "equivalent" if self.matches else "closest": self.equivalent,
        }

    @property
    def facts(self) -> dict[str, str]:
        if self.kind == "resize":
            return self._resizer_facts
        order = "(x, y): column first" if self.indexing == "xy" else "(row, col)"
        units = {
            "pixel": "pixels, with the centre of pixel i at i",
            "normalized": f"normalized to [-1, 1], align_corners={self.align_corners}",
        }.get(self.units, "other (see the notes)")
        padding = " by ".join(self.padding) if isinstance(self.padding, tuple) else self.padding
        flows = {
            "right": "flows to the {}",
            "none": "does not flow to the {}",
            "wrong": "is wrong with respect to the {}",
            "zero": "is 0 with respect to the {}, as it must be",
        }
        facts = {
            "layout": f"image {self.image_layout}, points {self.points_layout}",
            "axis order": order,
            "units": units,
            "kernel": self.mode + ("" if self.prefilter else ", without the prefilter"),
            "padding": padding + (f", fill {self.fill:g}" if "zeros" in self.padding else ""),
            "ties": f"round {self.ties}" if self.ties else "",
            "gradient": "; ".join(flows[state].format(name) for name, state in self.gradients.items())
            or "not probed",
            "equivalent" if self.matches else "closest": self.equivalent,
        }
        return {name: fact for name, fact in facts.items() if fact}

    def __str__(self) -> str:
        head = (
            f"This convention reproduces the function on {self.device}:"
            if self.matches
            else f"No convention of ours reproduces the function on {self.device}. The nearest is:"
        )
        facts = [f"  {name:<11} {fact}" for name, fact in self.facts.items()]
        return "\n".join([head, *facts, *(f"  - {note}" for note in self.notes)])

    __repr__ = __str__

    def noting(self, note: str, mistake: str | None = None) -> "Diagnosis":
        """The diagnosis with one more note, unless it names that mistake already."""
        if mistake in self.mistakes:
            return self
        notes, mistakes = (
            [*known, new] if new else known for known, new in ((self.notes, note), (self.mistakes, mistake))
        )
        return replace(self, notes=notes, mistakes=mistakes)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return json.dumps(jsonable({"format": FORMAT, "version": VERSION, **self.to_dict()}), indent=1) + "\n"
