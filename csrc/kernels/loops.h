// The inner loops, which are all that is specialised on the number of axes and of taps.
#pragma once

#include "pixels.h"
#include "taps.h"

namespace gridtruth {
namespace {

// The counts of interleaved channels that are added to at once.
constexpr int kPushKinds = 5;
constexpr int kPushCounts[kPushKinds] = {2 * kLanes, kLanes, kNarrow, kNarrow - 1, 1};

struct Loops {
  using PullLoop = bool (*)(const Block&, const Pull&);
  using SlopesLoop = bool (*)(const Block&, const Slopes&);
  using PushLoop = void (*)(const Block&, const Pushes&, Real*, const Real*);

  PullLoop pull_planar, pull_wide, pull_narrow, pull_paired;
  SlopesLoop slopes_single, slopes_planar, slopes_wide, slopes_narrow, slopes_paired;
  void (*lay_out_weights)(const Block&, Pushes&);
  void (*push_planar)(const Block&, const Pushes&, Real*, const Real*, Ahead);
  PushLoop push_interleaved[kPushKinds], push_paired;
  decltype(&gridtruth::pull_pixels<1, 1>) pull_pixels;
  decltype(&gridtruth::push_pixels<1, 1>) push_pixels;
  decltype(&gridtruth::pull_taps<0, 0>) pull_taps;
  decltype(&gridtruth::slope_taps<0, 0>) slope_taps;
  decltype(&gridtruth::push_taps<0, 0>) push_taps;
};

template <int kAxes, int K>
constexpr Loops make_loops() {
  constexpr int D = K == 1 ? 1 : kAxes;  // one pixel is the same window in any number of axes
  Loops loops{};
  loops.pull_planar = pull_planar<D, K>;
  loops.pull_wide = pull_interleaved<D, K, kLanes>;
  loops.pull_narrow = pull_interleaved<D, K, kNarrow>;
  if constexpr (K > 1) {
    loops.slopes_single = slopes_planar<D, K, K == 2>;
    loops.slopes_planar = slopes_planar<D, K, false>;
    loops.slopes_wide = slopes_interleaved<D, K, true>;
    loops.slopes_narrow = slopes_interleaved<D, K, false>;
  }
  loops.lay_out_weights = lay_out_weights<D, K>;
  loops.push_planar = push_planar<D, K>;
  if constexpr (K <= 2) {
    loops.push_interleaved[0] = push_interleaved<D, K, kPushCounts[0]>;
    loops.push_interleaved[3] = push_interleaved<D, K, kPushCounts[3]>;
  }
  loops.push_interleaved[1] = push_interleaved<D, K, kPushCounts[1]>;
  loops.push_interleaved[2] = push_interleaved<D, K, kPushCounts[2]>;
  loops.push_interleaved[4] = push_interleaved<D, K, kPushCounts[4]>;
  if constexpr (kCanPair<K>) {
    loops.pull_paired = pull_interleaved<D, K, kNarrow, true>;
    loops.slopes_paired = slopes_paired<D>;
    loops.push_paired = push_interleaved<D, K, kNarrow, true>;
  }
  if constexpr (K <= 2) loops.pull_pixels = pull_pixels<D, K>, loops.push_pixels = push_pixels<D, K>;
  // Masks and unusual strides send every point tap by tap, which repays a copy for the commonest shapes.
  constexpr bool kCommon = K <= 2 && kAxes > 1;
  loops.pull_taps = pull_taps < kCommon ? kAxes : 0, kCommon ? K : 0 > ;
  loops.slope_taps = slope_taps < kCommon ? kAxes : 0, kCommon ? K : 0 > ;
  loops.push_taps = push_taps < kCommon ? kAxes : 0, kCommon ? K : 0 > ;
  return loops;
}

template <int D>
constexpr Loops kLoops[] = {make_loops<D, 1>(), make_loops<D, 2>(), make_loops<D, 3>(),
                            make_loops<D, 4>(), make_loops<D, 5>(), make_loops<D, 6>()};

// Whether the loops that take two pixels at once can serve this image.
INLINE bool is_paired(const Call& call, const Image& image, const Loops& loops) {
  const bool full = image.padded || call.channels == kNarrow;
  return loops.pull_paired && full && image.strides[call.spec->ndim - 1] == kNarrow;
}

INLINE const Loops& loops_for(const Spec& spec) {
  return (spec.ndim == 1 ? kLoops<1> : spec.ndim == 2 ? kLoops<2> : kLoops<3>)[spec.width - 1];
}

}  // namespace
}  // namespace gridtruth
