// A thin vector type. REAL is the compute type, and the compiler's flags choose the instruction set.
//
// Vectors stay at 256 bits under AVX-512, which brings its masks, registers and 64-bit conversions: the
// kernels wait on one load per point, and wider lanes would not make those fewer.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "../call.h"

#ifdef __OPTIMIZE__
#define INLINE inline __attribute__((always_inline))
#else
#define INLINE inline  // the sanitized build would take many times longer to compile
#endif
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

INLINE Reals reals(Real value) { return value - Reals{}; }
INLINE Ints ints(Int value) { return value + Ints{}; }
INLINE Reals magnitude(Reals x) { return Reals(Ints(x) & ~Ints(reals(-0.0))); }
INLINE Reals with_sign_of(Reals positive, Reals x) {
  return Reals(Ints(positive) | (Ints(x) & Ints(reals(-0.0))));
}
INLINE Reals keep(Ints mask, Reals x) { return Reals(mask & Ints(x)); }
INLINE Ints is_finite(Reals x) { return magnitude(x) < Real(__builtin_inf()); }

// `mask ? a : b`, without the comparison of the mask with 0.
INLINE Reals select(Ints mask, Reals a, Reals b) { return mask < 0 ? a : b; }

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

// Fused wherever the processor can, rather than where the compiler happens to choose.
INLINE Reals multiply_add(Reals a, Reals b, Reals c) {
#if defined(__AVX2__)
  return kIsFloat ? Reals(_mm256_fmadd_ps(__m256(a), __m256(b), __m256(c)))
                  : Reals(_mm256_fmadd_pd(__m256d(a), __m256d(b), __m256d(c)));
#elif defined(__FP_FAST_FMA) || defined(__aarch64__)
  for (int lane = 0; lane < kLanes; ++lane)
    c[lane] = kIsFloat ? __builtin_fmaf(a[lane], b[lane], c[lane]) : __builtin_fma(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

// For whole numbers that fit in 32 bits.
INLINE Ints to_ints(Reals x) {
  return __builtin_convertvector(__builtin_convertvector(x, Vector<int32_t, kLanes>), Ints);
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
