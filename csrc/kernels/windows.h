// Fills a block: finds each point's window and its weights.
#pragma once

#include "block.h"
#include "lead.h"
#include "tents.h"

namespace gridtruth {
namespace {

// Where one vector's windows lie along one axis.
struct Placing {
  Ints start, flat, stray, undefined;
};

// The general rule, for any position.
template <int K>
NOINLINE Placing fold_window(const Call& call, int axis, Reals x, Reals* weights, Reals* slopes) {
  const AxisSpec& rule = call.spec->axes[axis];
  const Int length = Int(call.size[axis]), last_start = greater<Int>(length - K, 0);
  const Cell cell = locate(call, axis, x);
  Placing placing{cell.first, cell.flat, K == 2 ? is_far(cell.t) : Ints{}, cell.undefined};
  if (K > 1) {
    evaluate(rule.weights, K, cell.t, weights);
    for (int order = 0; order < rule.order; ++order) {
      for (int tap = 0; tap < K; ++tap) weights[tap] *= cell.slope;
    }
  }
  if (slopes) {
    evaluate(rule.slopes, K, cell.t, slopes);
    for (int tap = 0; tap < K; ++tap) slopes[tap] *= direction(cell);
  }
  if (!bits((cell.first < 0) | (cell.first > length - K))) return placing;

  Ints pixels[K];
  fold_indices(cell.first, K, length, rule.padding, pixels);
  placing.start = ints(last_start);
  for (Ints pixel : pixels) placing.start = lesser(placing.start, pixel);
  if (K == 1) return placing;
  for (int tap = 0; tap < K; ++tap) {
    const Ints on_fill = rule.padding == Padding::zeros ? pixels[tap] != cell.first + tap : Ints{};
    pixels[tap] = (pixels[tap] - placing.start) | on_fill;
    placing.stray |= (pixels[tap] >= K) | (call.fill.data ? on_fill : Ints{});
  }
  for (Reals* row : {weights, slopes}) {
    if (!row) continue;
    Reals moved[K] = {};
#pragma GCC unroll 1
    for (int tap = 0; tap < K; ++tap) {
      for (int pixel = 0; pixel < K; ++pixel) moved[pixel] += keep(pixels[tap] == pixel, row[tap]);
    }
    std::memcpy(row, moved, sizeof moved);
  }
  return placing;
}

// What the axes have found so far, besides the offsets.
struct Marks {
  Ints flat[kVectors], stray[kVectors], undefined[kVectors];
};

// Most vectors lie wholly in the interior or wholly on the fill, and skip the general rule.
template <int K>
NOINLINE void place_axis(const Call& call, Block& block, int axis, const Real* row, bool with_slopes,
                         Marks& marks) {
  const Spec& spec = *call.spec;
  const AxisSpec rule = spec.axes[axis];
  const Real length = Real(call.size[axis]), infinity = Real(__builtin_inf());
  const Conversion to_pixels(spec.units, length);
  const bool normalized = spec.units != Units::pixels;
  // Interior within `radius` of `centre`, and beyond from `reach` on. Both are a little cautious.
  const Real centre = (length - 1) / 2 - rule.margin, radius = (length + 1 - greater(K, 2)) / 2;
  const Real reach = rule.padding == Padding::zeros || spec.fold == Fold::cut ? (length + K) / 2 : infinity;
  const Int before = rule.margin - (K - 1) / 2, stride = Int(block.strides[axis]);
  const Ahead next(call.coords, block.span, 0);

  for (int v = 0, vectors = block.vectors, per_vector = block.per_vector; v < vectors; ++v) {
    next.fetch(axis, v);
    Reals* weights = block.weights + v * per_vector + axis * K;
    Reals* slopes = K > 1 && with_slopes ? block.slopes + v * per_vector + axis * K : nullptr;
    const Reals x = load<Reals>(row + v * kLanes), p = to_pixels(x), distance = magnitude(p - centre);
    Ints start{};
    if (bits(distance < radius) == kAllLanes) {
      Reals whole, t;
      Ints rounds_up;
      split(p, K, normalized, whole, t, rounds_up);
      start = to_ints(whole) - rounds_up + before;
      if (K > 1) evaluate(rule.weights, K, t, weights);
      if (slopes) evaluate(rule.slopes, K, t, slopes);
      for (int order = 0; K > 1 && order < rule.order; ++order) {
        for (int tap = 0; tap < K; ++tap) weights[tap] *= to_pixels.scale;
      }
    } else if (bits((distance > reach) & (distance < infinity)) == kAllLanes) {
      marks.flat[v] = ints(-1);
      for (int tap = 0; tap < K; ++tap) (slopes ? slopes : weights)[tap] = weights[tap] = Reals{};
    } else {
      const Placing placing = fold_window<K>(call, axis, x, weights, slopes);
      start = placing.start;
      marks.flat[v] |= placing.flat, marks.stray[v] |= placing.stray, marks.undefined[v] |= placing.undefined;
    }
    Int* offsets = block.offsets + v * kLanes;
    store(offsets, axis ? load<Ints>(offsets) + start * stride : start * stride);
  }
}

NOINLINE void place_any(const Call& call, Block& block, bool with_slopes) {
  constexpr decltype(&place_axis<1>) kPlacers[] = {place_axis<1>, place_axis<2>, place_axis<3>,
                                                   place_axis<4>, place_axis<5>, place_axis<6>};
  PositionTile positions;
  read_positions(call, block.span, positions);
  Marks marks;
  for (int v = 0; v < block.vectors; ++v) marks.flat[v] = marks.stray[v] = marks.undefined[v] = Ints{};
  for (int axis = 0; axis < call.spec->ndim; ++axis)
    kPlacers[call.spec->width - 1](call, block, axis, positions.rows[call.spec->axes[axis].component],
                                   with_slopes, marks);
  for (int v = 0; v < block.vectors; ++v) {
    const Ints stray = (marks.stray[v] & ~marks.flat[v]) | marks.undefined[v];
    block.inside[v] = ~(stray | marks.flat[v]);
    if (bits(stray)) block.strays.add(v, bits(stray & block.present(v)));
  }
}

INLINE Layout layout_of(const Call& call, const Image& image) {
  const int ndim = call.spec->ndim, width = call.spec->width;
  if (image.dtype != kRealDtype || call.mask.data) return Layout::none;
  for (int axis = 0; axis < ndim; ++axis) {
    if (call.size[axis] < width && call.size[axis] > 1) return Layout::none;
  }
  if (image.padded) return Layout::interleaved;
  if (image.strides[ndim - 1] == 1) return Layout::planar;
  if (image.channel_stride == 1 && call.channels > 1) return Layout::interleaved;
  return width == 1 ? Layout::planar : Layout::none;
}

// Interleaved channels are loaded kNarrow at a time, needed or not, so windows keep clear of the image's end.
NOINLINE void keep_clear_of_end(const Call& call, Block& block) {
  int64_t furthest = -(-call.channels & (kNarrow - 1));
  for (int axis = 0; axis < call.spec->ndim; ++axis)
    furthest += (call.size[axis] - call.spec->width) * block.strides[axis];
  for (int v = 0; v < block.vectors; ++v) {
    const Ints offset = load<Ints>(block.offsets + v * kLanes), near = offset > Int(furthest);
    if (!bits(near)) continue;
    block.strays.add(v, bits(near & block.inside[v] & block.present(v)));
    block.inside[v] &= ~near;
    store(block.offsets + v * kLanes, offset & ~near);
  }
}

// Moves each window into the image of its own item. Such images are rarely in the cache, and here their
// misses can overlap.
NOINLINE void move_to_items(const Call& call, const Image& image, Block& block) {
  const Span span = block.span;
  const Int stride = Int(image.batch_stride);
  const Reals reciprocal = reals(1 / Real(call.points)),
              last = reals(Real(span.start + span.count) - Real(0.5));
  Reals points = to_reals(lane_numbers()) + (Real(span.start) + Real(0.5));
  const Real* pixels = reinterpret_cast<const Real*>(plane(image, span.item, 0));
  const Real* lowest_row = pixels + (call.spec->width - 1) * block.strides[0];
  for (Int *offsets = block.offsets, *end = offsets + span.count; offsets < end;
       offsets += kLanes, points += kLanes) {
    const Ints offset = load<Ints>(offsets) + to_ints(lesser(points, last) * reciprocal) * stride;
    store(offsets, offset);
    prefetch(pixels, offset[0] * int64_t(sizeof(Real))),
        prefetch(lowest_row, offset[kLanes - 1] * int64_t(sizeof(Real)));
  }
}

// Places a span's points in `image`, or in any other that has the same strides.
NOINLINE void place(const Call& call, Span span, const Image& image, Layout layout, bool with_slopes,
                    Block& block) {
  block.span = span, block.vectors = count_vectors(span.count), block.layout = layout;
  block.per_vector = call.spec->ndim * call.spec->width;
  std::memcpy(block.strides, image.strides, sizeof block.strides);
  if (layout == Layout::none) {
    for (int point = 0; point < span.count; ++point) block.strays.points[point] = uint8_t(point);
    block.strays.count = span.count;
    return;
  }
  predict_lead(call, block);
  if (!try_tents(call, block, with_slopes)) place_any(call, block, with_slopes);
  if (layout == Layout::interleaved && !image.padded && call.channels % kNarrow)
    keep_clear_of_end(call, block);

  const int vectors = block.vectors;
  block.inside[vectors - 1] &= block.present(vectors - 1);
  if (call.joins_items && image.batch_stride) move_to_items(call, image, block);
  int begin = 0, end = vectors;
  while (end > 0 && !bits(block.inside[end - 1])) --end;
  while (begin < end && !bits(block.inside[begin])) ++begin;
  block.begin = begin, block.end = end;
}

}  // namespace
}  // namespace gridtruth
