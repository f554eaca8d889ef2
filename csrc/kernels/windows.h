// Most points have all their K^D taps in one window of the image, whose runs are loaded and added to whole.
#pragma once

#include "locate.h"
#include "weights.h"

namespace gridtruth {
namespace {

// How the windows of an image can be read or added to.
enum class Layout {
  scattered,    // not as runs
  planar,       // as runs along the last axis
  interleaved,  // as runs of channels
};

template <int D, int K>
INLINE Layout layout_of(const Call& call, const Image& image) {
  if (image.dtype != kRealDtype || call.mask.data) return Layout::scattered;
  if (image.strides[D - 1] == 1) return Layout::planar;
  if (image.channel_stride == 1 && call.channels > 1) return Layout::interleaved;
  return K == 1 ? Layout::planar : Layout::scattered;
}

// Indices of some of a block's points.
struct Selection {
  int count = 0;
  uint8_t points[kBlock + 1];

  INLINE void add(int v, unsigned lanes) {
    for (; lanes; lanes &= lanes - 1) points[count++] = uint8_t(v * kLanes + __builtin_ctz(lanes));
  }
};
static_assert(kBlock <= 256);

constexpr int kLeadRows = 6;

// How far the pixels that are read a few rows of points later lie from those read now, judged by how far
// they moved over the last few. It only steers prefetching.
template <int D>
INLINE int64_t predict_lead(const Call& call, Span span, const Image& image) {
  const Points& coords = call.coords;
  int64_t behind = call.row_length * greater<int64_t>(kLeadRows, 2 * kBlock / call.row_length), lead = 0;
  if (call.row_length == call.points) behind = 2 * kBlock;
  if (coords.dtype != kRealDtype || coords.rank != 1 || span.start < behind)
    return kLeadRows * image.strides[greater(D - 2, 0)];
  for (int axis = 0; axis < D; ++axis) {
    const Real* x = reinterpret_cast<const Real*>(plane(coords, span.item, call.spec->axes[axis].component));
    const Real scale = Conversion(call.spec->units, Real(call.size[axis])).scale;
    auto moved = [&](int64_t point) {
      return scale * (x[point * coords.strides[0]] - x[(point - behind) * coords.strides[0]]);
    };
    const int64_t middle = span.start + span.count / 2;
    const Real step = moved(middle), neighbours = moved(middle - (span.count > 1));
    // Scattered points predict nothing, and a wrong fetch costs as much as a right one.
    if (!(__builtin_fabs(step) < 4 * kBlock && __builtin_fabs(step - neighbours) < 16)) return 0;
    lead += int64_t(step + (step < 0 ? -0.5 : 0.5)) * image.strides[axis];
  }
  return lead;
}

// Which of a block's points have their window within some rows of an image, and where it starts.
template <int D, int K>
struct Windows {
  static constexpr int kRows = power(K, D - 1);

  Ints inside[kVectors];
  alignas(64) Int offsets[kBlock];  // 0 for the points that are not inside
  int64_t row_offsets[kRows];
  int64_t lead_bytes;
  Layout layout;
  bool any = false;
  Selection edges;  // the other points that may reach the rows, and the undefined

  Int strides[D], last[D];  // `last` is the highest index that a window can start at
  Int furthest;             // and this the highest offset, negative if no window can be used
  int spare_pixels = 0;     // a window this far from the end of its row is surely below that
  Rows rows;

  // Interleaved channels are loaded four at a time, needed or not, so `reads` keeps clear of the image's end.
  NOINLINE Windows(const Call& call, Span span, const Image& image, Rows owned, bool reads)
      : lead_bytes(predict_lead<D>(call, span, image) * int64_t(sizeof(Real))),
        layout(layout_of<D, K>(call, image)),
        furthest(reads && layout == Layout::interleaved ? -Int(-call.channels & 3) : 0),
        rows(owned) {
    bool usable = layout != Layout::scattered && (!furthest || image.strides[D - 1]);
    if (usable && furthest) spare_pixels = int((image.strides[D - 1] - furthest - 1) / image.strides[D - 1]);
    for (int axis = 0; axis < D; ++axis) {
      strides[axis] = Int(image.strides[axis]);
      last[axis] = Int(call.size[axis]) - K;
      furthest += last[axis] * strides[axis];
      usable &= last[axis] >= 0;
    }
    if (!usable) furthest = -1;
    for (int row = 0; row < kRows; ++row) {
      row_offsets[row] =
          D == 3 ? row / K * image.strides[0] + row % K * image.strides[1] : row * image.strides[0];
    }
  }

  // Whether the other's points would be sorted just as well for this image.
  INLINE bool matches(const Windows& other) const {
    bool same = layout == other.layout && rows.begin == other.rows.begin && rows.end == other.rows.end;
    for (int axis = 0; axis < D; ++axis) same &= strides[axis] == other.strides[axis];
    return same;
  }

  INLINE void set(int v, Ints mask, Ints offset) {
    inside[v] = mask;
    store(offsets + v * kLanes, offset);
  }

  // Sorts the `present` lanes of vector `v` into those inside, edges and neither.
  INLINE void place(int v, const Ints (&first)[D][kVectors], Ints present, Ints flat, Ints undefined) {
    Ints slack{}, offset{};  // slack is negative where a window sticks out of the image
    for (int axis = 0; axis < D; ++axis) slack |= first[axis][v] | (last[axis] - first[axis][v]);
    Ints fits = slack >= 0, top = first[0][v];
    for (int axis = 0; axis < D; ++axis) offset += (first[axis][v] & fits) * strides[axis];
    present &= ~(fits & ((top + K <= Int(rows.begin)) | (top >= Int(rows.end))));
    Ints quick = present & fits & (offset <= furthest) & ~(flat | undefined);
    quick &= (top >= Int(rows.begin)) & (top + K <= Int(rows.end));
    set(v, quick, offset & quick);
    any |= bits(quick) != 0;
    edges.add(v, bits(present & ~quick & (~flat | undefined)));
  }

  // Under a smooth warp, one lane's lead finds most of the cache lines that its vector will need.
  INLINE void fetch(const Real* pixels, int64_t offset) const {
    for (int row = 0; row < kRows; row += K)
      prefetch(pixels, lead_bytes + (offset + row_offsets[row]) * int64_t(sizeof(Real)));
  }

  INLINE void fetch_interleaved(const Real* pixels, int v, int channels) const {
    for (int lane = 0; lane<kLanes; lane += channels> 4 ? 1 : 4) fetch(pixels, offsets[v * kLanes + lane]);
  }
};

}  // namespace
}  // namespace gridtruth
