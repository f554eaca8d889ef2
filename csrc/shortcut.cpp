#include "shortcut.h"

#include <cmath>

namespace gridtruth {
namespace {

bool has_tents(const Call& call) {
  const Spec& spec = *call.spec;
  if (spec.ndim < 2 || spec.width != 2 || spec.differentiated || spec.fold > Fold::clamp) return false;
  for (int axis = 0; axis < spec.ndim; ++axis) {
    const AxisSpec& rule = spec.axes[axis];
    const bool plain_zeros = rule.padding == Padding::zeros && !call.fill.data && spec.fold == Fold::none;
    const bool in_order = rule.component == (spec.xy ? spec.ndim - 1 - axis : axis);
    if ((!plain_zeros && rule.padding != Padding::border) || rule.margin || !in_order) return false;
    // Float32 must count the grid's pixels exactly.
    if (call.positions != Positions::coords && call.grid[axis] > 1 << 20) return false;
  }
  return !call.mask.data && (call.positions == Positions::coords || spec.units == Units::pixels);
}

// The image and its gradient share the offsets of their windows.
bool has_planes(const Call& call) {
  const int ndim = call.spec->ndim;
  const Image &image = call.image.data ? call.image : call.grad_image, &grad = call.grad_image;
  bool suits = image.dtype == Dtype::f32 && image.strides[ndim - 1] == 1;
  if (!grad.data) return suits;
  for (int axis = 0; axis < ndim; ++axis) suits &= grad.strides[axis] == image.strides[axis];
  return suits && grad.dtype == Dtype::f32 && (!call.joins_items || grad.batch_stride == image.batch_stride);
}

bool is_even(const Points& points) { return points.dtype == Dtype::f32 && points.rank == 1; }

// Whether the image and the result are dense pixels of three or four channels.
bool has_pixels(const Call& call) {
  const Image& image = call.image;
  return call.spec->ndim == 2 && call.channels >= 3 && image.dtype == Dtype::f32 &&
         image.channel_stride == 1 && image.strides[1] == call.channels && call.values.channel_stride == 1 &&
         call.values.strides[0] == call.channels;
}

}  // namespace

bool suits_shortcut(const Call& call) {
  if (call.channels > kMostLinearChannels || !has_tents(call)) return false;
  const Points &values = call.values, &coords = call.coords, &grad = call.grad_coords;
  const bool backward = call.grad_image.data || grad.data;
  const bool planar = has_planes(call) && (values.strides[0] == 1 || (backward && values.strides[0] == 0));
  if (!is_even(values) || !(planar || (!backward && has_pixels(call)))) return false;
  if (!is_even(coords) || (grad.data && (!is_even(grad) || call.positions == Positions::projective)))
    return false;
  const bool packed = coords.strides[0] == call.spec->ndim && coords.channel_stride == 1;
  return call.positions >= Positions::affine || packed || coords.strides[0] == 1;
}

void take_shortcut(const LinearKernels* kernels, Call& call) {
  const Spec& spec = *call.spec;
  call.linear = kernels + spec.ndim - 2;
  for (int axis = 0; axis < spec.ndim; ++axis) {
    const float length = float(call.size[axis]);
    const bool clamps = spec.axes[axis].padding == Padding::border;
    Tent& tent = call.tents[axis];
    tent.origin = spec.units != Units::pixels;
    tent.scale = spec.units == Units::pixels ? 1 : (length - (spec.units == Units::corners)) / 2;
    tent.shift = spec.units == Units::centers ? -0.5f : -0.0f;
    tent.low = clamps ? 0 : -INFINITY, tent.high = clamps ? length - 1 : INFINITY;
    tent.last_start = std::fmax(length - 2, 0.0f);
    tent.reach = length > 1 ? 2 : 0;
    tent.rise = length > 1 || !clamps, tent.edge_rise = !clamps;
    tent.without_slope = spec.fold == Fold::clamp ? 0 : INFINITY;
  }
}

}  // namespace gridtruth
