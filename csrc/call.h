// What the bindings, the scheduler and the kernels say to each other.
//
// Plain data only: the kernels are compiled once per instruction set, and an inline function shared with
// them could be linked in its AVX form and then run on a processor without AVX.
#pragma once

#include <cstdint>

namespace gridtruth {

constexpr int kMaxAxes = 3;
constexpr int kMaxWidth = 6;
constexpr int kMaxRank = 66;  // PyTorch's 64 axes, with a batch and channels
constexpr int kBlock = 256;   // points that go through the stages of a kernel together

// In the order of the names in the Python package.
enum class Dtype { f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, boolean };
enum class Padding { zeros, border, reflect, mirror, wrap, extrapolate };
enum class Units { pixels, corners, centers };
enum class Fold { none, clamp, reflect, mirror, scipy_mirror, scipy_wrap, cut };

constexpr int kDtypeBytes[] = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1};

struct AxisSpec {
  Padding padding;
  int order;
  int margin;
  int component;
  bool allows_infinity;
  double weights[kMaxWidth][kMaxWidth];  // [tap][power of t], already of this axis's order
  double slopes[kMaxWidth][kMaxWidth];   // their derivatives
};

// The compiled form of the Spec in gridtruth/_kernels/spec.py.
struct Spec {
  int ndim;
  int width;
  Units units;
  Fold fold;
  bool tangent;
  bool differentiated;  // whether any order is above 0
  AxisSpec axes[kMaxAxes];
};

// Strides count elements, and a shared batch has stride 0. `data` is null for a tensor that is absent.
struct Image {
  char* data;
  Dtype dtype;
  int64_t batch_stride, channel_stride;
  int64_t strides[kMaxAxes];
};

// Values (N, C, *P), or coords (N, *P, D) with their components for channels. Point axes that lie
// evenly in memory are merged, so `rank` is usually 1.
struct Points {
  char* data;
  Dtype dtype;
  int64_t batch_stride, channel_stride;
  int rank;
  int64_t shape[kMaxRank], strides[kMaxRank];
};

struct Call {
  const Spec* spec;
  int64_t batch, channels, points;
  int64_t row_length;  // of the last axis of points
  int64_t size[kMaxAxes];
  Image image, fill, mask, grad_image;
  Points coords, grad_coords;
  Points values;  // written going forward, read going backward
};

// At most kBlock points of one batch item.
struct Span {
  int64_t item, start;
  int count;
  int64_t step;  // from `start` to where the next span probably starts
};

// A range along an image's first spatial axis, `end` excluded.
struct Rows {
  int64_t begin, end;
};

// Contiguous (outer, length, inner), filtered along `length`.
struct Lines {
  char* data;
  int64_t outer, length, inner;
  Padding padding;
  int pole_count;
  double poles[2];
};

// For one number of axes and one kernel width.
struct Sampler {
  void (*forward)(const Call&, Span);
  // Adds to `owned` rows of grad_image, and writes grad_coords if `by_coords`.
  void (*backward)(const Call&, Span, Rows owned, bool by_coords);
  Rows (*rows_touched)(const Call&, Span);
};

// For one instruction set and one compute type.
struct Kernels {
  Sampler samplers[kMaxAxes][kMaxWidth];
  // Filters lines `begin` to `end` of `outer * inner`. False if its buffer cannot be allocated.
  bool (*prefilter)(const Lines&, int64_t begin, int64_t end);
};

extern const Kernels baseline_float, baseline_double, avx2_float, avx2_double, avx512_float, avx512_double;

}  // namespace gridtruth
