// Resizing's part of the Python module. Every array is dense, and comes as its address and its extent.
#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "../bindings.h"
#include "plan.h"

namespace gridtruth::resize {
namespace {

using BandFields = std::tuple<int64_t, int64_t, int64_t, uintptr_t, uintptr_t>;
using Bytes = std::pair<uintptr_t, int64_t>;

void make_plan(Plan* self, int instruction_set, int dtype, const std::vector<BandFields>& fields,
               bool transposed, int64_t inner) {
  require(instruction_set >= 0 && size_t(instruction_set) < instruction_sets().size(),
          "no such instruction set");
  std::vector<Band> bands;
  for (const auto& [n, m, taps, pixels, weights] : fields)
    bands.push_back(
        {n, m, taps, reinterpret_cast<const int64_t*>(pixels), reinterpret_cast<const double*>(weights)});
  new (self) Plan(kernels_for(instruction_set, Dtype(dtype)), bands, transposed, inner);
}

void run(const Plan& plan, int threads, Bytes source, Bytes result) {
  const int64_t outer = source.second / plan.source_bytes();
  require(source.first && result.first, "a tensor has no storage");
  require(source.second == outer * plan.source_bytes() && result.second == outer * plan.result_bytes(),
          "the tensors do not fit the plan");
  nb::gil_scoped_release unlocked;
  plan.run(reinterpret_cast<const char*>(source.first), reinterpret_cast<char*>(result.first), outer,
           threads);
}

}  // namespace

void bind(nb::module_& module) {
  nb::class_<Plan>(module, "ResizePlan").def("__init__", make_plan).def("run", run);
}

}  // namespace gridtruth::resize
