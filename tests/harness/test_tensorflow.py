from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

import crosscheck
from tests.harness.helpers import ONE

tf = pytest.importorskip("tensorflow", reason="TensorFlow is not installed")


def grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False, stop=tf.identity):
    """Channels last; bilinear, zeros and no align_corners."""
    size = tf.cast(tf.shape(input)[1:3], grid.dtype)
    position = ((stop(grid)[..., ::-1] + 1) * size - 1) / 2
    total = 0
    for corner in ([0, 0], [0, 1], [1, 0], [1, 1]):
        whole = tf.floor(position)
        index, share = whole + corner, position - whole
        weights = tf.where(tf.cast(corner, tf.bool), share, 1 - share) * tf.cast(
            (index >= 0) & (index < size), grid.dtype
        )
        pixels = tf.gather_nd(input, tf.cast(tf.clip_by_value(index, 0, size - 1), tf.int32), batch_dims=1)
        total += weights[..., :1] * weights[..., 1:] * pixels
    return total


check = partial(
    crosscheck.check,
    like="grid_sample",
    framework="tensorflow",
    channels_last=True,
    only={**ONE, "strides": ["contiguous"]},
)


def test_compare():
    x = np.random.default_rng(0).normal(size=(3, 4))

    def reference(x):
        return jnp.sin(x)[jnp.array([2, 0])] ** 2, x.argmax(0)

    report = crosscheck.compare(
        reference,
        lambda x: (tf.gather(tf.sin(x), [2, 0]) ** 2, tf.argmax(x)),
        x,
        frameworks=("jax", "tensorflow"),
        order=2,
    )
    assert report.passed and report.totals["second_derivatives"] == report.totals["forward_derivatives"] == 1
    assert not crosscheck.compare(
        jnp.sin, lambda x: tf.stop_gradient(tf.sin(x)), x, frameworks=("jax", "tensorflow")
    )


def test_check():
    check(grid_sample, dtypes=[tf.float32]).raise_if_failed()
    faulty = partial(grid_sample, stop=tf.stop_gradient)
    (failure,) = check(faulty, dtypes=[tf.float64]).failures
    assert failure.diagnosis.mistakes == ["no gradient to the coordinates"]
    exec(failure.snippet, {"partial": grid_sample})
    with pytest.raises(AssertionError):
        exec(failure.snippet, {"partial": faulty})


def test_diagnose():
    found = crosscheck.diagnose(grid_sample, framework="tensorflow")
    assert found.matches and (found.image_layout, found.align_corners) == ("(N, H, W, C)", False)
    assert set(found.gradients.values()) == {"right"}
