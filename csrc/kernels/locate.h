// From coordinates to cells, along one axis: torch_impl/_tensors/stencil.py, on vectors, with its names.
#pragma once

#include "storage.h"

namespace gridtruth {
namespace {

INLINE bool is_periodic(Padding padding) {
  return padding == Padding::reflect || padding == Padding::mirror || padding == Padding::wrap;
}

INLINE int64_t period(Padding padding, int64_t length) {
  if (padding == Padding::wrap) return length;
  return padding == Padding::reflect ? 2 * length : greater<int64_t>(2 * length - 2, 1);
}

// The pixels of `width` taps from `first` on, which `locate` leaves within a few of [0, period).
INLINE void fold_indices(Ints first, int width, Int length, Padding padding, Ints* indices) {
  if (!is_periodic(padding)) {
    for (int tap = 0; tap < width; ++tap)
      indices[tap] = lesser(greater(first + tap, Ints{}), ints(length - 1));
    return;
  }
  Int repeat = Int(period(padding, length));
  Ints index = first - (repeat & (first >= repeat));
  for (int tap = 0; tap < (width - 1) / 2; ++tap) index += repeat & (index < 0);
  for (int tap = 0; tap < width; ++tap) {
    indices[tap] = index < length ? index : repeat - (padding == Padding::reflect) - index;
    index = (index + 1) & (index + 1 != repeat);
  }
}

// A drop-in's folded position. `slope` is multiplied by the fold's.
INLINE Reals fold_position(Reals p, Real length, Fold fold, Reals& slope) {
  Real last = length - 1;
  Ints interior = (p > 0) & (p < last);
  if (!bits(~interior)) return p;
  if (fold == Fold::scipy_wrap) {
    Reals rest = modulo(magnitude(p), greater<Real>(last, 1));
    // A point just below 0 must not round onto the last pixel, where the slope is the mirrored one.
    Real step = last * Real(kIsFloat ? __FLT_EPSILON__ : __DBL_EPSILON__);
    Reals below = last - select((rest > 0) & (last - rest == last), reals(step), rest);
    return p < 0 ? below : p > last ? rest : p;
  }
  if (fold != Fold::clamp) {
    Real low = fold == Fold::reflect ? -0.5 : 0, span = fold == Fold::reflect ? length : last;
    Reals phase = modulo(magnitude(p - low), greater<Real>(2 * span, 1));
    Ints returning = phase >= span;
    if (fold == Fold::scipy_mirror)
      return select(returning & ((p < 0) | (phase >= length)), 2 * span - phase, phase);
    slope = select(returning ^ (p < low), -slope, slope);
    p = select(interior, p, low + select(returning, 2 * span - phase, phase));
  }
  slope = keep((p > 0) & (p < last), slope);
  return lesser(greater(p, Reals{}), reals(last));
}

// Where one vector of points lies along one axis.
struct Cell {
  Ints first;      // the first tap's index, not yet folded
  Reals t;         // the position within the cell
  Reals slope;     // of t by the coordinate; 0 where the interpolant is flat
  Ints undefined;  // the value is NaN
  Ints flat;       // the value is the fill itself, or the derivative asked for is 0
};

// A position in pixels is (x + origin) * scale - shift.
struct Conversion {
  Real origin, scale, shift;

  INLINE Conversion() = default;
  INLINE Conversion(Units units, Real length)
      : origin(units != Units::pixels),
        scale(units == Units::pixels    ? 1
              : units == Units::corners ? (length - 1) / 2
                                        : length / 2),
        shift(units == Units::centers ? 0.5 : 0) {}

  INLINE Reals operator()(Reals x) const { return multiply_add(x + origin, reals(scale), reals(-shift)); }
};

// Splits a position into its cell's pixel and the position within that cell.
INLINE void split(Reals p, int width, bool normalized, Reals& whole, Reals& t, Ints& rounds_up) {
  whole = width == 1 && normalized ? round_to_even(p) : round_down(p);
  t = p - whole;
  rounds_up = Ints{};
  if (width % 2 && !normalized) {
    rounds_up = t >= Real(0.5);
    t += select(rounds_up, reals(-0.5), reals(0.5));
  }
}

// The sign of a cell's slope, or 0.
INLINE Reals direction(const Cell& cell) { return keep(cell.slope != 0, with_sign_of(reals(1), cell.slope)); }

NOINLINE Cell locate(const Call& call, int axis_index, Reals x) {
  const Spec& spec = *call.spec;
  const int K = spec.width;
  const AxisSpec& axis = spec.axes[axis_index];
  const Real length = Real(call.size[axis_index]);
  const Conversion to_pixels(spec.units, length);
  const bool normalized = spec.units != Units::pixels, periodic = is_periodic(axis.padding);
  const bool extrapolates = axis.padding == Padding::extrapolate && length > 1;

  Cell cell{{}, {}, reals(to_pixels.scale), x != x, {}};
  if (!axis.allows_infinity) {
    cell.undefined = ~is_finite(x);
    x = keep(~cell.undefined, x);
    // A whole period, so that no finite x overflows.
    if (normalized && bits(magnitude(x) >= 4)) x = with_sign_of(modulo(magnitude(x), 4), x);
  }
  Reals p = to_pixels(x);
  if (spec.fold == Fold::cut) {
    cell.flat = (p < 0) | (p > length - 1);
    p = keep(~(cell.flat | cell.undefined), p);
  } else if (spec.fold != Fold::none) {
    p = fold_position(p, length, spec.fold, cell.slope);
  }
  if (!periodic && !extrapolates) {
    Reals near = lesser(greater(p, reals(-axis.margin - K)), reals(length + K));
    cell.slope = keep(near == p, cell.slope);
    p = near;
  }

  Reals whole;
  Ints rounds_up;
  split(p, K, normalized, whole, cell.t, rounds_up);
  if (extrapolates) {
    whole = lesser(greater(whole, Reals{}), reals(length - 2));
    cell.t = p - whole;
  }
  const Real repeat = Real(period(axis.padding, call.size[axis_index]));
  if (periodic && bits((whole < 0) | (whole >= repeat))) {
    Reals rest = modulo(magnitude(whole), repeat);
    whole = select((whole < 0) & (rest > 0), repeat - rest, rest);
  }
  cell.first = to_ints(whole) - rounds_up + (axis.margin - (K - 1) / 2);
  if (axis.padding == Padding::zeros)
    cell.flat |= (cell.first <= -K) | (cell.first >= Int(call.size[axis_index]));
  if (axis.order) cell.flat |= cell.slope == 0;
  return cell;
}

}  // namespace
}  // namespace gridtruth
