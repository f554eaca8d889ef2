"""`jax.export` with every length symbolic. The stored program must agree with a plain call."""

import jax
import numpy as np
import pytest
from jax import export
from numpy.testing import assert_allclose

import ref_jax
from tests.export.calls import AXES, CALLS, RUN, SMALLEST, assert_as_the_oracle, in_groups, inputs, run_calls


def stored(function, arrays, axes, **options):
    shapes = [", ".join(letters.replace(".", "_")) for letters in axes]
    program = export.export(jax.jit(function))(*export.symbolic_args_specs(tuple(arrays), tuple(shapes)))
    return export.deserialize(program.serialize(**options)).call


@pytest.mark.parametrize("names", in_groups(CALLS, ["sample-linear-mirror", "affine_grid", "crop"]))
def test_a_program_serves_other_shapes(names):
    program = stored(lambda *arrays: run_calls(names, ref_jax, arrays), inputs(RUN), AXES)
    for arrays in (inputs(RUN), inputs(SMALLEST)):
        assert_as_the_oracle(names, program(*arrays), arrays)


def test_the_field_case_and_its_gradient():
    image, grid = np.float32([[[[2, 3], [7, 13]]]]), np.float32([[[[-0.5, -0.5], [0.5, 0.5]]]])
    program = stored(ref_jax.grid_sample, (image, grid), ["NCHW", "Nhw."], vjp_order=1)
    assert program(image, grid).ravel().tolist() == [2, 13]
    assert_allclose(jax.grad(lambda image: program(image, grid).sum())(image)[0, 0], np.eye(2))
