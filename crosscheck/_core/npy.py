"""NumPy's `.npy` format, as a file or as a member of an `.npz`, with the header checked first."""

import math
from typing import IO

import numpy as np

from crosscheck._core.capacity import check_bytes, check_shape
from crosscheck._core.dtypes import numpy_dtype
from crosscheck._core.errors import UsageError

MAGIC = np.lib.format.MAGIC_PREFIX


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    # `np.save` writes bfloat16 as two bytes of no type.
    return shape, numpy_dtype("bfloat16") if dtype == np.dtype("V2") else dtype


def read(file: IO[bytes], length: int) -> np.ndarray:
    """The array in a file of `length` bytes, in this machine's byte order."""
    shape, dtype = read_header(file)
    if dtype.hasobject:
        raise UsageError("it holds Python objects, which are never unpickled; save plain arrays")
    check_shape(shape)
    check_bytes(needed := math.prod(shape) * dtype.itemsize)
    if needed > length:
        raise UsageError(f"it is cut short: its shape {shape} needs {needed:,} bytes, and it has {length:,}")
    file.seek(0)
    array = np.lib.format.read_array(file, allow_pickle=False).view(dtype)
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))
