// A thin vector type. REAL is the compute type, and the compiler's flags choose the instruction set.
//
// Vectors stay at 256 bits under AVX-512, which brings its masks, registers and 64-bit conversions: the
// kernels wait on one load per point, and wider lanes would not make those fewer. Only linear/ goes wider.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "../call.h"

#ifdef __OPTIMIZE__
#define INLINED __attribute__((always_inline))
#else
#define INLINED  // the sanitized build would take many times longer to compile
#endif
#define INLINE inline INLINED
#define NOINLINE __attribute__((noinline))

namespace gridtruth {
namespace {

#ifdef __AVX2__
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Real = REAL;
constexpr bool kIsFloat = sizeof(Real) == 4;
constexpr Dtype kRealDtype = kIsFloat ? Dtype::f32 : Dtype::f64;
constexpr int kLanes = kVectorBytes / sizeof(Real);
constexpr int kNarrow = 16 / sizeof(Real);  // the lanes of 128 bits, within which shuffles are cheapest
constexpr int kVectors = kBlock / kLanes;
constexpr unsigned kAllLanes = (1u << kLanes) - 1;
using Int = std::conditional_t<kIsFloat, int32_t, int64_t>;

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vector = typename VectorOf<T, N>::type;

using Reals = Vector<Real, kLanes>;
using Ints = decltype(Reals{} < Reals{});  // also the masks, of all or no bits per lane

template <class V, class T>
INLINE V load(const T* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V, class T>
INLINE void store(T* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

template <class V, class At, int... Lane>
INLINE V from_lanes(At at, std::integer_sequence<int, Lane...>) {
  return V{at(Lane)...};
}

template <class V, int N = kLanes, class At>
INLINE V from_lanes(At at) {
  return from_lanes<V>(at, std::make_integer_sequence<int, N>{});
}

template <class Visit, int... Index>
INLINE void unrolled(Visit visit, std::integer_sequence<int, Index...>) {
  (visit(std::integral_constant<int, Index>{}), ...);
}

// Calls `visit` with 0 to N - 1, each as a constant.
template <int N, class Visit>
INLINE void unrolled(Visit visit) {
  unrolled(visit, std::make_integer_sequence<int, N>{});
}

// Keeps the compiler from deriving this pointer again for every point, where one register would serve.
template <class T>
INLINE T* hidden(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// A block's reads come in short bursts from many places, which the processor's own prefetcher cannot follow.
INLINE void prefetch(const void* base, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(base) + bytes));
}

template <class T>
INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

// Gives `b` where `a` is NaN, as `lesser` does.
template <class T>
INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

#ifdef __AVX2__
// The compiler would turn these into two instructions where `b` is 0.
INLINE Reals lesser(Reals a, Reals b) {
  return kIsFloat ? Reals(_mm256_min_ps(__m256(a), __m256(b))) : Reals(_mm256_min_pd(__m256d(a), __m256d(b)));
}
INLINE Reals greater(Reals a, Reals b) {
  return kIsFloat ? Reals(_mm256_max_ps(__m256(a), __m256(b))) : Reals(_mm256_max_pd(__m256d(a), __m256d(b)));
}
#endif

INLINE Reals reals(Real value) { return value - Reals{}; }
INLINE Ints ints(Int value) { return value + Ints{}; }
INLINE Ints lane_numbers() {
  return from_lanes<Ints>([](int lane) { return Int(lane); });
}
INLINE int count_vectors(int points) { return (points + kLanes - 1) / kLanes; }
INLINE Reals magnitude(Reals x) { return Reals(Ints(x) & ~Ints(reals(-0.0))); }
INLINE Reals with_sign_of(Reals positive, Reals x) {
  return Reals(Ints(positive) | (Ints(x) & Ints(reals(-0.0))));
}
INLINE Reals keep(Ints mask, Reals x) { return Reals(mask & Ints(x)); }
INLINE Ints is_finite(Reals x) { return magnitude(x) < Real(__builtin_inf()); }

// `mask ? a : b`, without the comparison of the mask with 0.
INLINE Reals select(Ints mask, Reals a, Reals b) {
#ifdef __AVX2__
  return Reals(_mm256_blendv_ps(__m256(b), __m256(a), __m256(mask)));
#else
  return mask < 0 ? a : b;
#endif
}

// One bit per lane.
INLINE unsigned bits(Ints mask) {
#if defined(__AVX2__)
  return kIsFloat ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  return kIsFloat ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#else
  unsigned result = 0;
  for (int lane = 0; lane < kLanes; ++lane) result |= unsigned(mask[lane] & 1) << lane;
  return result;
#endif
}

INLINE Reals round_to_even(Reals x) {
#ifdef __AVX2__
  constexpr int kMode = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
  return kIsFloat ? Reals(_mm256_round_ps(__m256(x), kMode)) : Reals(_mm256_round_pd(__m256d(x), kMode));
#else
  constexpr Real kFirstWhole = kIsFloat ? 0x1p23 : 0x1p52;
  return magnitude(x) < kFirstWhole ? with_sign_of((magnitude(x) + kFirstWhole) - kFirstWhole, x) : x;
#endif
}

INLINE Reals round_down(Reals x) {
#ifdef __AVX2__
  return kIsFloat ? Reals(_mm256_floor_ps(__m256(x))) : Reals(_mm256_floor_pd(__m256d(x)));
#else
  Reals nearest = round_to_even(x);
  return nearest - keep(nearest > x, reals(1));
#endif
}

// Nothing is fused but by these, so that a point gives the same bits whichever path it takes.
INLINE Real multiply_add(Real a, Real b, Real c) {
#if defined(__AVX2__) || defined(__FP_FAST_FMA) || defined(__aarch64__)
  return kIsFloat ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c);
#else
  return a * b + c;
#endif
}

#ifdef __AVX2__
using Narrow = Vector<Real, kNarrow>;
INLINE Narrow multiply_add(Narrow a, Narrow b, Narrow c) {
  return kIsFloat ? Narrow(_mm_fmadd_ps(__m128(a), __m128(b), __m128(c)))
                  : Narrow(_mm_fmadd_pd(__m128d(a), __m128d(b), __m128d(c)));
}
#else
using Narrow = Reals;
#endif

INLINE Reals multiply_add(Reals a, Reals b, Reals c) {
#if defined(__AVX2__)
  return kIsFloat ? Reals(_mm256_fmadd_ps(__m256(a), __m256(b), __m256(c)))
                  : Reals(_mm256_fmadd_pd(__m256d(a), __m256d(b), __m256d(c)));
#elif defined(__FP_FAST_FMA) || defined(__aarch64__)
  for (int lane = 0; lane < kLanes; ++lane) c[lane] = multiply_add(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

// For whole numbers that fit in 32 bits.
INLINE Ints to_ints(Reals x) {
  return __builtin_convertvector(__builtin_convertvector(x, Vector<int32_t, kLanes>), Ints);
}

INLINE Reals to_reals(Ints x) {
  return __builtin_convertvector(__builtin_convertvector(x, Vector<int32_t, kLanes>), Reals);
}

// fmod(x, divisor), exactly, for finite x >= 0 and a whole divisor.
INLINE Reals modulo(Reals x, Real divisor) {
  if (bits(x >= Real(kIsFloat ? 0x1p23 : 0x1p52))) {
    for (int lane = 0; lane < kLanes; ++lane) x[lane] = Real(__builtin_fmod(x[lane], divisor));
    return x;
  }
  Reals rest = x - round_down(x / divisor) * divisor;
  return rest + keep(rest < 0, reals(divisor));
}

}  // namespace
}  // namespace gridtruth
