"""How points and channels are shared out among programs and threads.

A program takes a box of points, not a run: under a smooth warp a box reads a compact patch of the image, so
that each cache line is fetched about once. The batch is one more axis of points. Each point may have several
lanes, which take its channels in turn.
"""

import math
from dataclasses import dataclass

import triton.language as tl
from triton import next_power_of_2

from torch_impl._backends.triton.launch import THREADS, Buffer, device_function

_SECTOR_BYTES = 32  # the unit in which a GPU moves memory
_BUSY_THREADS = 2**18  # about as many as the largest GPUs keep in flight
_ROW = 16  # points along the last axis: a whole sector, even of a half type


@dataclass(frozen=True)
class Tile:
    box: tuple[int, ...]  # powers of two, along `(N, *P)`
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
        """How many threads apart neighbours along an axis are."""
        return math.prod(self.box[axis + 1 :]) * (self.lanes if self.interleaved else 1)

    def programs(self, points: tuple[int, ...]) -> int:
        return math.prod(-(-length // extent) for length, extent in zip(points, self.box, strict=True))


def needs_wide_offsets(*buffers: Buffer | None) -> bool:
    # A mirrored axis counts to twice its length, and a tile may overhang.
    return any(buffer.span >= 2**31 or max(buffer.shape) >= 2**29 for buffer in buffers if buffer)


def choose_tile(values: Buffer, image: Buffer, per_thread: int, wide: bool) -> Tile:
    """For `values` of shape `(N, C, *P)`. Given work enough, each thread takes `per_thread` points."""
    points, channels = (values.shape[0], *values.shape[2:]), values.shape[1]
    count, most_lanes = math.prod(points), 1 << (channels.bit_length() - 1)
    interleaved = image.strides[1] == 1 and channels >= 8
    lanes = min(_SECTOR_BYTES // image.dtype.itemsize, most_lanes) if interleaved else 1
    # Few points leave a GPU idle, so channels are spread too; but planes are read by whole warps of points.
    most_lanes = min(
        next_power_of_2(channels), 32 if interleaved else max(THREADS // next_power_of_2(count), 8)
    )
    while lanes < most_lanes and count * lanes < _BUSY_THREADS:
        lanes *= 2
    size = THREADS * (per_thread if count * lanes >= per_thread * _BUSY_THREADS else 1)
    return Tile(_box(points, size // lanes), lanes, interleaved, wide)


def _box(points: tuple[int, ...], volume: int) -> tuple[int, ...]:
    """A row, then as near a cube as the points allow, and only then several items of the batch."""
    box = [1] * len(points)
    while math.prod(box) < volume:
        short = [axis for axis in range(len(points) - 1, 0, -1) if box[axis] < points[axis]]
        if short and short[0] == len(points) - 1 and box[-1] < _ROW:
            box[-1] *= 2
        else:
            box[min(short, key=box.__getitem__, default=0)] *= 2
    return tuple(box)


@device_function
def tile_points(points: tl.tuple, TILE: tl.constexpr) -> tl.tuple:
    """Per thread: its point's index along each of `(N, *P)`, whether there is such a point, and its lane."""
    thread = tl.arange(0, TILE.size)
    rest = tl.program_id(0).to(tl.uint32)
    present = tl.full((TILE.size,), True, tl.int1)
    indices = ()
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
        indices = (index,) + indices  # noqa: RUF005, as Triton has no unpacking
    lane = thread // TILE.lane_spacing % TILE.lanes if TILE.lanes > 1 else tl.full((), 0, tl.int32)
    return indices, present, lane.to(TILE.index)


@device_function
def point_offset(indices: tl.tuple, steps: tl.tuple, skipped: tl.constexpr, TILE: tl.constexpr) -> tl.tensor:
    """Into a tensor that has `skipped` axes between `N` and `P`."""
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
