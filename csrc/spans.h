// Cuts a call's points into spans, and shares them out among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "call.h"
#include "threads.h"

namespace gridtruth {

inline int64_t count_pixels(const Call& call) {
  int64_t pixels = 1;
  for (int axis = 0; axis < call.spec->ndim; ++axis) pixels *= call.size[axis];
  return pixels;
}

inline double taps_per_point(const Call& call) {
  double taps = 1;
  for (int axis = 0; axis < call.spec->ndim; ++axis) taps *= call.spec->width;
  return taps;
}

inline int64_t divide_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }

inline int64_t bytes_of(Dtype dtype) { return kDtypeBytes[int(dtype)]; }

// Adds a last axis, merged with the one before if they lie evenly in memory.
inline void append_axis(Points& points, int64_t length, int64_t stride) {
  if (length == 1) return;
  int64_t* shape = points.shape + points.rank - 1;
  if (*shape > 1 && points.strides[points.rank - 1] != length * stride) *++shape = 1, ++points.rank;
  *shape *= length;
  points.strides[points.rank - 1] = stride;
}

// The numbers in one item's matrix, or 0.
inline int matrix_entries(const Call& call) {
  const int ndim = call.spec->ndim;
  if (call.positions < Positions::affine) return 0;
  return (ndim + (call.positions == Positions::projective)) * (ndim + 1);
}

// The order of a call's spans. Over a large image, long rows of points are walked in upright strips:
// neighbouring rows read nearly the same pixels and pages, and a whole row of a turned image touches more
// than the caches hold. The strips are cut into tiers, so that each thread keeps to its own pages of the
// result. Otherwise memory order is quicker, as the processor prefetches it by itself.
//
// A group is one batch item, or where the call joins items, as many as fill a few spans.
class Spans {
 public:
  int64_t group_items = 1, groups, per_group, count;

  Spans(const Call& call, int threads) : points_(call.points), batch_(call.batch) {
    constexpr double kStripBytes = 1 << 24;  // of one image, times the rows of it that a point reads
    if (call.joins_items) {
      const int64_t filling = divide_up(8 * kBlock, 8 * points_) * 8;
      group_items = threads == 1 ? batch_ : std::clamp<int64_t>(batch_ / (4 * threads), 1, filling);
    }
    const double bytes = 4.0 * call.channels * call.spec->width * count_pixels(call);
    const bool one_plane = call.channels == 1 || call.image.channel_stride == 1;
    const bool light = call.linear && call.spec->ndim == 2 && one_plane && call.row_length <= 4096;
    const bool strips = call.row_length > kBlock && bytes > kStripBytes && !call.joins_items && !light;
    row_length_ = strips ? call.row_length : group_items * points_;
    rows_ = group_items * points_ / row_length_;
    width_ = divide_up(divide_up(row_length_, divide_up(row_length_, kBlock)), 16) * 16;
    per_group = rows_ * divide_up(row_length_, width_);
    per_tier_ = kTierRows * divide_up(row_length_, width_);
    groups = divide_up(batch_, group_items);
    count = batch_ / group_items * per_group + divide_up(batch_ % group_items * points_, width_);
  }

  Span operator[](int64_t index) const {
    const int64_t within = index % per_group, item = index / per_group * group_items;
    if (rows_ > 1) {
      const int64_t top = within / per_tier_ * kTierRows, rest = within % per_tier_;
      const int64_t height = std::min(kTierRows, rows_ - top), column = rest / height * width_;
      return {item, (top + rest % height) * row_length_ + column, int(std::min(width_, row_length_ - column)),
              row_length_};
    }
    const int64_t start = within * width_, end = std::min(row_length_, (batch_ - item) * points_);
    return {item + start / points_, start % points_, int(std::min(width_, end - start)), width_};
  }

 private:
  static constexpr int64_t kTierRows = 128;

  int64_t points_, batch_, row_length_, rows_, width_, per_tier_;
};

// Each task starts on a part of its own, which its core's cache may still hold from the last call. Then it
// helps with the others' parts: points outside the image cost less than those inside. `visit` is given the
// index, and the number of the task, which is below `threads`.
template <class Visit>
void share_out(int64_t count, int threads, Visit visit) {
  const int tasks = int(std::min<int64_t>(threads, count));
  if (tasks <= 1) {
    for (int64_t index = 0; index < count; ++index) visit(index, 0);
    return;
  }
  struct alignas(64) Part {
    std::atomic<int64_t> taken{0};
  };
  std::vector<Part> parts(tasks);
  const int64_t run = std::max<int64_t>(count / (tasks * 32), 1);
  run_tasks(tasks, [&](int task) {
    for (int turn = 0; turn < tasks; ++turn) {
      const int part = (task + turn) % tasks;
      const int64_t first = count * part / tasks, end = count * (part + 1) / tasks;
      for (int64_t begin; (begin = first + parts[part].taken.fetch_add(run)) < end;) {
        for (int64_t index = begin; index < std::min(begin + run, end); ++index) visit(index, task);
      }
    }
  });
}

}  // namespace gridtruth
