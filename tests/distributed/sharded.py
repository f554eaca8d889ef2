"""Runs JAX programs on four host devices. JAX counts its devices once, so this needs a process of its own."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_impl
import ref_jax
from ref_jax import draw, mesh

DEVICES = 4
BATCH, POINTS = 4 * 17, 4 * 19  # lengths that nothing else in a program has
WHOLE, FIRST, SECOND, THIRD, FOURTH = P(), *(P(*[None] * axis, "x") for axis in range(4))


class Program(NamedTuple):
    function: Callable
    shapes: tuple
    specs: tuple
    result: P


def by_batch(function, *shapes):
    return Program(function, tuple((BATCH, *shape) for shape in shapes), (FIRST,) * len(shapes), FIRST)


def by_points(function):
    """Along the inner axis of the points, which no reshape could merge with the outer one."""
    return Program(function, ((2, *IMAGE), (2, 3, POINTS, 2)), (WHOLE, THIRD), FOURTH)


def splat(library, values, coords, **options):
    return library.splat(values, coords, (len(values), *IMAGE), **options)


def splat_by_points(library, **options):
    def summed(values, coords):
        image = splat(library, values, coords, **options)
        return jax.lax.psum(image, "x") if jax.sharding.get_abstract_mesh().manual_axes else image

    return Program(summed, ((2, 3, POINTS), (2, POINTS, 2)), (THIRD, SECOND), WHOLE)


def softmax_warp(library, image, flow, importance):
    """A mean's slope is a difference of terms that grow as 1 / weight, so no weight is left near 0."""
    off_the_pixels = (jax.numpy.floor(flow) + flow) / 2 + 0.25
    return library.forward_warp(image, off_the_pixels, indexing="xy", reduce="softmax", importance=importance)


def render(vertices, colors):
    seen = mesh.perspective(mesh.look_at(vertices, (3, 4, 12), (3, 3, 3)))
    faces = mesh.face_vertices(seen, np.array([[0, 1, 2], [2, 3, 4]]))
    options = {"sigma_val": 0.02, "gamma_val": 0.05, "depth_background": 0, "differentiable_maps": True}
    return jax.numpy.concatenate(ref_jax.soft_rasterize(faces, colors, (5, 6), **options), axis=1)


IMAGE, COORDS, FLOW = (3, 6, 7), (3, 5, 2), (6, 7, 2)


def programs(library):
    samplers = {
        "grid_sample": lambda image, coords: library.grid_sample(image, coords / 3 - 1),
        "nearest": partial(library.sample, mode="nearest", fill=(1, 2, 3)),
        "cubic": partial(library.sample, mode="cubic", padding="reflect"),
        "spline": partial(library.sample, mode="spline3"),
        "mask": lambda image, coords: library.sample(image, coords, mask=image[:, 0] > 0),
        "spatial_gradient": library.spatial_gradient,
    }
    return {
        **{f"{name} by batch": by_batch(function, IMAGE, COORDS) for name, function in samplers.items()},
        **{f"{name} by points": by_points(function) for name, function in samplers.items()},
        "shared coords by batch": Program(library.sample, ((BATCH, *IMAGE), (5, 2)), (FIRST, WHOLE), FIRST),
        "map_coordinates by points": Program(
            library.map_coordinates, ((6, 7), (2, 3, POINTS)), (WHOLE, THIRD), SECOND
        ),
        "splat by batch": by_batch(partial(splat, library), (3, 3, 5), COORDS),
        "splat by points": splat_by_points(library),
        "spline splat by points": splat_by_points(library, mode="spline3"),
        "crop by batch": by_batch(partial(library.crop, size=(2, 3), samples=2), IMAGE, (2, 4)),
        "paste by batch": by_batch(library.paste, IMAGE, (3, 2, 2), (2,)),
        "assign by batch": by_batch(partial(library.assign, values=1.0), IMAGE, COORDS),
        "warp by batch": by_batch(partial(library.warp, indexing="xy"), IMAGE, FLOW),
        "forward_warp by batch": by_batch(partial(softmax_warp, library), IMAGE, FLOW, (6, 7)),
        "summed forward_warp by batch": by_batch(
            partial(library.forward_warp, indexing="xy", reduce="sum"), IMAGE, FLOW
        ),
        "transform by batch": by_batch(library.transform, IMAGE, (2, 3)),
        "spline splat by batch": by_batch(partial(splat, library, mode="spline3"), (3, 3, 5), COORDS),
        "resize by batch": by_batch(partial(library.resize, size=(9, 3), antialias=True), IMAGE),
        "spline resize by batch": by_batch(partial(library.resize, size=(9, 3), mode="spline3"), IMAGE),
        "vmap by batch": by_batch(jax.vmap(library.sample), IMAGE, COORDS),
    }


PROGRAMS = {
    **programs(ref_jax),
    **{f"jax_impl {name}": program for name, program in programs(jax_impl).items()},
    "taps by points": Program(lambda at: ref_jax.taps((6, 7), at)[1], ((3, POINTS, 2),), (SECOND,), SECOND),
    "affine_grid by batch": by_batch(lambda theta: ref_jax.affine_grid(theta, (len(theta), *IMAGE)), (2, 3)),
    "rectangles by batch": by_batch(partial(draw.rectangles, size=(6, 7), colors=(1, 0, 1)), (2, 4)),
    "polygons by batch": by_batch(partial(draw.polygons, size=(6, 7)), (2, 3, 2)),
    "ellipses by batch": by_batch(partial(draw.ellipses, size=(6, 7)), (2, 2), (2, 2)),
    "lines by batch": by_batch(partial(draw.lines, size=(6, 7)), (2, 3, 2)),
    "beziers by batch": by_batch(partial(draw.beziers, size=(6, 7), antialias="area"), (2, 3, 2)),
    "soft_rasterize by batch": by_batch(render, (5, 3), (2, 1, 3)),
    "match_loss by batch": by_batch(draw.match_loss, IMAGE, IMAGE),
}


def start():
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    jax.config.update("jax_enable_x64", True)


def _arguments(program):
    rng = np.random.default_rng(0)
    return [rng.uniform(-1, 7, shape) for shape in program.shapes]


def _with_gradients(function, **options):
    def both(*arguments):
        result, pull_back = jax.vjp(function, *arguments)
        return result, *pull_back(result)

    return jax.jit(both, **options)


@cache
def on_one_device(name):
    """The result, then the gradient with respect to each argument, from the oracle."""
    program = PROGRAMS[name.removeprefix("jax_impl ")]
    return jax.device_get(_with_gradients(program.function)(*_arguments(program)))


def _lowered(name, style):
    program, kind = PROGRAMS[name], AxisType.Auto if style == "auto" else AxisType.Explicit
    devices, function = jax.make_mesh((DEVICES,), ("x",), axis_types=(kind,)), program.function
    if style == "shard_map":
        function = jax.shard_map(function, mesh=devices, in_specs=program.specs, out_specs=program.result)
    shardings = [NamedSharding(devices, spec) for spec in program.specs]
    arguments = jax.device_put(_arguments(program), shardings)
    # A gradient that is 0 throughout, as under `nearest`, has no split for the compiler to infer.
    options = {"out_shardings": (None, *shardings)} if style == "auto" else {}
    with jax.set_mesh(devices):
        return _with_gradients(function, **options).lower(*arguments), arguments


def on_a_mixed_mesh(name, style):
    """What `on_one_device` gives, where the mesh has a second axis, which is automatic."""
    program, kind = PROGRAMS[name], AxisType.Explicit if style == "explicit" else AxisType.Auto
    devices = jax.make_mesh((2, DEVICES // 2), ("x", "y"), axis_types=(kind, AxisType.Auto))
    function, specs = program.function, {"in_specs": program.specs, "out_specs": program.result}
    if style == "shard_map":
        function = jax.shard_map(function, mesh=devices, axis_names={"x"}, **specs)
    arguments = jax.device_put(_arguments(program), [NamedSharding(devices, spec) for spec in program.specs])
    with jax.set_mesh(devices):
        return jax.device_get(_with_gradients(function)(*arguments))


def result_spec(name, style):
    """What JAX infers before it compiles."""
    return tuple(_lowered(name, style)[0].out_info[0].sharding.spec)


def on_all_devices(name, style):
    """What `on_one_device` gives; then one device's collectives, its arrays' lengths, and our kernels."""
    lowered, arguments = _lowered(name, style)
    compiled = lowered.compile()
    text = compiled.as_text()
    collectives = re.findall(r" (all-gather|all-reduce|all-to-all|collective-\w+|reduce-scatter)[-(]", text)
    lengths = {int(n) for shape in re.findall(r"\w\[([\d,]+)\]\{", text) for n in shape.split(",")}
    with jax_impl.record_kernels() as ran:
        found = jax.device_get(compiled(*arguments))
    return found, set(collectives), lengths, ran
