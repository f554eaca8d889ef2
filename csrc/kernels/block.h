// A block of located points with their weights, computed once and reused for every channel.
//
// Most points have all their K^D taps in one window of the image, and take the quick paths, which load and
// add whole runs. The rest, at the edges, are packed into vectors of their own and go tap by tap.
#pragma once

#include "locate.h"

namespace gridtruth {
namespace {

constexpr int power(int base, int exponent) { return exponent ? base * power(base, exponent - 1) : 1; }

template <int K>
INLINE void evaluate(const Real (&table)[K][K], Reals t, Reals* weights) {
  for (int tap = 0; tap < K; ++tap) {
    weights[tap] = reals(table[tap][K - 1]);
    for (int exponent = K - 2; exponent >= 0; --exponent) weights[tap] = weights[tap] * t + table[tap][exponent];
  }
}

template <int K>
INLINE void narrow(const double (&from)[kMaxWidth][kMaxWidth], Real (&table)[K][K]) {
  for (int tap = 0; tap < K; ++tap) {
    for (int exponent = 0; exponent < K; ++exponent) table[tap][exponent] = Real(from[tap][exponent]);
  }
}

// sum(weights * values). With `kSkipsZeros` a tap of weight 0 is not read, so that a whole coordinate
// returns its pixel's bits whatever lies beside it: -0.0 is the sum of nothing.
template <int K, bool kSkipsZeros = false>
INLINE Reals dot(const Reals* weights, const Reals* values) {
  Reals total = weights[0] * values[0];
  if (kSkipsZeros) total = weights[0] == 0 ? reals(-0.0) : total;
  for (int tap = 1; tap < K; ++tap) {
    Reals next = total + weights[tap] * values[tap];
    total = kSkipsZeros ? (weights[tap] == 0 ? total : next) : next;
  }
  return total;
}

// Contracts values[K]...[K] with the weights of `kAxes` axes.
template <int kAxes, int K, bool kSkipsZeros = false>
INLINE Reals contract(const Reals (*weights)[K], const Reals* values) {
  if constexpr (kAxes == 0) {
    return values[0];
  } else {
    Reals parts[K];
    for (int tap = 0; tap < K; ++tap) {
      parts[tap] = contract<kAxes - 1, K, kSkipsZeros>(weights + 1, values + tap * power(K, kAxes - 1));
    }
    return dot<K, kSkipsZeros>(weights[0], parts);
  }
}

// The derivative of `contract` along each axis, given the weights' own.
template <int kAxes, int K>
INLINE void contract_slopes(const Reals (*weights)[K], const Reals (*slopes)[K], const Reals* values, Reals* result) {
  if constexpr (kAxes > 0) {
    constexpr int kRows = power(K, kAxes - 1);
    Reals plain[kRows], sloped[kRows];
    for (int row = 0; row < kRows; ++row) {
      plain[row] = dot<K>(weights[kAxes - 1], values + row * K);
      sloped[row] = dot<K>(slopes[kAxes - 1], values + row * K);
    }
    result[kAxes - 1] = contract<kAxes - 1, K>(weights, sloped);
    contract_slopes<kAxes - 1, K>(weights, slopes, plain, result);
  }
}

template <int D, int K>
struct Block {
  static constexpr int kTaps = power(K, D), kRows = kTaps / K;

  Span span;
  int vectors;
  bool has_zero_weight;
  Cells cells[D];
  Fates fates;
  Reals weights[kVectors][D][K];

  NOINLINE Block(const Call& call, Span points) : span(points), vectors(count_vectors(points.count)) {
    Tile<kMaxAxes> coords;
    transfer<false>(call.coords, span, 0, D, coords.rows[0]);
    Ints zero{};
    for (int axis = 0; axis < D; ++axis) {
      locate(call, axis, coords, vectors, cells[axis], fates);
      Real table[K][K];
      narrow(call.spec->axes[axis].weights, table);
      for (int v = 0, count = vectors; v < count; ++v) {
        Reals row[K];
        evaluate(table, cells[axis].t[v], row);
        Ints any{};
        for (int tap = 0; tap < K; ++tap) weights[v][axis][tap] = row[tap], any |= row[tap] == 0;
        zero |= any & ~fates.flat[v];
      }
      for (int order = 0; order < call.spec->axes[axis].order; ++order) {
        for (int v = 0; v < vectors; ++v) {
          for (Reals& weight : weights[v][axis]) weight *= cells[axis].slope[v];
        }
      }
    }
    has_zero_weight = bits(zero);
  }

  // Lanes that hold one of the span's points.
  INLINE Ints present(int v) const {
    return from_lanes<Ints, kLanes>([](int lane) { return Int(lane); }) < span.count - v * kLanes;
  }
};

// Indices of some of a block's points.
struct Selection {
  int count = 0;
  uint8_t points[kBlock + 8];

  INLINE void add(int v, unsigned lanes) {
    for (; lanes; lanes &= lanes - 1) points[count++] = uint8_t(v * kLanes + __builtin_ctz(lanes));
  }
};
static_assert(kBlock <= 256);

// Which of a block's points have their window within `rows` of an image, and where it starts.
template <int D, int K>
struct Windows {
  Ints inside[kVectors];
  alignas(64) Int offsets[kBlock];  // 0 for the others
  int64_t row_offsets[Block<D, K>::kRows];
  bool any = false;
  Selection edges;  // the others that are not flat and may reach `rows`, and the undefined

  // `overread` is how many elements a load may run past a window. Unless `usable`, all points are edges.
  NOINLINE Windows(const Call& call, const Block<D, K>& block, const Image& image, Rows rows, bool usable, int overread) {
    Int strides[D], last[D], furthest = -overread;
    for (int axis = 0; axis < D; ++axis) {
      strides[axis] = Int(image.strides[axis]);
      last[axis] = Int(call.size[axis]) - K;
      furthest += last[axis] * strides[axis];
      usable &= last[axis] >= 0;
    }
    if (!usable) furthest = -1;
    for (int row = 0; row < Block<D, K>::kRows; ++row) {
      row_offsets[row] = D == 3 ? row / K * image.strides[0] + row % K * image.strides[1] : row * image.strides[0];
    }
    const Int begin = Int(rows.begin), end = Int(rows.end);
    const bool banded = rows.end - rows.begin < call.size[0];
    Ints found{};
    for (int v = 0, vectors = block.vectors; v < vectors; ++v) {
      // Negative where a window sticks out of the image.
      Ints slack{}, offset{};
      for (int axis = 0; axis < D; ++axis) slack |= block.cells[axis].first[v] | (last[axis] - block.cells[axis].first[v]);
      Ints fits = slack >= 0, mine = block.present(v);
      for (int axis = 0; axis < D; ++axis) offset += (block.cells[axis].first[v] & fits) * strides[axis];
      Ints quick = fits & (offset <= furthest) & ~(block.fates.flat[v] | block.fates.undefined[v]);
      if (banded) {
        Ints first = block.cells[0].first[v];
        mine &= ~(fits & ((first + K <= begin) | (first >= end)));
        quick &= (first >= begin) & (first + K <= end);
      }
      quick &= mine;
      inside[v] = quick;
      found |= quick;
      store(offsets + v * kLanes, offset & quick);
      edges.add(v, bits(mine & ~quick & (~block.fates.flat[v] | block.fates.undefined[v])));
    }
    any = bits(found);
  }
};

// One vector of selected points, with each tap's pixel.
template <int D, int K>
struct EdgeVector {
  static constexpr int kTaps = Block<D, K>::kTaps;

  int count;
  Int points[kLanes];
  Reals weights[D][K];
  Ints indices[D][K], outside[D][K];
  Ints undefined;

  template <class V>
  INLINE V pick(const V* from, int stride = 1) const {
    Int offsets[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = (points[lane] & -kLanes) * stride + (points[lane] & (kLanes - 1));
    const Real* base = reinterpret_cast<const Real*>(from);
    return V(from_lanes<Reals, kLanes>([&](int lane) { return load<Real>(base + offsets[lane]); }));
  }

  NOINLINE EdgeVector(const Call& call, const Block<D, K>& block, const Selection& selection, int start)
      : count(lesser(selection.count - start, kLanes)) {
    for (int lane = 0; lane < kLanes; ++lane) points[lane] = selection.points[start + (lane < count ? lane : 0)];
    undefined = pick(block.fates.undefined);
    for (int axis = 0; axis < D; ++axis) {
      Padding padding = call.spec->axes[axis].padding;
      Ints first = pick(block.cells[axis].first);
      fold_indices(first, K, Int(call.size[axis]), padding, indices[axis]);
      for (int tap = 0; tap < K; ++tap) {
        weights[axis][tap] = pick(&block.weights[0][axis][tap], D * K);
        outside[axis][tap] = padding == Padding::zeros ? indices[axis][tap] != first + tap : Ints{};
      }
    }
  }

  // Each tap's offset in `image`, and whether it falls on the fill.
  NOINLINE void address(const Image& image, Int (*offsets)[kLanes], Ints* on_fill) const {
    for (int tap = 0; tap < kTaps; ++tap) {
      Ints offset{}, fills{};
      for (int axis = D - 1, rest = tap; axis >= 0; --axis, rest /= K) {
        offset += indices[axis][rest % K] * Int(image.strides[axis]);
        fills |= outside[axis][rest % K];
      }
      store(offsets[tap], offset);
      on_fill[tap] = fills;
    }
  }

  INLINE Reals read(const Real* row) const {
    return from_lanes<Reals, kLanes>([&](int lane) { return row[points[lane]]; });
  }

  INLINE void write(Real* row, Reals values) const {
    for (int lane = 0; lane < kLanes; ++lane) row[points[lane]] = values[lane];
  }
};

// How the windows of an image can be read or added to.
enum class Layout {
  scattered,    // not as runs
  planar,       // as runs along the last axis
  interleaved,  // as runs of channels
};

template <int D, int K>
INLINE Layout layout_of(const Call& call, const Image& image) {
  if (image.dtype != kRealDtype) return Layout::scattered;
  if (image.strides[D - 1] == 1) return Layout::planar;
  if (image.channel_stride == 1 && call.channels > 1) return Layout::interleaved;
  return K == 1 ? Layout::planar : Layout::scattered;
}

constexpr int kChunk = 16;  // channels taken together: a cache line of floats

// Interleaved channels are loaded four at a time, needed or not.
INLINE int overread_of(const Call& call, Layout layout) { return layout == Layout::interleaved ? -call.channels & 3 : 0; }

}  // namespace
}  // namespace gridtruth
