"""Compares a case's emulated results with those of the portable backend and of PyTorch."""

import re
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_impl
from tests.ptx.cases import BRAIN, DOUBLE, HALF, SINGLE, Case, PlantedFault, all_cases
from tests.ptx.emulation import Edit, Started, emulated
from tests.ptx.machine import Fault

# Of a number's own size plus its tensor's typical size. Other types must be equal.
TOLERANCES = {HALF: 2.0**-10, BRAIN: 2.0**-7, SINGLE: 2e-5, DOUBLE: 1e-12}


class Verdict(NamedTuple):
    holds: bool
    details: str


def evaluate(case: Case, function: Callable[..., Any]) -> list[Tensor]:
    """Returns the outputs, then the gradients of a fixed random sum of them."""
    inputs = [
        each.detach().requires_grad_(case.backward and each.is_floating_point()) for each in case.inputs
    ]
    result = function(*inputs)
    outputs = [result] if isinstance(result, Tensor) else [each for each in result if each is not None]
    if varying := [each for each in outputs if each.requires_grad]:
        generator = torch.Generator().manual_seed(1)
        weights = [torch.randn(each.shape, generator=generator).to(each.dtype) for each in varying]
        outputs += torch.autograd.grad(varying, [each for each in inputs if each.requires_grad], weights)
    return [each.detach() for each in outputs]


def misfit(result: Tensor, truth: Tensor) -> float:
    """Returns the largest error, in tolerances. NaNs and infinities must be in the same places."""
    if (result.shape, result.dtype) != (truth.shape, truth.dtype):
        return inf
    tolerance = TOLERANCES.get(truth.dtype)
    differs = (result != truth) & ~(result.isnan() & truth.isnan())
    if not differs.any():
        return 0.0
    sizes = truth[truth.isfinite() & (truth != 0)].double().abs()
    if tolerance is None or not len(sizes):
        return inf
    result, truth = result[differs].double(), truth[differs].double()
    errors = (result - truth).abs() / (truth.abs() + sizes.median())
    return errors.nan_to_num(inf, inf).max().item() / tolerance


def compare(case: Case, edit: Edit = str) -> tuple[dict[str, float], list[Started]]:
    """Returns the misfit against each reference, and the launches."""
    torch.use_deterministic_algorithms(case.deterministic)
    try:
        # First, so that memory which a kernel fails to write cannot hold a reference's result.
        with emulated(edit) as started, torch_impl.use_backend("triton"):
            results = evaluate(case, case.function)
            again = evaluate(case, case.function) if case.deterministic else results
    finally:
        torch.use_deterministic_algorithms(False)
    if any(misfit(*pair) for pair in zip(results, again, strict=True)):
        raise Fault("the result depends on the order of the atomics")
    with torch_impl.use_backend("portable"):
        truths = {"portable": evaluate(case, case.function)}
    if case.native:
        truths["PyTorch"] = evaluate(case, case.native)
    return {
        name: max(misfit(*pair) for pair in zip(results, truth, strict=True)) / case.slack
        for name, truth in truths.items()
    }, started


def judge(case: Case, edit: Edit = str) -> Verdict:
    try:
        misfits, started = compare(case, edit)
    except Fault as fault:
        return Verdict(holds=False, details=str(fault))
    errors = ", ".join(f"{name} {value:.2g}" for name, value in misfits.items())
    work = f"{len(started)} launches, {sum(each.programs for each in started)} programs"
    holds = bool(started) and max(misfits.values()) <= 1
    return Verdict(holds, f"{work}; error / tolerance: {errors}")


def catches(fault: PlantedFault) -> Verdict:
    plant = partial(re.compile(fault.pattern).sub, fault.replacement, count=1)
    agrees, details = judge(all_cases()[fault.case], plant)
    return Verdict(not agrees, details)
