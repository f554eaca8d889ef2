// A block of located points, computed once and reused for every channel.
//
// Nearly every point reads one window of K^D pixels that lies within the image. At an edge the window stops,
// and each tap's weight moves to the pixel that the padding makes of it. The points that this cannot serve
// are the block's `strays`, which taps.h takes tap by tap.
#pragma once

#include "positions.h"
#include "weights.h"

namespace gridtruth {
namespace {

// How the windows of an image can be read or added to.
enum class Layout {
  none,
  planar,       // as runs along the last axis
  interleaved,  // as runs of channels
};

// Indices of some of a block's points.
struct Selection {
  int count = 0;
  uint8_t points[kBlock + kLanes];

  INLINE void add(int v, unsigned lanes) {
    for (; lanes; lanes &= lanes - 1) points[count++] = uint8_t(v * kLanes + __builtin_ctz(lanes));
  }
};
static_assert(kBlock <= 256);

struct Block {
  Span span;
  int vectors;
  int per_vector;  // D * K
  Layout layout;
  int64_t strides[kMaxAxes];
  int64_t lead_bytes = 0;  // see lead.h
  bool scattered = false;
  bool has_whole = true;   // false only if no point has whole coordinates
  int begin = 0, end = 0;  // the vectors outside this range have no point inside
  Selection strays;
  Ints inside[kVectors];            // the points that have a window; the others are strays or flat
  alignas(64) Int offsets[kBlock];  // where the windows start; safe to read at for every lane
  Reals weights[kVectors * kMaxAxes * kMaxWidth];  // [vector][axis][tap]
  Reals slopes[kVectors * kMaxAxes * kMaxWidth];   // per pixel, not per unit of the coords; only if asked for

  // Lanes that hold one of the span's points.
  INLINE Ints present(int v) const { return lane_numbers() < span.count - v * kLanes; }

  // A window can hold pixels that its point does not read. Their weight is 0, which hides them unless they
  // are not finite. So these lanes become strays if their result is not finite.
  INLINE Ints doubtful(int v) const {
    Ints zero{};
    for (int index = 0; index < per_vector; ++index) zero |= weights[v * per_vector + index] == 0;
    return zero & inside[v];
  }

  // Moves to the strays the doubtful points at which some row is not finite.
  NOINLINE Selection with_doubtful(Channels rows, int count) const {
    Selection selection = strays;
    for (int v = begin; v < end; ++v) {
      Ints finite = ints(-1);
      for (int row = 0; row < count; ++row) finite &= is_finite(load<Reals>(rows[row] + v * kLanes));
      if (bits(~finite)) selection.add(v, bits(doubtful(v) & ~finite));
    }
    return selection;
  }
};

// How many items after the span's first these of its points lie.
INLINE Ints items_of(const Call& call, Span span, Ints points) {
  return to_ints((to_reals(points) + (Real(span.start) + Real(0.5))) * (1 / Real(call.points)));
}

// Whether two neighbouring pixels of an interleaved image make one vector.
template <int K>
constexpr bool kCanPair = K == 2 && kLanes == 2 * kNarrow;

// How many rows a window has.
template <int D, int K>
constexpr int kRows = power(K, D - 1);

template <int D, int K>
INLINE int64_t row_offset(const int64_t* strides, int row) {
  return D == 3 ? row / K * strides[0] + row % K * strides[1] : D == 2 ? row * strides[0] : 0;
}

// Calls visit(row) for each row of a window.
template <int D, int K, class Visit>
INLINE void for_rows(Visit visit) {
  if constexpr (K <= 2) {
    unrolled<kRows<D, K>>(visit);
  } else {
#pragma GCC unroll 1
    for (int row = 0; row < kRows<D, K>; ++row) visit(row);
  }
}

constexpr int kFetchVectors = 16 / kLanes;

// Under a smooth warp, one window's lead finds most of the cache lines that those near it will need.
template <int D, int K>
INLINE void fetch_lead(const Real* window, const int64_t* strides, int64_t lead_bytes) {
  for (int layer = 0; layer < (D == 3 ? K : 1); ++layer) prefetch(window + layer * strides[0], lead_bytes);
}

// Fetches what later vectors will need of an interleaved image: by the lead of every `kStep`th lane, or for
// scattered points the next windows themselves.
template <int D, int K, int kStep>
INLINE void fetch_ahead(const Block& block, const Real* pixels, const int64_t* strides, int64_t v) {
  if (!block.scattered) {
    for (int lane = 0; lane < kLanes; lane += kStep)
      fetch_lead<D, K>(pixels + block.offsets[v * kLanes + lane], strides, block.lead_bytes);
  } else if (v + kFetchVectors < block.end) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) {
      const Real* window = pixels + block.offsets[(v + kFetchVectors) * kLanes + lane];
      for_rows<D, K>([&](int row) INLINED {
        prefetch(window + row_offset<D, K>(strides, row), 0);
        if (kStep == 1) prefetch(window + row_offset<D, K>(strides, row) + (K - 1) * strides[D - 1], 0);
      });
    }
  }
}

}  // namespace
}  // namespace gridtruth
