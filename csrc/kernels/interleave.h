// Copies between planes and pixels whose channels are padded with zeros to a multiple of kNarrow.
#pragma once

#include "storage.h"

namespace gridtruth {
namespace {

// Writes whole vectors of points.
NOINLINE void interleave_rows(Channels rows, int channels, int vectors, Real* pixels, int64_t stride) {
  const int whole = channels / kNarrow * kNarrow;
  move_runs<true>(pixels, stride, rows, whole, vectors);
  for (int v = 0; v < vectors && whole < channels; ++v) {
    Reals parts[kNarrow] = {};
    unrolled<kNarrow - 1>([&](int i) INLINED {
      if (whole + i < channels) parts[i] = load<Reals>(rows[whole + i] + v * kLanes);
    });
    transpose<kNarrow>(parts);
    unrolled<kNarrow>([&](int i) INLINED {
      store_part<kNarrow>(pixels + v * kLanes * stride + whole, Evenly{stride}, i, parts[i]);
    });
  }
}

// Both directions take whole vectors, so the padded image has room for a few more pixels at its end.
void interleave(const Points& planes, Span span, int channels, char* padded) {
  Tile<kChunk> tile;
  const int stride = padded_count(channels);
  interleave_rows(readable(planes, span, 0, channels, tile), channels, count_vectors(span.count),
                  reinterpret_cast<Real*>(padded) + span.start * stride, stride);
}

void deinterleave(const Points& planes, Span span, int channels, char* padded) {
  Tile<kChunk> tile;
  const int stride = padded_count(channels);
  move_runs<false>(reinterpret_cast<Real*>(padded) + span.start * stride, stride, tile, stride,
                   count_vectors(span.count));
  transfer<true>(planes, span, 0, channels, tile.rows[0]);
}

}  // namespace
}  // namespace gridtruth
