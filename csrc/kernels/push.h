// The gradient by the image: adds a block's values to the rows that this thread owns.
#pragma once

#include "pull.h"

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

template <int D, int K>
class ImageGradient {
  static constexpr int kTaps = Block<D, K>::kTaps, kRows = Block<D, K>::kRows;

  const Call& call;
  const Block<D, K>& block;
  const Rows owned;
  const Layout layout;
  const Windows<D, K> windows;
  Selection quick;
  alignas(64) Real row_weights[kRows][kBlock];  // of all the axes but the last
  alignas(64) Real run_weights[kBlock][K];      // of the last, point by point

  NOINLINE void prepare() {
    for (int v = 0; v < block.vectors; ++v) {
      const auto& weights = block.weights[v];
      for (int row = 0; row < kRows; ++row) {
        Reals weight = D == 1 ? reals(1) : D == 2 ? weights[0][row % K] : weights[0][row / K] * weights[D / 2][row % K];
        store(row_weights[row] + v * kLanes, weight);
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        for (int tap = 0; tap < K; ++tap) run_weights[v * kLanes + lane][tap] = weights[D - 1][tap][lane];
      }
    }
    // Neighbouring points' runs overlap, and a load that partly overlaps a recent store must wait for it.
    // So points are visited at a stride.
    constexpr int kStride = K == 1 ? 1 : STRIDE;
    const Int* inside = reinterpret_cast<const Int*>(windows.inside);
    int count = 0;
    for (int group = 0; group < block.span.count; group += GROUP) {
      for (int phase = 0; phase < kStride; ++phase) {
        for (int point = group + phase; point < lesser(group + GROUP, block.span.count); point += kStride) {
          quick.points[count] = uint8_t(point);
          count -= int(load<Int>(inside + point));
        }
      }
    }
    quick.count = count;
  }

  NOINLINE void add_planar(Real* pixels, const Real* values) const {
    Real* starts[kRows];
    for (int row = 0; row < kRows; ++row) starts[row] = pixels + windows.row_offsets[row];
    for (int index = 0, count = quick.count; index < count; ++index) {
      const size_t point = quick.points[index];
      const int64_t offset = windows.offsets[point];
      Real run[K];
      for (int tap = 0; tap < K; ++tap) run[tap] = K == 1 ? values[point] : values[point] * run_weights[point][tap];
      for (int row = 0; row < kRows; ++row) add_run<K>(starts[row] + offset, run, K == 1 ? 1 : row_weights[row][point]);
    }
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
      for (int row = 0; row < kRows; ++row) {
        Real* start = pixels + windows.offsets[point] + windows.row_offsets[row];
#pragma GCC unroll 2
        for (int tap = 0; tap < K; ++tap) {
          add_run<kChannels>(start + tap * stride, by_point[point], row_weights[row][point] * run_weights[point][tap]);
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
        for (int axis = D - 1, rest = tap; axis >= 0; --axis, rest /= K) weight *= edge.weights[axis][rest % K];
        Ints row = edge.indices[0][tap / kRows];
        Ints live = ~(on_fill[tap] | edge.undefined) & (weight != 0) & (row >= Int(owned.begin)) & (row < Int(owned.end));
        for (unsigned lanes = bits(live) & ((1u << edge.count) - 1); lanes; lanes &= lanes - 1) {
          int lane = __builtin_ctz(lanes);
          for (int channel = 0; channel < chunk.count; ++channel) {
            pixels[offsets[tap][lane] + channel * stride] += Pixel(weight[lane] * values[channel][edge.points[lane]]);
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
        layout(layout_of<D, K>(call, call.grad_image)),
        windows(call, block, call.grad_image, owned, layout != Layout::scattered, 0) {
    if (windows.any) prepare();
  }

  void add(const Chunk& chunk, Channels values) const {
    if (windows.any) {
      Real* pixels = reinterpret_cast<Real*>(plane(call.grad_image, block.span.item, chunk.first));
      if (block.has_zero_weight && !all_finite(chunk.count, values)) {
        add_edges<Real>(quick, chunk, values);  // which keeps them from taps of weight 0
      } else if (layout == Layout::planar) {
        for (int channel = 0; channel < chunk.count; ++channel) {
          add_planar(pixels + channel * call.grad_image.channel_stride, values[channel]);
        }
      } else if (chunk.count == kChunk) {
        add_interleaved<kChunk>(pixels, values);
      } else {
        int done = 0;
        for (; done + 4 <= chunk.count; done += 4) add_interleaved<4>(pixels + done, {values[done], values.stride});
        for (; done + 3 <= chunk.count; done += 3) add_interleaved<3>(pixels + done, {values[done], values.stride});
        for (; done < chunk.count; ++done) add_interleaved<1>(pixels + done, {values[done], values.stride});
      }
    }
    if (!windows.edges.count) return;
    if (!kIsFloat && call.grad_image.dtype == Dtype::f32) return add_edges<float>(windows.edges, chunk, values);
    add_edges<Real>(windows.edges, chunk, values);
  }
};

}  // namespace
}  // namespace gridtruth
