// The widest vectors of floats. Under AVX2 they are those of kernels/simd.h, and under AVX-512 twice that.
#pragma once

#include "../kernels/simd.h"

namespace gridtruth {
namespace {

#ifdef __AVX512F__
constexpr int kWide = 16;
#else
constexpr int kWide = 8;
#endif
constexpr int kWideVectors = kBlock / kWide;

using Floats = Vector<float, kWide>;
using Whole = Vector<int32_t, kWide>;

INLINE Floats floats(float value) { return value - Floats{}; }
INLINE Whole to_whole(Floats x) { return __builtin_convertvector(x, Whole); }
INLINE Floats to_floats(Whole x) { return __builtin_convertvector(x, Floats); }
INLINE Whole wide_lanes() {
  return from_lanes<Whole, kWide>([](int lane) { return lane; });
}

// A bit for each of the first `count` lanes. The count may lie outside 0 to kWide.
INLINE unsigned first_lanes(int count) { return (1u << greater(lesser(count, kWide), 0)) - 1; }

#ifdef __AVX512F__
INLINE Floats lesser(Floats a, Floats b) { return _mm512_maskz_min_ps(0xffff, a, b); }
INLINE Floats greater(Floats a, Floats b) { return _mm512_maskz_max_ps(0xffff, a, b); }
INLINE Floats magnitude(Floats x) { return Floats(Whole(x) & INT32_MAX); }
INLINE Floats round_down(Floats x) { return _mm512_floor_ps(x); }
INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE unsigned bits(Whole mask) { return _mm512_movepi32_mask(__m512i(mask)); }
INLINE Floats load_first(const float* from, int count) {
  return _mm512_maskz_loadu_ps(__mmask16(first_lanes(count)), from);
}
INLINE void store_first(float* to, Floats x, int count) {
  _mm512_mask_storeu_ps(to, __mmask16(first_lanes(count)), x);
}

// Stores the chosen lanes side by side. It may write a whole vector.
INLINE void store_chosen(int32_t* to, Whole x, unsigned lanes) {
  store(to, _mm512_maskz_compress_epi32(__mmask16(lanes), __m512i(x)));
}
#else
INLINE Floats load_first(const float* from, int count) {
  return _mm256_maskload_ps(from, __m256i(wide_lanes() < count));
}
INLINE void store_first(float* to, Floats x, int count) {
  _mm256_maskstore_ps(to, __m256i(wide_lanes() < count), x);
}

// For each choice of lanes, their numbers.
struct Choices {
  uint8_t lanes[1 << kWide][kWide] = {};

  constexpr Choices() {
    for (int choice = 0; choice < 1 << kWide; ++choice) {
      for (int lane = 0, count = 0; lane < kWide; ++lane) {
        if (choice >> lane & 1) lanes[choice][count++] = uint8_t(lane);
      }
    }
  }
};
constexpr Choices kChoices;

INLINE void store_chosen(int32_t* to, Whole x, unsigned lanes) {
  const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(kChoices.lanes[lanes])));
  store(to, _mm256_permutevar8x32_epi32(__m256i(x), order));
}
#endif

// These take N vectors of which only the first `count` floats exist. The rest read as 0.
template <int N>
INLINE void load_some(const float* from, int count, Floats* x) {
  if (__builtin_expect(count >= N * kWide, true))
    unrolled<N>([&](int i) INLINED { x[i] = load<Floats>(from + i * kWide); });
  else
    unrolled<N>([&](int i) INLINED { x[i] = load_first(from + i * kWide, count - i * kWide); });
}

template <int N>
INLINE void store_some(float* to, int count, const Floats* x) {
  if (__builtin_expect(count >= N * kWide, true))
    unrolled<N>([&](int i) INLINED { store(to + i * kWide, x[i]); });
  else
    unrolled<N>([&](int i) INLINED { store_first(to + i * kWide, x[i], count - i * kWide); });
}

INLINE bool all_finite(Floats x) { return !bits(x - x != 0); }

// Each lane takes element `Source::of(lane)` of the N vectors, which are two or three.
template <class Source, int N, int... Lane>
INLINE Floats pick(const Floats* x, std::integer_sequence<int, Lane...>) {
  const Floats two = __builtin_shufflevector(x[0], x[1], Source::of(Lane) % (2 * kWide)...);
  if constexpr (N == 2)
    return two;
  else
    return __builtin_shufflevector(two, x[2],
                                   (Source::of(Lane) < 2 * kWide ? Lane : Source::of(Lane) - kWide)...);
}

template <class Source, int N = 2>
INLINE Floats pick(const Floats* x) {
  return pick<Source, N>(x, std::make_integer_sequence<int, kWide>{});
}

template <class Source>
INLINE Floats pick(Floats x) {
  const Floats twice[] = {x, x};
  return pick<Source>(twice);
}

template <int kDistance>
struct Across {
  static constexpr int of(int lane) { return lane ^ kDistance; }
};

template <int kDistance = kWide / 2, class Join>
INLINE float reduce_lanes(Floats x, Join join) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return reduce_lanes<kDistance / 2>(join(x, pick<Across<kDistance>>(x)), join);
  }
}

INLINE float sum_lanes(Floats x) {
  return reduce_lanes(x, [](Floats a, Floats b) INLINED { return a + b; });
}

// One component of points whose N components lie side by side.
template <int N, int kComponent>
struct Unpacked {
  static constexpr int of(int lane) { return lane * N + kComponent; }
};

template <int N>
INLINE void unpack(const Floats* parts, bool reversed, Floats* components) {
#ifdef __AVX512F__
  unrolled<N>([&](int index) INLINED {
    const Whole from = wide_lanes() * N + (reversed ? N - 1 - index : index);
    const Floats two = _mm512_permutex2var_ps(parts[0], __m512i(from), parts[1]);
    const __mmask16 in_third = __mmask16(bits(from >= 2 * kWide));
    components[index] = N == 2 ? two : _mm512_mask_permutexvar_ps(two, in_third, __m512i(from), parts[N - 1]);
  });
#else
  unrolled<N>([&](auto index) INLINED { components[index] = pick<Unpacked<N, index>, N>(parts); });
  const Floats first = components[0], last = components[N - 1];
  if (reversed) components[0] = last, components[N - 1] = first;
#endif
}

// One vector of such points, from their components.
template <int N, int kPart>
struct Packed {
  static constexpr int of(int lane) {
    return (kPart * kWide + lane) % N * kWide + (kPart * kWide + lane) / N;
  }
};

// Within each 128 bits, the even or the odd elements of one vector and then of the other.
template <int kOdd>
struct Alternate {
  static constexpr int of(int lane) { return lane / 4 * 4 + lane % 2 * 2 + kOdd + lane % 4 / 2 * kWide; }
};

INLINE void unzip_wide(Floats a, Floats b, Floats& even, Floats& odd) {
  const Floats both[] = {a, b};
  even = pick<Alternate<0>>(both), odd = pick<Alternate<1>>(both);
}

// taps[2 * row + k][lane] is rows[row][offsets[lane] + k]. A pair of floats is loaded as one double.
template <int kRows>
INLINE void load_pairs(const float* const* rows, const int32_t* offsets, Floats* taps) {
  unrolled<2>([&](int part) INLINED {
    unrolled<kRows>([&](int row) INLINED {
      taps[2 * row + part] = Floats(from_lanes<Vector<double, kWide / 2>, kWide / 2>([&](int pair) INLINED {
        return load<double>(rows[row] + offsets[pair / 2 * 4 + 2 * part + pair % 2]);
      }));
    });
  });
  unrolled<kRows>([&](int row) INLINED {
    unzip_wide(taps[2 * row], taps[2 * row + 1], taps[2 * row], taps[2 * row + 1]);
  });
}

// Four floats for each of kWide / 4 points.
INLINE Floats load_quads(const float* base, const int32_t* offsets) {
  auto half = [&](int first) INLINED {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(load<__m128>(base + offsets[first])),
                                load<__m128>(base + offsets[first + 1]), 1);
  };
#ifdef __AVX512F__
  return _mm512_insertf32x8(_mm512_castps256_ps512(half(0)), half(2), 1);
#else
  return half(0);
#endif
}

// Stores four vectors lane by lane. A lane's four floats start at `4 * slot_of(lane)`.
INLINE void store_squares(float* to, const Floats* x) {
  Floats even[2], odd[2], parts[4];
  unzip_wide(x[0], x[1], even[0], odd[0]), unzip_wide(x[2], x[3], even[1], odd[1]);
  unzip_wide(even[0], even[1], parts[0], parts[2]), unzip_wide(odd[0], odd[1], parts[1], parts[3]);
  unrolled<4>([&](int part) INLINED { store(to + part * kWide, parts[part]); });
}

constexpr int slot_of(int lane) { return lane % 4 * (kWide / 4) + lane / 4; }

}  // namespace
}  // namespace gridtruth
