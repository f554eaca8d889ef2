"""Positions, colours and cameras given as sequences that mix numbers with trainable arrays."""

import jax
import jax.numpy as jnp
import pytest
import torch

import ref_jax
import torch_impl

each_framework = pytest.mark.parametrize(
    ("lib", "xp", "grad"),
    [(ref_jax, jnp, jax.grad), (torch_impl, torch, torch.func.grad)],
    ids=["jax", "torch"],
)


@each_framework
def test_one_component_of_a_position_trains(lib, xp, grad):
    def moment(top):
        return (lib.paste(xp.zeros((4, 4)), xp.ones((1, 2)), (top, 1)) * xp.arange(4)[:, None]).sum()

    assert grad(moment)(xp.asarray(1.25)) == 2


@each_framework
def test_one_component_of_a_colour_trains(lib, xp, grad):
    def ink(red):
        return lib.draw.rectangles(xp.asarray([[0.0, 0, 2, 3]]), (4, 4), colors=(red, 0, 1)).sum()

    assert grad(ink)(xp.asarray(0.5)) == 6


@each_framework
def test_sequences_may_be_nested_and_mix_arrays_with_numbers(lib, xp, grad):
    points, box = xp.asarray([[1.0, 2, 3]]), xp.asarray([[0.0, 0, 2, 3]])

    def depth(distance):
        return lib.mesh.look_at(points, [(0, 0, distance), xp.asarray([10.0, 0, 0])])[..., 2].sum()

    def ink(red):
        return lib.draw.rectangles(box, (4, 4), colors=[(red, 0, 1)]).sum()

    assert depth(10) == depth(xp.asarray(10.0)) == 7 + 9 and abs(grad(depth)(xp.asarray(10.0)) - 1) < 1e-6
    assert ink(0.5) == ink(xp.asarray(0.5)) == 9 and grad(ink)(xp.asarray(0.5)) == 6
    assert lib.mesh.perspective(points, [[60, xp.asarray(90)]]).shape == (1, 2, 1, 3)


@each_framework
def test_a_half_precision_item_does_not_round_the_numbers_beside_it(lib, xp, grad):
    canvas, patch, one = xp.zeros((4, 4)), xp.ones((1, 2)), xp.asarray(1, dtype=xp.float16)
    assert (lib.paste(canvas, patch, (one, 0.1)) == lib.paste(canvas, patch, (1, 0.1))).all()
    assert (lib.mesh.look_at(xp.eye(3), (one, 0.1, 4)) == lib.mesh.look_at(xp.eye(3), (1, 0.1, 4))).all()


@each_framework
def test_items_that_make_no_array_are_refused(lib, xp, grad):
    canvas = xp.zeros((4, 4))
    with pytest.raises(
        ValueError, match=r"position must hold items of one shape; got shapes \(\(2,\), \(\)\)"
    ):
        lib.paste(canvas, canvas, (xp.zeros(2), 1))
    with pytest.raises(
        TypeError, match=r"position must be an array of (JAX|PyTorch).*, or plain numbers; got str"
    ):
        lib.paste(canvas, canvas, (xp.zeros(()), "left"))


def test_a_scalar_on_another_device_is_refused():
    canvas, elsewhere = torch.zeros(4, 4), torch.zeros((), device="meta")
    for position, alpha in (((elsewhere, 1), 1.0), ((1, 1), elsewhere)):
        with pytest.raises(ValueError, match="must be on the device of canvas"):
            torch_impl.paste(canvas, canvas, position, alpha=alpha)
