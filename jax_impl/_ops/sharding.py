"""Runs a kernel on each device's own part of arrays that are split over a mesh.

A `Signature` names the axes along which the work can be cut, as `einsum` would. An axis that is split in one
operand is split in every array that has it, and a result that lacks it is summed over those devices.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

Names = tuple[str | None, ...]  # one per axis of an array, or None for an axis that must be whole
Split = dict[str, tuple[str, ...]]  # the mesh axes over which each named axis is split
Local = Callable[..., Sequence[Array]]


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    names: Names


class Signature(NamedTuple):
    operands: Sequence[Names]
    results: Sequence[Result]


def _find_split(signature: Signature, specs: Sequence[PartitionSpec]) -> Split:
    """Where operands disagree, the first has its way."""
    split: Split = {}
    for names, spec in zip(signature.operands, specs, strict=True):
        for name, entry in zip(names, spec, strict=False):
            axes = entry if isinstance(entry, tuple) else () if entry is None else (entry,)
            taken = {axis for others in split.values() for axis in others}
            if name and axes and name not in split and taken.isdisjoint(axes):
                split[name] = axes
    return split


def _spec(names: Names, split: Split) -> PartitionSpec:
    return PartitionSpec(*(split.get(name) if name else None for name in names))


def _mesh_of(avals: Sequence[Any]) -> Any:
    meshes = [aval.sharding.mesh for aval in avals]
    return next((mesh for mesh in meshes if not mesh.empty), meshes[0])


def result_types(signature: Signature, avals: Sequence[Any]) -> list[Any]:
    mesh, split = _mesh_of(avals), _find_split(signature, [aval.sharding.spec for aval in avals])
    return [
        avals[0].update(
            shape=shape,
            dtype=jax.numpy.dtype(dtype),
            weak_type=False,
            sharding=NamedSharding(mesh, _spec(names, split)),
        )
        for shape, dtype, names in signature.results
    ]


def varying_alike(arrays: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, marks every operand as varying where any does, so that JAX sums its gradient."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    lacking = [tuple(sorted(frozenset().union(*varying) - own, key=str)) for own in varying]
    pairs = zip(arrays, lacking, strict=True)
    return [jax.lax.pcast(array, axes, to="varying") if axes else array for array, axes in pairs]


def split_as(array: Array, aval: Any) -> Array:
    return jax.sharding.reshard(array, aval.sharding) if aval.sharding.mesh.explicit_axes else array


def lower_with_devices(primitive: Any) -> None:
    """Has JAX name the devices when it lowers this primitive, which `custom_partitioning` needs.

    JAX has no public way to ask. Should this one go, automatic meshes run `ref_jax`'s programs.
    """
    with suppress(ImportError):
        from jax._src.dispatch import prim_requires_devices_during_lowering

        prim_requires_devices_during_lowering.add(primitive)


def on_each_device(local: Local, signature: Signature, context: Any) -> Local | None:
    """Returns a program of the whole arrays, or None if the mesh allows none, as one of mixed axes does."""
    devices, mesh = context.module_context.axis_context, _mesh_of(context.avals_in)
    if hasattr(devices, "manual_axes"):
        whole = all(n == 1 or axis in devices.manual_axes for axis, n in devices.mesh.shape.items())
        return local if whole else None
    if devices.num_devices == 1:
        return local
    if mesh.explicit_axes:
        return None if mesh.auto_axes else _explicitly(local, signature, context.avals_in)
    named = devices.device_assignment is not None and devices.abstract_mesh is not None
    shardy = getattr(jax.config, "jax_use_shardy_partitioner", True)  # the older partitioner reads no rule
    return _automatically(local, signature) if named and shardy else None


def _summing(local: Local, signature: Signature, split: Split) -> Local:
    def program(*arrays: Array) -> list[Array]:
        totals = []
        for part, result in zip(local(*arrays), signature.results, strict=True):
            over = tuple(axis for name, axes in split.items() if name not in result.names for axis in axes)
            totals.append(jax.lax.psum(part, over) if over else part)
        return totals

    return program


def _explicitly(local: Local, signature: Signature, avals: Sequence[Any]) -> Local:
    mesh, split = _mesh_of(avals), _find_split(signature, [aval.sharding.spec for aval in avals])
    specs = tuple(_spec(names, split) for names in signature.operands)
    mapped = jax.shard_map(
        _summing(local, signature, split),
        mesh=mesh,
        in_specs=specs,
        out_specs=[_spec(result.names, split) for result in signature.results],
        check_vma=False,
    )
    return lambda *arrays: mapped(*jax.sharding.reshard(arrays, tuple(NamedSharding(mesh, s) for s in specs)))


def _automatically(local: Local, signature: Signature) -> Local:
    """Only the compiler knows how the arrays are split, and it calls `partition` once it does."""

    def partition(mesh: Any, operands: Sequence[Any], _: Any) -> tuple[Any, ...]:
        split = _find_split(signature, [operand.sharding.spec for operand in operands])
        return (
            mesh,
            _summing(local, signature, split),
            [NamedSharding(mesh, _spec(result.names, split)) for result in signature.results],
            tuple(NamedSharding(mesh, _spec(names, split)) for names in signature.operands),
        )

    arrays = [*signature.operands, *(result.names for result in signature.results)]
    terms = [
        " ".join(name or f"whole{index}_{axis}" for axis, name in enumerate(names))
        for index, names in enumerate(arrays)
    ]
    count = len(signature.operands)
    program = custom_partitioning(lambda *arrays: list(local(*arrays)))
    program.def_partition(
        partition, sharding_rule=f"{', '.join(terms[:count])} -> {', '.join(terms[count:])}"
    )
    return program
