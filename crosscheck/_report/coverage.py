"""What the cases that were compared had, out of all that an operation's cases can have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from crosscheck._operations import OPERATIONS
from crosscheck._report.outcome import Outcome

_MOST_NAMED = 8  # values of one option, in a line of text


@dataclass(frozen=True)
class Coverage:
    exercised: Mapping[str, list[Any]]  # by option
    not_exercised: Mapping[str, list[Any]]
    largest: tuple[int, ...]  # the shape of the largest image

    @classmethod
    def of(cls, like: str, outcomes: Sequence[Outcome]) -> "Coverage":
        judged = [outcome for outcome in outcomes if outcome.status != "unsupported"]
        exercised, others = {}, {}
        for option in OPERATIONS[like].options:
            seen = {outcome.options.get(option.name) for outcome in judged}
            exercised[option.name] = [
                value for value in (*option.all_values, *option.spare) if value in seen and value != "any"
            ]
            others[option.name] = [
                value for value in option.all_values if value not in seen and not option.spare
            ]
        return cls(
            exercised={name: values for name, values in exercised.items() if values},
            # The layout is a property of the function, so the other one is not missing.
            not_exercised={
                name: values for name, values in others.items() if values and name != "channels_last"
            },
            largest=max((outcome.shape for outcome in judged), key=prod, default=()),
        )

    @property
    def lines(self) -> list[str]:
        parts = {"Exercised": self.exercised, "Not exercised": self.not_exercised}
        return [
            f"{heading}: {'; '.join(_named(name, values) for name, values in options.items())}."
            for heading, options in parts.items()
            if options
        ]


def _named(name: str, values: Sequence[Any]) -> str:
    shown = values if len(values) <= _MOST_NAMED else values[:4]
    more = f" and {len(values) - len(shown)} more" * (len(values) > len(shown))
    return f"{name} {', '.join(map(str, shown))}{more}"
