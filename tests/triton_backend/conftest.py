"""Runs this directory's tests in worker processes, since Triton reads `TRITON_INTERPRET` once, at import.

A test that takes `device` runs twice with the backend forced: interpreted on the CPU, and on CUDA. The others
run where Triton compiles. `GRIDTRUTH_SHARD=k/n` keeps every n-th test, starting with the k-th.
"""

import importlib.util
import inspect
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from tests.triton_backend import worker

_workers = {}


@pytest.fixture(params=[pytest.param("cpu", id="interpreted"), pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(scope="package", autouse=True)
def workers():
    if importlib.util.find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    yield
    while _workers:
        _workers.popitem()[1].shutdown()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if "GRIDTRUTH_SHARD" in os.environ:
        shard, shards = map(int, os.environ["GRIDTRUTH_SHARD"].split("/"))
        items[:] = items[shard - 1 :: shards]


def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    interpreted = arguments.get("device") == "cpu"
    if interpreted not in _workers:
        context = multiprocessing.get_context("spawn")
        _workers[interpreted] = ProcessPoolExecutor(1, context, worker.start, (interpreted,))
    try:
        skipped = _workers[interpreted].submit(worker.run, test.__module__, test.__name__, arguments).result()
    except BrokenProcessPool:
        del _workers[interpreted]  # a crash fails this test alone
        raise
    if skipped:
        pytest.skip(skipped)
    return True
