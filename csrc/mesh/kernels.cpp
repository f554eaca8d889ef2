// The rasterizer's kernels for one instruction set and type. Options are branches that never change within a
// call, so there is one copy of each, and one more of the inner loops for RGB.
#include "gradient.h"
#include "tile.h"

namespace gridtruth::mesh {
namespace {

// How many of the pixel centres along a side of `size` lie below `limit`, or also on it.
int32_t centres_below(const Call& call, Real limit, bool or_on, int size) {
  auto is_below = [&](int index) {
    Real place = centre(call, Real(index), size);
    return place < limit || (or_on && place == limit);
  };
  int count = int(lesser(greater((double(limit) * shorter_side(call) + size + 1) / 2, 0.0), double(size)));
  while (count > 0 && !is_below(count - 1)) --count;
  while (count < size && is_below(count)) ++count;
  return count;
}

Box box_of(const Call& call, const Real* row) {
  const Constants<Real>& numbers = constants(call);
  auto size_of = [](Real value) { return greater(value, -value); };
  for (int column = 0; column < kGeometry; ++column) {
    if (!(size_of(row[column]) <= numbers.farthest)) return {};
  }
  Real ahead = (row[3] - row[0]) * (row[7] - row[1]), behind = (row[4] - row[1]) * (row[6] - row[0]);
  Real rounding = 2 * Real(kIsFloat ? __FLT_EPSILON__ : __DBL_EPSILON__) * (size_of(ahead) + size_of(behind));
  if (size_of(ahead - behind) < greater(rounding, numbers.least_area)) return {};

  auto first = [&](Real a, Real b, Real c, int size) {
    return centres_below(call, lesser(lesser(a, b), c) - numbers.margin, false, size);
  };
  auto stop = [&](Real a, Real b, Real c, int size) {
    return centres_below(call, greater(greater(a, b), c) + numbers.margin, true, size);
  };
  Box box{first(-row[1], -row[4], -row[7], call.height), stop(-row[1], -row[4], -row[7], call.height),
          first(row[0], row[3], row[6], call.width), stop(row[0], row[3], row[6], call.width)};
  return box.top < box.bottom && box.left < box.right ? box : Box{};
}

void bound(const Call& call, int64_t begin, int64_t end, Box* boxes) {
  for (int64_t face = begin; face < end; ++face) boxes[face] = box_of(call, row_of(call, face));
}

}  // namespace

const Kernels KERNELS{bound, render, record, differentiate};

}  // namespace gridtruth::mesh
