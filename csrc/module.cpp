// The Python module, and the sampler's binding for Python's buffers.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <vector>

#include "bindings.h"
#include "sampler.h"
#include "xla/handlers.h"

namespace gridtruth {
namespace {

Spec make_spec(const std::vector<double>& numbers) { return decode_spec(numbers.data(), numbers.size()); }

void run_forward(int instruction_set, int threads, const Spec& spec, nb::handle values_, nb::handle image_,
                 nb::handle coords_, nb::handle fill_, nb::handle mask_) {
  const Buffer values(values_), image(image_), coords(coords_), fill(fill_), mask(mask_);
  nb::gil_scoped_release unlocked;
  sample_forward(instruction_set, threads, spec, values, image, coords, fill, mask);
}

void run_backward(int instruction_set, int threads, const Spec& spec, nb::handle values_, nb::handle image_,
                  nb::handle coords_, nb::handle fill_, nb::handle grad_image_, nb::handle grad_coords_) {
  const Buffer values(values_), image(image_), coords(coords_), fill(fill_);
  const Buffer grad_image(grad_image_), grad_coords(grad_coords_);
  nb::gil_scoped_release unlocked;
  sample_backward(instruction_set, threads, spec, values, image, coords, fill, grad_image, grad_coords);
}

void run_prefilter(int instruction_set, int threads, nb::handle lines_, const std::vector<double>& poles,
                   int padding) {
  const Buffer lines(lines_);
  nb::gil_scoped_release unlocked;
  filter_lines(instruction_set, threads, lines, poles, padding);
}

nb::dict xla_handlers() {
  nb::dict capsules;
  for (const xla::Target& target : xla::targets())
    capsules[target.name] = nb::capsule(reinterpret_cast<void*>(target.handler));
  return capsules;
}

}  // namespace
}  // namespace gridtruth

NB_MODULE(_gridtruth_cpu, module) {
  using namespace gridtruth;
  nb::set_leak_warnings(false);  // cached specs may outlive the interpreter's clean-up
  auto any = nb::arg().none();
  module.attr("MAX_AXES") = kMaxAxes;
  module.attr("MAX_LENGTH") = kMaxLength;
  nb::class_<Spec>(module, "Spec");
  module.def("make_spec", make_spec);
  module.def("forward", run_forward, any, any, any, any, any, any, any, any);
  module.def("backward", run_backward, any, any, any, any, any, any, any, any, any);
  module.def("prefilter", run_prefilter);
  module.def("xla_handlers", xla_handlers);
  module.def("xla_calls", xla::count_calls);
  mesh::bind(module);
  resize::bind(module);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const InstructionSet& set : instruction_sets()) names.push_back(set.name);
    return names;
  });
}
