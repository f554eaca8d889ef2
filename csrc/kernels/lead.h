// Guesses where a warp will read next. It only steers prefetching.
#pragma once

#include "block.h"

namespace gridtruth {
namespace {

constexpr int kLeadRows = 6;

// Sets how far the pixels that are read a few rows of points later lie from those read now, judged by how far
// they moved over the last few. Scattered points predict nothing, and a wrong fetch costs as much as a right
// one.
INLINE void predict_lead(const Call& call, Block& block) {
  constexpr int64_t kCachedElements = 1 << 15;
  const Spec& spec = *call.spec;
  const Span span = block.span;
  const int64_t extent =
      block.strides[0] * call.size[0] * (block.layout == Layout::planar ? call.channels : 1);
  if (call.joins_items || span.count < 2) return;
  int64_t behind = call.row_length * greater<int64_t>(kLeadRows, 2 * kBlock / call.row_length), lead = 0;
  if (call.row_length == call.points) behind = 2 * kBlock;
  block.lead_bytes = kLeadRows * block.strides[greater(spec.ndim - 2, 0)] * int64_t(sizeof(Real));
  if (span.start < behind || extent < kCachedElements) return;

  const int64_t middle = span.start + span.count / 2;
  const Position now(call, span.item, middle), earlier(call, span.item, middle - behind);
  for (int axis = 0; axis < spec.ndim; ++axis) {
    const int component = spec.axes[axis].component;
    const Real scale = Conversion(spec.units, Real(call.size[axis])).scale;
    const Real moved = scale * (now.components[component] - earlier.components[component]);
    if (!(__builtin_fabs(moved) < 4 * kLeadRows + (axis == spec.ndim - 1) * 4 * kBlock)) {
      block.lead_bytes = 0, block.scattered = true;
      return;
    }
    lead += int64_t(moved + (moved < 0 ? -0.5 : 0.5)) * block.strides[axis];
  }
  block.lead_bytes = lead * int64_t(sizeof(Real));
}

}  // namespace
}  // namespace gridtruth
