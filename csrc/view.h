// How a binding describes a framework's array, and how a bad one is refused.
#pragma once

#include <stdexcept>

#include "call.h"

namespace gridtruth {

// Each binding turns the exception into its framework's error.
inline void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

// Strides count elements. `data` is null for an array that is absent.
struct View {
  char* data = nullptr;
  Dtype dtype = Dtype::f32;
  int rank = 0;
  int64_t shape[kMaxRank], strides[kMaxRank];

  int64_t batch_stride(const Call& call) const {
    require(shape[0] == 1 || shape[0] == call.batch, "the batch sizes differ");
    return shape[0] == 1 ? 0 : strides[0];
  }

  // In elements, as if it were dense.
  int64_t count() const {
    int64_t elements = 1;
    for (int axis = 0; axis < rank; ++axis) elements *= shape[axis];
    return elements;
  }
};

}  // namespace gridtruth
