// Loads a short run of N neighbouring elements for each lane. One wide load per lane beats a gather
// instruction per element.
//
// The runs of all the lanes fill N vectors, the parts. Sums over rows are taken on the parts as they are,
// so that only the result needs `transpose`, which turns part k into element k of every lane's run.
#pragma once

#include "simd.h"

namespace gridtruth {
namespace {

// Offsets that are multiples of a stride.
struct Evenly {
  int64_t stride;

  INLINE int64_t operator[](int lane) const { return lane * stride; }
};

// The longest run that can be loaded at once, out of `length` elements.
constexpr int longest_run(int length) { return length >= 4 && kLanes >= 4 ? 4 : length >= 2 ? 2 : 1; }

// The lane whose run holds this element of this part.
template <int N>
constexpr int lane_of(int part, int element) {
  return N == kLanes ? part : element / kNarrow * kNarrow + part * (kNarrow / N) + element % kNarrow / N;
}

// A vector of 128 bits has only the low half.
INLINE Reals load_halves(const Real* low, [[maybe_unused]] const Real* high) {
#ifdef __AVX2__
  return Reals(_mm256_insertf128_ps(_mm256_castps128_ps256(load<__m128>(low)), load<__m128>(high), 1));
#else
  return load<Reals>(low);
#endif
}

INLINE Reals load_twice(const Real* half) {
#ifdef __AVX2__
  return Reals(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(half)));
#else
  return load<Reals>(half);
#endif
}

template <int N, class Offsets>
INLINE Reals load_part(const Real* base, const Offsets& offsets, int part) {
  if constexpr (N == 1) {
    return from_lanes<Reals>([&](int lane) INLINED { return base[offsets[lane]]; });
  } else if constexpr (N == kLanes) {
    return load<Reals>(base + offsets[part]);
  } else if constexpr (N < kNarrow) {
    return Reals(from_lanes<Vector<double, kLanes / 2>, kLanes / 2>(
        [&](int pair) INLINED { return load<double>(base + offsets[lane_of<N>(part, 2 * pair)]); }));
  } else {
    return load_halves(base + offsets[part], base + offsets[part + kNarrow]);
  }
}

// For runs of kNarrow or kLanes.
template <int N, class Offsets>
INLINE void store_part(Real* base, const Offsets& offsets, int part, Reals runs) {
  if constexpr (N == kLanes) {
    store(base + offsets[part], runs);
  } else {
#ifdef __AVX2__
    store(base + offsets[part], _mm256_castps256_ps128(__m256(runs)));
    store(base + offsets[part + kNarrow], _mm256_extractf128_ps(__m256(runs), 1));
#endif
  }
}

template <int N, int kPart, int... Element>
INLINE Reals spread(Reals x, std::integer_sequence<int, Element...>) {
  return __builtin_shufflevector(x, x, lane_of<N>(kPart, Element)...);
}

// Gives each element of a part its lane's number. Unless N is kLanes, `part` must be a constant.
template <int N, class Part>
INLINE Reals spread(const Reals& x, Part part) {
  if constexpr (N == kLanes)
    return reals(load<Real>(reinterpret_cast<const Real*>(&x) + part));
  else
    return spread<N, Part::value>(x, std::make_integer_sequence<int, kLanes>{});
}

// Within each 128 bits, the first half of the picks comes from `a` and the second from `b`.
template <int... Pick, int... Element>
INLINE Reals shuffle(Reals a, Reals b, std::integer_sequence<int, Element...>) {
  constexpr int kPicks[4] = {Pick % kNarrow...};
  return __builtin_shufflevector(a, b,
                                 (Element / kNarrow * kNarrow + kPicks[Element % kNarrow] +
                                  Element % kNarrow * 2 / kNarrow * kLanes)...);
}

template <int... Pick>
INLINE Reals shuffle(Reals a, Reals b) {
  return shuffle<Pick...>(a, b, std::make_integer_sequence<int, kLanes>{});
}

// The even and the odd elements of each 128 bits of `a`, then of `b`.
INLINE void unzip(Reals a, Reals b, Reals& even, Reals& odd) {
  even = kIsFloat ? shuffle<0, 2, 0, 2>(a, b) : shuffle<0, 0>(a, b);
  odd = kIsFloat ? shuffle<1, 3, 1, 3>(a, b) : shuffle<1, 1>(a, b);
}

// The low halves of `a` and `b`, and their high halves.
template <class V>
INLINE void split_halves(V a, V b, V& low, V& high) {
  if constexpr (kLanes == 8) {
    low = __builtin_shufflevector(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
    high = __builtin_shufflevector(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
  } else {
    low = __builtin_shufflevector(a, b, 0, 1, 4, 5);
    high = __builtin_shufflevector(a, b, 2, 3, 6, 7);
  }
}

// From kNarrow up, this is its own inverse.
template <int N>
INLINE void transpose(Reals* parts) {
  if constexpr (N > kNarrow) {
    unrolled<kNarrow>([&](int i)
                          INLINED { split_halves(parts[i], parts[i + N / 2], parts[i], parts[i + N / 2]); });
    transpose<kNarrow>(parts);
    transpose<kNarrow>(parts + kNarrow);
  } else if constexpr (N == 4) {
    Reals even[2], odd[2];
    unzip(parts[0], parts[1], even[0], odd[0]);
    unzip(parts[2], parts[3], even[1], odd[1]);
    unzip(even[0], even[1], parts[0], parts[2]);
    unzip(odd[0], odd[1], parts[1], parts[3]);
  } else if constexpr (N == 2) {
    unzip(parts[0], parts[1], parts[0], parts[1]);
  }
}

// The sum of each lane's run. It overwrites the parts.
template <int N>
INLINE Reals sum_runs(Reals* parts) {
  if constexpr (N == 1) {
    return parts[0];
  } else {
    unrolled<N / 2>([&](int i) INLINED {
      Reals a, b;
      if constexpr (N > kNarrow)
        split_halves(parts[i], parts[i + N / 2], a, b);
      else
        unzip(parts[2 * i], parts[2 * i + 1], a, b);
      parts[i] = a + b;
    });
    return sum_runs<N / 2>(parts);
  }
}

// run[k][lane] is base[offsets[lane] + k], for any length.
template <int kLength, class Offsets>
INLINE void load_runs(const Real* base, const Offsets& offsets, Reals* run) {
  if constexpr (kLength > 0) {
    constexpr int N = longest_run(kLength);
    unrolled<N>([&](int part) INLINED { run[part] = load_part<N>(base, offsets, part); });
    transpose<N>(run);
    load_runs<kLength - N>(base + N, offsets, run + N);
  }
}

// The same for runs that follow each other. It reads nothing beyond them.
template <int N>
INLINE void load_packed(const Real* from, Reals* run) {
  Reals parts[N];
  for (int part = 0; part < N; ++part)
    parts[part] = load_halves(from + part * kNarrow, from + (N + part) * kNarrow);
  if constexpr (N == 1) {
    run[0] = load<Reals>(from);
  } else if constexpr (N == 2) {
    unzip(parts[0], parts[1], run[0], run[1]);
  } else if constexpr (kIsFloat) {
    const Reals xy = shuffle<2, 3, 1, 2>(parts[1], parts[2]), yz = shuffle<1, 2, 0, 1>(parts[0], parts[1]);
    run[0] = shuffle<0, 3, 0, 2>(parts[0], xy);
    run[1] = shuffle<0, 2, 1, 3>(yz, xy);
    run[2] = shuffle<1, 3, 0, 3>(yz, parts[2]);
  } else {
    run[0] = shuffle<0, 1>(parts[0], parts[1]);
    run[1] = shuffle<1, 0>(parts[0], parts[2]);
    run[2] = shuffle<0, 1>(parts[1], parts[2]);
  }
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
