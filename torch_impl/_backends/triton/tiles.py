"""Shares out points and channels among programs and threads.

A program takes a box of points where it can: under a smooth warp a box reads a compact patch of the image, so
that each cache line is fetched about once. It takes a run of points where boxes would overhang too far, and
in a small call, for which one compiled kernel then serves every shape and layout. The batch is one more axis
of points. A point may have several lanes, which take its channels in turn, and each repeat its stencil.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import triton
import triton.language as tl

from torch_impl._backends.triton.launch import Buffer, block_size, device_function
from torch_impl._backends.triton.tuning import Tuning
from torch_impl._backends.triton.variant import SamplerVariant

_WARP = 32
_LEAST_CHANNELS_PER_LANE = 4  # with fewer, repeating the stencil would be most of a lane's work
_MOST_OVERHANG = 1.25  # places in boxes, per point
_MOST_POINTS_IN_RUNS = 2**30  # which are counted in 32 bits


@dataclass(frozen=True)
class Tile:
    box: tuple[int, ...]  # powers of two, along `(N, *P)`
    run: bool  # if so, only the box's volume matters
    general: bool  # if so, no stride is compiled in
    lanes: int
    interleaved: bool  # whether a point's lanes are neighbouring threads
    wide: bool  # whether offsets need 64 bits
    warps: int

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

        Unless the tile is general, 0 and 1 are compiled in.
        """
        if buffer is None:
            return None
        steps = [stride * (length > 1) for length, stride in zip(buffer.shape, buffer.strides, strict=True)]
        return tuple(step if self.general or step > 1 else tl.constexpr(step) for step in steps)

    def programs(self, points: tuple[int, ...]) -> int:
        if self.run:
            return -(-math.prod(points) // math.prod(self.box))
        return math.prod(-(-length // extent) for length, extent in zip(points, self.box, strict=True))


def needs_wide_offsets(*buffers: Buffer | None) -> bool:
    # A mirrored axis counts to twice its length, and a tile may overhang.
    return any(buffer.span >= 2**31 or max(buffer.shape) >= 2**29 for buffer in buffers if buffer)


def choose_tile(values: Buffer, image: Buffer, variant: SamplerVariant, tuning: Tuning, wide: bool) -> Tile:
    """Chooses the tile for `values` `(N, C, *P)`."""
    points, channels = (values.shape[0], *values.shape[2:]), values.shape[1]
    count, interleaved = math.prod(points), image.strides[1] == 1 and channels >= 8
    small = count < tuning.few_points
    if small:
        lanes = 1 if channels <= 16 else 8 if channels <= 128 else _WARP  # few choices make few kernels
        volume = block_size(count * lanes, tuning.threads) // lanes
    else:
        lanes = _lanes(count, channels, image.dtype.itemsize if interleaved else None, tuning)
        several = (
            variant.has_spare_registers and count * lanes >= tuning.points_per_thread * tuning.busy_threads
        )
        volume = tuning.threads * (tuning.points_per_thread if several else 1) // lanes
    tile = Tile(
        _box(points, volume, tuning.row),
        run=False,
        general=small,
        lanes=lanes,
        interleaved=interleaved and lanes > 1,
        wide=wide,
        warps=tuning.warps,
    )
    overhangs = tile.programs(points) * volume > _MOST_OVERHANG * count
    if small or (overhangs and count < _MOST_POINTS_IN_RUNS):
        return replace(tile, box=(volume, *[1] * (len(points) - 1)), run=True)
    return tile


def _lanes(count: int, channels: int, interleaved_bytes: int | None, tuning: Tuning) -> int:
    """Adds lanes to fill the GPU, and to read whole sectors where channels are `interleaved_bytes` apart."""
    to_fill = min(
        triton.next_power_of_2(-(-tuning.busy_threads // count)), channels // _LEAST_CHANNELS_PER_LANE
    )
    to_read = min(tuning.lane_bytes // interleaved_bytes, channels) if interleaved_bytes else 1
    return 2 ** (min(max(to_fill, to_read, 1), _WARP).bit_length() - 1)


def _box(points: tuple[int, ...], volume: int, row: int) -> tuple[int, ...]:
    """Grows a box: to a row, to as many rows as the points allow, to a longer row, then to several items."""
    box, last = [1] * len(points), len(points) - 1
    while math.prod(box) < volume:
        across = [axis for axis in range(last - 1, 0, -1) if box[axis] < points[axis]]
        if box[last] < points[last] and (box[last] < row or not across):
            box[last] *= 2
        else:
            box[min(across, key=box.__getitem__, default=0)] *= 2
    return tuple(box)


@device_function
def _run_points(thread: tl.tensor, points: tl.tuple, TILE: tl.constexpr) -> tl.tuple:
    rest = (tl.program_id(0) * TILE.extent(0) + thread // TILE.spacing(0) % TILE.extent(0)).to(tl.uint32)
    indices: tl.tuple = ()
    for axis in tl.static_range(TILE.rank - 1, 0, -1):
        length = tl.cast(points[axis], tl.uint32)
        indices = ((rest % length).to(TILE.index),) + indices  # noqa: RUF005, as Triton cannot unpack
        rest = rest // length
    item = rest.to(TILE.index)
    return (item,) + indices, item < points[0]  # noqa: RUF005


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
