// Reads the windows of a block's live vectors. Each loop tells whether all that it wrote is finite.
#pragma once

#include "block.h"

namespace gridtruth {
namespace {

// The offsets of one vector's windows, held in registers.
struct Starts {
  int64_t lanes[kLanes];

  INLINE Starts(const Block& block, int64_t v) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = block.offsets[v * kLanes + lane];
  }
  INLINE int64_t operator[](int lane) const { return lanes[lane]; }
};

// One part of the lanes' runs of N, summed over the taps of the first `kAxes` axes.
template <int N, int kAxes, int K, class Offsets, class Part>
INLINE Reals blend_part(const Real* base, const int64_t* strides, const Offsets& offsets,
                        const Reals* weights, Part part) {
  if constexpr (kAxes == 0 || K == 1) {
    return load_part<N>(base, offsets, part);
  } else {
    Reals total = reals(-0.0);
    auto weight = [&](int tap) INLINED { return spread<N>(weights[(kAxes - 1) * K + tap], part); };
    auto line = [&](int tap) INLINED {
      return blend_part<N, kAxes - 1, K>(base + tap * strides[kAxes - 1], strides, offsets, weights, part);
    };
    if constexpr (K == 2 || kAxes == 1) {
      total = weight(0) * line(0);
      unrolled<K - 1>([&](int tap) INLINED { total = multiply_add(weight(tap + 1), line(tap + 1), total); });
    } else {
#pragma GCC unroll 1
      for (int tap = 0; tap < K; ++tap) total = multiply_add(weight(tap), line(tap), total);
    }
    return total;
  }
}

// run[k][lane] is element k of that lane's sum.
template <int N, int kAxes, int K, class Offsets>
INLINE void blend_runs(const Real* base, const int64_t* strides, const Offsets& offsets, const Reals* weights,
                       Reals* run) {
  if constexpr (N == kLanes && K > 2) {
#pragma GCC unroll 1
    for (int part = 0; part < N; ++part)
      run[part] = blend_part<N, kAxes, K>(base, strides, offsets, weights, part);
  } else {
    unrolled<N>([&](auto part)
                    INLINED { run[part] = blend_part<N, kAxes, K>(base, strides, offsets, weights, part); });
  }
  transpose<N>(run);
}

// The last `kLength` columns of planar windows, each summed over the other axes.
template <int kLength, int D, int K>
INLINE void blend_columns(const Real* base, const int64_t* strides, const Starts& offsets,
                          const Reals* weights, Reals* columns) {
  if constexpr (kLength > 0) {
    constexpr int N = longest_run(kLength);
    blend_runs<N, D - 1, K>(base, strides, offsets, weights, columns);
    blend_columns<kLength - N, D, K>(base + N, strides, offsets, weights, columns + N);
  }
}

// Some channels to sample. `flat` is each one's value at the points that have no window.
struct Pull {
  const Real* pixels;
  int64_t channel_stride;
  int channels;
  const Real* flat;
  Channels out;
  Ahead next;
};

template <int D, int K>
NOINLINE bool pull_planar(const Block& block, const Pull& pull) {
  const int64_t strides[] = {block.strides[0], block.strides[1]}, lead = block.lead_bytes;
  const Ahead next = pull.next;
  Reals sum{};
  for (int channel = 0; channel < pull.channels; ++channel) {
    const Real* pixels = pull.pixels + channel * pull.channel_stride;
    const Reals flat = reals(pull.flat[channel]);
    Real* out = pull.out[channel];
    for (int64_t v = block.begin, end = block.end; v < end; ++v) {
      const Reals* weights = block.weights + v * D * K;
      const Starts offsets(block, v);
      next.fetch(channel, v);
      fetch_lead<D, K>(pixels + offsets[0], strides, lead);
      Reals columns[K];
      blend_columns<K, D, K>(pixels, strides, offsets, weights, columns);
      const Reals value = K == 1 ? columns[0] : dot<K>(weights + (D - 1) * K, columns);
      sum += value;
      store(out + v * kLanes, select(block.inside[v], value, flat));
    }
  }
  return !bits(~is_finite(sum));
}

// Takes N channels, or if N is kNarrow up to that many. With `kPairs` a pixel has kNarrow channels, and is
// loaded together with the next.
template <int D, int K, int N, bool kPairs = false>
NOINLINE bool pull_interleaved(const Block& block, const Pull& given) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]};
  const Pull pull = given;
  Reals sum{};
  for (int64_t v = block.begin, end = block.end; v < end; ++v) {
    const Int* offsets = block.offsets + v * kLanes;
    const Reals* weights = block.weights + v * D * K;
    fetch_ahead<D, K, N == kLanes ? 1 : kNarrow>(block, pull.pixels, strides, v);
    Reals values[kLanes];
    blend_runs<kPairs ? kLanes : N, D - kPairs, K>(pull.pixels, strides, offsets, weights, values);
    unrolled<N>([&](int channel) INLINED {
      if (N == kNarrow && channel >= pull.channels) return;
      if (channel % 2 == 0) pull.next.fetch(channel + v % 2, v);
      Reals value = values[channel];
      if constexpr (kPairs)
        value = multiply_add(weights[2 * D - 1], values[channel + N], weights[2 * D - 2] * value);
      sum += value;
      store(pull.out[channel] + v * kLanes, select(block.inside[v], value, reals(pull.flat[channel])));
    });
  }
  return !bits(~is_finite(sum));
}

// The lanes of a linear block whose coordinates are whole, with the offsets of their pixels.
INLINE Ints find_whole(const Block& block, int64_t v, Int* offsets) {
  Ints whole = block.inside[v], offset = load<Ints>(block.offsets + v * kLanes);
  for (int axis = 0; axis < block.per_vector / 2; ++axis) {
    const Reals* weights = block.weights + v * block.per_vector + axis * 2;
    const Ints second = (weights[0] == 0) & (weights[1] == 1);
    whole &= second | ((weights[0] == 1) & (weights[1] == 0));
    offset += second & Int(block.strides[axis]);
  }
  store(offsets, offset);
  return whole;
}

// Linear sampling at whole coordinates returns the pixel's bits. The sums above lose the sign of a zero
// there, and let a neighbour that is not finite through.
NOINLINE void restore_whole(const Block& block, const Pull& pull) {
  for (int64_t v = block.begin, end = block.end; v < end; ++v) {
    Int offsets[kLanes];
    const Ints whole = find_whole(block, v, offsets);
    if (!bits(whole)) continue;
    for (int channel = 0; channel < pull.channels; ++channel) {
      Real* out = pull.out[channel] + v * kLanes;
      const Reals value = load<Reals>(out);
      if (!bits(whole & ~(magnitude(value) > 0))) continue;
      store(out, select(whole, load_part<1>(pull.pixels + channel * pull.channel_stride, offsets, 0), value));
    }
  }
}

}  // namespace
}  // namespace gridtruth
