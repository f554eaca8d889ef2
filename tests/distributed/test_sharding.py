"""A JAX program that is split over devices gives what one device does, and never gathers the split axis."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from numpy.testing import assert_allclose

from tests.distributed import sharded
from tests.distributed.sharded import BATCH, DEVICES, POINTS, PROGRAMS, WHOLE

pytestmark = pytest.mark.xdist_group("sharding")


@pytest.fixture(scope="module")
def run():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), sharded.start) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


@pytest.mark.parametrize("style", ["auto", "explicit", "shard_map"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if "grid_sample" in name else pytest.mark.slow) for name in PROGRAMS]
)
def test_values_and_gradients_without_a_gather(run, name, style):
    found, collectives, lengths, ran = run(sharded.on_all_devices, name, style)
    # `forward_warp` has no kernel for an importance.
    assert bool(ran) == (name.startswith("jax_impl") and name != "jax_impl forward_warp by batch")
    for part, expected in zip(found, run(sharded.on_one_device, name), strict=True):
        assert_allclose(part, expected, rtol=1e-11, atol=1e-11)
    # What every device holds whole is summed over them. Nothing else is sent.
    assert collectives == (
        {"all-reduce"} if WHOLE in (*PROGRAMS[name].specs, PROGRAMS[name].result) else set()
    )
    split = BATCH if name.endswith("batch") else POINTS
    assert split // DEVICES in lengths
    assert split not in lengths


@pytest.mark.parametrize(
    ("name", "style"),
    [
        *((name, "explicit") for name in ("splat by points", "crop by batch", "paste by batch")),
        *(("rectangles by batch", style) for style in ("explicit", "shard_map")),
    ],
)
def test_the_split_is_inferred(run, name, style):
    expected = tuple(PROGRAMS[name].result)
    assert run(sharded.result_spec, name, style)[: len(expected)] == expected


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("jax_impl grid_sample by batch", "shard_map"),
        *(
            pytest.param(f"jax_impl {name}", style, marks=pytest.mark.slow)
            for name in ("grid_sample by points", "spline splat by batch", "transform by batch")
            for style in ("explicit", "shard_map")
        ),
    ],
)
def test_a_mixed_mesh_falls_back_on_the_oracle(run, name, style):
    found = run(sharded.on_a_mixed_mesh, name, style)
    for part, expected in zip(found, run(sharded.on_one_device, name), strict=True):
        assert_allclose(part, expected, rtol=1e-11, atol=1e-11)
