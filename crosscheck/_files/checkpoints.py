"""What `torch.save` wrote: tensors, alone or in nested dicts, lists and tuples."""

import pickle
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from zipfile import ZIP_STORED, ZipInfo

import ml_dtypes
import numpy as np
import torch

from crosscheck._core.capacity import MOST_ENTRIES, check_bytes, check_entries
from crosscheck._core.dtypes import dtype_name
from crosscheck._core.errors import UsageError
from crosscheck._files.stored import Stored

_MOST_ITEMS = 20 * MOST_ENTRIES  # Containers may share their parts, or hold themselves.
_DEEPEST = 100


def tensors(path: str, members: Sequence[ZipInfo] | None) -> dict[str, Stored]:
    """Each tensor by its keys, joined by dots. `members` is None for the format before PyTorch 1.6."""
    if any(member.filename.endswith("/constants.pkl") for member in members or ()):
        raise UsageError("it is a TorchScript program; save its state_dict(), or the tensors themselves")
    mapped = members is not None and all(member.compress_type == ZIP_STORED for member in members)
    if members is not None and not mapped:
        check_bytes(sum(member.file_size for member in members))
    try:
        with warnings.catch_warnings(action="ignore"), torch.sparse.check_sparse_tensor_invariants():
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise UsageError(
            f"it holds {named[1] if named else 'something'} besides tensors, and other objects are never"
            " unpickled; save a tensor or a dict of tensors, with torch.save's default protocol"
        ) from error
    return {key: Stored(tuple(one.shape), partial(to_numpy, one)) for key, one in _leaves(content).items()}


def _leaves(content: Any) -> dict[str, torch.Tensor]:
    found: dict[str, torch.Tensor] = {}
    waiting: list[tuple[tuple[Any, ...], Any]] = [((), content)]
    seen = 0
    while waiting:
        keys, item = waiting.pop()
        if isinstance(item, torch.Tensor):
            key = ".".join(map(str, keys))
            while key in found:  # as with {"a.b": x, "a": {"b": y}}
                key += "+"
            found[key] = item
            check_entries(len(found), "arrays")
        elif isinstance(item, (Mapping, list, tuple)):
            seen += len(item)
            if seen > _MOST_ITEMS or len(keys) == _DEEPEST:
                raise UsageError(f"it is over the limit of {_MOST_ITEMS:,} items, nested {_DEEPEST} deep")
            parts = item.items() if isinstance(item, Mapping) else enumerate(item)
            waiting += [((*keys, key), part) for key, part in parts][::-1]
    return found


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    check_bytes(tensor.numel() * tensor.element_size())
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    # The copy outlives the mapped file.
    tensor = tensor.clone(memory_format=torch.contiguous_format)
    if extended := getattr(ml_dtypes, dtype_name(tensor.dtype), None):
        return tensor.flatten().view(torch.uint8).numpy().view(extended).reshape(tensor.shape)
    return tensor.numpy(force=True)
