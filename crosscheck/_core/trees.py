"""Nested dicts, lists and tuples, and the paths to their leaves."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

Path = tuple[Hashable, ...]


class Field(str):
    """The name of an item of a named tuple."""


def children(value: Any) -> list[tuple[Hashable, Any]] | None:
    """A container's keys and items, in its own order. None for a leaf."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(map(Field, value._fields), value, strict=True))
    return list(enumerate(value)) if isinstance(value, (tuple, list)) else None


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if (items := children(tree)) is None:
        yield path, tree
    for key, item in items or ():
        yield from leaves(item, (*path, key))


def with_leaves(tree: Any, new: Mapping[Path, Any], path: Path = ()) -> Any:
    """The tree with `new` leaves, in containers of the same types. A branch without any is not copied."""
    if (items := children(tree)) is None:
        return new.get(path, tree)
    rebuilt = {key: with_leaves(item, new, (*path, key)) for key, item in items}
    if all(rebuilt[key] is item for key, item in items):
        return tree
    if isinstance(tree, defaultdict):
        return defaultdict(tree.default_factory, rebuilt)
    contents = rebuilt if isinstance(tree, Mapping) else list(rebuilt.values())
    try:
        return getattr(type(tree), "_make", type(tree))(contents)
    except TypeError:  # A subclass may have a constructor of its own.
        return contents


def subscripts(path: Path) -> str:
    """The path as Python writes it, as in `['encoder'][0].weight`."""
    return "".join(f".{key}" if isinstance(key, Field) else f"[{key!r}]" for key in path)


def sorted_leaves(result: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The parts of a result: its leaves but None, in an order that does not depend on that of its dicts."""
    if (items := children(result)) is None:
        yield path, result
    elif isinstance(result, Mapping):
        items.sort(key=lambda pair: str(pair[0]))
    for key, item in items or ():
        if item is not None:
            yield from sorted_leaves(item, (*path, key))
