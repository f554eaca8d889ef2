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
    kind: str = "points"  # or "flow", or "resize"
    ndim: int = 2
    options: dict[str, Any] = field(default_factory=dict)  # for a resizer: the keywords of our `resize`
    sign: int | None = None  # for a flow: 1 if it is added to each pixel's position, as in `warp`, or -1
    output: str = ""  # the name of the saved output, if one was examined in place of a function
    output_layout: str = ""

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
        is_flow = self.kind == "flow"
        order = {
            ("xy", 2): "(x, y): column first",
            ("xy", 3): "(x, y, z): column first",
            ("ij", 2): "(row, col)",
            ("ij", 3): "(depth, row, col)",
        }[self.indexing, self.ndim]
        units = {
            "pixel": "pixels" if is_flow else "pixels, with the centre of pixel i at i",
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
            "layout": f"image {self.image_layout}, {self.kind} {self.points_layout}"
            + f", output {self.output_layout}" * bool(self.output),
            "sign": f"out[p] = image[p {'-' if self.sign == -1 else '+'} flow[p]]" * is_flow,
            "axis order": order,
            "units": units,
            "kernel": self.mode + ("" if self.prefilter else ", without the prefilter"),
            "padding": padding + (f", fill {self.fill:g}" if "zeros" in self.padding else ""),
            "ties": f"round {self.ties}" if self.ties else "",
            "gradient": "; ".join(flows[state].format(name) for name, state in self.gradients.items())
            or "not probed" * (not self.output),
            "equivalent" if self.matches else "closest": self.equivalent,
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def verdict(self) -> str:
        subject = self.output or f"the function on {self.device}"
        if self.matches:
            return f"This convention reproduces {subject}:"
        return f"No convention of ours reproduces {subject}. The nearest is:"

    def __str__(self) -> str:
        facts = [f"  {name:<11} {fact}" for name, fact in self.facts.items()]
        return "\n".join([self.verdict, *facts, *(f"  - {note}" for note in self.notes)])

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
