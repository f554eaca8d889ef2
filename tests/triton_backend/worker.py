"""The worker processes' side of `conftest`."""

import importlib
import os
from dataclasses import replace

import pytest

LABELS = {"cpu": "triton/interpreted", "cuda": "triton/cuda"}


def start(interpreted):
    os.environ["TRITON_INTERPRET"] = str(int(interpreted))
    os.environ["JAX_PLATFORMS"] = "cpu"  # where the oracle belongs
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # it compiles for longer than it runs
    if interpreted:
        from triton.runtime.interpreter import interpreter_builder as builder

        # Outside debug mode these checks are computed and then thrown away.
        builder.options = replace(builder.options, sanitize_overflow=False)


def run(module, name, arguments):
    """Returns the reason if the test skips. pytest's own outcomes cannot cross to another process."""
    import torch_impl

    test = getattr(importlib.import_module(module), name)
    try:
        if "device" not in arguments:
            test(**arguments)
            return None
        with torch_impl.use_backend("triton"), torch_impl.record_kernels() as ran:
            test(**arguments)
    except pytest.skip.Exception as outcome:
        return outcome.msg
    except pytest.fail.Exception as outcome:
        raise AssertionError(outcome.msg) from None
    assert ran == {LABELS[arguments["device"]]}, f"these kernels ran: {ran}"
    return None
