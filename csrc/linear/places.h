// Reads or computes the positions of a span's points, in pixels and in array order.
#pragma once

#include "lanes.h"

namespace gridtruth {
namespace {

template <class Tensor>
INLINE float* floats_of(const Tensor& tensor, int64_t item, int64_t channel = 0) {
  return reinterpret_cast<float*>(tensor.data) + item * tensor.batch_stride + channel * tensor.channel_stride;
}

// The pixels of the grid that a flow or a matrix maps, from a span's first on.
template <int D>
class GridPixels {
  float first_[D], lengths_[D], reciprocals_[D];
  bool one_row_;

 public:
  INLINE bool is_one_row() const { return one_row_; }

  INLINE GridPixels() = default;
  INLINE GridPixels(const Call& call, Span span) {
    int64_t rest = span.start;
    for (int axis = D - 1; axis >= 0; rest /= call.grid[axis--]) {
      first_[axis] = float(rest % call.grid[axis]);
      lengths_[axis] = float(call.grid[axis]), reciprocals_[axis] = 1 / lengths_[axis];
    }
    one_row_ = first_[D - 1] + float(span.count) <= lengths_[D - 1];
  }

  INLINE void at(int point, Floats* pixel) const {
    Floats carry = to_floats(wide_lanes() + point);
    if (one_row_) {
      unrolled<D - 1>([&](int axis) INLINED { pixel[axis] = floats(first_[axis]); });
      pixel[D - 1] = carry + first_[D - 1];
      return;
    }
    unrolled<D>([&](int index) INLINED {
      const int axis = D - 1 - index;
      const Floats count = carry + first_[axis];
      carry = round_down((count + 0.5f) * reciprocals_[axis]);
      pixel[axis] = multiply_add(carry, floats(-lengths_[axis]), count);
    });
  }
};

// It rounds as kernels/positions.h does, so a point meets the same ties and kinks here and there.
template <int D>
class Places {
  const Positions kind_;
  const bool reversed_, packed_;
  const int count_;
  const int64_t ahead_, component_stride_;
  const float* coords_;
  GridPixels<D> grid_;
  float matrix_[D + 1][D + 1];  // the rows and the columns are in array order

  INLINE void read_packed(const float* from, int count, Floats* x) const {
    Floats parts[D];
    load_some<D>(from, count, parts);
    for (int line = 0; line < D * kWide; line += 16) prefetch(from + line, ahead_ * D);
    unpack<D>(parts, reversed_, x);
  }

  INLINE void read(int point, Floats* x) const {
    if (packed_) return read_packed(coords_ + point * D, (count_ - point) * D, x);
    unrolled<D>([&](int axis) INLINED {
      const float* from = coords_ + (reversed_ ? D - 1 - axis : axis) * component_stride_ + point;
      load_some<1>(from, count_ - point, x + axis), prefetch(from, ahead_);
    });
  }

  INLINE void add_pixels(int point, Floats* x) const {
    Floats pixel[D];
    grid_.at(point, pixel);
    unrolled<D>([&](int axis) INLINED { x[axis] += pixel[axis]; });
  }

  template <int kAxes = D>
  INLINE Floats product(int row, const Floats* pixel) const {
    Floats sum = floats(matrix_[row][D]);
    unrolled<kAxes>([&](int axis) INLINED { sum += matrix_[row][axis] * pixel[axis]; });
    return sum;
  }

 public:
  INLINE Places(const Call& call, Span span)
      : kind_(call.positions),
        reversed_(call.spec->xy),
        packed_(call.coords.strides[0] != 1),
        count_(span.count),
        ahead_(span.step * int64_t(sizeof(float))),
        component_stride_(call.coords.channel_stride),
        coords_(floats_of(call.coords, span.item) + span.start * call.coords.strides[0]),
        grid_(kind_ == Positions::coords ? GridPixels<D>() : GridPixels<D>(call, span)) {
    if (kind_ < Positions::affine) return;
    auto given = [&](int index) INLINED { return reversed_ && index < D ? D - 1 - index : index; };
    for (int row = 0; row < D + (kind_ == Positions::projective); ++row) {
      for (int column = 0; column <= D; ++column)
        matrix_[row][column] = coords_[given(row) * (D + 1) + given(column)];
    }
  }

  // The coords of one vector of points, from this one on.
  INLINE void at(int point, Floats* x) const {
    if (kind_ < Positions::affine) {
      read(point, x);
      if (kind_ == Positions::flow) add_pixels(point, x);
      return;
    }
    Floats pixel[D];
    grid_.at(point, pixel);
    unrolled<D>([&](int axis) INLINED { x[axis] = product(axis, pixel); });
    if (kind_ == Positions::affine) return;
    const Floats divisor = product(D, pixel);
    unrolled<D>([&](int axis) INLINED { x[axis] /= divisor; });
  }

  // Calls visit(v, coords) for each vector. The commonest kinds repay loops of their own.
  template <class Visit>
  INLINE void for_each(Visit visit) const {
    int v = 0;
    Floats x[D];
    if (kind_ < Positions::affine && packed_) {
      for (const float* from = coords_; v < count_ / kWide; ++v, from += D * kWide) {
        read_packed(from, D * kWide, x);
        if (kind_ == Positions::flow) add_pixels(v * kWide, x);
        visit(v, x);
      }
    } else if (kind_ == Positions::affine && grid_.is_one_row()) {
      Floats pixel[D], starts[D];
      grid_.at(0, pixel);
      unrolled<D>([&](int axis) INLINED { starts[axis] = product<D - 1>(axis, pixel); });
      for (Floats columns = pixel[D - 1]; v * kWide < count_; ++v, columns += kWide) {
        unrolled<D>([&](int axis) INLINED { x[axis] = starts[axis] + matrix_[axis][D - 1] * columns; });
        visit(v, x);
      }
    }
    for (; v * kWide < count_; ++v) at(v * kWide, x), visit(v, x);
  }
};

}  // namespace
}  // namespace gridtruth
