#include "sampler.h"

#include <algorithm>
#include <utility>

#include "instruction_sets.h"
#include "schedule.h"
#include "scratch.h"
#include "spans.h"

namespace gridtruth {
namespace {

const InstructionSet& instruction_set_at(int index) {
  require(index >= 0 && size_t(index) < instruction_sets().size(), "this CPU lacks the instruction set");
  return instruction_sets()[index];
}

Image as_image(const View& buffer, const Call& call, int64_t channels, int ndim) {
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
bool is_dense(const View& buffer, int first, bool channels_last = false) {
  int64_t stride = 1;
  auto next = [&](int axis) {
    return buffer.shape[axis] == 1 ||
           buffer.strides[axis] == std::exchange(stride, stride * buffer.shape[axis]);
  };
  bool dense = !channels_last || next(1);
  for (int axis = buffer.rank - 1; axis >= first; --axis) dense &= (channels_last && axis == 1) || next(axis);
  return dense;
}

void describe(Points& points, const View& buffer, const Call& call, bool is_coords) {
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
void describe(Call& call, const Spec& spec, const View& values, const View& image, const View& coords) {
  require(values.data && coords.data && image.rank == spec.ndim + 2,
          "a tensor is missing or has the wrong rank");
  require(values.rank >= 2 && coords.rank >= 2, "a tensor has too few axes");
  require(coords.dtype <= Dtype::f64, "coords must be floating");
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
    require(call.size[axis] > 2 * spec.axes[axis].margin, "an axis is no longer than its margins");
    if (call.positions == Positions::coords) continue;
    require(values.rank >= spec.ndim + 2, "the points are not a grid");
    call.grid[axis] = values.shape[values.rank - spec.ndim + axis];
    require(call.grid[axis] <= kMaxLength, "an axis of the grid is too long");
  }
  describe(call.values, values, call, false);
  describe(call.coords, coords, call, true);
  describe(call.grad_coords, View(), call, true);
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
  const InstructionSet& set = instruction_set_at(instruction_set);
  return wide ? *set.wide : *set.narrow;
}

void prefer_huge_pages(const View& result) {
  gridtruth::prefer_huge_pages(result.data, result.count() * bytes_of(result.dtype));
}

}  // namespace

Spec decode_spec(const double* numbers, size_t count) {
  const double* const end = numbers + count;
  auto next = [&] {
    require(numbers != end, "a spec is too short");
    return *numbers++;
  };
  auto next_up_to = [&](auto last) {
    const double number = next();
    require(number >= 0 && number <= int(last), "no such kernel");
    return decltype(last)(int(number));
  };
  Spec spec{};
  spec.ndim = next_up_to(kMaxAxes), spec.width = next_up_to(kMaxWidth);
  require(spec.ndim && spec.width, "no such kernel");
  spec.units = next_up_to(Units::centers), spec.fold = next_up_to(Fold::cut);
  spec.positions = next_up_to(Positions::affine);
  spec.xy = next_up_to(true), spec.tangent = next_up_to(true);
  for (int index = 0; index < spec.ndim; ++index) {
    AxisSpec& axis = spec.axes[index];
    axis.padding = next_up_to(Padding::extrapolate);
    require(axis.padding != Padding::extrapolate || spec.width == 2, "only linear extrapolates");
    axis.order = next_up_to(kMaxWidth), axis.margin = next_up_to(kBlock);
    axis.allows_infinity = next_up_to(true);
    axis.component = spec.xy ? spec.ndim - 1 - index : index;
    spec.differentiated |= axis.order > 0;
    for (auto* table : {axis.weights, axis.slopes})
      for (int tap = 0; tap < spec.width; ++tap) std::generate_n(table[tap], spec.width, next);
  }
  require(numbers == end, "a spec is too long");
  return spec;
}

void sample_forward(int instruction_set, int threads, const Spec& spec, const View& values, const View& image,
                    const View& coords, const View& fill, const View& mask) {
  Call call;
  require(image.data, "the image is missing");
  describe(call, spec, values, image, coords);
  call.image = as_image(image, call, call.channels, spec.ndim);
  call.fill = as_image(fill, call, call.channels, 0);
  call.mask = as_image(mask, call, 1, spec.ndim);
  bool copies = spec.width == 1 && image.dtype == values.dtype && !call.mask.data &&
                (!call.fill.data || call.fill.dtype == values.dtype);
  require(values.dtype <= Dtype::f64 || copies, "only nearest gives integers, of the image's type");
  const Kernels& kernels = kernels_for(call, instruction_set);
  prefer_huge_pages(values);
  forward(kernels, call, threads);
}

void sample_backward(int instruction_set, int threads, const Spec& spec, const View& values,
                     const View& image, const View& coords, const View& fill, const View& grad_image,
                     const View& grad_coords) {
  Call call;
  describe(call, spec, values, image.data ? image : grad_image, coords);
  call.image = as_image(image, call, call.channels, spec.ndim);
  call.fill = as_image(fill, call, call.channels, 0);
  call.grad_image = as_image(grad_image, call, call.channels, spec.ndim);
  describe(call.grad_coords, grad_coords, call, true);
  require(grad_coords.data ? image.data : grad_image.data, "nothing to compute the gradients from");
  auto is_wide = [](const View& buffer) { return buffer.dtype == Dtype::f32 || buffer.dtype == Dtype::f64; };
  if (grad_coords.data) {
    require(spec.width > 1, "nearest has no gradient with respect to coords");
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
  backward(kernels, call, threads);
}

void filter_lines(int instruction_set, int threads, const View& view, const std::vector<double>& poles,
                  int padding) {
  require(view.rank == 3 && poles.size() <= 2, "expected (outer, length, inner) and at most two poles");
  require(view.dtype == Dtype::f32 || view.dtype == Dtype::f64, "lines must be float32 or float64");
  require(view.shape[1] > 1 && is_dense(view, 0), "lines must be dense, with two pixels or more");
  require(padding >= int(Padding::reflect) && padding <= int(Padding::wrap), "the padding must be periodic");
  for (double pole : poles) require(pole > -0.5 && pole < 0, "no spline has such a pole");
  Lines lines{view.data, view.shape[0], view.shape[1], view.shape[2], Padding(padding), int(poles.size()),
              {}};
  std::copy(poles.begin(), poles.end(), lines.poles);
  const InstructionSet& set = instruction_set_at(instruction_set);
  prefilter(view.dtype == Dtype::f64 ? *set.wide : *set.narrow, lines, threads);
}

}  // namespace gridtruth
