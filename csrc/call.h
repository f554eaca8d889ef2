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
constexpr int kChunk = 16;    // channels taken together: a cache line of floats

// In the order of the names in the Python package.
enum class Dtype { f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, boolean };
enum class Padding { zeros, border, reflect, mirror, wrap, extrapolate };
enum class Units { pixels, corners, centers };
enum class Fold { none, clamp, reflect, mirror, scipy_mirror, scipy_wrap, cut };

// What a call's `coords` hold. For a flow or a matrix the points are the pixels of a grid.
enum class Positions {
  coords,
  flow,        // each point's displacement from its own pixel
  affine,      // a dense (D, D + 1) matrix for each item
  projective,  // a dense (D + 1, D + 1) one
};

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
  Positions positions;  // `affine` stands for either kind of matrix, which a call tells apart by its shape
  bool xy;
  bool tangent;
  bool differentiated;  // whether any order is above 0
  AxisSpec axes[kMaxAxes];
};

// Strides count elements. A shared batch has stride 0, as has a spatial axis of length 1. `data` is null for
// a tensor that is absent.
struct Image {
  char* data;
  Dtype dtype;
  int64_t batch_stride, channel_stride;
  int64_t strides[kMaxAxes];
  bool padded;  // channels come last, and spare ones fill each pixel up to a multiple of 16 bytes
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

// What the kernels in linear/ need of one axis.
struct Tent {
  float origin, scale, shift;  // a position in pixels is (x + origin) * scale + shift
  float low, high;             // the padding clamps positions to these
  float last_start;            // of a window
  float reach;                 // of the second pixel's tent
  float rise, edge_rise;       // the tents' slopes between two pixels, and beyond the outer ones
  float without_slope;         // a position at which PyTorch gives none
};

struct LinearKernels;

struct Call {
  const Spec* spec;
  int64_t batch, channels, points;
  int64_t row_length;  // of the last axis of points
  int64_t size[kMaxAxes];
  Positions positions;
  int64_t grid[kMaxAxes];  // the last axes of points, unless the positions are plain coords
  bool joins_items;        // the batch is the first axis of all Points too, so spans can run across items
  Image image, fill, mask, grad_image;
  Points coords, grad_coords;
  Points values;                // written going forward, read going backward
  const LinearKernels* linear;  // if not null, these are offered each span first
  Tent tents[kMaxAxes];         // only for them
};

// At most kBlock points, from point `start` of a batch item on.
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

// What the backward pass does with one span.
struct Duties {
  Rows owned;           // it adds to these rows of grad_image
  bool to_positions;    // it writes grad_coords, or `grad_matrix`
  double* grad_matrix;  // the span's share of the gradient of a matrix
};

// For one instruction set and one number of axes. They return false, having added to nothing, where they
// leave a span to the general kernels.
struct LinearKernels {
  bool (*forward)(const Call&, Span);
  bool (*backward)(const Call&, Span, const Duties&, Rows& reached);
};

constexpr int kMostLinearChannels = 4;

extern const LinearKernels avx2_linear[2], avx512_linear[2];  // for 2 and 3 axes

// For one instruction set and one compute type.
struct Kernels {
  Dtype dtype;
  const LinearKernels* linear;  // or null
  void (*forward)(const Call&, Span);
  // Unless it owns all the rows, it returns a range that holds those which the span reaches.
  Rows (*backward)(const Call&, Span, const Duties&);
  // The index along the image's first axis that is nearest to a point.
  int64_t (*row_of)(const Call&, int64_t item, int64_t point);
  // These copy between a span of pixels in some planes, and the same pixels of a padded image.
  void (*interleave)(const Points& planes, Span, int channels, char* padded);
  void (*deinterleave)(const Points& planes, Span, int channels, char* padded);
  // Filters lines `begin` to `end` of `outer * inner`. False if its buffer cannot be allocated.
  bool (*prefilter)(const Lines&, int64_t begin, int64_t end);
};

extern const Kernels baseline_float, baseline_double, avx2_float, avx2_double, avx512_float;

}  // namespace gridtruth
