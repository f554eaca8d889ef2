// Evaluates a kernel's polynomials, and sums taps with the weights that they give.
//
// Every path sums along the first axis first, so a point gives the same bits in any layout.
#pragma once

#include "simd.h"

namespace gridtruth {
namespace {

constexpr int power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }

INLINE void evaluate(const double (&table)[kMaxWidth][kMaxWidth], int width, Reals t, Reals* weights) {
  for (int tap = 0; tap < width; ++tap) {
    Reals weight = reals(Real(table[tap][width - 1]));
    for (int exponent = width - 2; exponent >= 0; --exponent)
      weight = multiply_add(weight, t, reals(Real(table[tap][exponent])));
    weights[tap] = weight;
  }
}

template <int K>
INLINE Reals dot(const Reals* weights, const Reals* values) {
  Reals total = weights[0] * values[0];
  for (int tap = 1; tap < K; ++tap) total = multiply_add(weights[tap], values[tap], total);
  return total;
}

// The lanes that `extrapolate` puts further out than gridtruth/options.py::FAR_CELLS.
INLINE Ints is_far(Reals t) { return magnitude(t) > 256; }

// Sums `count` taps, in place, along one axis after another. With `skips_zeros` a tap of weight 0 is not
// read, so that a whole coordinate returns its pixel's bits whatever lies beside it: -0.0 is the sum of
// nothing. A far point then also steps from its first tap, since its two products could overflow.
INLINE Reals contract(const Reals* const* weights, int width, Reals* taps, int count, bool skips_zeros) {
  for (; count > 1; ++weights) {
    count /= width;
    for (int line = 0; line < count; ++line) {
      Reals total = reals(-0.0);
      for (int tap = 0; tap < width; ++tap) {
        const Reals weight = (*weights)[tap], next = multiply_add(weight, taps[tap * count + line], total);
        total = skips_zeros ? select(weight == 0, total, next) : next;
      }
      if (width == 2 && skips_zeros && bits(is_far((*weights)[1]))) {
        const Reals t = (*weights)[1], step = taps[count + line] - taps[line];
        total = select(is_far(t) & is_finite(step), multiply_add(t, step, taps[line]), total);
      }
      taps[line] = total;
    }
  }
  return taps[0];
}

// The derivatives along `kAxes` axes of the weighted sum of taps[K]...[K], and then that sum itself.
template <int kAxes, int K>
INLINE void contract_slopes(const Reals* weights, const Reals* slopes, const Reals* taps, Reals* result) {
  if constexpr (kAxes == 1) {
    result[0] = dot<K>(slopes, taps), result[1] = dot<K>(weights, taps);
  } else {
    Reals inner[kAxes], parts[kAxes][K];
    auto take = [&](int tap) INLINED {
      contract_slopes<kAxes - 1, K>(weights + K, slopes + K, taps + tap * power(K, kAxes - 1), inner);
      for (int part = 0; part < kAxes; ++part) parts[part][tap] = inner[part];
    };
    if constexpr (K <= 2) {
      unrolled<K>(take);
    } else {
#pragma GCC unroll 1
      for (int tap = 0; tap < K; ++tap) take(tap);
    }
    result[0] = dot<K>(slopes, parts[kAxes - 1]);
    for (int part = 0; part < kAxes; ++part) result[part + 1] = dot<K>(weights, parts[part]);
  }
}

}  // namespace
}  // namespace gridtruth
