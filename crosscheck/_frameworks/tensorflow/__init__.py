"""TensorFlow."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from crosscheck._frameworks.base import Dialect, Framework

TENSORFLOW = Framework(
    name="tensorflow",
    aliases=("tf",),
    dialect=Dialect(
        imports="import tensorflow as tf",
        array="tf.constant({values}, tf.{dtype})",
        gradient="with tf.GradientTape() as tape:\n    tape.watch({name})\n    loss = {loss}\n"
        'gradient = tf.convert_to_tensor(tape.gradient(loss, {name}, unconnected_gradients="zero"))',
        total="tf.reduce_sum({array})",
    ),
    # TensorFlow would reserve most of a GPU.
    environment={"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
)


def load_triton_first() -> None:
    """After TensorFlow 2.20, Triton 3.9 binds to that one's LLVM and aborts. The other order is safe."""
    if "tensorflow" not in sys.modules:
        with suppress(ImportError):
            import_module("triton")


@contextmanager
def no_native_logs() -> Iterator[None]:
    """Starting without a GPU, TensorFlow logs an error that is none, whatever its log level."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
