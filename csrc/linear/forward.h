// The forward pass of one span.
#pragma once

#include "cells.h"

namespace gridtruth {
namespace {

// Gives the four floats of each point in one part of a vector that point's own lane.
template <int kPart>
struct OfQuad {
  static constexpr int of(int lane) { return kPart * (kWide / 4) + lane / 4; }
};

// Drops the first of each four floats.
struct Shifted {
  static constexpr int of(int lane) { return lane + (lane % 4 < 3); }
};

// One vector of pixels of three floats, from the two vectors of fours that hold them.
template <int kPart>
struct Threes {
  static constexpr int of(int lane) {
    return (kPart * kWide + lane) / 3 * 4 + (kPart * kWide + lane) % 3 - kPart * kWide;
  }
};

// For images and results whose three or four channels come last.
template <int kChannels>
NOINLINE bool forward_pixels(const Call& call, Span span, const Cells<2>& cells) {
  const float *top = floats_of(call.image, span.item), *bottom = top + call.image.strides[0];
  constexpr int kRight = 2 * kChannels - 4;  // the second pixel's load ends where that pixel does
  float* out = floats_of(call.values, span.item) + span.start * kChannels;
  const bool has_whole = cells.has_whole;
  Floats sum{};
  Whole least{};
  for (int v = 0, vectors = cells.vectors; v < vectors; ++v, out += kChannels * kWide) {
    Floats quads[4] = {};
    if (cells.begin <= v && v < cells.end) {
      unrolled<4>([&](auto part) INLINED {
        auto spread = [&](Floats x) INLINED { return pick<OfQuad<part>>(x); };
        const int32_t* offsets = cells.offsets + v * kWide + part * (kWide / 4);
        prefetch(top + *offsets, cells.lead_bytes);
        const Floats down[] = {spread(cells.weights[v][0][0]), spread(cells.weights[v][0][1])};
        const Floats across[] = {spread(cells.weights[v][1][0]), spread(cells.weights[v][1][1])};
        const Floats taps[] = {load_quads(top, offsets), load_quads(bottom, offsets),
                               load_quads(top + kRight, offsets), load_quads(bottom + kRight, offsets)};
        if (has_whole) unrolled<4>([&](int tap) INLINED { least = lesser(least, Whole(taps[tap])); });
        const Floats left = blend(down, taps[0], taps[1]), right = blend(down, taps[2], taps[3]);
        // Adding 0 gives the fill its sign.
        sum += quads[part] = blend(across, left, kChannels == 3 ? pick<Shifted>(right) : right) + 0.0f;
      });
    }
    if (kChannels == 3)
      unrolled<3>([&](auto part) INLINED { quads[part] = pick<Threes<part>>(quads + part); });
    for (int line = 0; line < kChannels * kWide; line += 16)
      prefetch(out + line, span.step * kChannels * sizeof(float));
    store_some<kChannels>(out, (span.count - v * kWide) * kChannels, quads);
  }
  return all_finite(sum) && !bits(least == INT32_MIN);
}

// It fails where a sum would not keep the rule: beside a pixel that is not finite, or on a pixel of -0.0.
template <int D>
bool forward(const Call& call, Span span) {
  Cells<D> cells;
  if (!find_cells<D, false>(call, call.image, span, cells)) return false;
  if constexpr (D == 2) {
    if (call.image.strides[1] == 3) return forward_pixels<3>(call, span, cells);
    if (call.image.strides[1] == 4) return forward_pixels<4>(call, span, cells);
  }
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
