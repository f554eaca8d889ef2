// The rasterizer's kernels for one instruction set and type. Options are branches that never change within a
// call, so there is one copy of each.
#include "gradient.h"
#include "tile.h"

namespace gridtruth::mesh {
namespace {

// How many pixel centres lie below `limit`, or also on it.
int32_t centres_below(Real limit, bool or_on, int size) {
  auto is_below = [&](int index) {
    Real place = centre(Real(index), size);
    return place < limit || (or_on && place == limit);
  };
  int count = int(lesser(greater((double(limit) + 1) * size / 2 + 0.5, 0.0), double(size)));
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

  auto first = [&](Real a, Real b, Real c) {
    return centres_below(lesser(lesser(a, b), c) - numbers.margin, false, call.size);
  };
  auto stop = [&](Real a, Real b, Real c) {
    return centres_below(greater(greater(a, b), c) + numbers.margin, true, call.size);
  };
  Box box{first(-row[1], -row[4], -row[7]), stop(-row[1], -row[4], -row[7]), first(row[0], row[3], row[6]),
          stop(row[0], row[3], row[6])};
  return box.top < box.bottom && box.left < box.right ? box : Box{};
}

void bound(const Call& call, int64_t begin, int64_t end, Box* boxes) {
  for (int64_t face = begin; face < end; ++face) boxes[face] = box_of(call, row_of(call, face));
}

}  // namespace

const Kernels KERNELS{bound, render, record, differentiate};

}  // namespace gridtruth::mesh
