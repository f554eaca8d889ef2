// The rule itself, tap by tap, for a block's strays. They are packed into vectors of their own.
#pragma once

#include "block.h"

namespace gridtruth {
namespace {

// One vector of selected points, with each tap's pixel. D and K are 0 where they are known only at run time.
template <int D, int K>
struct Stencil {
  static constexpr int kMostTaps = K ? power(K, D) : power(kMaxWidth, kMaxAxes);

  const Call& call;
  int count;
  Int points[kLanes];
  Ints items{}, undefined{}, flat{};
  Cell cells[kMaxAxes];
  Reals weights[kMaxAxes][kMaxWidth];
  Ints indices[kMaxAxes][kMaxWidth], outside[kMaxAxes][kMaxWidth];
  Int offsets[kMostTaps][kLanes];
  Ints on_fill[kMostTaps];

  INLINE int ndim() const { return D ? D : call.spec->ndim; }
  INLINE int width() const { return K ? K : call.spec->width; }
  INLINE int taps() const { return K ? kMostTaps : power(width(), ndim()); }

  NOINLINE Stencil(const Call& call, const Block& block, Channels positions, const Selection& selection,
                   int start)
      : call(call), count(lesser(selection.count - start, kLanes)) {
    for (int lane = 0; lane < kLanes; ++lane)
      points[lane] = selection.points[start + (lane < count ? lane : 0)];
    if (call.joins_items) items = items_of(call, block.span, load<Ints>(points));
    for (int axis = 0; axis < ndim(); ++axis) {
      const AxisSpec& rule = call.spec->axes[axis];
      const Cell& cell = cells[axis] = locate(call, axis, read(positions[rule.component]));
      undefined |= cell.undefined, flat |= cell.flat;
      evaluate(rule.weights, width(), cell.t, weights[axis]);
      fold_indices(cell.first, width(), Int(call.size[axis]), rule.padding, indices[axis]);
      for (int tap = 0; tap < width(); ++tap) {
        for (int order = 0; order < rule.order; ++order) weights[axis][tap] *= cell.slope;
        outside[axis][tap] = rule.padding == Padding::zeros ? indices[axis][tap] != cell.first + tap : Ints{};
      }
    }
  }

  // Finds each tap's offset in `image`, and whether it falls on the fill.
  INLINE void address(const Image& image) {
    store(offsets[0], call.joins_items ? items * Int(image.batch_stride) : Ints{});
    on_fill[0] = Ints{};
    for (int axis = 0, lines = 1; axis < ndim(); ++axis, lines *= width()) {
      for (int line = lines - 1; line >= 0; --line) {
        const Ints offset = load<Ints>(offsets[line]), fills = on_fill[line];
        for (int tap = 0; tap < width(); ++tap) {
          store(offsets[line * width() + tap], offset + indices[axis][tap] * Int(image.strides[axis]));
          on_fill[line * width() + tap] = fills | outside[axis][tap];
        }
      }
    }
  }

  // Sums the taps, and overwrites them. Along `sloped_axis` it takes `slopes` for the weights.
  INLINE Reals sum(Reals* values, bool skips_zeros, int sloped_axis = -1,
                   const Reals* slopes = nullptr) const {
    const Reals* rows[kMaxAxes];
    for (int axis = 0; axis < kMaxAxes; ++axis) rows[axis] = axis == sloped_axis ? slopes : weights[axis];
    return contract(rows, width(), values, taps(), skips_zeros);
  }

  INLINE Reals read(const Real* row) const { return load_part<1>(row, points, 0); }

  INLINE void write(Real* row, Reals values) const {
    for (int lane = 0; lane < kLanes; ++lane) row[points[lane]] = values[lane];
  }
};

template <int D, int K>
NOINLINE void pull_taps(const Call& call, const Block& block, const Selection& strays, const Chunk& chunk,
                        Channels out) {
  const bool differentiated = call.spec->differentiated, masked = call.mask.data;
  const Reals undefined = reals(differentiated || call.spec->tangent ? 0 : Real(__builtin_nan("")));
  PositionTile positions;
  read_positions(call, block.span, positions);
  for (int start = 0; start < strays.count; start += kLanes) {
    Stencil<D, K> stencil(call, block, positions, strays, start);
    const int count = stencil.taps();
    Reals taps[Stencil<D, K>::kMostTaps], shares[Stencil<D, K>::kMostTaps], divisor{};
    if (masked) {
      stencil.address(call.mask);
      char* mask = plane(call.mask, block.span.item, 0);
      for (int tap = 0; tap < count; ++tap) {
        const Reals share = keep(~stencil.on_fill[tap], gather(call.mask.dtype, mask, stencil.offsets[tap]));
        taps[tap] = shares[tap] = count == 1 ? keep(share != 0, reals(1)) : share;
      }
      divisor = stencil.sum(taps, false);
    }
    stencil.address(call.image);
    for (int channel = 0; channel < chunk.count; ++channel) {
      char* pixels = plane(call.image, block.span.item, chunk.first + channel);
      const Reals fill = reals(chunk.fills[channel]);
      for (int tap = 0; tap < count; ++tap) {
        const Reals pixel = gather(call.image.dtype, pixels, stencil.offsets[tap]);
        taps[tap] =
            masked ? keep(shares[tap] != 0, shares[tap] * pixel) : select(stencil.on_fill[tap], fill, pixel);
      }
      Reals value = stencil.sum(taps, !differentiated);
      if (masked) value = divisor != 0 ? value / divisor : fill;
      value = select(stencil.flat, differentiated ? Reals{} : fill, value);
      stencil.write(out[channel], select(stencil.undefined, undefined, value));
    }
  }
}

// Writes the strays' entries of `totals`, which has a row for each component.
template <int D, int K>
NOINLINE void slope_taps(const Call& call, const Block& block, const Selection& strays, const Chunk& chunk,
                         Channels grads, Channels totals) {
  PositionTile positions;
  read_positions(call, block.span, positions);
  for (int start = 0; start < strays.count; start += kLanes) {
    Stencil<D, K> stencil(call, block, positions, strays, start);
    stencil.address(call.image);
    const int count = stencil.taps();
    Reals taps[Stencil<D, K>::kMostTaps], copies[Stencil<D, K>::kMostTaps];
    for (int tap = 0; tap < count; ++tap) taps[tap] = Reals{};
    for (int channel = 0; channel < chunk.count; ++channel) {
      char* pixels = plane(call.image, block.span.item, chunk.first + channel);
      const Reals grad = stencil.read(grads[channel]), fill = reals(chunk.fills[channel]);
      for (int tap = 0; tap < count; ++tap) {
        const Reals pixel = gather(call.image.dtype, pixels, stencil.offsets[tap]);
        taps[tap] = multiply_add(grad, select(stencil.on_fill[tap], fill, pixel), taps[tap]);
      }
    }
    for (int axis = 0; axis < stencil.ndim(); ++axis) {
      const AxisSpec& rule = call.spec->axes[axis];
      const Cell& cell = stencil.cells[axis];
      Reals slopes[kMaxWidth];
      evaluate(rule.slopes, stencil.width(), cell.t, slopes);
      for (int tap = 0; tap < count; ++tap) copies[tap] = taps[tap];
      const Reals slope = stencil.sum(copies, false, axis, slopes) * direction(cell);
      stencil.write(totals[rule.component],
                    keep(~(stencil.undefined | stencil.flat) & (cell.slope != 0), slope));
    }
  }
}

// Adds to the owned rows of grad_image, and widens `reached` by the rows of all the taps.
template <int D, int K>
NOINLINE void push_taps(const Call& call, const Block& block, const Selection& strays, const Chunk& chunk,
                        Channels values, Rows owned, Rows& reached) {
  char* pixels = plane(call.grad_image, block.span.item, chunk.first);
  const int64_t stride = call.grad_image.channel_stride;
  // A vast float32 image is added to by the double kernels.
  const bool narrows = call.grad_image.dtype != kRealDtype;
  PositionTile positions;
  read_positions(call, block.span, positions);
  for (int start = 0; start < strays.count; start += kLanes) {
    Stencil<D, K> stencil(call, block, positions, strays, start);
    stencil.address(call.grad_image);
    const int count = stencil.taps(), width = stencil.width();
    const Ints sends = ~(stencil.undefined | stencil.flat) & (lane_numbers() < stencil.count);
    for (int tap = 0; tap < count; ++tap) {
      Reals weight = reals(1);
      for (int axis = stencil.ndim() - 1, rest = tap; axis >= 0; --axis, rest /= width)
        weight *= stencil.weights[axis][rest % width];
      const Ints rows = stencil.indices[0][tap / (count / width)];
      for (unsigned lanes = bits(sends & ~stencil.on_fill[tap] & (weight != 0)); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const int64_t row = rows[lane];
        reached = {lesser(reached.begin, row), greater(reached.end, row + 1)};
        if (row < owned.begin || row >= owned.end) continue;
        for (int channel = 0; channel < chunk.count; ++channel) {
          const int64_t offset = stencil.offsets[tap][lane] + channel * stride;
          const Real share = weight[lane] * values[channel][stencil.points[lane]];
          if (narrows)
            reinterpret_cast<float*>(pixels)[offset] += float(share);
          else
            reinterpret_cast<Real*>(pixels)[offset] += share;
        }
      }
    }
  }
}

}  // namespace
}  // namespace gridtruth
