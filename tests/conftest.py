import gc
import itertools
import os
import subprocess
import sys
import tempfile

import pytest

from crosscheck._core.process import release_programs
from crosscheck._frameworks.tensorflow import load_triton_first

# The tests' JAX programs are tiny, so compiling them is most of the suite's time. These flags cut it to a
# third. test_default_compiler.py runs the tests that are sensitive to optimisation again, without them.
QUICK_XLA = (
    "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)
_slow_tests = itertools.count(1)


def pytest_configure(config):
    """`XLA_FLAGS` that is set already, even to nothing, is left alone. Child processes inherit it."""
    on_gpu = config.getoption("markexpr").startswith("cuda")
    if "XLA_FLAGS" not in os.environ and not on_gpu and _xla_knows(QUICK_XLA):
        os.environ["XLA_FLAGS"] = QUICK_XLA
    if "CROSSCHECK_CACHE" not in os.environ:
        # The workers share the oracle's answers with each other, and leave the user's alone.
        folder = tempfile.TemporaryDirectory(prefix="gridtruth-tests-")
        os.environ["CROSSCHECK_CACHE"] = folder.name
        config.add_cleanup(folder.cleanup)
    load_triton_first()  # collection imports TensorFlow
    # Tracing makes many short-lived objects, and each full collection walks the frameworks' modules.
    gc.set_threshold(50_000)


def _xla_knows(flags):
    """XLA's flags come and go with its versions, and an unknown one aborts the process."""
    script = "import jaxlib.xla_client as x; x.CompileOptions().executable_build_options.debug_options"
    environment = {**os.environ, "XLA_FLAGS": flags}
    return (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True).returncode == 0
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


def pytest_runtest_teardown(item):
    """The programs that the slow tests compile would add up to many gigabytes in each worker."""
    if item.get_closest_marker("slow") and next(_slow_tests) % 25 == 0:
        release_programs()
