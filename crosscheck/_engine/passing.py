"""Runs a comparison, and again for a function that cannot take its arrays converted and one by one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import sqrt

import numpy as np

from crosscheck._core.dtypes import epsilon, finite_magnitudes, is_float, largest
from crosscheck._core.errors import summarize
from crosscheck._engine.arguments import Bound, Passing
from crosscheck._engine.comparison import Compared, Comparison
from crosscheck._judge.observation import Observation

_WHO = ("the reference", "the port")
# PyTorch's words, for a `state_dict` with tied weights and for a batch norm's running statistics.
_TIED = "which are tied"
_NOT_DIFFERENTIABLE = re.compile(r"The function '(\w+)' is not differentiable with respect to argument")


def settled(comparison: Comparison) -> tuple[Comparison, Compared]:
    """The comparison in which each function gets its containers in a form that it can use."""
    while True:
        compared = comparison.run()
        changes = (_remedy(comparison, compared, side) for side in range(len(compared.observations)))
        if (passing := next(filter(None, changes), None)) is None:
            return comparison, comparison.confirm(compared)
        comparison = replace(comparison, passing=passing)


def without_gradient(seen: Observation) -> set[str]:
    """The arrays whose every gradient is 0."""
    gradients = [(p.argument, v) for p, v in seen.values.items() if p.kind == "gradient" and v.size]
    return {name for name, _ in gradients} - {name for name, value in gradients if value.any()}


def _remedy(comparison: Comparison, compared: Compared, side: int) -> Passing | None:
    """Each one takes a further step away from the rule, so they come to an end."""
    seen, passing = compared.observations[side], comparison.passing
    error = seen.errors.get("output") or seen.errors.get("gradient")
    if error is None:
        return _for_silent_use(comparison, compared, side)
    if not Bound.raised(error):
        return None
    if _TIED in str(error) and not passing.tied:
        sources = comparison.arguments.sources(tied=True)
        if twins := comparison.arguments.listing(name for name in sources if sources[name] != name):
            note = (
                f"separate derivatives with respect to {twins}; tied weights were differentiated as one array"
            )
            return replace(passing, tied=True, notes=(*passing.notes, note))
    if (match := _NOT_DIFFERENTIABLE.search(str(error))) and (refused := _refused(comparison, side)):
        note = (
            f"derivatives with respect to {comparison.arguments.listing(refused)}, "
            f"which PyTorch's {match[1]} does not have"
        )
        return replace(passing, constants=passing.constants | set(refused), notes=(*passing.notes, note))
    return _unconverted(comparison, side, f"raised {summarize(error)}", lambda positions, outputs: True)


def _refused(comparison: Comparison, side: int) -> list[str]:
    """The leaves that make the framework refuse. Those of one name, as `running_var`, are tried together."""
    leaves, kinds = comparison.arguments.leaves, dict[str, list[str]]()
    for name in comparison.call.wrt:
        if leaves[name].is_nested:
            kinds.setdefault(leaves[name].words[-1], []).append(name)

    def among(groups: list[list[str]]) -> list[str]:
        call = replace(comparison.call, wrt=tuple(name for group in groups for name in group))
        try:
            comparison.sides[side].adapter.start(comparison.functions[side], call)
        except Exception as error:
            if _NOT_DIFFERENTIABLE.search(str(error)) and groups:
                half = len(groups) // 2
                return among(groups[:half]) + among(groups[half:]) if half else groups[0]
        return []

    return among(list(kinds.values()))


def _for_silent_use(comparison: Comparison, compared: Compared, side: int) -> Passing | None:
    """A function that was written for NumPy's arrays may take others without a word.

    `torch.tensor(w)` then cuts the gradient, and `w.std()` means something else. JAX raises instead.
    """
    arguments, seen, own = comparison.arguments, compared.observations[side], comparison.sides[side]
    if own.adapter.compiles or not seen.outputs:
        return None
    foreign = {
        position
        for position in arguments.containers
        if all(
            arguments.leaves[n].framework != own.framework
            for n in arguments.inside(position, arguments.leaves)
        )
    }
    if any(m.kind == "output" and m.wrong for m in compared.outcome.mismatches):
        precision = sqrt(epsilon(comparison.call.accuracy.compute))

        def differs(positions: frozenset[int], outputs: list[np.ndarray]) -> bool:
            return positions <= foreign and any(
                a.shape != b.shape or largest(finite_magnitudes(a.astype(float) - b)) > precision * largest(b)
                for a, b in zip(outputs, seen.outputs, strict=False)
            )

        return _unconverted(comparison, side, "gave other values", differs) if foreign else None
    lacking = without_gradient(seen)
    wanted = {position: set(arguments.inside(position, comparison.call.wrt)) for position in foreign}
    cut = {position for position, names in wanted.items() if names and names <= lacking}
    if own.framework == "torch":
        # Its functions take no NumPy arrays, so one that runs on them has converted them all itself.
        wrong = {mismatch.probe.argument for mismatch in compared.outcome.mismatches if mismatch.probe}
        cut |= {position for position, names in wanted.items() if names & lacking & wrong}
    reason = "gave them no gradient"
    return _unconverted(comparison, side, reason, lambda positions, _: positions <= cut) if cut else None


def _unconverted(
    comparison: Comparison, side: int, reason: str, helps: Callable[[frozenset[int], list[np.ndarray]], bool]
) -> Passing | None:
    """The first choice of containers to leave as they are with which the function runs, and which `helps`."""
    arguments, passing = comparison.arguments, comparison.passing
    free = [p for p in arguments.containers if p not in arguments.asked_for | passing.unconverted[side]]
    for positions in dict.fromkeys(filter(None, _choices(frozenset(free)))):
        unconverted = tuple(
            kept | positions if i == side else kept for i, kept in enumerate(passing.unconverted)
        )
        trial = replace(comparison, passing=replace(passing, unconverted=unconverted))
        if (outputs := _outputs_if_it_runs(trial, side)) is not None and helps(positions, outputs):
            notes = (
                f"derivatives with respect to the arrays inside argument {position}, which {_WHO[side]} got "
                f"unconverted; with arrays of {comparison.sides[side].framework} it {reason}"
                for position in sorted(positions)
                if any(
                    is_float(arguments.leaves[n].array) for n in arguments.inside(position, arguments.leaves)
                )
            )
            return replace(trial.passing, notes=(*passing.notes, *notes))
    return None


def _choices(positions: frozenset[int]) -> Iterator[frozenset[int]]:
    """Each one, all but each one, and all."""
    yield from (frozenset({position}) for position in sorted(positions))
    yield from (positions - {position} for position in sorted(positions))
    yield positions


def _outputs_if_it_runs(trial: Comparison, side: int) -> list[np.ndarray] | None:
    try:
        if trial.order and trial.call.wrt:
            trial.sides[side].adapter.start(trial.functions[side], trial.call)
        return trial.outputs(side, trial.call)
    except Exception:
        return None
