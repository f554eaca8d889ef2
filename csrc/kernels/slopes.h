// The gradient with respect to the positions. The channels' taps are summed first, so that they share one
// contraction. Each loop tells whether all that it added is finite.
#pragma once

#include "pull.h"

namespace gridtruth {
namespace {

// Some channels, with the gradient that arrives for each.
struct Slopes {
  const Real* pixels;
  int64_t channel_stride;
  int channels;
  Channels grads;
  ByPoint by_point;  // the same, where whole vectors of channels are read
  Real* totals[kMaxAxes];
  Ahead next_grads;
};

// sum_taps(v, taps) gives each tap's sum over the channels of the gradient times the pixel.
template <int D, int K, class SumTaps>
INLINE bool add_slopes(const Block& block, const Slopes& slopes, SumTaps sum_taps) {
  Reals sum{};
  for (int64_t v = block.begin, end = block.end; v < end; ++v) {
    Reals taps[power(K, D)], result[D + 1];
    sum_taps(v, taps);
    contract_slopes<D, K>(block.weights + v * D * K, block.slopes + v * D * K, taps, result);
    for (int axis = 0; axis < D; ++axis) {
      Real* total = slopes.totals[axis] + v * kLanes;
      sum += result[axis];
      store(total, load<Reals>(total) + keep(block.inside[v], result[axis]));
    }
  }
  return !bits(~is_finite(sum));
}

template <int D, int K, bool kSingle>
NOINLINE bool slopes_planar(const Block& block, const Slopes& given) {
  const int64_t strides[] = {block.strides[0], block.strides[1]}, lead = block.lead_bytes;
  const Slopes slopes = given;
  return add_slopes<D, K>(block, slopes, [&](int64_t v, Reals* taps) INLINED {
    const Starts offsets(block, v);
    for (int tap = 0; tap < K * kRows<D, K>; ++tap) taps[tap] = Reals{};
    for (int channel = 0; channel < (kSingle ? 1 : slopes.channels); ++channel) {
      const Real* pixels = slopes.pixels + channel * slopes.channel_stride;
      const Reals grad = load<Reals>(slopes.grads[channel] + v * kLanes);
      slopes.next_grads.fetch(channel, v);
      fetch_lead<D, K>(pixels + offsets[0], strides, lead);
      for_rows<D, K>([&](int row) INLINED {
        Reals run[K], *sums = taps + row * K;
        if constexpr (K == 2) {
          unrolled<2>([&](auto part) INLINED {
            run[part] = load_part<2>(pixels + row_offset<D, K>(strides, row), offsets, part);
            sums[part] = multiply_add(spread<2>(grad, part), run[part], sums[part]);
          });
        } else {
          load_runs<K>(pixels + row_offset<D, K>(strides, row), offsets, run);
          for (int tap = 0; tap < K; ++tap) sums[tap] = multiply_add(grad, run[tap], sums[tap]);
        }
      });
    }
    if constexpr (K == 2) for_rows<D, K>([&](int row) INLINED { transpose<2>(taps + row * 2); });
  });
}

// Takes whole vectors of channels if `kWide`, and otherwise up to kNarrow channels.
template <int D, int K, bool kWide>
NOINLINE bool slopes_interleaved(const Block& block, const Slopes& given) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]};
  const Slopes slopes = given;
  return add_slopes<D, K>(block, slopes, [&](int64_t v, Reals* taps) INLINED {
    const Starts offsets(block, v);
    for (int channel = v % 2; channel < slopes.channels; channel += 2) slopes.next_grads.fetch(channel, v);
    fetch_ahead<D, K, kWide ? 1 : kNarrow>(block, slopes.pixels, strides, v);
    constexpr int N = kWide ? kLanes : kNarrow;
    Reals grads[N];
    Ints used[N];
    if constexpr (!kWide) {
      for (int channel = 0; channel < N; ++channel) {
        used[channel] = ints(-(channel < slopes.channels));
        grads[channel] = load<Reals>(slopes.grads[lesser(channel, slopes.channels - 1)] + v * kLanes);
      }
    }
#pragma GCC unroll 1
    for (int row = 0; row < kRows<D, K>; ++row) {
#pragma GCC unroll 1
      for (int tap = 0; tap < K; ++tap) {
        const Real* pixels = slopes.pixels + row_offset<D, K>(strides, row) + tap * strides[D - 1];
        Reals parts[N] = {}, total{};
        if constexpr (kWide) {
          for (int first = 0; first < slopes.channels; first += N) {
            unrolled<N>([&](int lane) INLINED {
              parts[lane] = multiply_add(load<Reals>(slopes.by_point[v * kLanes + lane] + first),
                                         load_part<N>(pixels + first, offsets, lane), parts[lane]);
            });
          }
          total = sum_runs<N>(parts);
        } else {
          load_runs<N>(pixels, offsets, parts);
          for (int channel = 0; channel < N; ++channel)
            total = multiply_add(grads[channel], keep(used[channel], parts[channel]), total);
        }
        taps[row * K + tap] = total;
      }
    }
  });
}

// For linear sampling of pixels of kNarrow channels, two of which make a vector.
template <int D>
NOINLINE bool slopes_paired(const Block& block, const Slopes& given) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]};
  const Slopes slopes = given;
  return add_slopes<D, 2>(block, slopes, [&](int64_t v, Reals* taps) INLINED {
    const Starts offsets(block, v);
    for (int channel = 0; channel < kNarrow; channel += 2) slopes.next_grads.fetch(channel + v % 2, v);
    fetch_ahead<D, 2, kNarrow>(block, slopes.pixels, strides, v);
    for_rows<D, 2>([&](int row) INLINED {
      Reals parts[kLanes];
      unrolled<kLanes>([&](int lane) INLINED {
        parts[lane] = load_twice(slopes.by_point.data + (v * kLanes + lane) * kChunk) *
                      load<Reals>(slopes.pixels + row_offset<D, 2>(strides, row) + offsets[lane]);
      });
      split_halves(sum_runs<kNarrow>(parts), sum_runs<kNarrow>(parts + kNarrow), taps[2 * row],
                   taps[2 * row + 1]);
    });
  });
}

}  // namespace
}  // namespace gridtruth
