// What the module's functions share. They take raw strided buffers, so one build serves every PyTorch.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "call.h"
#include "mesh/call.h"

namespace nb = nanobind;

namespace gridtruth {

inline void require(bool holds, const char* what) {
  if (!holds) throw nb::value_error(what);
}

struct InstructionSet {
  std::string name;
  const Kernels *narrow, *wide;
  const mesh::Kernels *mesh_narrow, *mesh_wide;
};

inline const std::vector<InstructionSet>& instruction_sets() {
  static const auto usable = [] {
    std::vector<InstructionSet> sets{
        {"baseline", &baseline_float, &baseline_double, &mesh::baseline_float, &mesh::baseline_double}};
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
    sets.push_back({"avx2", &avx2_float, &avx2_double, &mesh::avx2_float, &mesh::avx2_double});
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      sets.push_back({"avx512", &avx512_float, &avx2_double, &mesh::avx512_float, &mesh::avx512_double});
    }
#endif
    return sets;
  }();
  return usable;
}

// From Python: None, or (address, dtype, shape, strides).
struct Buffer {
  char* data = nullptr;
  Dtype dtype = Dtype::f32;
  int rank = 0;
  int64_t shape[kMaxRank], strides[kMaxRank];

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

namespace mesh {
void bind(nb::module_& module);
}

}  // namespace gridtruth
