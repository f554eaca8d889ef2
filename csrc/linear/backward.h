// The backward pass of one span. It adds to the image gradient last, when nothing can fail any more.
#pragma once

#include "cells.h"

namespace gridtruth {
namespace {

using Row = Floats[kWideVectors];

// Copies the incoming values, with 0 in the spare lanes. It fails if one is not finite.
INLINE bool read_values(const Call& call, Span span, Row* values) {
  const int64_t stride = call.values.strides[0], ahead = span.step * int64_t(sizeof(float));
  Floats sum{};
  for (int64_t channel = 0; channel < call.channels; ++channel) {
    const float* from = floats_of(call.values, span.item, channel) + span.start * stride;
    for (int v = 0, left = span.count; left > 0; ++v, left -= kWide) {
      Floats value;
      if (stride)
        load_some<1>(from + v * kWide, left, &value), prefetch(from + v * kWide, ahead);
      else
        value = wide_lanes() < left ? floats(*from) : 0;
      sum += values[channel][v] = value;
    }
  }
  return all_finite(sum);
}

// Writes the gradient with respect to the position along each axis. It fails if that is not finite.
template <int D>
NOINLINE bool find_slopes(const Call& call, Span span, const Cells<D>& cells, const Row* values,
                          Row* __restrict slopes) {
  Floats sum{};
  for (int64_t channel = 0; channel < call.channels; ++channel) {
    const float* rows[Cells<D>::kRows];
    find_rows<D, const float>(call.image, floats_of(call.image, span.item, channel), rows);
    for (int v = cells.begin, end = cells.end; v < end; ++v) {
      // Each axis in turn halves the taps, of the value and of every derivative so far.
      Floats taps[D + 1][1 << D];
      load_taps(cells, rows, v, taps[D]);
      unrolled<D>([&](auto axis) INLINED {
        constexpr int kHalf = 1 << (D - 1 - axis);
        const Floats* weights = cells.weights[v][axis];
        unrolled<kHalf>([&](int tap) INLINED {
          for (int done = 0; done < axis; ++done)
            taps[done][tap] = blend(weights, taps[done][tap], taps[done][kHalf + tap]);
          taps[axis][tap] = blend(cells.slopes[v][axis], taps[D][tap], taps[D][kHalf + tap]);
          taps[D][tap] = blend(weights, taps[D][tap], taps[D][kHalf + tap]);
        });
      });
      unrolled<D>([&](int axis) INLINED {
        const Floats earlier = channel ? slopes[axis][v] : Floats{};
        sum += slopes[axis][v] = multiply_add(values[channel][v], taps[axis][0], earlier);
      });
    }
  }
  return all_finite(sum);
}

template <int D>
INLINE void write_coords_gradient(const Call& call, Span span, const Cells<D>& cells, const Row* slopes) {
  float* out = floats_of(call.grad_coords, span.item) + span.start * D;
  const Floats* rows[D];
  float scales[D];
  for (int axis = 0; axis < D; ++axis) {
    const int component = call.spec->axes[axis].component;
    rows[component] = slopes[axis], scales[component] = call.tents[axis].scale;
  }
  for (int v = 0, vectors = cells.vectors; v < vectors; ++v, out += D * kWide) {
    Floats components[D], parts[D] = {};
    if (cells.begin <= v && v < cells.end) {
      unrolled<D>([&](int index) INLINED { components[index] = rows[index][v] * scales[index]; });
      unrolled<D>([&](auto part) INLINED { parts[part] = pick<Packed<D, part>, D>(components); });
    }
    for (int line = 0; line < D * kWide; line += 16) prefetch(out + line, span.step * D * sizeof(float));
    store_some<D>(out, (span.count - v * kWide) * D, parts);
  }
}

// The span's share of the gradient of an affine matrix.
template <int D>
INLINE void sum_matrix_gradient(const Call& call, Span span, const Cells<D>& cells, const Row* slopes,
                                double* share) {
  const GridPixels<D> grid(call, span);
  Floats totals[D][D + 1] = {};
  for (int v = cells.begin; v < cells.end; ++v) {
    Floats pixel[D];
    grid.at(v * kWide, pixel);
    unrolled<D>([&](int row) INLINED {
      unrolled<D>([&](int axis) INLINED {
        totals[row][axis] = multiply_add(slopes[row][v], pixel[axis], totals[row][axis]);
      });
      totals[row][D] += slopes[row][v];
    });
  }
  auto given = [&](int index) INLINED { return index < D ? call.spec->axes[index].component : D; };
  for (int row = 0; row < D; ++row) {
    for (int column = 0; column <= D; ++column)
      share[given(row) * (D + 1) + given(column)] = sum_lanes(totals[row][column]);
  }
}

// Points to add: where each one's window starts, and where its shares lie.
struct Targets {
  int count = 0;
  int32_t offsets[kBlock + kWide], shares[kBlock + kWide];

  INLINE void add(Whole offset, Whole share, unsigned lanes) {
    store_chosen(offsets + count, offset, lanes), store_chosen(shares + count, share, lanes);
    count += __builtin_popcount(lanes);
  }
};

// Adds four floats to two rows. If their axis has length 1 they are the same, and only the first has weight.
INLINE void add_square(float* first, float* second, const float* shares) {
  using Pairs = Vector<double, 2>;
  const Pairs sums = Pairs(Narrow(Pairs{load<double>(first), load<double>(second)}) + load<Narrow>(shares));
  store(second, sums[1]), store(first, sums[0]);
}

template <int D>
class Pusher {
  static constexpr int kLayers = D - 1;

  const Call& call_;
  const Span span_;
  const Cells<D>& cells_;
  Targets within_;
  Targets halves_[2];  // of these windows only the first or the second half lies in the owned rows
  alignas(64) float shares_[kLayers][4 * kBlock];

  INLINE void lay_out(const Floats* values, const float* plane) {
    for (int v = cells_.begin, end = cells_.end; v < end; ++v) {
      const auto& weights = cells_.weights[v];
      unrolled<kLayers>([&](int layer) INLINED {
        const Floats value = D == 3 ? values[v] * weights[0][layer] : values[v];
        Floats taps[4];
        unrolled<4>([&](int tap)
                        INLINED { taps[tap] = value * weights[D - 2][tap / 2] * weights[D - 1][tap % 2]; });
        store_squares(shares_[layer] + 4 * v * kWide, taps);
        for (int lane = 0; lane < kWide; lane += 8)
          prefetch(plane + layer * call_.grad_image.strides[0] + cells_.offsets[v * kWide + lane],
                   cells_.lead_bytes);
      });
    }
  }

  // Neighbouring points' windows overlap, and a load that partly overlaps a recent store must wait for it.
  // So the points are visited at a stride. In an image of few points a short one would meet the next row.
  INLINE void add_within(float* const* rows) const {
    constexpr int kPhases = 4;
    const int64_t count = within_.count;
    auto add = [&](int64_t index) INLINED {
      const int64_t offset = within_.offsets[index], share = within_.shares[index];
      unrolled<kLayers>([&](int layer) INLINED {
        add_square(rows[2 * layer] + offset, rows[2 * layer + 1] + offset, shares_[layer] + share);
      });
    };
    if (call_.points < kBlock && count) {
      // A prime that does not divide the count reaches every point once.
      static_assert(19 * 23 > kBlock);
      const int64_t step = (count % 19 ? 19 : 23) % count;
#pragma GCC unroll 4
      for (int64_t left = count, index = 0; left; --left, index += step, index -= index >= count ? count : 0)
        add(index);
      return;
    }
    for (int64_t phase = 0; phase < kPhases; ++phase) {
#pragma GCC unroll 4
      for (int64_t index = phase; index < count; index += kPhases) add(index);
    }
  }

  INLINE void add_half(float* const* rows, int half) const {
    const Targets& targets = halves_[half];
    for (int index = 0; index < targets.count; ++index) {
      for (int row = half * kLayers; row < (half + 1) * kLayers; ++row) {
        const float* shares = shares_[row / 2] + targets.shares[index] + row % 2 * 2;
        for (int tap = 0; tap < 2; ++tap) rows[row][targets.offsets[index] + tap] += shares[tap];
      }
    }
  }

 public:
  Rows reached;

  INLINE Pusher(const Call& call, Span span, const Cells<D>& cells, Rows owned)
      : call_(call), span_(span), cells_(cells), reached{call.size[0], 0} {
    const bool owns_all = owned.end - owned.begin == call.size[0];
    const Whole slots = from_lanes<Whole, kWide>([](int lane) { return 4 * slot_of(lane); });
    const float begin = float(owned.begin), last = float(owned.end - 1);
    Floats least = floats(float(call.size[0])), most = floats(-2);
    for (int v = cells.begin, end = cells.end; v < end; ++v) {
      const Whole offset = load<Whole>(cells.offsets + v * kWide), share = slots + 4 * v * kWide;
      unsigned lanes = bits(cells.cover[v] > 0);
      if (v == end - 1) lanes &= first_lanes(span.count - v * kWide);
      if (!owns_all) {
        const Floats row = cells.first_row[v];
        least = cells.cover[v] > 0 ? lesser(least, row) : least;
        most = cells.cover[v] > 0 ? greater(most, row) : most;
        const unsigned within = bits((row >= begin) & (row < last));
        if (lanes & ~within) {
          halves_[0].add(offset, share, lanes & bits(row == last));
          halves_[1].add(offset, share, lanes & bits(row == begin - 1));
        }
        lanes &= within;
      }
      within_.add(offset, share, lanes);
    }
    if (owns_all) return;
    const auto lower = [](Floats a, Floats b) INLINED { return lesser(a, b); };
    reached = {int64_t(reduce_lanes(least, lower)), 2 - int64_t(reduce_lanes(-most, lower))};
  }

  INLINE void add(const Row* values) {
    if (!(within_.count | halves_[0].count | halves_[1].count)) return;
    for (int64_t channel = 0; channel < call_.channels; ++channel) {
      float* rows[Cells<D>::kRows];
      find_rows<D>(call_.grad_image, floats_of(call_.grad_image, span_.item, channel), rows);
      lay_out(values[channel], rows[0]);
      add_within(rows);
      for (int half = 0; half < 2; ++half) add_half(rows, half);
    }
  }
};

template <int D>
NOINLINE Rows push(const Call& call, Span span, const Cells<D>& cells, const Row* values, Rows owned) {
  Pusher<D> pusher(call, span, cells, owned);
  pusher.add(values);
  return pusher.reached;
}

template <int D>
bool backward(const Call& call, Span span, const Duties& duties, Rows& reached) {
  Cells<D> cells;
  Row values[kMostLinearChannels], slopes[D];
  if (!find_cells<D, true>(call, duties.to_positions ? call.image : call.grad_image, span, cells) ||
      !read_values(call, span, values))
    return false;
  if (duties.to_positions) {
    if (!find_slopes(call, span, cells, values, slopes)) return false;
    if (call.positions == Positions::affine)
      sum_matrix_gradient(call, span, cells, slopes, duties.grad_matrix);
    else
      write_coords_gradient(call, span, cells, slopes);
  }
  reached =
      duties.owned.begin < duties.owned.end ? push(call, span, cells, values, duties.owned) : Rows{0, 0};
  return true;
}

}  // namespace
}  // namespace gridtruth
