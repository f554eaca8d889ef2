// Finds each point's window of two pixels along every axis, with its weights. The rule is that of
// kernels/tents.h: a pixel's weight is the tent at its distance from the point.
#pragma once

#include "places.h"

namespace gridtruth {
namespace {

template <int D>
struct Cells {
  static constexpr int kRows = 1 << (D - 1);

  int vectors;
  int begin, end;  // the vectors outside this range have neither weights nor slopes
  bool has_whole;  // false only if no point has whole coordinates
  int64_t lead_bytes;
  alignas(64) int32_t offsets[kBlock];  // where the windows start; safe to read at for every lane
  Floats weights[kWideVectors][D][2];
  Floats slopes[kWideVectors][D][2];  // per pixel; only if asked for
  Floats cover[kWideVectors];         // above 0 where a point has weights
  Floats first_row[kWideVectors];     // only with the slopes or for a push
};

// The rows of the windows that start at offset 0 of one plane.
template <int D, class Pixel>
INLINE void find_rows(const Image& image, Pixel* plane, Pixel** rows) {
  unrolled<Cells<D>::kRows>([&](int row) INLINED {
    rows[row] = hidden(plane + row % 2 * image.strides[D - 2] + row / 2 * image.strides[0]);
  });
}

// How far the pixels that are read a few rows of points later lie from those read now, as in kernels/lead.h.
template <int D>
NOINLINE int64_t predict_lead(const Call& call, const Image& image, Span span) {
  constexpr int kLeadRows = 6;
  const int64_t behind = call.row_length == call.points
                             ? 2 * kBlock
                             : call.row_length * greater<int64_t>(kLeadRows, 2 * kBlock / call.row_length);
  if (span.start < behind) return kLeadRows * image.strides[D - 2] * int64_t(sizeof(float));
  const int64_t middle = span.start + span.count / 2;
  Floats x[2][D];
#pragma GCC unroll 1
  for (int earlier = 0; earlier < 2; ++earlier)
    Places<D>(call, {span.item, middle - earlier * behind, 1, 0}).at(0, x[earlier]);
  int64_t lead = 0;
  for (int axis = 0; axis < D; ++axis) {
    const float moved = call.tents[axis].scale * (x[0][axis][0] - x[1][axis][0]);
    if (!(__builtin_fabsf(moved) < 4 * kLeadRows + (axis == D - 1) * 4 * kBlock)) return 0;
    lead += int64_t(moved + (moved < 0 ? -0.5f : 0.5f)) * image.strides[axis];
  }
  return lead * int64_t(sizeof(float));
}

// Moves each window into the image of its own item. Such images are rarely in the cache, and here their
// misses can overlap.
template <int D>
INLINE void move_to_items(const Call& call, const Image& image, Span span, Cells<D>& cells) {
  const int32_t stride = int32_t(image.batch_stride);
  const float reciprocal = 1 / float(call.points);
  const Floats last = floats(float(span.start + span.count) - 0.5f);
  Floats points = to_floats(wide_lanes()) + (float(span.start) + 0.5f);
  for (int point = 0; point < span.count; point += kWide, points += kWide)
    store(cells.offsets + point,
          load<Whole>(cells.offsets + point) + to_whole(lesser(points, last) * reciprocal) * stride);
  if (stride <= 4 * call.points) return;  // the processor's own prefetcher follows images this dense
  const float *first = floats_of(image, span.item), *second = first + image.strides[0];
  for (int point = 0; point < span.count; point += 8) {
    prefetch(first + cells.offsets[point], 0);
    prefetch(second + cells.offsets[point + 7], 0);
  }
}

// It fails if a position is NaN.
template <int D, bool kClamps, bool kBackward>
NOINLINE bool find_cells(const Call& call, const Image& image, Span span, Cells<D>& __restrict cells) {
  const Places<D> places(call, span);
  const int vectors = (span.count + kWide - 1) / kWide;
  Tent tents[D];
  int32_t strides[D];
  for (int axis = 0; axis < D; ++axis)
    tents[axis] = call.tents[axis], strides[axis] = int32_t(image.strides[axis]);
  Floats sum{}, most{};
  places.for_each([&](int v, const Floats* x) INLINED {
    Floats least;  // the least over the axes of the larger tent, before it is cut off at 0
    Whole offset;
    unrolled<D>([&](int index) INLINED {
      const Tent& axis = tents[index];
      const Floats p = multiply_add(x[index] + axis.origin, floats(axis.scale), floats(axis.shift));
      const Floats whole = round_down(p), start = lesser(greater(whole, Floats{}), floats(axis.last_start));
      const Floats t = (kClamps ? lesser(floats(axis.high), greater(floats(axis.low), p)) : p) - start;
      const Floats first = 1 - magnitude(t), second = lesser(t, axis.reach - t);
      const Whole step = to_whole(start) * strides[index];
      offset = index ? offset + step : step;
      least = index ? lesser(least, greater(first, second)) : greater(first, second);
      sum += first;  // no term is +inf, so only NaN makes it NaN
      cells.weights[v][index][0] = greater(first, Floats{});
      cells.weights[v][index][1] = greater(second, Floats{});
      if constexpr (kBackward) {
        const Floats cell = whole - start, edge_rise = floats(axis.edge_rise);
        Floats rise = cell == 0 ? floats(axis.rise) : 0;
        if (kClamps) rise = p != axis.without_slope ? rise : 0;
        cells.slopes[v][index][0] = cell == -1 ? edge_rise : -rise;
        const Floats second_slope = cell == 1 ? -edge_rise : rise;
        cells.slopes[v][index][1] = index < D - 1 && !axis.reach ? Floats{} : second_slope;
        if (index == 0) cells.first_row[v] = start;
      }
    });
    store(cells.offsets + v * kWide, offset);
    cells.cover[v] = least, most = greater(least, most);
  });
  if (bits(sum != sum)) return false;
  cells.vectors = vectors, cells.has_whole = bits(most == 1);
  int begin = 0, end = vectors;  // where a tent starts, it already has a slope
  while (end > 0 && !bits(cells.cover[end - 1] >= 0)) --end;
  while (begin < end && !bits(cells.cover[begin] >= 0)) ++begin;
  cells.begin = begin, cells.end = end;
  if (call.joins_items && image.batch_stride) move_to_items(call, image, span, cells);
  constexpr int64_t kCachedElements = 1 << 15;
  if (call.joins_items)
    cells.lead_bytes = 0;
  else if (image.strides[0] * call.size[0] * call.channels >= kCachedElements * image.strides[D - 1])
    cells.lead_bytes = end ? predict_lead<D>(call, image, span) : 0;
  else
    cells.lead_bytes = image.batch_stride * int64_t(sizeof(float));  // the next item's image
  return true;
}

template <int D, bool kBackward>
INLINE bool find_cells(const Call& call, const Image& image, Span span, Cells<D>& cells) {
  bool clamps = false;
  for (int axis = 0; axis < D; ++axis) clamps |= !call.tents[axis].edge_rise;
  return clamps ? find_cells<D, true, kBackward>(call, image, span, cells)
                : find_cells<D, false, kBackward>(call, image, span, cells);
}

// Loads the 2^D taps of one vector's windows, and fetches those that later spans will need.
template <int D>
INLINE void load_taps(const Cells<D>& cells, const float* const* rows, int v, Floats* taps) {
  const int32_t* offsets = cells.offsets + v * kWide;
  for (int lane = 0; lane < kWide; lane += 8) {
    for (int layer = 0; layer < D - 1; ++layer)
      prefetch(rows[2 * layer] + *hidden(offsets + lane), cells.lead_bytes);
  }
  load_pairs<Cells<D>::kRows>(rows, offsets, taps);
}

INLINE Floats blend(const Floats* weights, Floats first, Floats second) {
  return multiply_add(weights[1], second, weights[0] * first);
}

}  // namespace
}  // namespace gridtruth
