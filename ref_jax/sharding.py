"""What keeps arrays split over a mesh of devices. Without a mesh, none of it changes a program."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec


def may_be_split(array: Array) -> bool:
    """Along an automatic mesh axis, only the compiler knows whether it is."""
    meshes = jax.typeof(array).sharding.mesh, jax.sharding.get_abstract_mesh()
    return any(mesh.auto_axes or mesh.explicit_axes for mesh in meshes)


def over_each_axis(function: Callable, coords: Array) -> Array:
    """Maps a function of one position over each axis of the points. Flattening would gather a split one."""
    for _ in coords.shape[:-1]:
        function = jax.vmap(function)
    return function(coords)


def unsplit(*arrays: Array) -> NamedSharding | None:
    """The `out_sharding` of a gather or a scatter with these operands. `vmap` adds the axes that it maps."""
    meshes = [jax.typeof(array).sharding.mesh for array in arrays]
    return next((NamedSharding(mesh, PartitionSpec()) for mesh in meshes if mesh.explicit_axes), None)


def gather(array: Array, indices: tuple[Array, ...]) -> Array:
    """`array[indices]`, for indices that are known to be legal."""
    sharding = unsplit(array, *indices)
    # With scalar indices JAX takes a slice, and drops `out_sharding`.
    pixels = array.at[indices if sharding is None else tuple(index[None] for index in indices)]
    found = pixels.get(mode="promise_in_bounds", wrap_negative_indices=False, out_sharding=sharding)
    return found if sharding is None else found[0]


def whole_along(array: Array, axis: int) -> Array:
    """The array with that axis on every device, which a gather along it requires of an explicit mesh."""
    sharding = jax.typeof(array).sharding
    if sharding.spec[axis] is None:
        return array
    spec = [None if other == axis else split for other, split in enumerate(sharding.spec)]
    return jax.sharding.reshard(array, NamedSharding(sharding.mesh, PartitionSpec(*spec)))


def split_alike(arrays: Any) -> Any:
    """A tree of arrays with their first axes split as any one's is, which `vmap` requires."""
    shardings = [jax.typeof(array).sharding for array in jax.tree.leaves(arrays)]
    split = next((sharding for sharding in shardings if sharding.spec[0] is not None), None)
    if split is None:
        return arrays

    def follow(array: Array) -> Array:
        first, *rest = jax.typeof(array).sharding.spec
        if first == split.spec[0]:
            return array
        return jax.sharding.reshard(array, NamedSharding(split.mesh, PartitionSpec(split.spec[0], *rest)))

    return jax.tree.map(follow, arrays)
