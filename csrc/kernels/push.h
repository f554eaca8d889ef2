// The gradient with respect to the image: adds to the windows of some of a block's points.
#pragma once

#include "slopes.h"

namespace gridtruth {
namespace {

// Up to kLanes neighbouring elements. A pair of floats is the low half of a vector, which the compiler
// handles far better than a vector of two.
template <int N>
struct Piece {
  using Type = std::conditional_t<N == 1, Real, std::conditional_t<N == kLanes, Reals, Narrow>>;
  static constexpr bool kIsPair = N == 2 && kIsFloat;

  static INLINE Type read(const Real* from) {
    if constexpr (kIsPair)
      return Type(Vector<uint64_t, 2>{load<uint64_t>(from), 0});
    else
      return load<Type>(from);
  }

  static INLINE void add(Real* to, Type values, Real weight) {
    const Type sum = multiply_add(values, weight - Type{}, read(to));
    if constexpr (kIsPair)
      store(to, Vector<uint64_t, 2>(sum)[0]);
    else
      store(to, sum);
  }
};

// Calls visit(Piece, start) to cover N elements exactly, as what lies beyond may be another thread's.
template <int N, int kStart = 0, class Visit>
INLINE void for_pieces(Visit visit) {
  if constexpr (N > 0) {
    constexpr int kHead = N >= kLanes ? kLanes : longest_run(N);
    visit(Piece<kHead>{}, kStart);
    for_pieces<N - kHead, kStart + kHead>(visit);
  }
}

// Neighbouring points' runs overlap, and a load that partly overlaps a recent store must wait for it. So a
// block's points are visited at a stride.
constexpr int kPhases = 4, kRound = kPhases * 8;

// The points to add, with their weights laid out point by point.
struct Pushes {
  int begin = 0, end = 0;  // whole rounds of points that are all added, and need no list
  Selection others;
  // Linear sampling has every tap's weight here, as [point][tap]. Other modes have those of the last axis,
  alignas(64) Real weights[kBlock * 8];
  alignas(64) Real row_weights[kMaxWidth * kMaxWidth][kTileStride];  // and here those of all the others.

  INLINE bool any() const { return end || others.count; }

  NOINLINE void choose(const Ints* chosen, int vectors) {
    uint32_t lanes[kBlock / kRound] = {};
    for (int v = 0; v < vectors; ++v) lanes[v * kLanes / kRound] |= bits(chosen[v]) << v * kLanes % kRound;
    int count = 0;
    begin = end = 0;
    for (int start = 0; start < kBlock; start += kRound) {
      if (lanes[start / kRound] != ~0u || (end && end != start)) continue;
      begin = end ? begin : start, end = start + kRound, lanes[start / kRound] = 0;
    }
    for (int start = 0; start < vectors * kLanes; start += 2 * kRound) {
      const uint64_t both = lanes[start / kRound] | uint64_t(lanes[start / kRound + 1]) << kRound;
      for (int phase = 0; both && phase < kPhases; ++phase) {
        for (uint64_t rest = both & 0x1111111111111111 << phase; rest; rest &= rest - 1)
          others.points[count++] = uint8_t(start + __builtin_ctzll(rest));
      }
    }
    others.count = count;
  }

  // Calls add(point) for each, and fetch(point) for about every eighth.
  template <bool kUnrolled, class Add, class Fetch>
  INLINE void for_each(Add add, Fetch fetch) const {
    for (int64_t phase = 0, first = begin, stop = end; phase < kPhases; ++phase) {
      for (int64_t start = first; start < stop; start += kRound) {
        fetch(start + 8 * phase);
        if constexpr (kUnrolled) {
          unrolled<8>([&](int step) INLINED { add(start + phase + step * kPhases); });
        } else {
#pragma GCC unroll 1
          for (int step = 0; step < 8; ++step) add(start + phase + step * kPhases);
        }
      }
    }
#pragma GCC unroll 1
    for (int index = 0, count = others.count; index < count; ++index) {
      if (index % kPhases == 0) fetch(others.points[index]);
      add(others.points[index]);
    }
  }
};

template <int D, int K>
NOINLINE void lay_out_weights(const Block& block, Pushes& pushes) {
  constexpr int kTaps = K * kRows<D, K>;
  for (int64_t v = block.begin, end = block.end; v < end && K > 1; ++v) {
    const Reals *weights = block.weights + v * D * K, *last = weights + (D - 1) * K;
    auto of_row = [&](int row)
                      INLINED { return D == 2 ? weights[row] : weights[row / K] * weights[K + row % K]; };
    if constexpr (K == 2 && D > 1) {
      unrolled<kTaps / kNarrow>([&](int group) INLINED {
        Reals parts[kNarrow];
        unrolled<kNarrow>([&](int i) INLINED { parts[i] = of_row((group * kNarrow + i) / 2) * last[i % 2]; });
        transpose<kNarrow>(parts);
        Real* to = pushes.weights + v * kLanes * kTaps + group * kNarrow;
        unrolled<kNarrow>([&](int i) INLINED { store_part<kNarrow>(to, Evenly{kTaps}, i, parts[i]); });
      });
    } else {
      if constexpr (D > 1)
        for_rows<D, K>([&](int row) INLINED { store(pushes.row_weights[row] + v * kLanes, of_row(row)); });
      store_runs<K>(pushes.weights + v * kLanes * K, last);
    }
  }
}

// Adds to two rows of two floats. If their axis has length 1 they are the same, and only the first has
// weight.
INLINE void add_square(Real* first, Real* second, Narrow weights, Real value) {
  using Pairs = Vector<double, 2>;
  const Narrow pixels = Narrow(Pairs{load<double>(first), load<double>(second)});
  const Pairs sums = Pairs(multiply_add(weights, value - Narrow{}, pixels));
  store(second, sums[1]);
  store(first, sums[0]);
}

template <int D, int K>
NOINLINE void push_planar(const Block& block, const Pushes& pushes, Real* pixels, const Real* values,
                          Ahead next_values) {
  const int64_t strides[] = {block.strides[0], block.strides[1]}, lead = block.lead_bytes;
  Real* rows[K == 2 ? kRows<D, K> : 1];
  if constexpr (K == 2)
    for_rows<D, K>([&](int row) INLINED { rows[row] = hidden(pixels + row_offset<D, K>(strides, row)); });
  auto add = [&](int64_t point) INLINED {
    const int64_t offset = block.offsets[point];
    const Real value = values[point];
    if constexpr (K == 1) {
      pixels[offset] += value;
    } else if constexpr (K == 2) {
      const Real* weights = pushes.weights + point * 2 * kRows<D, K>;
      for_rows<D, K>([&](int row) INLINED {
        if constexpr (!kIsFloat || D == 1)
          Piece<2>::add(rows[row] + offset, Piece<2>::read(weights + 2 * row), value);
        else if (row % 2 == 0)
          add_square(rows[row] + offset, rows[row + 1] + offset, load<Narrow>(weights + 2 * row), value);
      });
    } else {
      for_pieces<K>([&](auto piece, int start) INLINED {
        const auto run = piece.read(pushes.weights + point * K + start) * value;
        if constexpr (D == 1) return piece.add(pixels + start + offset, run, 1);
#pragma GCC unroll 1
        for (int layer = 0; layer < (D == 3 ? K : 1); ++layer) {
          Real* first = pixels + layer * strides[0] + start + offset;
          for (int row = 0; row < K; ++row)
            piece.add(first + row * strides[D == 3], run, pushes.row_weights[layer * K + row][point]);
        }
      });
    }
  };
  pushes.for_each<K <= 2>(add, [&](int64_t point) INLINED {
    next_values.fetch(0, point / kLanes);
    fetch_lead<D, K>(pixels + block.offsets[point], strides, lead);
  });
}

// One row's two weights, each in one half of a vector.
template <int kRow>
INLINE Reals spread_pair(const Real* weights) {
  const Reals both = load_twice(weights + 2 * kRow / kNarrow * kNarrow);
  return from_lanes<Reals>([&](int lane)
                               INLINED { return both[lane / kNarrow * (kNarrow + 1) + 2 * kRow % kNarrow]; });
}

// Adds N channels, whose values are [point][kChunk]. `kPairs` is as in `pull_interleaved`.
template <int D, int K, int N, bool kPairs = false>
NOINLINE void push_interleaved(const Block& block, const Pushes& pushes, Real* pixels, const Real* by_point) {
  const int64_t strides[] = {block.strides[0], block.strides[1], block.strides[2]}, lead = block.lead_bytes;
  const bool scattered = block.scattered;
  const int64_t count = block.span.count;
  auto add = [&](int64_t point) INLINED {
    Real* window = pixels + block.offsets[point];
    const Real* weights = pushes.weights + point * (K == 2 ? 2 * kRows<D, K> : K);
    if (scattered) {
      const Real* later =
          pixels + block.offsets[point + kRound < count ? point + kRound : (point + 1) % kLanes];
      for_rows<D, K>([&](int row) INLINED { prefetch(later + row_offset<D, K>(strides, row), 0); });
    } else if (N >= kLanes) {
      fetch_lead<D, K>(window, strides, lead);
    }
    if constexpr (kPairs) {
      const Reals values = load_twice(by_point + point * kChunk);
      for_rows<D, K>([&](auto row) INLINED {
        Real* pair = window + row_offset<D, K>(strides, row);
        store(pair, multiply_add(values, spread_pair<row>(weights), load<Reals>(pair)));
      });
    } else {
      for_pieces<N>([&](auto piece, int start) INLINED {
        const auto values = piece.read(by_point + point * kChunk + start);
        for_rows<D, K>([&](int row) INLINED {
          const auto run = D > 1 && K > 2 ? values * pushes.row_weights[row][point] : values;
          for (int tap = 0; tap < K; ++tap) {
            piece.add(window + row_offset<D, K>(strides, row) + tap * strides[D - 1] + start, run,
                      K == 1 ? 1 : weights[(K == 2 ? 2 * row : 0) + tap]);
          }
        });
      });
    }
  };
  pushes.for_each<false>(add, [&](int64_t point) INLINED {
    if (N < kLanes) fetch_lead<D, K>(pixels + block.offsets[point], strides, lead);
  });
}

}  // namespace
}  // namespace gridtruth
