// Loops for an image and values that both have their channels last, a vector of them or more. They take one
// point at a time with all its channels, so nothing is transposed and memory is met in order. They serve
// `nearest` and `linear`: a wider kernel's sums outweigh the transposing.
#pragma once

#include "push.h"

namespace gridtruth {
namespace {

// A span's values, if these loops can use the tensor's own memory, and otherwise null.
INLINE ByPoint pixels_in_place(const Call& call, const Block& block) {
  const Points& values = call.values;
  const bool suits = block.layout == Layout::interleaved && call.spec->width <= 2 &&
                     call.channels >= kLanes && values.dtype == kRealDtype && values.rank == 1 &&
                     values.channel_stride == 1;
  if (!suits) return {};
  Real* item = reinterpret_cast<Real*>(plane(values, block.span.item, 0));
  return {item + block.span.start * values.strides[0], values.strides[0]};
}

template <int D, int K>
INLINE void fetch_pixels(const Block& block, const Real* pixels, int64_t channels, int64_t point) {
  constexpr int64_t kLine = 64 / sizeof(Real), kPointsAhead = 6;
  if (!block.scattered) {
    for (int64_t at = 0; at < channels; at += kLine)
      fetch_lead<D, K>(pixels + block.offsets[point] + at, block.strides, block.lead_bytes);
    return;
  }
  const Real* later = pixels + block.offsets[lesser<int64_t>(point + kPointsAhead, block.span.count - 1)];
  const int64_t length = lesser(K * channels, 8 * kLine);  // the processor follows a longer run by itself
  for_rows<D, K>([&](int row) INLINED {
    for (int64_t at = 0; at < length; at += kLine)
      prefetch(later + row_offset<D, K>(block.strides, row), at * sizeof(Real));
  });
}

// Sums in the order of `blend_part`, and so gives its bits.
template <int kAxes, int K>
INLINE Reals blend_pixels(const Real* window, const int64_t* strides, const Reals* weights) {
  if constexpr (kAxes == 0 || K == 1) {
    return load<Reals>(window);
  } else {
    const Reals first = blend_pixels<kAxes - 1, K>(window, strides, weights);
    const Reals second = blend_pixels<kAxes - 1, K>(window + strides[kAxes - 1], strides, weights);
    return multiply_add(weights[2 * kAxes - 1], second, weights[2 * kAxes - 2] * first);
  }
}

// Writes the points that have a window, and tells whether all that it summed is finite.
template <int D, int K>
NOINLINE bool pull_pixels(const Call& call, const Block& block, ByPoint out) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]};
  const int64_t channels = call.channels, last = channels - kLanes;
  const Real* pixels = reinterpret_cast<const Real*>(plane(call.image, block.span.item, 0));
  const bool copies_whole = K == 2 && block.has_whole && !call.spec->differentiated;
  Reals sum{};
  for (int v = block.begin; v < block.end; ++v) {
    Int offsets[kLanes];
    const unsigned whole = copies_whole ? bits(find_whole(block, v, offsets)) : 0;
    for (unsigned lanes = bits(block.inside[v]); lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes), point = v * kLanes + lane;
      Real* to = out[point];
      fetch_pixels<D, K>(block, pixels, channels, point);
      if (whole >> lane & 1) {
        std::memcpy(to, pixels + offsets[lane], channels * sizeof(Real));
        continue;
      }
      Reals weights[D * K];
      for (int tap = 0; K > 1 && tap < D * K; ++tap)
        weights[tap] = spread<kLanes>(block.weights[v * D * K + tap], lane);
      const Real* window = pixels + block.offsets[point];
      for (int64_t first = 0; first < channels; first += kLanes) {
        const int64_t at = lesser(first, last);
        const Reals value = blend_pixels<D, K>(window + at, strides, weights);
        if (K > 1) sum += value;
        store(to + at, value);
      }
    }
  }
  return !bits(~is_finite(sum));
}

// Adds whole vectors of channels at the chosen points. A tap of weight 0 is skipped, whatever the value.
template <int D, int K>
NOINLINE void push_pixels(const Block& block, const Pushes& pushes, const Ints* chosen, Real* pixels,
                          ByPoint values, int64_t channels) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]};
  for (int v = block.begin; v < block.end; ++v) {
    for (unsigned lanes = bits(chosen[v]); lanes; lanes &= lanes - 1) {
      const int point = v * kLanes + __builtin_ctz(lanes);
      const Real *from = values[point], *weights = pushes.weights + point * K * kRows<D, K>;
      Real* window = pixels + block.offsets[point];
      fetch_pixels<D, K>(block, pixels, channels, point);
      for_rows<D, K>([&](int row) INLINED {
        for (int tap = 0; tap < K; ++tap) {
          const Real weight = K == 1 ? 1 : weights[K * row + tap];
          if (weight == 0) continue;
          Real* to = window + row_offset<D, K>(strides, row) + tap * strides[D - 1];
          for (int64_t at = 0; at < channels; at += kLanes)
            Piece<kLanes>::add(to + at, load<Reals>(from + at), weight);
        }
      });
    }
  }
}

}  // namespace
}  // namespace gridtruth
