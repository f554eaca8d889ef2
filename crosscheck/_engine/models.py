"""Finds the models behind a function, whose parameters are not among its arguments."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

_DEPTH = 3  # of wrappers around a model
_STATELESS = {"functional_call", "stateless_call"}


def uncompared_parameters(function: Any, who: str) -> list[str]:
    """A sentence for each model with trainable parameters that `function` is, or is seen to use."""
    sentences = []
    for model in _reachable(function, _DEPTH):
        if remedy := _remedy(model):
            sentences.append(
                f"gradients of the parameters of {who} {type(model).__name__}; to compare them, pass them as "
                f"arguments to a function that {remedy}"
            )
    return list(dict.fromkeys(sentences))


def _remedy(model: Any) -> str:
    """How to call a model with parameters from outside. Empty for anything else."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(model).__mro__}
    if ("keras", "Layer") in bases:
        return "calls model.stateless_call" if model.trainable_variables else ""
    if ("torch", "Module") in bases:
        trained = any(parameter.requires_grad for parameter in model.parameters())
        return "calls torch.func.functional_call" if trained else ""
    if ("tensorflow", "Module") in bases:
        return "uses them in place of its variables" if model.trainable_variables else ""
    return ""


def _reachable(value: Any, depth: int) -> Iterator[Any]:
    yield value
    for inner in _used_by(value) if depth else ():
        yield from _reachable(inner, depth - 1)


def _used_by(value: Any) -> list[Any]:
    if inspect.ismethod(value):
        return [] if value.__name__ in _STATELESS else [value.__self__]
    if isinstance(value, partial):
        is_stateless = getattr(value.func, "__name__", "") in _STATELESS
        return [] if is_stateless else [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, (tuple, list, Mapping)):
        return list(value.values() if isinstance(value, Mapping) else value)
    if inspect.isfunction(value):
        with suppress(ValueError):  # A closure's cell may be empty.
            found = inspect.getclosurevars(value)
            used = [*found.nonlocals.values(), *found.globals.values(), *(value.__defaults__ or ())]
            names = {*value.__code__.co_names, *(one.__name__ for one in used if inspect.isfunction(one))}
            # A function that calls its model statelessly has taken the advice already.
            return [] if names & _STATELESS else used
    return []
