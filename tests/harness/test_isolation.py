"""A check always ends, with a report."""

import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import torch.nn.functional as F

import crosscheck
import ref_jax
from tests.harness.helpers import python

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="these tests rely on fork"),
    pytest.mark.usefixtures("no_investigation"),
]

PLAIN, SQUARE, PORTRAIT = (
    f"grid_sample-bilinear-zeros-no_align_corners-2d-float32{shape}" for shape in ("", "-square", "-portrait")
)
check = partial(crosscheck.check, like="grid_sample", framework="torch", cases=[PLAIN, SQUARE, PORTRAIT])


def on_squares(trouble, right=F.grid_sample):
    def sampler(input, grid, **options):
        if input.shape[2] == input.shape[3]:
            trouble()
        return right(input, grid, **options)

    return sampler


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "died of SIGSEGV"),
        (os.abort, "died of SIGABRT"),
        (lambda: os._exit(0), "exited with status 0"),
    ],
)
def test_a_crash_fails_its_case_alone(trouble, words):
    report = check(on_squares(trouble))
    (failure,) = report.failures
    assert failure.cases == [SQUARE] and words in failure.message and report.totals["passed"] == 2


def test_a_crash_in_jax_fails_its_case_alone():
    report = check(on_squares(os.abort, ref_jax.grid_sample), framework="jax", cases=[SQUARE, PLAIN], order=0)
    assert [failure.cases for failure in report.failures] == [[SQUARE]] and report.totals["passed"] == 1


@pytest.mark.parametrize("isolate", [True, False])
def test_a_hang_is_stopped_and_named(isolate):
    report = check(on_squares(spin), timeout=2, isolate=isolate)
    (failure,) = report.failures
    assert failure.cases == [SQUARE] and "timeout of 2 s" in failure.message and report.totals["passed"] == 2


@pytest.mark.slow
def test_the_timeout_is_for_one_call_not_for_a_case():
    def slow(input, grid, **options):
        time.sleep(0.15)
        return F.grid_sample(input, grid, **options)

    assert check(slow, cases=[f"{PLAIN}-varied_calls"], timeout=2).passed


def test_a_function_that_always_hangs_is_given_up(monkeypatch):
    monkeypatch.setitem(crosscheck._engine.checking._PATIENCE, "timeout", 0)
    report = check(lambda *args, **options: spin(), timeout=0.3)
    assert report.totals["failed"] == 2 and "after too many timeouts or crashes [1 case]" in str(report)


def test_a_function_with_threads_of_its_own_is_no_false_alarm(tmp_path, monkeypatch):
    (tmp_path / "pooled.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "import torch.nn.functional as F\n"
        "pool, SHIFT = ThreadPoolExecutor(1), 1\n"
        "pool.submit(int).result()\n"
        "def sampler(*args, **options):\n"
        "    return pool.submit(F.grid_sample, *args, **options).result() + SHIFT\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import pooled

    pooled.SHIFT = 0  # The new interpreter must see the module as it is now.
    report = check(pooled.sampler, order=0)
    assert report.passed and not report.omissions


def test_a_function_that_cannot_be_sent_runs_here_and_the_report_says_so():
    lock = threading.Lock()

    def locked(input, grid, **options):
        with lock:
            return ref_jax.grid_sample(input, grid, **options)

    report = check(locked, framework="jax", cases=[PLAIN], order=0)
    assert report.passed and "could not be sent to another process" in str(report)


def test_without_isolation_the_function_runs_here():
    calls = []
    assert check(on_squares(lambda: calls.append(os.getpid())), isolate=False).passed
    assert set(calls) == {os.getpid()}


def test_warnings_reach_the_caller():
    with pytest.warns(UserWarning, match="square"):
        check(on_squares(lambda: warnings.warn("square", stacklevel=1)))


def test_a_check_leaves_no_process_behind_even_in_a_thread(tmp_path):
    note = tmp_path / "pid"
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(check, on_squares(lambda: note.write_text(str(os.getpid())))).result().passed
    assert int(note.read_text()) != os.getpid() and not os.path.exists(f"/proc/{note.read_text()}")


def test_a_fork_has_working_openmp_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        work, lock = torch.ones(2**20).sin, threading.Lock()  # With the lock, only a fork can run it.
        work()
        assert check(on_squares(lambda: (work(), lock)), timeout=20).passed
    finally:
        torch.set_num_threads(threads)


WITH_A_DEVICE = f"""
import os
import torch
import torch.nn.functional as F
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
import crosscheck

_setup_privateuseone_for_python_backend()
torch.ones(1, requires_grad=True).sum().backward()  # This starts the threads of every device.
if (child := os.fork()) == 0:
    try:
        torch.ones(1, requires_grad=True).sum().backward()
    except RuntimeError as error:
        print("refused" * ("fork" in str(error)), flush=True)
    os._exit(0)
os.waitpid(child, 0)

def fragile(input, grid, **options):
    if input.shape[2] == input.shape[3]:
        os.abort()
    return F.grid_sample(input, grid, **options)

report = crosscheck.check(fragile, like="grid_sample", framework="torch", cases={[PLAIN, SQUARE, PORTRAIT]})
print(report.failures[0].cases, report.totals["passed"], report.totals["gradients"], flush=True)
"""


@pytest.mark.slow
def test_a_crash_is_a_result_where_pytorch_refuses_a_backward_pass_after_a_fork():
    assert python("-c", WITH_A_DEVICE).stdout.splitlines() == ["refused", f"{[SQUARE]} 2 4"]


def test_a_new_interpreter_sees_changed_data_and_patched_functions(tmp_path, monkeypatch):
    (tmp_path / "configured.py").write_text(
        "import ref_jax\n"
        "CONFIG = {'shift': 1}\n"
        "def _convert(grid): return -grid\n"
        "def sampler(input, grid): return ref_jax.grid_sample(input, _convert(grid) + CONFIG['shift'])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import configured

    configured.CONFIG["shift"], configured._convert = 0, lambda grid: grid
    report = check(configured.sampler, framework="jax", cases=[PLAIN], order=0)
    assert report.passed and not report.omissions


def test_running_out_of_memory_on_a_small_case_is_a_failure():
    assert check(on_squares(lambda: torch.empty(2**60, dtype=torch.uint8))).totals["failed"] == 1
