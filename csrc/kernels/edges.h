// The points that have no window: packed into vectors of their own, and taken tap by tap.
#pragma once

#include "block.h"

namespace gridtruth {
namespace {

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
    for (int lane = 0; lane < kLanes; ++lane)
      offsets[lane] = (points[lane] & -kLanes) * stride + (points[lane] & (kLanes - 1));
    const Real* base = reinterpret_cast<const Real*>(from);
    return V(from_lanes<Reals, kLanes>([&](int lane) { return load<Real>(base + offsets[lane]); }));
  }

  NOINLINE EdgeVector(const Call& call, const Block<D, K>& block, const Selection& selection, int start)
      : count(lesser(selection.count - start, kLanes)) {
    for (int lane = 0; lane < kLanes; ++lane)
      points[lane] = selection.points[start + (lane < count ? lane : 0)];
    undefined = from_lanes<Ints, kLanes>([&](int lane) {
      int v = int(points[lane]) / kLanes;
      return block.kinds[v] == Block<D, K>::Kind::mixed ? block.undefined[v][points[lane] % kLanes] : 0;
    });
    for (int axis = 0; axis < D; ++axis) {
      Padding padding = call.spec->axes[axis].padding;
      Ints first = pick(block.first[axis]);
      fold_indices(first, K, Int(call.size[axis]), padding, indices[axis]);
      for (int tap = 0; tap < K; ++tap) {
        weights[axis][tap] = K == 1 ? reals(1) : pick(&block.weights[0][axis][tap], D * K);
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

}  // namespace
}  // namespace gridtruth
