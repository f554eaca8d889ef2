// The Python module, and the sampler's part of it.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "bindings.h"
#include "scratch.h"
#include "schedule.h"
#include "spans.h"

namespace gridtruth {
namespace {

constexpr int64_t kMaxLength = int64_t(1) << 29;

Image as_image(const Buffer& buffer, const Call& call, int64_t channels, int ndim) {
  if (!buffer.data) return {};
  require(buffer.rank == ndim + 2 && buffer.shape[1] == channels, "an image has the wrong shape");
  Image image{buffer.data, buffer.dtype, buffer.batch_stride(call), buffer.strides[1], {}, false};
  for (int axis = 0; axis < ndim; ++axis) {
    require(buffer.shape[axis + 2] == call.size[axis], "the images' sizes differ");
    image.strides[axis] = call.size[axis] == 1 ? 0 : buffer.strides[axis + 2];
  }
  return image;
}

// Whether the axes from `first` on fill their memory in order. Channels may come last instead.
bool is_dense(const Buffer& buffer, int first, bool channels_last = false) {
  int64_t stride = 1;
  auto next = [&](int axis) {
    return buffer.shape[axis] == 1 ||
           buffer.strides[axis] == std::exchange(stride, stride * buffer.shape[axis]);
  };
  bool dense = !channels_last || next(1);
  for (int axis = buffer.rank - 1; axis >= first; --axis) dense &= (channels_last && axis == 1) || next(axis);
  return dense;
}

void describe(Points& points, const Buffer& buffer, const Call& call, bool is_coords) {
  points.data = buffer.data, points.dtype = buffer.dtype;
  points.batch_stride = points.channel_stride = 0;
  points.rank = 1, points.shape[0] = points.strides[0] = 1;
  if (!buffer.data) return;
  points.batch_stride = buffer.batch_stride(call);
  if (is_coords && call.positions >= Positions::affine) {
    const int ndim = call.spec->ndim;
    require(buffer.rank == 3 && buffer.shape[2] == ndim + 1 &&
                buffer.shape[1] * (ndim + 1) == matrix_entries(call),
            "a matrix has the wrong shape");
    require(buffer.dtype <= Dtype::f64 && is_dense(buffer, 1), "a matrix must be floating and dense");
    points.strides[0] = 0;
    return;
  }
  int channel_axis = is_coords ? buffer.rank - 1 : 1, first = is_coords ? 1 : 2;
  points.channel_stride = buffer.strides[channel_axis];
  int64_t count = 1;
  for (int axis = first; axis < first + buffer.rank - 2; count *= buffer.shape[axis++])
    append_axis(points, buffer.shape[axis], buffer.strides[axis]);
  require(count == call.points, "the numbers of points differ");
  require(buffer.shape[channel_axis] == (is_coords ? call.spec->ndim : call.channels), "the channels differ");
}

// Fills in what both directions share. Everything that an address is computed from is checked here.
void describe(Call& call, const Spec& spec, const Buffer& values, const Buffer& image, const Buffer& coords) {
  require(values.data && coords.data && image.rank == spec.ndim + 2,
          "a tensor is missing or has the wrong rank");
  call.spec = &spec;
  const bool divides = spec.positions == Positions::affine && coords.shape[1] > spec.ndim;
  call.positions = divides ? Positions::projective : spec.positions;
  call.joins_items = false;
  call.linear = nullptr;
  call.batch = values.shape[0];
  call.channels = values.shape[1];
  call.points = 1;
  for (int axis = 2; axis < values.rank; ++axis) call.points *= values.shape[axis];
  call.row_length = values.rank > 2 ? values.shape[values.rank - 1] : 1;
  require(call.batch && call.channels && call.points, "there are no values");
  for (int axis = 0; axis < spec.ndim; ++axis) {
    call.size[axis] = image.shape[axis + 2];
    require(call.size[axis] >= 1 && call.size[axis] <= kMaxLength, "an axis is empty or too long");
    if (call.positions == Positions::coords) continue;
    require(values.rank >= spec.ndim + 2, "the points are not a grid");
    call.grid[axis] = values.shape[values.rank - spec.ndim + axis];
    require(call.grid[axis] <= kMaxLength, "an axis of the grid is too long");
  }
  describe(call.values, values, call, false);
  describe(call.coords, coords, call, true);
  describe(call.grad_coords, Buffer(nb::none()), call, true);
  call.image = call.fill = call.mask = call.grad_image = {};
}

// Lanes hold offsets as wide as their floats, so a vast image takes the double kernels too.
const Kernels& kernels_for(const Call& call, int instruction_set) {
  bool wide = call.coords.dtype == Dtype::f64 || (!call.image.data && call.values.dtype == Dtype::f64);
  for (const Image* image : {&call.image, &call.mask, &call.grad_image}) {
    int64_t extent = 0;
    for (int axis = 0; axis < call.spec->ndim; ++axis) {
      extent += (call.size[axis] + kMaxWidth) * image->strides[axis];
      wide |= call.size[axis] > 1 << 21;
    }
    wide |= extent > INT32_MAX || (image != &call.mask && image->dtype == Dtype::f64);
  }
  const InstructionSet& set = instruction_sets().at(instruction_set);
  return wide ? *set.wide : *set.narrow;
}

void prefer_huge_pages(const Buffer& result) {
  gridtruth::prefer_huge_pages(result.data, result.count() * bytes_of(result.dtype));
}

void run_forward(int instruction_set, int threads, const Spec& spec, nb::handle values_, nb::handle image_,
                 nb::handle coords, nb::handle fill, nb::handle mask) {
  Buffer values(values_), image(image_);
  Call call;
  describe(call, spec, values, image, Buffer(coords));
  call.image = as_image(image, call, call.channels, spec.ndim);
  call.fill = as_image(Buffer(fill), call, call.channels, 0);
  call.mask = as_image(Buffer(mask), call, 1, spec.ndim);
  bool copies = spec.width == 1 && image.dtype == values.dtype && !call.mask.data &&
                (!call.fill.data || call.fill.dtype == values.dtype);
  require(values.dtype <= Dtype::f64 || copies, "only nearest gives integers, of the image's type");
  const Kernels& kernels = kernels_for(call, instruction_set);
  prefer_huge_pages(values);
  nb::gil_scoped_release unlocked;
  forward(kernels, call, threads);
}

void run_backward(int instruction_set, int threads, const Spec& spec, nb::handle values, nb::handle image_,
                  nb::handle coords, nb::handle fill, nb::handle grad_image_, nb::handle grad_coords_) {
  Buffer image(image_), grad_image(grad_image_), grad_coords(grad_coords_);
  Call call;
  describe(call, spec, Buffer(values), image.data ? image : grad_image, Buffer(coords));
  call.image = as_image(image, call, call.channels, spec.ndim);
  call.fill = as_image(Buffer(fill), call, call.channels, 0);
  call.grad_image = as_image(grad_image, call, call.channels, spec.ndim);
  describe(call.grad_coords, grad_coords, call, true);
  require(grad_coords.data ? image.data : grad_image.data, "nothing to compute the gradients from");
  auto is_wide = [](const Buffer& buffer) {
    return buffer.dtype == Dtype::f32 || buffer.dtype == Dtype::f64;
  };
  if (grad_coords.data) {
    require(call.positions >= Positions::affine ? is_wide(grad_coords) : grad_coords.dtype <= Dtype::f64,
            "grad_coords has the wrong type");
    require(grad_coords.shape[0] == call.batch && is_dense(grad_coords, 0),
            "grad_coords must be dense, with the whole batch");
  }
  if (grad_image.data) {
    require(is_wide(grad_image), "grad_image must be 32 or 64 bits");
    require(is_dense(grad_image, 0) || is_dense(grad_image, 0, true), "grad_image must be dense");
  }
  const Kernels& kernels = kernels_for(call, instruction_set);
  prefer_huge_pages(grad_image);
  prefer_huge_pages(grad_coords);
  nb::gil_scoped_release unlocked;
  backward(kernels, call, threads);
}

void run_prefilter(int instruction_set, int threads, nb::handle lines_, const std::vector<double>& poles,
                   int padding) {
  Buffer buffer(lines_);
  require(buffer.rank == 3 && poles.size() <= 2, "expected (outer, length, inner) and at most two poles");
  require(buffer.dtype == Dtype::f32 || buffer.dtype == Dtype::f64, "lines must be float32 or float64");
  Lines lines{
      buffer.data, buffer.shape[0], buffer.shape[1], buffer.shape[2], Padding(padding), int(poles.size()),
      {}};
  std::copy(poles.begin(), poles.end(), lines.poles);
  const InstructionSet& set = instruction_sets().at(instruction_set);
  nb::gil_scoped_release unlocked;
  prefilter(buffer.dtype == Dtype::f64 ? *set.wide : *set.narrow, lines, threads);
}

using Table = std::vector<std::vector<double>>;
using AxisFields = std::tuple<int, int, int, int, bool, Table, Table>;

Spec make_spec(int width, int units, int fold, int positions, bool tangent,
               const std::vector<AxisFields>& axes) {
  require(!axes.empty() && axes.size() <= kMaxAxes && width >= 1 && width <= kMaxWidth, "no such kernel");
  require(positions >= 0 && Positions(positions) <= Positions::affine, "no such kind of positions");
  const bool xy = std::get<3>(axes[0]) != 0;
  Spec spec{int(axes.size()), width, Units(units), Fold(fold), Positions(positions), xy, tangent, false, {}};
  for (int index = 0; index < spec.ndim; ++index) {
    const auto& [padding, order, margin, component, allows_infinity, weights, slopes] = axes[index];
    require(Padding(padding) != Padding::extrapolate || width == 2, "only linear extrapolates");
    AxisSpec& axis = spec.axes[index] = {Padding(padding), order, margin, component, allows_infinity, {}, {}};
    spec.differentiated |= order > 0;
    for (int tap = 0; tap < width; ++tap) {
      for (int power = 0; power < width; ++power) {
        axis.weights[tap][power] = weights.at(tap).at(power);
        axis.slopes[tap][power] = slopes.at(tap).at(power);
      }
    }
  }
  return spec;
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
  mesh::bind(module);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const InstructionSet& set : instruction_sets()) names.push_back(set.name);
    return names;
  });
}
