// Moves numbers between tensors of any type and strides, and contiguous rows of the compute type.
#pragma once

#include "halves.h"
#include "runs.h"

namespace gridtruth {
namespace {

// Calls `use` with `data` as a pointer to its elements.
template <class Use>
INLINE auto with_floats(Dtype dtype, char* data, Use use) {
  switch (dtype) {
    case Dtype::f16:
      return use(reinterpret_cast<Half*>(data));
    case Dtype::bf16:
      return use(reinterpret_cast<BFloat*>(data));
    case Dtype::f32:
      return use(reinterpret_cast<float*>(data));
    default:
      return use(reinterpret_cast<double*>(data));
  }
}

template <class Use>
INLINE auto with_elements(Dtype dtype, char* data, Use use) {
  switch (dtype) {
    case Dtype::i8:
      return use(reinterpret_cast<int8_t*>(data));
    case Dtype::i16:
      return use(reinterpret_cast<int16_t*>(data));
    case Dtype::i32:
      return use(reinterpret_cast<int32_t*>(data));
    case Dtype::i64:
      return use(reinterpret_cast<int64_t*>(data));
    case Dtype::boolean:
    case Dtype::u8:
      return use(reinterpret_cast<uint8_t*>(data));
    case Dtype::u16:
      return use(reinterpret_cast<uint16_t*>(data));
    case Dtype::u32:
      return use(reinterpret_cast<uint32_t*>(data));
    case Dtype::u64:
      return use(reinterpret_cast<uint64_t*>(data));
    default:
      return with_floats(dtype, data, use);
  }
}

template <class Tensor>
INLINE char* plane(const Tensor& tensor, int64_t item, int64_t channel) {
  return tensor.data +
         (item * tensor.batch_stride + channel * tensor.channel_stride) * kDtypeBytes[int(tensor.dtype)];
}

NOINLINE Reals gather_converted(Dtype dtype, char* data, const Int* offsets) {
  return with_elements(dtype, data, [&](auto* base) {
    return from_lanes<Reals>([&](int lane) { return Real(base[offsets[lane]]); });
  });
}

INLINE Reals gather(Dtype dtype, char* data, const Int* offsets) {
  if (dtype != kRealDtype) return gather_converted(dtype, data, offsets);
  return load_part<1>(reinterpret_cast<const Real*>(data), offsets, 0);
}

NOINLINE Real fill_of(const Call& call, int64_t item, int64_t channel) {
  return with_floats(call.fill.dtype, plane(call.fill, item, channel),
                     [](auto* fill) { return Real(*fill); });
}

// What the channels of one chunk share.
struct Chunk {
  int64_t first;
  int count;
  Real fills[kChunk] = {};

  INLINE Chunk(const Call& call, int64_t item, int64_t first_channel)
      : first(first_channel), count(int(lesser<int64_t>(call.channels - first_channel, kChunk))) {
    if (!call.fill.data) return;
    for (int channel = 0; channel < count; ++channel) fills[channel] = fill_of(call, item, first + channel);
  }
};

// Calls visit(offset, index in the span, count) for each stretch of the span that lies evenly in memory.
template <class Visit>
INLINE void for_runs(const Points& points, Span span, Visit visit) {
  int last = points.rank - 1;
  for (int done = 0; done < span.count;) {
    int64_t index = span.start + done, offset = 0, count = span.count - done;
    for (int axis = last; axis > 0; index /= points.shape[axis--]) {
      offset += index % points.shape[axis] * points.strides[axis];
      if (axis == last) count = lesser(count, points.shape[axis] - index % points.shape[axis]);
    }
    visit(offset + index * points.strides[0], done, int(count));
    done += int(count);
  }
}

// Rows of a span's points, one per channel.
struct Channels {
  Real* data;
  int64_t stride;

  INLINE Real* operator[](int channel) const { return data + channel * stride; }
  INLINE Channels from(int channel) const { return {data + channel * stride, stride}; }
};

// The channels of a span's points, side by side.
struct ByPoint {
  Real* data;
  int64_t stride;

  INLINE Real* operator[](int64_t point) const { return data + point * stride; }
};

// The padding keeps a tile's rows out of each other's cache sets, and takes a vector that overhangs.
constexpr int kTileStride = kBlock + 16;

// Some channels of a block's points.
template <int N>
struct Tile {
  alignas(64) Real rows[N][kTileStride];

  INLINE operator Channels() { return {rows[0], kTileStride}; }
};

template <bool kWrite, class Element>
INLINE void move(Element& element, Real& value) {
  if constexpr (kWrite)
    element = Element(value);
  else
    value = Real(element);
}

// With the count of channels a constant, the compiler turns this into shuffles.
template <bool kWrite, int kChannels, class Element>
INLINE void move_interleaved(Element* __restrict data, int64_t stride, Real* __restrict rows, int count) {
  for (int point = 0; point < count; ++point) {
    for (int channel = 0; channel < kChannels; ++channel) {
      move<kWrite>(data[point * stride + channel], rows[channel * kTileStride + point]);
    }
  }
}

// Copies between N rows and the runs of N channels that lie `stride` apart, for whole vectors of points.
template <bool kWrite, int N>
NOINLINE void move_runs(Real* runs, int64_t stride, Channels rows, int vectors) {
  for (int v = 0; v < vectors; ++v, runs += kLanes * stride) {
    Reals parts[N];
    const Evenly offsets{stride};
    unrolled<N>([&](int i) INLINED {
      parts[i] = kWrite ? load<Reals>(rows[i] + v * kLanes) : load_part<N>(runs, offsets, i);
    });
    transpose<N>(parts);
    unrolled<N>([&](int i) INLINED {
      kWrite ? store_part<N>(runs, offsets, i, parts[i]) : store(rows[i] + v * kLanes, parts[i]);
    });
  }
}

// The same for a multiple of kNarrow channels.
template <bool kWrite>
INLINE void move_runs(Real* runs, int64_t stride, Channels rows, int channels, int vectors) {
  int done = 0;
  for (; done + kLanes <= channels; done += kLanes)
    move_runs<kWrite, kLanes>(runs + done, stride, rows.from(done), vectors);
  if (done < channels) move_runs<kWrite, kNarrow>(runs + done, stride, rows.from(done), vectors);
}

INLINE int padded_count(int channels) { return (channels + kNarrow - 1) / kNarrow * kNarrow; }

// Copies `count` points that lie evenly in memory.
template <bool kWrite, class Element>
INLINE void move_points(Element* data, int64_t stride, int64_t channel_stride, int channels, Real* rows,
                        int count) {
  if constexpr (!std::is_integral_v<Element>) {
    if (channel_stride == 1 && stride == channels) {
      if (channels == 2) return move_interleaved<kWrite, 2>(data, 2, rows, count);
      if (channels == 3) return move_interleaved<kWrite, 3>(data, 3, rows, count);
    }
  }
  int moved_channels = 0, moved_points = 0;
  if constexpr (std::is_same_v<Element, Real>) {
    if (channel_stride == 1 && stride != 1) {
      moved_channels = channels / kNarrow * kNarrow, moved_points = count / kLanes * kLanes;
      move_runs<kWrite>(data, stride, {rows, kTileStride}, moved_channels, count / kLanes);
    }
  }
  for (int channel = 0; channel < channels; ++channel, data += channel_stride, rows += kTileStride) {
    const int done = channel < moved_channels ? moved_points : 0;
    if (stride == 1)
      move_interleaved<kWrite, 1>(data, 1, rows, count);
    else
      move_interleaved<kWrite, 1>(data + done * stride, stride, rows + done, count - done);
  }
}

// The last vector's spare lanes repeat a point, so they reach no address that the others do not.
INLINE void fill_spare_lanes(Channels rows, int channels, int count) {
  if (count % kLanes == 0) return;
  for (int channel = 0; channel < channels; ++channel) store(rows[channel] + count, reals(rows[channel][0]));
}

// Copies between `channels` of a tensor, from `first` on, and the rows of a tile.
template <bool kWrite>
NOINLINE void transfer(const Points& points, Span span, int64_t first, int channels, Real* tile) {
  auto copy = [&](auto* base) {
    for_runs(points, span, [&](int64_t offset, int done, int count) {
      move_points<kWrite>(base + offset, points.strides[points.rank - 1], points.channel_stride, channels,
                          tile + done, count);
    });
  };
  if constexpr (kWrite) {
    with_floats(points.dtype, plane(points, span.item, first), copy);
  } else {
    with_elements(points.dtype, plane(points, span.item, first), copy);
    fill_spare_lanes({tile, kTileStride}, channels, span.count);
  }
}

// The tensor's own memory if whole vectors can use it as it is, or else null.
INLINE Channels in_place(const Points& points, Span span, int64_t first) {
  if (points.dtype != kRealDtype || points.rank != 1 || points.strides[0] != 1 || span.count % kLanes)
    return {};
  return {reinterpret_cast<Real*>(plane(points, span.item, first)) + span.start, points.channel_stride};
}

// The same for channels that come last, with no gaps.
INLINE const Real* packed_in_place(const Points& points, Span span, int channels) {
  const bool packed =
      points.rank == 1 && points.strides[0] == channels && (points.channel_stride == 1 || channels == 1);
  if (points.dtype != kRealDtype || !packed || span.count % kLanes) return nullptr;
  return reinterpret_cast<const Real*>(plane(points, span.item, 0)) + channels * span.start;
}

// Rows to read some channels from: the tensor's own, or a copy in `tile`.
INLINE Channels readable(const Points& points, Span span, int64_t first, int channels, Channels tile) {
  if (Channels own = in_place(points, span, first); own.data) return own;
  transfer<false>(points, span, first, channels, tile.data);
  return tile;
}

// The next span's part of a tensor, to be fetched a vector at a time while this span is worked on.
struct Ahead {
  const char* data;
  int64_t start, stride;

  INLINE Ahead(const Points& points, Span span, int64_t first)
      : data(points.data ? plane(points, span.item, 0) : nullptr) {
    // Interleaved channels make one stretch of memory, which is cut into as many rows.
    stride =
        (points.channel_stride == 1 ? span.count : points.channel_stride) * kDtypeBytes[int(points.dtype)];
    start = (span.start + span.step) * points.strides[points.rank - 1] * kDtypeBytes[int(points.dtype)] +
            first * stride;
  }

  INLINE Ahead from(int channel) const {
    Ahead moved = *this;
    moved.start += channel * stride;
    return moved;
  }

  INLINE void fetch(int channel, int64_t v) const {
    prefetch(data, start + channel * stride + v * kVectorBytes);
  }
};

}  // namespace
}  // namespace gridtruth
