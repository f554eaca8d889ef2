// The gradient by the image: adds a block's values to the rows that this thread owns.
#pragma once

#include "edges.h"

namespace gridtruth {
namespace {

// to[0..N) += scale * from[0..N), in the widest pieces that fit, as what lies beyond may be another thread's.
template <int N>
INLINE void add_run(Real* to, const Real* from, Real scale) {
  if constexpr (N == 1) {
    *to += scale * *from;
  } else if constexpr (N <= kLanes && (N & (N - 1)) == 0) {
    using Run = Vector<Real, N>;
    store(to, load<Run>(to) + scale * load<Run>(from));
  } else {
    constexpr int kHead = N > kLanes ? kLanes : N > 4 ? 4 : 2;
    add_run<kHead>(to, from, scale);
    add_run<N - kHead>(to + kHead, from + kHead, scale);
  }
}

// Adds value * row weight * run weights to each row of one point's window, as add_run would.
template <int N, int kRows>
INLINE void add_window(Real* const* starts, int64_t offset, const Real* run_weights, Real value,
                       const Real* row_weights) {
  if constexpr (N == 1) {
    for (int row = 0; row < kRows; ++row)
      starts[row][offset] += *run_weights * value * row_weights[row * kBlock];
  } else if constexpr (N == 2 && kIsFloat) {
    // As the low half of a full vector, which the compiler handles far better than a vector of two.
    using Quad = Vector<Real, 4>;
    auto pair = [](const Real* from) { return Quad(Vector<uint64_t, 2>{load<uint64_t>(from), 0}); };
    Quad run = pair(run_weights) * value;
    for (int row = 0; row < kRows; ++row) {
      Quad sum = pair(starts[row] + offset) + run * row_weights[row * kBlock];
      store(starts[row] + offset, Vector<uint64_t, 2>(sum)[0]);
    }
  } else if constexpr (N <= kLanes && (N & (N - 1)) == 0) {
    using Run = Vector<Real, N>;
    Run run = load<Run>(run_weights) * value;
    for (int row = 0; row < kRows; ++row)
      store(starts[row] + offset, load<Run>(starts[row] + offset) + run * row_weights[row * kBlock]);
  } else {
    constexpr int kHead = N > 4 ? 4 : 2;
    add_window<kHead, kRows>(starts, offset, run_weights, value, row_weights);
    add_window<N - kHead, kRows>(starts, offset + kHead, run_weights + kHead, value, row_weights);
  }
}

// Neighbouring points' runs overlap, and a load that partly overlaps a recent store must wait for it. So a
// block's points are visited at a stride.
template <int K>
struct Order {
  static constexpr int kStride = K == 1 ? 1 : 4, kGroup = 64;
  uint8_t points[kBlock] = {};

  constexpr Order() {
    for (int index = 0; index < kBlock; ++index) {
      int step = index % kGroup * kStride;
      points[index] = uint8_t(index / kGroup * kGroup + step % kGroup + step / kGroup);
    }
  }
};

template <int D, int K>
class ImageGradient {
  static constexpr int kTaps = Block<D, K>::kTaps, kRows = Block<D, K>::kRows;

  const Call& call;
  const Block<D, K>& block;
  const Rows owned;
  Windows<D, K> own_windows;
  const Windows<D, K>& windows;
  Selection quick;
  alignas(64) Real row_weights[kRows][kBlock];  // of all the axes but the last
  alignas(64) Real run_weights[kBlock][K];      // of the last, point by point

  NOINLINE void prepare() {
    for (int v = 0; v < block.vectors; ++v) {
      const auto& weights = block.weights[v];
      if (K == 1 || !bits(windows.inside[v])) continue;
      for (int row = 0; row < kRows; ++row) {
        Reals weight = D == 1   ? reals(1)
                       : D == 2 ? weights[0][row % K]
                                : weights[0][row / K] * weights[D / 2][row % K];
        store(row_weights[row] + v * kLanes, weight);
      }
      store_runs<K>(run_weights[v * kLanes], weights[D - 1]);
    }
    static constexpr Order<K> kOrder;
    constexpr int kGroup = Order<K>::kGroup;
    int count = 0;
    for (int start = 0; start < block.span.count; start += kGroup) {
      uint64_t inside = 0;
      for (int point = start; point < lesser(start + kGroup, block.span.count); point += kLanes) {
        inside |= uint64_t(bits(windows.inside[point / kLanes])) << (point - start);
      }
      if (inside == ~uint64_t(0)) {
        std::memcpy(quick.points + count, kOrder.points + start, kGroup);
        count += kGroup;
        continue;
      }
      for (int index = start; inside && index < start + kGroup; ++index) {
        quick.points[count] = kOrder.points[index];
        count += inside >> kOrder.points[index] % kGroup & 1;
      }
    }
    quick.count = count;
  }

  NOINLINE void add_planar(Real* pixels, const Real* values, Ahead next_values) const {
    Real* starts[kRows];
    for (int row = 0; row < kRows; ++row) starts[row] = pixels + windows.row_offsets[row];
    auto add = [&](size_t point) {
      const int64_t offset = windows.offsets[point];
      if constexpr (K == 1) {
        pixels[offset] += values[point];
      } else {
        add_window<K, kRows>(starts, offset, run_weights[point], values[point], &row_weights[0][point]);
      }
    };
    int index = 0;
    for (int v = 0, count = quick.count; index + kLanes <= count; ++v) {
      next_values.fetch(0, v);
      windows.fetch(pixels, windows.offsets[v * kLanes]);
#pragma GCC unroll 2
      for (int end = index + kLanes; index < end; ++index) add(quick.points[index]);
    }
    for (; index < quick.count; ++index) add(quick.points[index]);
    for (int v = quick.count / kLanes; v < block.vectors; ++v)
      windows.fetch(pixels, windows.offsets[v * kLanes]);
  }

  template <int kChannels>
  NOINLINE void add_interleaved(Real* pixels, Channels values) const {
    alignas(64) Real by_point[kBlock][kChannels];
    for (int point = 0; point < block.span.count; ++point) {
      for (int channel = 0; channel < kChannels; ++channel) by_point[point][channel] = values[channel][point];
    }
    const int64_t stride = call.grad_image.strides[D - 1];
    for (int index = 0, count = quick.count; index < count; ++index) {
      const size_t point = quick.points[index];
      windows.fetch(pixels, windows.offsets[point]);
      for (int row = 0; row < kRows; ++row) {
        Real* start = pixels + windows.offsets[point] + windows.row_offsets[row];
#pragma GCC unroll 2
        for (int tap = 0; tap < K; ++tap) {
          add_run<kChannels>(start + tap * stride, by_point[point],
                             K == 1 ? 1 : row_weights[row][point] * run_weights[point][tap]);
        }
      }
    }
  }

  // A vast float32 image is added to by the double kernels, so the pixel's type can differ from Real.
  template <class Pixel>
  NOINLINE void add_edges(const Selection& edges, const Chunk& chunk, Channels values) const {
    Pixel* pixels = reinterpret_cast<Pixel*>(plane(call.grad_image, block.span.item, chunk.first));
    const int64_t stride = call.grad_image.channel_stride;
    for (int start = 0; start < edges.count; start += kLanes) {
      EdgeVector<D, K> edge(call, block, edges, start);
      Int offsets[kTaps][kLanes];
      Ints on_fill[kTaps];
      edge.address(call.grad_image, offsets, on_fill);
      for (int tap = 0; tap < kTaps; ++tap) {
        Reals weight = reals(1);
        for (int axis = D - 1, rest = tap; axis >= 0; --axis, rest /= K)
          weight *= edge.weights[axis][rest % K];
        Ints row = edge.indices[0][tap / kRows];
        Ints live = ~(on_fill[tap] | edge.undefined) & (weight != 0) & (row >= Int(owned.begin)) &
                    (row < Int(owned.end));
        for (unsigned lanes = bits(live) & ((1u << edge.count) - 1); lanes; lanes &= lanes - 1) {
          int lane = __builtin_ctz(lanes);
          for (int channel = 0; channel < chunk.count; ++channel) {
            pixels[offsets[tap][lane] + channel * stride] +=
                Pixel(weight[lane] * values[channel][edge.points[lane]]);
          }
        }
      }
    }
  }

  INLINE bool all_finite(int channels, Channels values) const {
    Ints finite = ints(-1);
    for (int channel = 0; channel < channels; ++channel) {
      for (int v = 0; v < block.vectors; ++v) finite &= is_finite(load<Reals>(values[channel] + v * kLanes));
    }
    return !bits(~finite);
  }

 public:
  ImageGradient(const Call& call, const Block<D, K>& block, Rows owned)
      : call(call),
        block(block),
        owned(owned),
        own_windows(call, block.span, call.grad_image, owned, false),
        windows(own_windows.matches(block.windows) ? block.windows : own_windows) {
    for (int v = 0; v < block.vectors && &windows == &own_windows; ++v) {
      own_windows.set(v, Ints{}, Ints{});
      if (block.kinds[v] != Block<D, K>::Kind::beyond)
        own_windows.place(v, block.first, block.present(v), block.flat_in(v), block.undefined_in(v));
    }
    if (windows.any) prepare();
  }

  void add(const Chunk& chunk, Channels values) const {
    if (windows.any) {
      Real* pixels = reinterpret_cast<Real*>(plane(call.grad_image, block.span.item, chunk.first));
      if (block.has_zero_weight && !all_finite(chunk.count, values)) {
        add_edges<Real>(quick, chunk, values);  // which keeps them from taps of weight 0
      } else if (windows.layout == Layout::planar) {
        for (int channel = 0; channel < chunk.count; ++channel) {
          add_planar(pixels + channel * call.grad_image.channel_stride, values[channel],
                     Ahead(call.values, block.span, chunk.first + channel));
        }
      } else if (chunk.count == kChunk) {
        add_interleaved<kChunk>(pixels, values);
      } else {
        int done = 0;
        for (; done + 4 <= chunk.count; done += 4)
          add_interleaved<4>(pixels + done, {values[done], values.stride});
        for (; done + 3 <= chunk.count; done += 3)
          add_interleaved<3>(pixels + done, {values[done], values.stride});
        for (; done < chunk.count; ++done) add_interleaved<1>(pixels + done, {values[done], values.stride});
      }
    }
    if (!windows.edges.count) return;
    if (!kIsFloat && call.grad_image.dtype == Dtype::f32)
      return add_edges<float>(windows.edges, chunk, values);
    add_edges<Real>(windows.edges, chunk, values);
  }
};

}  // namespace
}  // namespace gridtruth
