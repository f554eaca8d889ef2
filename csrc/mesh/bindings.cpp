// The rasterizer's part of the Python module. Everything that an address is computed from is checked here.
#include <nanobind/stl/tuple.h>

#include <initializer_list>

#include "../bindings.h"
#include "schedule.h"

namespace gridtruth::mesh {
namespace {

// The distance, the alpha rule, whether RGB is hard, `fill_back`, and the texture's side.
using Rules = std::tuple<int, int, bool, bool, int>;

// An empty tensor has no storage, so Python passes None for it.
char* dense(nb::handle description, Dtype dtype, std::initializer_list<int64_t> shape) {
  const Buffer buffer(description);
  int64_t elements = 1;
  for (int64_t length : shape) elements *= length;
  if (!elements) return nullptr;
  require(buffer.rank == int(shape.size()) && buffer.dtype == dtype, "a tensor has the wrong rank or type");
  int axis = 0;
  for (int64_t length : shape) {
    elements /= length;
    require(buffer.shape[axis] == length, "a tensor has the wrong shape");
    require(length == 1 || buffer.strides[axis] == elements, "a tensor is not contiguous");
    ++axis;
  }
  return buffer.data;
}

struct Scene {
  Call call{};
  Dtype dtype;
  const Kernels* kernels;

  // `picture` is (B, C + 1, H, W), and `faces` (B, F, G).
  Scene(int instruction_set, const Rules& rules, nb::handle constants, nb::handle faces, nb::handle picture) {
    const Buffer rows(faces), image(picture);
    auto [distance, alpha, hard_rgb, fill_back, side] = rules;
    dtype = image.dtype;
    require(image.rank == 4 && image.shape[1] >= 1, "expected a picture (B, C + 1, H, W)");
    require(image.shape[1] <= 1 << 20 && image.shape[2] <= 1 << 15 && image.shape[3] <= 1 << 15,
            "the picture is too large");
    require(dtype == Dtype::f32 || dtype == Dtype::f64, "the picture must be float32 or float64");
    require(!rows.data || (rows.rank == 3 && rows.shape[1] <= INT32_MAX), "expected under 2**31 faces");
    require(side >= 0 && side <= 1 << 15, "a texture is too large");
    call.batch = image.shape[0];
    call.count = rows.data ? rows.shape[1] : 0;
    call.channels = int(image.shape[1] - 1);
    call.row = kGeometry + call.channels * (side ? int64_t(side) * side : 3);
    call.height = int(image.shape[2]);
    call.width = int(image.shape[3]);
    call.down = (call.height + kTile - 1) / kTile;
    call.across = (call.width + kTile - 1) / kTile;
    call.texture_side = side;
    call.distance = Distance(distance);
    call.alpha = Alpha(alpha);
    call.hard_rgb = hard_rgb;
    call.fill_back = fill_back;
    call.constants =
        dense(constants, dtype, {1, int64_t(sizeof(Constants<float>) / sizeof(float)) + call.channels});
    call.faces = rows_of(faces);
    const InstructionSet& set = instruction_sets().at(instruction_set);
    kernels = dtype == Dtype::f64 ? set.mesh_wide : set.mesh_narrow;
  }

  char* rows_of(nb::handle tensor) const { return dense(tensor, dtype, {call.batch, call.count, call.row}); }

  char* planes_of(nb::handle tensor, int channels, Dtype type) const {
    return dense(tensor, type, {call.batch, channels, call.height, call.width});
  }
};

void rasterize(int instruction_set, int threads, const Rules& rules, nb::handle constants, nb::handle faces,
               nb::handle rgba, nb::handle depth, nb::handle winners) {
  Scene scene(instruction_set, rules, constants, faces, rgba);
  scene.call.rgba = scene.planes_of(rgba, scene.call.channels + 1, scene.dtype);
  scene.call.depth = scene.planes_of(depth, 1, scene.dtype);
  scene.call.winners = reinterpret_cast<int32_t*>(scene.planes_of(winners, 1, Dtype::i32));
  nb::gil_scoped_release unlocked;
  forward(*scene.kernels, scene.call, threads, kDtypeBytes[int(scene.dtype)]);
}

void rasterize_gradient(int instruction_set, int threads, const Rules& rules, nb::handle constants,
                        nb::handle faces, nb::handle weights, nb::handle gradient) {
  Scene scene(instruction_set, rules, constants, faces, weights);
  scene.call.weights = scene.planes_of(weights, scene.call.channels + 1, scene.dtype);
  scene.call.gradient = scene.rows_of(gradient);
  nb::gil_scoped_release unlocked;
  backward(*scene.kernels, scene.call, threads, kDtypeBytes[int(scene.dtype)]);
}

}  // namespace

void bind(nb::module_& module) {
  auto any = nb::arg().none();
  module.def("rasterize", rasterize, any, any, any, any, any, any, any, any);
  module.def("rasterize_gradient", rasterize_gradient, any, any, any, any, any, any, any);
}

}  // namespace gridtruth::mesh
