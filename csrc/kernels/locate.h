// From coordinates to cells, along one axis: torch_impl/stencil.py, on vectors and with the same names.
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
    for (int tap = 0; tap < width; ++tap) indices[tap] = lesser(greater(first + tap, Ints{}), ints(length - 1));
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
    return p < 0 ? last - rest : p > last ? rest : p;
  }
  if (fold != Fold::clamp) {
    Real low = fold == Fold::reflect ? -0.5 : 0, span = fold == Fold::reflect ? length : last;
    Reals phase = modulo(magnitude(p - low), greater<Real>(2 * span, 1));
    Ints returning = phase >= span;
    if (fold == Fold::scipy_mirror) return select(returning & ((p < 0) | (phase >= length)), 2 * span - phase, phase);
    slope = select(returning ^ (p < low), -slope, slope);
    p = select(interior, p, low + select(returning, 2 * span - phase, phase));
  }
  slope = keep((p > 0) & (p < last), slope);
  return lesser(greater(p, Reals{}), reals(last));
}

// Where a block's points lie along one axis.
struct Cells {
  Ints first[kVectors];   // the first tap's index, not yet folded
  Reals t[kVectors];      // the position within the cell
  Reals slope[kVectors];  // of t by the coordinate; 0 where the interpolant is flat
};

// What holds for a point on any axis. Otherwise it is `live`, and has taps.
struct Fates {
  Ints undefined[kVectors];  // its value is NaN
  Ints flat[kVectors];       // its value is the fill itself, or the derivative asked for is 0
};

// `kSimple` leaves out all that the commonest paddings, zeros and border, do not need.
template <bool kSimple>
NOINLINE void locate(const Call& call, int axis_index, const Real* coords, int vectors, Cells& cells, Fates& fates) {
  const Spec& spec = *call.spec;
  const AxisSpec& axis = spec.axes[axis_index];
  const Real length = Real(call.size[axis_index]), repeat = Real(period(axis.padding, call.size[axis_index]));
  const int width = spec.width;
  const Fold fold = spec.fold;
  const bool normalized = spec.units != Units::pixels, finite_only = !kSimple && !axis.allows_infinity;
  const bool periodic = !kSimple && is_periodic(axis.padding), differentiated = !kSimple && axis.order > 0;
  const bool extrapolates = !kSimple && axis.padding == Padding::extrapolate && length > 1;
  const Real scale = !normalized ? 1 : spec.units == Units::corners ? (length - 1) / 2 : length / 2;
  const Real shift = spec.units == Units::centers ? 0.5 : 0, origin = normalized ? 1 : 0;
  const Reals low = reals(-axis.margin - width), high = reals(length + width);
  const Int before = axis.margin - (width - 1) / 2;
  // Beyond these, all the taps fall on the fill.
  const bool fills = axis.padding == Padding::zeros;
  const Int lowest = fills ? 1 - width : INT32_MIN, highest = fills ? Int(call.size[axis_index]) - 1 : INT32_MAX;

  for (int v = 0; v < vectors; ++v) {
    Reals x = load<Reals>(coords + v * kLanes), slope = reals(scale);
    Ints undefined = x != x, flat{};
    if (finite_only) {
      undefined = ~is_finite(x);
      x = keep(~undefined, x);
      // A whole period, so that no finite x overflows.
      if (normalized && bits(magnitude(x) >= 4)) x = with_sign_of(modulo(magnitude(x), 4), x);
    }
    Reals p = (x + origin) * scale - shift;
    if (!kSimple && fold == Fold::cut) {
      flat = (p < 0) | (p > length - 1);
      p = keep(~(flat | undefined), p);
    } else if (!kSimple && fold != Fold::none) {
      p = fold_position(p, length, fold, slope);
    }
    if (!periodic && !extrapolates) {
      Reals near = lesser(greater(p, low), high);
      slope = keep(near == p, slope);
      p = near;
    }

    Reals whole = width == 1 && normalized ? round_to_even(p) : round_down(p);
    if (extrapolates) whole = lesser(greater(whole, Reals{}), reals(length - 2));
    Reals t = p - whole;
    if (periodic && bits((whole < 0) | (whole >= repeat))) {
      Reals rest = modulo(magnitude(whole), repeat);
      whole = select((whole < 0) & (rest > 0), repeat - rest, rest);
    }
    Ints first = to_ints(whole) + before;
    if (width % 2 && !normalized) {
      first -= t >= Real(0.5);
      t += t >= Real(0.5) ? reals(-0.5) : reals(0.5);
    }
    flat |= (first < lowest) | (first > highest);
    if (differentiated) flat |= slope == 0;

    cells.first[v] = first;
    cells.t[v] = t;
    cells.slope[v] = slope;
    fates.undefined[v] = axis_index ? fates.undefined[v] | undefined : undefined;
    fates.flat[v] = axis_index ? fates.flat[v] | flat : flat;
  }
}

// Axis 0 must come first: it starts the fates afresh.
INLINE void locate(const Call& call, int axis, const Tile<kMaxAxes>& coords, int vectors, Cells& cells, Fates& fates) {
  const AxisSpec& rule = call.spec->axes[axis];
  bool simple = call.spec->fold == Fold::none && rule.allows_infinity && rule.order == 0;
  (simple ? locate<true> : locate<false>)(call, axis, coords.rows[rule.component], vectors, cells, fates);
}

INLINE int count_vectors(int points) { return (points + kLanes - 1) / kLanes; }

// A range, never empty, that holds the first-axis index of every tap of the span.
Rows rows_touched(const Call& call, Span span) {
  Tile<kMaxAxes> coords;
  Cells cells;
  Fates fates;
  const int width = call.spec->width;
  const Int length = Int(call.size[0]);
  transfer<false>(call.coords, span, 0, call.spec->ndim, coords.rows[0]);
  locate(call, 0, coords, count_vectors(span.count), cells, fates);
  Ints low = ints(length), high{};
  for (int v = 0; v < count_vectors(span.count); ++v) {
    Ints indices[kMaxWidth];
    fold_indices(cells.first[v], width, length, call.spec->axes[0].padding, indices);
    for (int tap = 0; tap < width; ++tap) low = lesser(low, indices[tap]), high = greater(high, indices[tap]);
  }
  Rows rows{length, 0};
  for (int lane = 0; lane < kLanes; ++lane) {
    rows = {lesser<int64_t>(rows.begin, low[lane]), greater<int64_t>(rows.end, high[lane] + 1)};
  }
  return rows;
}

}  // namespace
}  // namespace gridtruth
