"""`tf_impl.grid_sample` against the bilinear sampler that gets copied: `python -m benchmarks.tf_sampler`."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

import tf_impl
from benchmarks.timing import cpu_name, race

Sampler = Callable[[Tensor, Tensor], Tensor]
WORKLOADS = ((64, 28, 28, 1), (8, 128, 128, 3), (4, 64, 64, 32))
RUNNERS: dict[str, Callable[[Callable], Callable]] = {
    "eager": lambda function: function,
    "tf.function": partial(tf.function, autograph=False),
    "jit_compile": partial(tf.function, autograph=False, jit_compile=True),
}


def copied_sampler(image: Tensor, grid: Tensor) -> Tensor:
    """The usual four `gather_nd`s, scaled rightly. Its clipped corners are right only inside the image."""
    batch, height, width, _ = image.shape
    x, y = (grid[..., 0] + 1) * ((width - 1) / 2), (grid[..., 1] + 1) * ((height - 1) / 2)
    items = tf.tile(tf.reshape(tf.range(batch), (batch, 1, 1)), (1, *x.shape[1:]))

    def ends(p: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
        whole = tf.cast(tf.floor(p), tf.int32)
        low, high = tf.clip_by_value(whole, 0, length - 1), tf.clip_by_value(whole + 1, 0, length - 1)
        return [(low, tf.cast(high, p.dtype) - p), (high, p - tf.cast(low, p.dtype))]

    rows, cols = ends(y, height), ends(x, width)
    return tf.add_n(
        [
            tf.expand_dims(down * across, 3) * tf.gather_nd(image, tf.stack([items, row, col], 3))
            for row, down in rows
            for col, across in cols
        ]
    )


def our_sampler(image: Tensor, grid: Tensor) -> Tensor:
    return tf_impl.grid_sample(image, grid, align_corners=True, channels_last=True)


def _forward(sampler: Sampler, image: Tensor, grid: Tensor, cotangent: Tensor) -> list[Tensor]:
    return [sampler(image, grid)]


def _with_backward(sampler: Sampler, image: Tensor, grid: Tensor, cotangent: Tensor) -> list[Tensor]:
    with tf.GradientTape() as tape:
        tape.watch([image, grid])
        result = sampler(image, grid)
    return [result, *tape.gradient(result, [image, grid], cotangent)]


PASSES = {"forward": _forward, "with backward": _with_backward}


def speedups(runner: str, passes: str, workloads: tuple, seconds: float) -> Iterator[float]:
    """Per workload, the copied sampler's time over ours, once they have given the same results."""
    rng = np.random.default_rng(0)
    for shape in workloads:
        # A rotation that stays inside the image.
        theta = np.tile(np.array([[0.71, 0.23, 0.013], [-0.23, 0.71, 0.017]], np.float32), (shape[0], 1, 1))
        image, cotangent = (tf.constant(rng.random(shape, np.float32)) for _ in range(2))
        grid = tf_impl.affine_grid(theta, shape, True, channels_last=True)
        contenders = {
            name: partial(RUNNERS[runner](partial(PASSES[passes], sampler)), image, grid, cotangent)
            for name, sampler in (("ours", our_sampler), ("peer", copied_sampler))
        }
        for ours, theirs in zip(contenders["ours"](), contenders["peer"](), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
        times = race(contenders, seconds)
        yield times["peer"] / times["ours"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tf_sampler", description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="the least time spent on each comparison")
    seconds = parser.parse_args().seconds
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    print(f"{cpu_name()}, TensorFlow {tf.__version__}, float32, one thread. Speed-ups at {WORKLOADS}:")
    for runner in RUNNERS:
        for passes in PASSES:
            found = list(speedups(runner, passes, WORKLOADS, seconds))
            each = "  ".join(f"{speedup:.2f}" for speedup in found)
            print(f"{runner:12} {passes:14} {each}   geometric mean {statistics.geometric_mean(found):.2f}")


if __name__ == "__main__":
    main()
