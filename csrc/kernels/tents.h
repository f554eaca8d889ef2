// Fills a block for the commonest calls: linear sampling under `zeros` or `border`. A pixel's weight is the
// tent at its distance from the point, which needs no branch at an edge.
#pragma once

#include "block.h"

namespace gridtruth {
namespace {

// In a smaller image too many vectors touch an edge for a shortcut through the interior to be predictable.
constexpr int kLeastInterior = 48;

// What the tents need of one axis.
struct TentAxis {
  Reals origin, scale, shift, low, high, last_start, reach, rise, edge_rise, without_slope;
  Ints stride;

  INLINE TentAxis() = default;
  INLINE TentAxis(const Call& call, const Block& block, int axis) {
    const Spec& spec = *call.spec;
    const Real length = Real(call.size[axis]), infinity = Real(__builtin_inf());
    const Conversion to_pixels(spec.units, length);
    const bool clamps = spec.axes[axis].padding == Padding::border;
    origin = reals(to_pixels.origin), scale = reals(to_pixels.scale), shift = reals(-to_pixels.shift);
    low = reals(clamps ? 0 : -infinity), high = reals(clamps ? length - 1 : infinity);
    last_start = reals(greater<Real>(length - 2, 0));
    reach = reals(length > 1 ? 2 : 0);  // of the second pixel's tent
    rise = reals(length > 1 || !clamps), edge_rise = reals(!clamps);
    without_slope = reals(spec.fold == Fold::clamp ? 0 : infinity);
    stride = ints(Int(block.strides[axis]));
  }
};

// It fails if a position is NaN.
template <int D, bool kClamps, bool kSlopes>
NOINLINE bool place_tents(const Call& call, Block& block) {
  const Spec& spec = *call.spec;
  const bool reversed = spec.axes[0].component;
  bool in_order = true, large = true;
  TentAxis axes[D];
  for (int axis = 0; axis < D; ++axis) {
    axes[axis] = TentAxis(call, block, axis);
    in_order &= spec.axes[axis].component == (reversed ? D - 1 - axis : axis);
    large &= call.size[axis] >= kLeastInterior;
  }
  const bool direct = call.positions == Positions::coords && in_order;
  const Real* packed = direct ? packed_in_place(call.coords, block.span, D) : nullptr;
  PositionTile tile;
  if (!packed) read_positions(call, block.span, tile);
  const Real* rows[D];
  for (int axis = 0; axis < D; ++axis) rows[axis] = tile.rows[spec.axes[axis].component];

  const Ahead next(call.coords, block.span, 0);
  Reals nearest = reals(1), sum{};  // `nearest` reaches 0 where a point has whole coordinates
  for (int64_t v = 0, vectors = block.vectors; v < vectors; ++v) {
    Reals p[D], whole[D], start[D];
    if (!packed) {
      unrolled<D>([&](int axis)
                      INLINED { p[axis] = load<Reals>(rows[axis] + v * kLanes), next.fetch(axis, v); });
    } else {
      Reals x[D];
      load_packed<D>(packed + v * D * kLanes, x);
      for (int line = 0; line < D * kVectorBytes; line += 64)
        prefetch(packed + (v * kLanes + block.span.step) * D, line);
      unrolled<D>([&](int axis) INLINED { p[axis] = reversed ? x[D - 1 - axis] : x[axis]; });
    }
    Ints offset{}, interior = ints(-1);
    unrolled<D>([&](int axis) INLINED {
      p[axis] = multiply_add(p[axis] + axes[axis].origin, axes[axis].scale, axes[axis].shift);
      whole[axis] = round_down(p[axis]);
      start[axis] = lesser(greater(whole[axis], Reals{}), axes[axis].last_start);
      offset += to_ints(start[axis]) * axes[axis].stride;
    });
    store(block.offsets + v * kLanes, offset);
    Reals *weights = block.weights + v * D * 2, *slopes = block.slopes + v * D * 2;

    if (large) {
      unrolled<D>([&](int axis) INLINED {
        interior &= start[axis] == whole[axis];
        if (kClamps && kSlopes) interior &= p[axis] != axes[axis].without_slope;
      });
      if (__builtin_expect(bits(interior) == kAllLanes, true)) {
        Reals furthest;
        unrolled<D>([&](int axis) INLINED {
          const Reals t = p[axis] - whole[axis];
          weights[2 * axis] = 1 - t, weights[2 * axis + 1] = t;
          if (kSlopes) slopes[2 * axis] = reals(-1), slopes[2 * axis + 1] = reals(1);
          furthest = axis ? furthest + t : t;
        });
        nearest = lesser(furthest, nearest);
        block.inside[v] = interior;
        continue;
      }
    }

    Reals distances, least;  // the least over the axes of the larger tent, before it is cut off at 0
    unrolled<D>([&](int index) INLINED {
      const TentAxis& axis = axes[index];
      const Reals t = (kClamps ? lesser(axis.high, greater(axis.low, p[index])) : p[index]) - start[index];
      const Reals first = 1 - magnitude(t), second = lesser(t, axis.reach - t);
      distances = index ? distances + first : first;
      least = index ? lesser(least, greater(first, second)) : greater(first, second);
      weights[2 * index] = greater(first, Reals{}), weights[2 * index + 1] = greater(second, Reals{});
      if constexpr (kSlopes) {
        const Reals cell = whole[index] - start[index];
        const Ints between = kClamps ? (cell == 0) & (p[index] != axis.without_slope) : cell == 0;
        slopes[2 * index] = keep(cell == -1, axis.edge_rise) - keep(between, axis.rise);
        slopes[2 * index + 1] =
            keep(axis.reach != 0, keep(between, axis.rise) - keep(cell == 1, axis.edge_rise));
      }
    });
    nearest = lesser(1 - least, nearest);
    sum += distances;                                    // no term is +inf, so only NaN makes it NaN
    block.inside[v] = kSlopes ? least >= 0 : least > 0;  // where a tent starts, it already has a slope
  }
  block.has_whole = bits(nearest == 0);
  return !bits(sum != sum);
}

template <int D>
INLINE bool place_tents(const Call& call, Block& block, bool clamps, bool with_slopes) {
  if (with_slopes)
    return clamps ? place_tents<D, true, true>(call, block) : place_tents<D, false, true>(call, block);
  return clamps ? place_tents<D, true, false>(call, block) : place_tents<D, false, false>(call, block);
}

// False if the block needs the general rule.
INLINE bool try_tents(const Call& call, Block& block, bool with_slopes) {
  const Spec& spec = *call.spec;
  if (spec.width != 2 || spec.differentiated || spec.fold > Fold::clamp) return false;
  bool clamps = false;
  for (int axis = 0; axis < spec.ndim; ++axis) {
    const Padding padding = spec.axes[axis].padding;
    const bool plain_zeros = padding == Padding::zeros && !call.fill.data && spec.fold == Fold::none;
    if ((!plain_zeros && padding != Padding::border) || spec.axes[axis].margin) return false;
    clamps |= padding == Padding::border;
  }
  const bool placed = spec.ndim == 1   ? place_tents<1>(call, block, clamps, with_slopes)
                      : spec.ndim == 2 ? place_tents<2>(call, block, clamps, with_slopes)
                                       : place_tents<3>(call, block, clamps, with_slopes);
  block.has_whole |= !placed;
  return placed;
}

}  // namespace
}  // namespace gridtruth
