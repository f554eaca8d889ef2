"""The options that an operation's cases differ in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

Choice = Mapping[str, Any]  # A value for each option.
Constraint = Callable[[Choice], bool]  # It is given incomplete choices too.


@dataclass(frozen=True)
class Option:
    name: str
    values: tuple  # the first is the default
    _: KW_ONLY
    core: int | None = None  # how many of the values level `core` takes; None for all
    label: str = "{}"  # in a case's id; `{}` is the value
    primary: bool = False  # it selects code in a kernel: crossed in full by `--full`, and always in the id
    free: bool = False  # another value needs no new compilation of the oracle
    exclusive: tuple = ()  # values that take another path, so that a case with one covers no other pair
    once: tuple = ()  # exclusive values that get one case, and are not paired with every other value
    cheapest: Any = None  # preferred where any value would do; None for the default
    stress: tuple = ()  # further values, which are not paired with all others but get stress cases
    costly: tuple = ()  # stress values that are tried with each kernel, and not with each primary value
    spare: tuple = ()  # values that take the default's place for a function that declines it

    @property
    def all_values(self) -> tuple:
        return (*self.values, *self.stress)

    def token(self, value: Any) -> str:
        if isinstance(value, bool):
            return self.name if value else f"no_{self.name}"
        return self.label.format(value).replace("-", "_")

    def restricted(self, values: Iterable) -> "Option":
        return replace(self, values=tuple(values))

    def narrowed(self, wanted: Iterable) -> "Option":
        """The option with no values but those, of which stress values stay so if there are others."""
        ordered = sorted(wanted, key=lambda value: value in self.stress)
        count = max(sum(value not in self.stress for value in ordered), 1)
        return replace(self, values=tuple(ordered[:count]), stress=tuple(ordered[count:]))
