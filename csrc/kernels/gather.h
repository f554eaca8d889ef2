// Loads a short run of neighbouring elements for each lane, and transposes: run[k][lane] is
// base[offsets[lane] + k]. One wide load per lane beats a gather instruction per element.
#pragma once

#include <utility>

#include "simd.h"

namespace gridtruth {
namespace {

template <class V, class At, int... Lane>
INLINE V from_lanes(At at, std::integer_sequence<int, Lane...>) {
  return V{at(Lane)...};
}

template <class V, int N, class At>
INLINE V from_lanes(At at) {
  return from_lanes<V>(at, std::make_integer_sequence<int, N>{});
}

// Shuffles act within each 128-bit half, so half `h` of the vector loaded for `lane` belongs to that lane
// of that half.
template <class V>
INLINE V load_halves(const Real* base, const Int* offsets, int lane) {
  if constexpr (kVectorBytes == 16) {
    return load<V>(base + offsets[lane]);
  } else {
#ifdef __AVX2__
    __m256 low = _mm256_castps128_ps256(load<__m128>(base + offsets[lane]));
    return V(_mm256_insertf128_ps(low, load<__m128>(base + offsets[lane + kLanes / 2]), 1));
#endif
  }
}

// The even and the odd elements of each half of `a`, then of `b`.
template <class V>
INLINE void unzip(V a, V b, V& even, V& odd) {
  if constexpr (kLanes == 8) {
    even = __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14);
    odd = __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
  } else if constexpr (kIsFloat) {
    even = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    odd = __builtin_shufflevector(a, b, 1, 3, 5, 7);
  } else if constexpr (kLanes == 4) {
    even = __builtin_shufflevector(a, b, 0, 4, 2, 6);
    odd = __builtin_shufflevector(a, b, 1, 5, 3, 7);
  } else {
    even = __builtin_shufflevector(a, b, 0, 2);
    odd = __builtin_shufflevector(a, b, 1, 3);
  }
}

template <int N>
INLINE void load_run(const Real* base, const Int* offsets, Reals* run) {
  if constexpr (N == 1) {
    run[0] = from_lanes<Reals, kLanes>([&](int lane) { return base[offsets[lane]]; });
  } else if constexpr (N == 2 && kIsFloat) {
    constexpr int kPairs = kLanes / 2;
    auto pairs = [&](int first) {
      return Reals(from_lanes<Vector<double, kPairs>, kPairs>(
          [&](int pair) { return load<double>(base + offsets[first + pair % 2 + pair / 2 * 4]); }));
    };
    unzip(pairs(0), pairs(2), run[0], run[1]);
  } else if constexpr (N == 2) {
    unzip(load_halves<Reals>(base, offsets, 0), load_halves<Reals>(base, offsets, 1), run[0], run[1]);
  } else if constexpr (N == 4 && kIsFloat) {
    Reals even[2], odd[2];
    unzip(load_halves<Reals>(base, offsets, 0), load_halves<Reals>(base, offsets, 1), even[0], odd[0]);
    unzip(load_halves<Reals>(base, offsets, 2), load_halves<Reals>(base, offsets, 3), even[1], odd[1]);
    unzip(even[0], even[1], run[0], run[2]);
    unzip(odd[0], odd[1], run[1], run[3]);
  } else {
    constexpr int kHead = N > 4 ? 4 : 2;
    load_run<kHead>(base, offsets, run);
    load_run<N - kHead>(base + kHead, offsets, run + kHead);
  }
}

template <int... Lane>
INLINE void load_pairs(const Real* pairs, Reals& first, Reals& second, std::integer_sequence<int, Lane...>) {
  Reals low = load<Reals>(pairs), high = load<Reals>(pairs + kLanes);
  first = __builtin_shufflevector(low, high, (2 * Lane)...);
  second = __builtin_shufflevector(low, high, (2 * Lane + 1)...);
}

// Runs of two that follow each other in memory.
INLINE void load_pairs(const Real* pairs, Reals& first, Reals& second) {
  load_pairs(pairs, first, second, std::make_integer_sequence<int, kLanes>{});
}

// The other way: to[lane * N + k] is run[k][lane].
template <int N>
INLINE void store_runs(Real* __restrict to, const Reals* run) {
  const Real* __restrict from = reinterpret_cast<const Real*>(run);
#pragma GCC unroll 1  // left a loop, it is vectorised into shuffles
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int k = 0; k < N; ++k) to[lane * N + k] = from[k * kLanes + lane];
  }
}

}  // namespace
}  // namespace gridtruth
