// exp and log1p on vectors, to the last digit or two, over the ranges that probabilities need.
#pragma once

#include "../kernels/simd.h"

namespace gridtruth::mesh {
namespace {

constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }

template <int kPower, int kDegree>
INLINE Reals exp_series(Reals x) {
  constexpr Real kTerm = inverse_factorial(kPower);
  if constexpr (kPower == kDegree) {
    return reals(kTerm);
  } else {
    return multiply_add(exp_series<kPower + 1, kDegree>(x), x, reals(kTerm));
  }
}

// For x <= 0. Exactly 1 at 0, and exactly 0 well before the subnormals, which are slow to multiply.
INLINE Reals exp_of(Reals x) {
  constexpr Real kLeast = kIsFloat ? -70 : -600;
  // ln 2 in two parts, the first short enough that its multiples are exact.
  constexpr Real kLn2 = 0.693359375, kLn2Rest = -2.121944400546905827679e-4;
  Reals bounded = greater(x, reals(kLeast));
  Reals doublings = round_to_even(bounded * Real(1.44269504088896340736));
  Reals rest = multiply_add(doublings, reals(-kLn2Rest), multiply_add(doublings, reals(-kLn2), bounded));
  Reals scale = Reals((to_ints(doublings) + (kIsFloat ? 127 : 1023)) << (kIsFloat ? 23 : 52));
  return keep(x > kLeast, exp_series < 0, kIsFloat ? 7 : 13 > (rest)*scale);
}

// For 0 <= x <= 1, as 2 atanh(x / (2 + x)).
INLINE Reals log1p_of(Reals x) {
  Reals ratio = x / (2 + x), floored = greater(ratio, reals(1e-9)), square = floored * floored, sum{};
#pragma GCC unroll 17
  for (int term = kIsFloat ? 6 : 16; term >= 0; --term) {
    sum = multiply_add(sum, square, reals(Real(2) / (2 * term + 1)));
  }
  return sum * ratio;
}

// The logistic function of a logit, and its complement, each with all its digits.
struct Probability {
  Reals yes, no, log_yes, log_no;

  INLINE explicit Probability(Reals logit) {
    Reals odds = exp_of(-magnitude(logit)), likely = 1 / (1 + odds), slack = log1p_of(odds);
    yes = select(logit > 0, likely, odds * likely);
    no = select(logit > 0, odds * likely, likely);
    log_yes = lesser(logit, Reals{}) - slack;
    log_no = lesser(-logit, Reals{}) - slack;
  }
};

}  // namespace
}  // namespace gridtruth::mesh
