// A block of located points with their weights and windows, computed once and reused for every channel.
#pragma once

#include "windows.h"

namespace gridtruth {
namespace {

constexpr int kChunk = 16;  // channels taken together: a cache line of floats

// What the channels of one chunk share.
struct Chunk {
  int64_t first;
  int count;
  Real fills[kChunk];

  INLINE Chunk(const Call& call, int64_t item, int64_t first_channel)
      : first(first_channel), count(int(lesser<int64_t>(call.channels - first_channel, kChunk))) {
    for (int channel = 0; channel < count; ++channel) fills[channel] = fill_of(call, item, first + channel);
  }
};

template <int D, int K>
struct Block {
  static constexpr int kTaps = power(K, D), kRows = kTaps / K;

  // Most vectors lie wholly in the interior or wholly on the fill, and skip the work of `locate`.
  enum class Kind : uint8_t { interior, beyond, mixed };

  Span span;
  int vectors;
  bool has_zero_weight = false;
  Kind kinds[kVectors];
  Ints first[D][kVectors];
  Reals weights[kVectors][D][K];             // only where K > 1
  Reals t[D][kVectors];                      // only where K > 2
  Reals slope[D][kVectors];                  // only of mixed vectors
  Ints undefined[kVectors], flat[kVectors];  // only of mixed vectors; true if so on any axis
  Windows<D, K> windows;                     // in the image, or without one in its gradient

  NOINLINE Block(const Call& call, Span points)
      : span(points),
        vectors(count_vectors(points.count)),
        windows(call, points, call.image.data ? call.image : call.grad_image, {0, call.size[0]},
                call.image.data) {
    Tile<kMaxAxes> coords;
    Real tables[D][K][K];
    for (int axis = 0; axis < D; ++axis) narrow(call.spec->axes[axis].weights, tables[axis]);
    const Real* pairs = D == 2 && !call.spec->differentiated ? pairs_in_place(call.coords, span) : nullptr;
    if (pairs) {
      classify<false, D == 2>(call, pairs, coords, tables);
    } else {
      transfer<false>(call.coords, span, 0, D, coords.rows[0]);
      if (call.spec->differentiated)
        classify<true, false>(call, nullptr, coords, tables);
      else
        classify<false, false>(call, nullptr, coords, tables);
    }
    for (int v = 0; v < vectors; ++v) {
      if (kinds[v] == Kind::mixed) locate_mixed(call, coords, tables, v);
    }
  }

  INLINE Ints undefined_in(int v) const { return kinds[v] == Kind::mixed ? undefined[v] : Ints{}; }
  INLINE Ints flat_in(int v) const {
    return kinds[v] == Kind::mixed ? flat[v] : ints(-(kinds[v] == Kind::beyond));
  }

  // Lanes that hold one of the span's points.
  INLINE Ints present(int v) const {
    return from_lanes<Ints, kLanes>([](int lane) { return Int(lane); }) < span.count - v * kLanes;
  }

 private:
  // Finishes the vectors that are not mixed. With `kPairs` it reads `pairs`, and leaves the mixed in
  // `coords`.
  template <bool kDifferentiated, bool kPairs>
  INLINE void classify(const Call& call, const Real* pairs, Tile<kMaxAxes>& coords,
                       const Real (&tables)[D][K][K]) {
    const Spec& spec = *call.spec;
    const bool normalized = spec.units != Units::pixels, xy = spec.axes[0].component;
    const Real infinity = Real(__builtin_inf());
    Conversion to_pixels[D];
    Real* rows[D];
    // Interior within `radius` of `centre`, and beyond from `reach` on. Both are a little cautious.
    Real centre[D], radius[D], reach[D], factor[D];
    Int before[D], strides[D];
    for (int axis = 0; axis < D; ++axis) {
      const AxisSpec& rule = spec.axes[axis];
      const Real length = Real(call.size[axis]);
      to_pixels[axis] = Conversion(spec.units, length);
      rows[axis] = coords.rows[rule.component];
      before[axis] = rule.margin - (K - 1) / 2;
      strides[axis] = windows.strides[axis];
      centre[axis] = (length - 1) / 2 - rule.margin;
      radius[axis] = windows.furthest < 0 ? 0 : (length + 1 - greater(K, 2)) / 2;
      if (axis == D - 1) radius[axis] -= windows.spare_pixels;
      reach[axis] = rule.padding == Padding::zeros || spec.fold == Fold::cut ? (length + K) / 2 : infinity;
      factor[axis] = 1;
      for (int order = 0; order < rule.order; ++order) factor[axis] *= to_pixels[axis].scale;
    }

    const Ahead next(call.coords, span, 0);
    const int whole_vectors = span.count / kLanes;
    Ints zero{};
    bool any = false;
    if (whole_vectors < vectors) kinds[whole_vectors] = Kind::mixed;
    for (int v = 0; v < whole_vectors; ++v) {
      Reals x[D], p[D], distance[D];
      if constexpr (kPairs) {
        if (xy)
          load_pairs(pairs + v * 2 * kLanes, x[1], x[0]);
        else
          load_pairs(pairs + v * 2 * kLanes, x[0], x[1]);
      }
      Ints interior = ints(-1);
      for (int axis = 0; axis < D; ++axis) {
        next.fetch(axis, v);
        if (!kPairs) x[axis] = load<Reals>(rows[axis] + v * kLanes);
        p[axis] = to_pixels[axis](x[axis]);
        distance[axis] = magnitude(p[axis] - centre[axis]);
        interior &= distance[axis] < radius[axis];
      }
      if (bits(interior) != kAllLanes) {
        Ints beyond{}, finite = ints(-1);
        for (int axis = 0; axis < D; ++axis)
          beyond |= distance[axis] > reach[axis], finite &= distance[axis] < infinity;
        kinds[v] = bits(beyond & finite) == kAllLanes ? Kind::beyond : Kind::mixed;
        windows.set(v, Ints{}, Ints{});
        for (int axis = 0; axis < D && kPairs; ++axis) store(rows[axis] + v * kLanes, x[axis]);
        continue;
      }
      Ints offset{};
      for (int axis = 0; axis < D; ++axis) {
        Reals whole, position, row[K];
        Ints rounds_up;
        split(p[axis], K, normalized, whole, position, rounds_up);
        Ints index = first[axis][v] = to_ints(whole) - rounds_up + before[axis];
        offset += index * strides[axis];
        if (K > 2) t[axis][v] = position;
        if (K == 1) continue;
        if constexpr (K == 2 && !kDifferentiated) {
          row[0] = 1 - position, row[1] = position;
        } else {
          evaluate(tables[axis], position, row);
        }
        for (int tap = 0; tap < K; ++tap) {
          weights[v][axis][tap] = kDifferentiated ? row[tap] * factor[axis] : row[tap];
          if (K > 2 || tap == 1) zero |= row[tap] == 0;
        }
      }
      windows.set(v, ints(-1), offset);
      kinds[v] = Kind::interior;
      any = true;
    }
    has_zero_weight = bits(zero);
    windows.any = any;
  }

  NOINLINE void locate_mixed(const Call& call, const Tile<kMaxAxes>& coords, const Real (&tables)[D][K][K],
                             int v) {
    Ints zero{}, any_undefined{}, any_flat{};
    for (int axis = 0; axis < D; ++axis) {
      const AxisSpec& rule = call.spec->axes[axis];
      const Cell cell = locate<K>(call, axis, load<Reals>(coords.rows[rule.component] + v * kLanes));
      first[axis][v] = cell.first, t[axis][v] = cell.t, slope[axis][v] = cell.slope;
      any_undefined |= cell.undefined, any_flat |= cell.flat;
      evaluate(tables[axis], cell.t, weights[v][axis]);
      for (Reals& weight : weights[v][axis]) {
        for (int order = 0; order < rule.order; ++order) weight *= cell.slope;
        zero |= weight == 0;
      }
    }
    undefined[v] = any_undefined, flat[v] = any_flat;
    has_zero_weight |= bits(zero & ~any_flat) != 0;
    windows.place(v, first, present(v), any_flat, any_undefined);
  }
};

}  // namespace
}  // namespace gridtruth
