// Evaluates a kernel's polynomials, and sums taps with the weights that they give.
#pragma once

#include "simd.h"

namespace gridtruth {
namespace {

constexpr int power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }

template <int K>
INLINE void evaluate(const Real (&table)[K][K], Reals t, Reals* weights) {
  for (int tap = 0; tap < K; ++tap) {
    weights[tap] = reals(table[tap][K - 1]);
    for (int exponent = K - 2; exponent >= 0; --exponent)
      weights[tap] = multiply_add(weights[tap], t, reals(table[tap][exponent]));
  }
}

template <int K>
INLINE void narrow(const double (&from)[kMaxWidth][kMaxWidth], Real (&table)[K][K]) {
  for (int tap = 0; tap < K; ++tap) {
    for (int exponent = 0; exponent < K; ++exponent) table[tap][exponent] = Real(from[tap][exponent]);
  }
}

// sum(weights * values). With `kSkipsZeros` a tap of weight 0 is not read, so that a whole coordinate
// returns its pixel's bits whatever lies beside it: -0.0 is the sum of nothing.
template <int K, bool kSkipsZeros = false>
INLINE Reals dot(const Reals* weights, const Reals* values) {
  Reals total = weights[0] * values[0];
  if (kSkipsZeros) total = weights[0] == 0 ? reals(-0.0) : total;
  for (int tap = 1; tap < K; ++tap) {
    // Fused explicitly, so that a point gives the same bits whichever path its block takes.
    Reals next = multiply_add(weights[tap], values[tap], total);
    total = kSkipsZeros ? (weights[tap] == 0 ? total : next) : next;
  }
  return total;
}

// Contracts values[K]...[K] with the weights of `kAxes` axes.
template <int kAxes, int K, bool kSkipsZeros = false>
INLINE Reals contract(const Reals (*weights)[K], const Reals* values) {
  if constexpr (kAxes == 0) {
    return values[0];
  } else {
    Reals parts[K];
    for (int tap = 0; tap < K; ++tap) {
      parts[tap] = contract<kAxes - 1, K, kSkipsZeros>(weights + 1, values + tap * power(K, kAxes - 1));
    }
    return dot<K, kSkipsZeros>(weights[0], parts);
  }
}

// The derivative of `contract` along each axis, given the weights' own.
template <int kAxes, int K>
INLINE void contract_slopes(const Reals (*weights)[K], const Reals (*slopes)[K], const Reals* values,
                            Reals* result) {
  if constexpr (kAxes > 0) {
    constexpr int kRows = power(K, kAxes - 1);
    Reals plain[kRows], sloped[kRows];
    for (int row = 0; row < kRows; ++row) {
      plain[row] = dot<K>(weights[kAxes - 1], values + row * K);
      sloped[row] = dot<K>(slopes[kAxes - 1], values + row * K);
    }
    result[kAxes - 1] = contract<kAxes - 1, K>(weights, sloped);
    contract_slopes<kAxes - 1, K>(weights, slopes, plain, result);
  }
}

}  // namespace
}  // namespace gridtruth
