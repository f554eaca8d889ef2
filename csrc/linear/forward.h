// The forward pass of one span.
#pragma once

#include "cells.h"

namespace gridtruth {
namespace {

// It fails where a sum would not keep the rule: beside a pixel that is not finite, or on a pixel of -0.0.
template <int D>
bool forward(const Call& call, Span span) {
  Cells<D> cells;
  if (!find_cells<D, false>(call, call.image, span, cells)) return false;
  const int64_t ahead = span.step * int64_t(sizeof(float));
  const bool has_whole = cells.has_whole;
  Floats sum{};
  Whole least{};  // as an integer, -0.0 is the least of all floats
  for (int64_t channel = 0; channel < call.channels; ++channel) {
    const float* rows[Cells<D>::kRows];
    find_rows<D, const float>(call.image, floats_of(call.image, span.item, channel), rows);
    float* out = floats_of(call.values, span.item, channel) + span.start;
    auto write = [&](int v, Floats value) INLINED {
      prefetch(out + v * kWide, ahead);
      store_some<1>(out + v * kWide, span.count - v * kWide, &value);
    };
    for (int v = 0; v < cells.begin; ++v) write(v, Floats{});
    for (int v = cells.begin, end = cells.end; v < end; ++v) {
      Floats taps[1 << D];
      load_taps(cells, rows, v, taps);
      if (has_whole) unrolled<1 << D>([&](int tap) INLINED { least = lesser(least, Whole(taps[tap])); });
      unrolled<D>([&](auto axis) INLINED {
        constexpr int kHalf = 1 << (D - 1 - axis);
        unrolled<kHalf>([&](int tap) INLINED {
          taps[tap] = blend(cells.weights[v][axis], taps[tap], taps[kHalf + tap]);
        });
      });
      sum += taps[0];
      write(v, cells.cover[v] > 0 ? taps[0] : 0);
    }
    for (int v = cells.end; v < cells.vectors; ++v) write(v, Floats{});
  }
  return all_finite(sum) && !bits(least == INT32_MIN);
}

}  // namespace
}  // namespace gridtruth
