// Reads a span's coords, or computes them from a flow or a matrix, into one row per component.
#pragma once

#include "locate.h"

namespace gridtruth {
namespace {

INLINE bool has_matrix(const Call& call) { return call.positions >= Positions::affine; }
INLINE int grid_component(const Call& call, int axis) {
  return call.spec->xy ? call.spec->ndim - 1 - axis : axis;
}

// Maps a pixel of the grid to a position, and if it is projective to the divisor of that.
struct Matrix {
  int rows;
  Real entries[kMaxAxes + 1][kMaxAxes + 1] = {};  // the columns are in array order, and then the shift

  // The identity.
  INLINE explicit Matrix(const Call& call) : rows(call.spec->ndim) {
    for (int axis = 0; axis < rows; ++axis) entries[grid_component(call, axis)][axis] = 1;
  }

  INLINE Matrix(const Call& call, int64_t item)
      : rows(call.spec->ndim + (call.positions == Positions::projective)) {
    const int ndim = call.spec->ndim;
    with_floats(call.coords.dtype, plane(call.coords, item, 0), [&](auto* given) {
      for (int row = 0; row < rows; ++row, given += ndim + 1) {
        for (int axis = 0; axis < ndim; ++axis) entries[row][axis] = Real(given[grid_component(call, axis)]);
        entries[row][ndim] = Real(given[ndim]);
      }
    });
  }
};

// Rounds as `matrix_coords` in torch_impl does, so that its higher derivatives meet the same ties and kinks.
NOINLINE void map_grid(const Call& call, Span span, const Matrix& matrix, Channels mapped) {
  const int ndim = call.spec->ndim, last = ndim - 1;
  int64_t pixel[kMaxAxes], rest = span.start;
  for (int axis = last; axis >= 0; rest /= call.grid[axis--]) pixel[axis] = rest % call.grid[axis];
  for (int done = 0; done < span.count;) {
    const int count = int(lesser<int64_t>(call.grid[last] - pixel[last], span.count - done));
    for (int row = 0; row < matrix.rows; ++row) {
      const Real* entries = matrix.entries[row];
      Real start = entries[ndim], *to = mapped[row] + done;
      for (int axis = 0; axis < last; ++axis) start += entries[axis] * Real(pixel[axis]);
      const Real step = entries[last];
      Ints columns = lane_numbers() + Int(pixel[last]);
#pragma GCC unroll 4
      for (int point = 0; point < count; point += kLanes, columns += kLanes)
        store(to + point, start + step * to_reals(columns));
    }
    done += count;
    pixel[last] = 0;
    for (int axis = last - 1; axis >= 0 && ++pixel[axis] == call.grid[axis]; --axis) pixel[axis] = 0;
  }
}

// A projective matrix leaves its divisors in the row after the components.
using PositionTile = Tile<kMaxAxes + 1>;

NOINLINE void read_positions(const Call& call, Span span, Channels positions) {
  const int ndim = call.spec->ndim;
  if (has_matrix(call))
    map_grid(call, span, Matrix(call, span.item), positions);
  else
    transfer<false>(call.coords, span, 0, ndim, positions.data);
  if (call.positions == Positions::coords) return;

  Tile<kMaxAxes> pixels;
  if (call.positions == Positions::flow) map_grid(call, span, Matrix(call), pixels);
  for (int component = 0; component < ndim && call.positions != Positions::affine; ++component) {
    Real* row = positions[component];
    for (int point = 0; point < span.count; point += kLanes) {
      const Reals x = load<Reals>(row + point);
      store(row + point, has_matrix(call) ? x / load<Reals>(positions[ndim] + point)
                                          : x + load<Reals>(pixels.rows[component] + point));
    }
  }
  fill_spare_lanes(positions, ndim, span.count);
}

// Sums the gradient with respect to a span's positions into that with respect to their matrix. It overwrites
// `grads`, which has room for one more row.
NOINLINE void matrix_gradient(const Call& call, Span span, Channels grads, double* sums) {
  const int ndim = call.spec->ndim, vectors = count_vectors(span.count);
  const bool projective = call.positions == Positions::projective;
  PositionTile tile;
  const Channels positions = tile;
  if (projective) read_positions(call, span, positions);
  for (int point = 0; point < span.count && projective; point += kLanes) {
    Reals of_divisor{};
    for (int component = 0; component < ndim; ++component) {
      const Reals grad = load<Reals>(grads[component] + point);
      // A point at infinity has no slope, and must not turn that into NaN.
      const Reals divided = keep(grad != 0, grad / load<Reals>(positions[ndim] + point));
      of_divisor -= keep(grad != 0, divided * load<Reals>(positions[component] + point));
      store(grads[component] + point, divided);
    }
    store(grads[ndim] + point, of_divisor);
  }
  Tile<kMaxAxes> pixels;
  map_grid(call, span, Matrix(call), pixels);
  fill_spare_lanes(pixels, ndim, span.count);
  for (int row = 0; row < ndim + projective; ++row) {
    store(grads[row] + span.count, Reals{});
    Reals totals[kMaxAxes + 1] = {};
    for (int v = 0; v < vectors; ++v) {
      const Reals grad = load<Reals>(grads[row] + v * kLanes);
      unrolled<kMaxAxes>([&](int column) INLINED {
        if (column < ndim) totals[column] += grad * load<Reals>(pixels.rows[column] + v * kLanes);
      });
      totals[kMaxAxes] += grad;
    }
    for (int column = 0; column <= ndim; ++column, ++sums) {
      const Reals total = totals[column < ndim ? column : kMaxAxes];
      *sums = 0;
      for (int lane = 0; lane < kLanes; ++lane) *sums += total[lane];
    }
  }
}

// The components of one point's position.
struct Position {
  Real components[kMaxAxes];

  INLINE Position(const Call& call, int64_t item, int64_t point) {
    const Points& coords = call.coords;
    if (call.positions == Positions::coords && coords.dtype == kRealDtype && coords.rank == 1) {
      const Real* x = reinterpret_cast<const Real*>(plane(coords, item, 0)) + point * coords.strides[0];
      for (int index = 0; index < call.spec->ndim; ++index)
        components[index] = x[index * coords.channel_stride];
      return;
    }
    PositionTile tile;
    read_positions(call, {item, point, 1, 0}, tile);
    for (int index = 0; index < call.spec->ndim; ++index) components[index] = tile.rows[index][0];
  }
};

int64_t row_of(const Call& call, int64_t item, int64_t point) {
  const AxisSpec& axis = call.spec->axes[0];
  Ints row;
  fold_indices(locate(call, 0, reals(Position(call, item, point).components[axis.component])).first, 1,
               Int(call.size[0]), axis.padding, &row);
  return lesser<int64_t>(greater<int64_t>(row[0], 0), call.size[0] - 1);
}

}  // namespace
}  // namespace gridtruth
