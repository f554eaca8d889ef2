"""Shares out points and channels among programs and threads.

In a large call a program takes a box of points: under a smooth warp a box reads a compact patch of the image,
so that each cache line is fetched about once. In a small call it takes a run of points, for which one
compiled kernel serves every shape and layout. The batch is one more axis of points. A point may have several
lanes, which take its channels in turn.
"""

import math
from dataclasses import dataclass
from typing import Any

import triton.language as tl

from torch_impl._backends.triton.launch import THREADS, Buffer, block_size, device_function

_SECTOR_BYTES = 32  # the unit in which a GPU moves memory
_BUSY_THREADS = 2**18  # about as many as the largest GPUs keep in flight
_FEW_POINTS = 2**15  # too few to fill one, even with 8 lanes each
_ROW = 16  # points along the last axis: a whole sector, even of a half type


@dataclass(frozen=True)
class Tile:
    box: tuple[int, ...]  # powers of two, along `(N, *P)`
    run: bool  # if so, only the box's volume matters
    lanes: int
    interleaved: bool  # whether a point's lanes are neighbouring threads
    wide: bool  # whether offsets need 64 bits

    @property
    def index(self) -> tl.dtype:
        return tl.int64 if self.wide else tl.int32

    @property
    def rank(self) -> int:
        return len(self.box)

    @property
    def size(self) -> int:
        return math.prod(self.box) * self.lanes

    @property
    def lane_spacing(self) -> int:
        return 1 if self.interleaved else math.prod(self.box)

    def extent(self, axis: int) -> int:
        return self.box[axis]

    def spacing(self, axis: int) -> int:
        """Returns how many threads apart the neighbours along an axis are."""
        return math.prod(self.box[axis + 1 :]) * (self.lanes if self.interleaved else 1)

    def steps(self, buffer: Buffer | None) -> tuple[Any, ...] | None:
        """Returns the strides as a kernel takes them: 0 along a shared axis.

        With a box, 0 and 1 are compiled in.
        """
        if buffer is None:
            return None
        steps = [stride * (length > 1) for length, stride in zip(buffer.shape, buffer.strides, strict=True)]
        return tuple(step if self.run or step > 1 else tl.constexpr(step) for step in steps)

    def programs(self, points: tuple[int, ...]) -> int:
        if self.run:
            return -(-math.prod(points) // math.prod(self.box))
        return math.prod(-(-length // extent) for length, extent in zip(points, self.box, strict=True))


def needs_wide_offsets(*buffers: Buffer | None) -> bool:
    # A mirrored axis counts to twice its length, and a tile may overhang.
    return any(buffer.span >= 2**31 or max(buffer.shape) >= 2**29 for buffer in buffers if buffer)


def choose_tile(values: Buffer, image: Buffer, per_thread: int, wide: bool) -> Tile:
    """Chooses the tile for `values` `(N, C, *P)`. In a large call, a thread takes `per_thread` points."""
    points, channels = (values.shape[0], *values.shape[2:]), values.shape[1]
    count, interleaved = math.prod(points), image.strides[1] == 1 and channels >= 8
    if count < _FEW_POINTS:
        lanes = 8 if channels <= 64 else 32
        box = (block_size(count * lanes, THREADS) // lanes, *[1] * (len(points) - 1))
        return Tile(box, run=True, lanes=lanes, interleaved=interleaved, wide=wide)
    lanes = 1
    while 2 * lanes <= channels and (
        count * lanes < _BUSY_THREADS or (interleaved and lanes * image.dtype.itemsize < _SECTOR_BYTES)
    ):
        lanes *= 2
    size = THREADS * (per_thread if count * lanes >= per_thread * _BUSY_THREADS else 1)
    return Tile(_box(points, size // lanes), run=False, lanes=lanes, interleaved=interleaved, wide=wide)


def _box(points: tuple[int, ...], volume: int) -> tuple[int, ...]:
    """Grows a box: to a row, to as many rows as the points allow, to a longer row, then to several items."""
    box, last = [1] * len(points), len(points) - 1
    while math.prod(box) < volume:
        across = [axis for axis in range(last - 1, 0, -1) if box[axis] < points[axis]]
        if box[last] < points[last] and (box[last] < _ROW or not across):
            box[last] *= 2
        else:
            box[min(across, key=box.__getitem__, default=0)] *= 2
    return tuple(box)


@device_function
def _run_points(thread: tl.tensor, points: tl.tuple, TILE: tl.constexpr) -> tl.tuple:
    rest = tl.program_id(0) * TILE.extent(0) + thread // TILE.spacing(0) % TILE.extent(0)
    indices: tl.tuple = ()
    for axis in tl.static_range(TILE.rank - 1, 0, -1):
        indices = ((rest % points[axis]).to(TILE.index),) + indices  # noqa: RUF005, as Triton cannot unpack
        rest = rest // points[axis]
    return (rest.to(TILE.index),) + indices, rest < points[0]  # noqa: RUF005


@device_function
def _box_points(thread: tl.tensor, points: tl.tuple, TILE: tl.constexpr) -> tl.tuple:
    rest = tl.program_id(0).to(tl.uint32)
    present = tl.full(thread.shape, True, tl.int1)
    indices: tl.tuple = ()
    for axis in tl.static_range(TILE.rank - 1, -1, -1):
        if axis == 0:
            box = rest
        else:
            boxes = ((points[axis] + (TILE.extent(axis) - 1)) // TILE.extent(axis)).to(tl.uint32)
            box = rest % boxes
            rest //= boxes
        index = box.to(TILE.index) * TILE.extent(axis)
        if TILE.extent(axis) > 1:
            index += thread // TILE.spacing(axis) % TILE.extent(axis)
            present &= index < points[axis]
        indices = (index,) + indices  # noqa: RUF005
    return indices, present


@device_function
def tile_points(points: tl.tuple, TILE: tl.constexpr) -> tl.tuple:
    """Returns each thread's index along each of `(N, *P)`, whether that point exists, and its lane."""
    thread = tl.arange(0, TILE.size)
    indices, present = _run_points(thread, points, TILE) if TILE.run else _box_points(thread, points, TILE)
    lane = thread // TILE.lane_spacing % TILE.lanes if TILE.lanes > 1 else tl.full((), 0, tl.int32)
    return indices, present, lane.to(TILE.index)


@device_function
def point_offset(indices: tl.tuple, steps: tl.tuple, skipped: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """Returns each point's offset into a tensor that has `skipped` axes between `N` and `P`."""
    offset = tl.full((TILE.size,), 0, TILE.index) + indices[0] * steps[0]
    for axis in tl.static_range(1, TILE.rank):
        offset += indices[axis] * steps[axis + skipped]
    return offset


@device_function
def sum_lanes(x: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """Gives every lane the sum over its point's lanes."""
    if TILE.lanes > 1:
        lanes = tl.reshape(x, (TILE.size // (TILE.lanes * TILE.lane_spacing), TILE.lanes, TILE.lane_spacing))
        x = tl.reshape(tl.broadcast_to(tl.sum(lanes, 1, keep_dims=True), lanes.shape), x.shape)
    return x
