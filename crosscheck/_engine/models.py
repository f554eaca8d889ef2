"""Finds the models behind a function, whose parameters are not among its arguments."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

_DEPTH = 3  # of wrappers around a model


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
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, (tuple, list, Mapping)):
        return list(value.values() if isinstance(value, Mapping) else value)
    if inspect.isfunction(value):
        # A function that calls its model statelessly has taken the advice already.
        if {"functional_call", "stateless_call"} & {*value.__code__.co_names, *value.__code__.co_freevars}:
            return []
        with suppress(ValueError):  # A closure's cell may be empty.
            used = inspect.getclosurevars(value)
            return [*used.nonlocals.values(), *used.globals.values(), *(value.__defaults__ or ())]
    return []
