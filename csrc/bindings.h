// What the module's functions share. They take raw strided buffers, so one build serves every PyTorch.
#pragma once

#include <nanobind/nanobind.h>

#include "instruction_sets.h"
#include "view.h"

namespace nb = nanobind;

namespace gridtruth {

// From Python: None, or (address, dtype, shape, strides).
struct Buffer : View {
  explicit Buffer(nb::handle description) {
    if (description.is_none()) return;
    auto fields = nb::cast<nb::tuple>(description);
    auto lengths = nb::cast<nb::tuple>(fields[2]), steps = nb::cast<nb::tuple>(fields[3]);
    data = reinterpret_cast<char*>(nb::cast<uintptr_t>(fields[0]));
    dtype = Dtype(nb::cast<int>(fields[1]));
    require(data, "a tensor has no storage");
    require(lengths.size() >= 2 && lengths.size() <= kMaxRank, "a tensor has too few or too many axes");
    rank = int(lengths.size());
    for (int axis = 0; axis < rank; ++axis) {
      shape[axis] = nb::cast<int64_t>(lengths[axis]);
      strides[axis] = nb::cast<int64_t>(steps[axis]);
    }
  }
};

namespace mesh {
void bind(nb::module_& module);
}
namespace resize {
void bind(nb::module_& module);
}

}  // namespace gridtruth
