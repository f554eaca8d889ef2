"""One small spatial transformer, trained from the same weights in JAX, PyTorch and TensorFlow.

It learns to put a turned, scaled and shifted picture back. The three losses agree at every step.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch
from skimage import data, transform

import jax_impl
import tf_impl
import torch_impl

SIDE, BATCH, HIDDEN, RATE = 24, 16, 16, 0.2
SHAPE = (BATCH, SIDE, SIDE, 1)
TARGET = transform.resize(data.camera(), SHAPE[1:]).astype(np.float32)


def distorted(rng: np.random.Generator) -> np.ndarray:
    spread = np.array([[0.05, 0.05, 1], [0.05, 0.05, 1], [0, 0, 0]])
    warps = [np.eye(3) + rng.normal(0, spread) for _ in range(BATCH)]
    return np.stack([transform.warp(TARGET, warp, mode="edge") for warp in warps])


RNG = np.random.default_rng(0)
IMAGES = distorted(RNG)
# Two dense layers. The last bias is the identity, and the last weights are small, so it starts near there.
WEIGHTS = [
    RNG.normal(0, 1 / SIDE, (SIDE**2, HIDDEN)).astype(np.float32),
    RNG.normal(0, 0.01, (HIDDEN, 6)).astype(np.float32),
    np.array([1, 0, 0, 0, 1, 0], np.float32),
]


def loss(lib: Any, ops: Any, array: Callable, mean: Callable, weights: list) -> Any:
    """The model, written once: `lib` is our implementation and the next three are the framework's own."""
    features = array(4 * (IMAGES - IMAGES.mean(0)).reshape(BATCH, -1))
    theta = ops.reshape(ops.tanh(features @ weights[0]) @ weights[1] + weights[2], (BATCH, 2, 3))
    grid = lib.affine_grid(theta, SHAPE, channels_last=True)
    # Bilinear sampling has kinks, at which each framework's rounding may choose a different slope.
    restored = lib.grid_sample(array(IMAGES), grid, "bicubic", padding_mode="border", channels_last=True)
    return mean((restored - array(TARGET)) ** 2)


def in_jax() -> Iterator[float]:
    step = jax.jit(jax.value_and_grad(lambda weights: loss(jax_impl, jnp, jnp.asarray, jnp.mean, weights)))
    weights = [jnp.asarray(weight) for weight in WEIGHTS]
    while True:
        value, gradients = step(weights)
        weights = [weight - RATE * gradient for weight, gradient in zip(weights, gradients, strict=True)]
        yield float(value)


def in_torch() -> Iterator[float]:
    weights = [torch.tensor(weight, requires_grad=True) for weight in WEIGHTS]
    while True:
        value = loss(torch_impl, torch, torch.tensor, torch.mean, weights)
        for weight, gradient in zip(weights, torch.autograd.grad(value, weights), strict=True):
            weight.detach().sub_(RATE * gradient)
        yield value.item()


def in_tensorflow() -> Iterator[float]:
    weights = [tf.Variable(weight) for weight in WEIGHTS]

    @tf.function(autograph=False)
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss(tf_impl, tf, tf.constant, tf.reduce_mean, weights)
        for weight, gradient in zip(weights, tape.gradient(value, weights), strict=True):
            weight.assign_sub(RATE * gradient)
        return value

    while True:
        yield float(step())


def train(steps: int) -> np.ndarray:
    """The losses, with a row per step and a column per framework."""
    return np.array(list(islice(zip(in_jax(), in_torch(), in_tensorflow(), strict=True), steps)))


def show(losses: np.ndarray) -> None:
    print(f"step  {'JAX':>10} {'PyTorch':>10} {'TensorFlow':>10}")
    for step in range(0, len(losses), max(len(losses) // 10, 1)):
        print(f"{step:4} ", *(f"{value:10.7f}" for value in losses[step]))
    print(
        f"The largest relative difference at any step is {(np.ptp(losses, axis=1) / losses[:, 0]).max():.0e}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    if (steps := parser.parse_args().steps) < 1:
        parser.error(f"--steps must be at least 1; got {steps}")
    show(train(steps))
