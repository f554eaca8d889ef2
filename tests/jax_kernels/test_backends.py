"""Which program serves a call: a kernel, or `ref_jax`'s."""

import inspect
import subprocess
import sys
from functools import partial
from operator import attrgetter

import jax
import pytest
from jax import export

import jax_impl
import ref_jax
from crosscheck._engine.implementations import JaxImpl
from tests.jax_kernels.calls import CALLS, COORDS, FLOW, IMAGE, assert_close, uniform, with_gradients

BACKEND_NAMES = {"BackendError", "backends", "instruction_sets", "record_kernels", "use_backend"}


def kernels_of(function, *arrays):
    with jax_impl.record_kernels() as ran:
        jax.block_until_ready(function(*arrays))
    return ran


def test_it_has_every_function_of_the_oracle():
    assert set(jax_impl.__all__) - BACKEND_NAMES == set(ref_jax.__all__)
    assert (jax_impl.draw.__all__, jax_impl.mesh.__all__) == (ref_jax.draw.__all__, ref_jax.mesh.__all__)
    functions = [name for name in ref_jax.__all__ if inspect.isfunction(getattr(ref_jax, name))]
    pairs = {name: [attrgetter(name)(library) for library in (jax_impl, ref_jax)] for name in functions}
    assert all(inspect.signature(ours) == inspect.signature(theirs) for ours, theirs in pairs.values())
    assert {name for name, (ours, theirs) in pairs.items() if ours is not theirs} == JaxImpl.own


def test_it_loads_no_other_framework():
    script = "import sys, jax_impl; assert not {'torch', 'tensorflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_jitted_function_follows_the_backend():
    function, fastest = jax.jit(jax_impl.sample), jax_impl.instruction_sets()[-1]
    assert kernels_of(function, IMAGE, COORDS) == {f"cpu/{fastest}"}
    with jax_impl.use_backend("xla"):
        assert not kernels_of(function, IMAGE, COORDS)
    for name in jax_impl.instruction_sets():
        with jax_impl.use_backend("cpu", name):
            assert kernels_of(function, IMAGE, COORDS) == {f"cpu/{name}"}


def test_a_wrong_backend_is_refused():
    with (
        pytest.raises(ValueError, match="must be 'xla' or 'cpu'; got 'triton'"),
        jax_impl.use_backend("triton"),
    ):
        pass
    with pytest.raises(jax_impl.BackendError, match="got 'neon'"), jax_impl.use_backend("cpu", "neon"):
        pass


def test_four_axes_go_to_the_oracle_unless_the_kernels_are_forced():
    arrays = uniform(2, 3, 2, 3), uniform(5, 4, high=2)
    assert_close(jax_impl.sample(*arrays), ref_jax.sample(*arrays), 0)
    with pytest.raises(jax_impl.BackendError, match="up to 3 spatial axes"), jax_impl.use_backend("cpu"):
        jax_impl.sample(*arrays)


def test_another_default_device_traces_the_oracle():
    with jax.default_device("gpu"):
        traced = str(jax.make_jaxpr(jax_impl.sample)(IMAGE, COORDS))
    assert "gridtruth" not in traced
    assert "gridtruth_pull" in str(jax.make_jaxpr(jax_impl.sample)(IMAGE, COORDS))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_program_for_another_device_holds_no_kernel(platform):
    traced = jax.jit(with_gradients(jax_impl.grid_sample)).trace(IMAGE, FLOW)
    assert "custom_call" not in traced.lower(lowering_platforms=(platform,)).as_text()


QUICK = ("grid_sample", "splat", "spline_filter", "resize")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in CALLS]
)
def test_an_exported_program_needs_no_kernel(name):
    """It is traced and run first, as the export then finds the trace in JAX's cache."""
    function, *arrays = CALLS[name]
    step = jax.jit(with_gradients(partial(function, jax_impl)))
    assert kernels_of(step, *arrays)
    exported = export.export(step)(*arrays)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(*arrays), step(*arrays))


def test_an_export_with_symbolic_shapes_and_a_gradient():
    shapes = export.symbolic_args_specs((IMAGE, COORDS), ("n, _, _, _", "n, _, _"))
    for function in (jax_impl.sample, jax.vmap(jax_impl.sample)):
        stored = export.export(jax.jit(function))(*shapes).serialize(vjp_order=1)
        step = with_gradients(export.deserialize(stored).call)
        assert not kernels_of(step, IMAGE, COORDS)
        assert_close(step(IMAGE, COORDS), with_gradients(jax_impl.sample)(IMAGE, COORDS))
