// Moves numbers between tensors of any type and strides, and contiguous rows of the compute type.
#pragma once

#include "gather.h"

namespace gridtruth {
namespace {

INLINE float as_float(uint32_t word) { return load<float>(&word); }
INLINE uint32_t as_word(float value) { return load<uint32_t>(&value); }

// The conversions have no branches, so that loops over them vectorise. They round to even.
struct Half {
  uint16_t word;

  INLINE explicit Half(float value) {
    uint32_t sign = as_word(value) >> 16 & 0x8000, size = as_word(value) & 0x7fffffff;
    uint32_t subnormal = as_word(as_float(size) + 0.5f) - as_word(0.5f);
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t finite = size < 113u << 23 ? subnormal : normal;
    word = uint16_t(sign | (size > 255u << 23 ? 0x7e00 : size >= 143u << 23 ? 0x7c00 : finite));
  }

  INLINE explicit operator Real() const {
    uint32_t size = uint32_t(word & 0x7fff) << 13;
    uint32_t subnormal = as_word(as_float(size + (113u << 23)) - 0x1p-14f);
    uint32_t finite = size < 1u << 23 ? subnormal : size + (112u << 23);
    return as_float((size >= 31u << 23 ? size | 255u << 23 : finite) | uint32_t(word & 0x8000) << 16);
  }
};

struct BFloat {
  uint16_t word;

  INLINE explicit BFloat(float value) {
    uint32_t rounded = (as_word(value) + 0x7fff + (as_word(value) >> 16 & 1)) >> 16;
    word = uint16_t(value != value ? 0x7fc0 : rounded);
  }

  INLINE explicit operator Real() const { return as_float(uint32_t(word) << 16); }
};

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
    return from_lanes<Reals, kLanes>([&](int lane) { return Real(base[offsets[lane]]); });
  });
}

INLINE Reals gather(Dtype dtype, char* data, const Int* offsets) {
  if (dtype != kRealDtype) return gather_converted(dtype, data, offsets);
  Reals values;
  load_run<1>(reinterpret_cast<const Real*>(data), offsets, &values);
  return values;
}

INLINE Real fill_of(const Call& call, int64_t item, int64_t channel) {
  if (!call.fill.data) return 0;
  return with_floats(call.fill.dtype, plane(call.fill, item, channel),
                     [](auto* fill) { return Real(*fill); });
}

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

// Some channels of a block's points.
template <int N>
struct Tile {
  // The padding keeps the rows out of each other's cache sets.
  static constexpr int kStride = kBlock + 16;
  alignas(64) Real rows[N][kStride];
};
constexpr int kTileStride = Tile<1>::kStride;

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

// Copies between `channels` of a tensor, from `first` on, and the rows of a tile.
template <bool kWrite>
NOINLINE void transfer(const Points& points, Span span, int64_t first, int channels, Real* tile) {
  int64_t stride = points.strides[points.rank - 1];
  auto copy = [&](auto* base) {
    using Element = std::remove_pointer_t<decltype(base)>;
    for_runs(points, span, [&](int64_t offset, int done, int count) {
      Element* data = base + offset;
      Real* rows = tile + done;
      if constexpr (!std::is_integral_v<Element>) {
        if (points.channel_stride == 1 && stride == channels) {
          if (channels == 2) return move_interleaved<kWrite, 2>(data, 2, rows, count);
          if (channels == 3) return move_interleaved<kWrite, 3>(data, 3, rows, count);
        }
      }
      for (int channel = 0; channel < channels;
           ++channel, data += points.channel_stride, rows += kTileStride) {
        if (stride == 1) {
          move_interleaved<kWrite, 1>(data, 1, rows, count);
        } else if (std::is_same_v<Element, Real> && points.channel_stride == 1 && channel + 4 <= channels) {
          move_interleaved<kWrite, 4>(data, stride, rows, count);
          channel += 3, data += 3, rows += 3 * kTileStride;
        } else {
          move_interleaved<kWrite, 1>(data, stride, rows, count);
        }
      }
    });
  };
  if constexpr (kWrite) {
    with_floats(points.dtype, plane(points, span.item, first), copy);
  } else {
    with_elements(points.dtype, plane(points, span.item, first), copy);
    // The last vector's spare lanes repeat a point, so they reach no address that the others do not.
    for (int channel = 0; channel < channels; ++channel) {
      Real* row = tile + channel * kTileStride;
      for (int point = span.count; point % kLanes; ++point) row[point] = row[0];
    }
  }
}

// Rows of a span's points, one per channel.
struct Channels {
  Real* data;
  int64_t stride;

  INLINE Real* operator[](int channel) const { return data + channel * stride; }
};

// The tensor's own memory if whole vectors can use it as it is, or else null.
INLINE Channels in_place(const Points& points, Span span, int64_t first) {
  if (points.dtype != kRealDtype || points.rank != 1 || points.strides[0] != 1 || span.count % kLanes)
    return {};
  return {reinterpret_cast<Real*>(plane(points, span.item, first)) + span.start, points.channel_stride};
}

// The same for two interleaved channels.
INLINE const Real* pairs_in_place(const Points& points, Span span) {
  bool paired = points.rank == 1 && points.strides[0] == 2 && points.channel_stride == 1;
  if (points.dtype != kRealDtype || !paired || span.count % kLanes) return nullptr;
  return reinterpret_cast<const Real*>(plane(points, span.item, 0)) + 2 * span.start;
}

// The next span's part of a tensor, to be fetched a vector at a time while this span is worked on.
struct Ahead {
  const char* data;
  int64_t start, stride;

  INLINE Ahead(const Points& points, Span span, int64_t first) : data(plane(points, span.item, 0)) {
    // Interleaved channels make one stretch of memory, which is cut into as many rows.
    stride =
        (points.channel_stride == 1 ? span.count : points.channel_stride) * kDtypeBytes[int(points.dtype)];
    start = (span.start + span.step) * points.strides[points.rank - 1] * kDtypeBytes[int(points.dtype)] +
            first * stride;
  }

  INLINE void fetch(int channel, int v) const { prefetch(data, start + channel * stride + v * kVectorBytes); }
};

}  // namespace
}  // namespace gridtruth
