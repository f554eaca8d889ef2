// The kernels that this processor can run, from the slowest to the fastest.
#pragma once

#include <string>
#include <vector>

#include "call.h"
#include "mesh/call.h"

namespace gridtruth {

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

}  // namespace gridtruth
